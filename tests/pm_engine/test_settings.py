import io
from decimal import Decimal

import pytest
from loguru import logger

from pm_engine.app.logs import logging_to
from pm_engine.app.wiring import check_runnable
from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import read_settings
from pm_engine.engine.errors import RefusedError

CLEAN = 'mode = "paper"\n[universe]\ntags = ["weather"]\n[risk]\nmax_order = 12.5\n[[strategy]]\nuse = "dip"\n'
MINE = """from decimal import Decimal
import attrs
from pm_engine import Strategy

@attrs.define
class Mine(Strategy):
    limit: float = 0.3
    exact: Decimal = Decimal(1)
    cities: list[str] = attrs.Factory(list)

    def on_market(self, ctx):
        pass
"""


def load(folder, settings, strategy=MINE):
    (folder / "mine.py").write_bytes(strategy.encode() if isinstance(strategy, str) else strategy)
    (path := folder / "pm-engine.toml").write_bytes(settings.encode() if isinstance(settings, str) else settings)
    check_runnable(file := read_settings(path))
    return file.settings, load_strategies(file)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\N{ZERO WIDTH NO-BREAK SPACE}" + CLEAN,
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("paper", "Paper").replace("weather", "Weather").replace("[risk]", "[RISK]"),
        CLEAN.replace("max_order", "Max-Order").replace("12.5", '"12.5"'),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert load(tmp_path, text)[0] == load(tmp_path, CLEAN)[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[risk]\nmax_order = -1", "risk.max_order has a wrong value. Set it to a number of dollars above zero"),
        ("[risk]\nmax_order = nan", "risk.max_order has a wrong value"),
        ("[risk]\nmax_order = true", "risk.max_order has a wrong value"),
        ('[risk]\nmax_drawdown = "1,000"', "risk.max_drawdown has a wrong value. Set it to a number of dollars"),
        ("[risk]\nmax_order = 12,5", r"not valid TOML.*line 2"),
        ("[risk]\nmax_order = 1\nMAX_ORDER = 2", "risk.max_order is given twice"),
        ("max_loss = 5", r"max_loss is not a setting. Move it under \[risk\]"),
        ('[risk]\nmode = "live"', "risk.mode is not a setting. Move it to the top"),
        ("[rsik]", "rsik is not a setting. Did you mean risk"),
        ("risk = 5", r"risk must be a table. Write \[risk\]"),
        ('mode = "demo"', 'mode has a wrong value. Set it to "paper" or "live"'),
        ('[universe]\ntags = "weather"', "universe.tags has a wrong value. Set it to a list of tag slugs"),
        ('[universe]\nslug_contains = [" london"]', "universe.slug_contains has a wrong value"),
        ('[wallet]\nprivate_key = "0xsecret"', "Secrets never go in this file"),
        ('[venue]\nmarket_ws_url = "http://127.0.0.1"', "venue.market_ws_url has a wrong value"),
        ('[venue]\ngamma_url = "http://127.0.0.1:99999"', "venue.gamma_url is not a usable URL"),
        ('[venue]\nclob_url = "http://127.0.0.1"', "venue.gamma_url is missing. With clob_url set, no URL falls back"),
        ('[strategy]\nuse = "dip"', r"Write \[\[strategy\]\], with two brackets"),
        ("[[strategy]]", r"strategy\[1\].use is missing"),
        ("", r"strategy is missing. Add a \[\[strategy\]\]"),
        ('[[strategy]]\nuse = "dip"\n' * 2, r"strategy\[2\].name is needed"),
        ('[[strategy]]\nuse = "dipp"', "names no built-in strategy. Use basket, copier, dip, harvester"),
        ('[[strategy]]\nuse = "yours.py:Mine"', r"yours.py, which does not exist"),
        (
            '[[strategy]]\nuse = "mine.py"\nparams = { limt = 1 }',
            "params.limt is not a field of Mine. Did you mean limit",
        ),
        (
            '[[strategy]]\nuse = "mine.py"\nparams = { limit = "low" }',
            "params.limit has a wrong value. Expected `float`",
        ),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        pytest.param("#" * 2**21, "larger than 1 MB", id="huge"),
    ],
)
def test_a_wrong_file_gets_one_line_with_the_file_the_key_and_the_fix(tmp_path, text, message):
    with pytest.raises(RefusedError, match=message) as raised:
        load(tmp_path, text)
    assert str(raised.value).startswith(f"{tmp_path / 'pm-engine.toml'}: ")
    assert "\n" not in str(raised.value)
    assert "0xsecret" not in str(raised.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ctx):", "ctx)", r"mine.py, line 11: expected ':'"),
        ("import attrs", "import attrz", r"mine.py, line 2: ModuleNotFoundError"),
        ("= 0.3", "= 1 / 0", r"mine.py, line 7: ZeroDivisionError"),
        ("on_market", "on_markte", r"mine.py, line 11: on_markte is not a hook.*Did you mean on_market"),
        ("def on", "async def on", r"mine.py, line 11: on_market must not be async"),
        ("self, ctx", "self", r"mine.py, line 11: on_market has the wrong arguments. Write on_market\(self, ctx\)"),
        ("self, ctx", "self, ctx, book", "line 11: on_market has the wrong arguments"),
        ("    def on", "    scope = 'all'\n    def on", "Mine has a wrong scope"),
        ("    def on", "    scope: str = 'portfolio'\n    def on", "Write it with no annotation"),
        ("    def on", "    def select(self): pass\n    def on", r"Write select\(self, events\)"),
        ("    def on", "    def inputs(self): return [1 / 0]\n    def on", "mine.py, line 11: ZeroDivisionError"),
        ("    def on", "    inputs = {'a': print}\n    def on", "the inputs of Mine are malformed"),
        ("on_market(self, ctx", "on_input(self, ctx, a, b, c", r"Write on_input\(self, ctx, name, value\)"),
        ("on_market(self, ctx", "on_input(self, ctx, price", r"Write on_input\(self, ctx, name, value\)"),
        ("on_market", "helper", "Mine has no hook"),
        ("Mine(Strategy)", "Mine", "Mine must extend Strategy"),
        ("class Mine", "class Other", 'Set use to "mine.py:Other"'),
        ("float = 0.3", "float", "params.limit is missing"),
        ("Factory(list)", "Factory(lambda: [][0])", r"did not make a Mine: .*mine.py, line 9: IndexError"),
    ],
)
def test_a_broken_strategy_file_names_its_line(tmp_path, old, new, message):
    with pytest.raises(RefusedError, match=message):
        load(tmp_path, '[[strategy]]\nuse = "mine.py:Mine"', MINE.replace(old, new))


def test_params_take_their_declared_types_and_no_two_events_share_them(tmp_path):
    settings = '[[strategy]]\nuse = "mine.py"\nparams = { limit = 1, exact = "0.10", cities = ["Oslo"] }'
    (spec,) = load(tmp_path, settings, MINE.replace("\n", "\r\n").encode("utf-8-sig"))[1]
    spec.make().cities.append("Rome")
    made = spec.make()
    assert (spec.name, made.limit, made.exact, made.cities) == ("mine", 1.0, Decimal("0.10"), ["Oslo"])


def test_a_log_line_keeps_the_venues_text_as_text_and_shows_no_variables():
    with logging_to(stream := io.StringIO(), as_json=False):
        logger.info("fill {}", "<red>{x}\nERROR forged\x1b[2J")
        try:
            secret = "hunter" + "2"
            raise KeyError(len(secret))
        except KeyError:
            logger.exception("a fault")

    assert stream.getvalue().splitlines()[0].endswith(r"fill <red>{x}\nERROR forged\x1b[2J")
    assert "KeyError" in stream.getvalue()
    assert "hunter2" not in stream.getvalue()


def test_a_table_that_is_pasted_twice_is_told_as_that(tmp_path):
    (config := tmp_path / "pm-engine.toml").write_text("[venue]\n[risk]\n[venue]\n")
    with pytest.raises(RefusedError, match=r"line 3.*Give each table and key once"):
        read_settings(config)
