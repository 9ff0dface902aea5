import json

import pytest
from click.testing import CliRunner

from pm_engine import Event, Market
from pm_engine.adapters.history.tape import Tape
from pm_engine.cli import app
from pm_engine.engine.events import EventListed, InputRead
from pm_engine.formatting.times import text_of
from tests.kit.shelf import put
from tests.kit.tapes import T0, books, listed, write_tape

SIZED = """
from pm_engine import Buy, Input, Strategy

class Sized(Strategy):
    inputs = {"size": Input(lambda event: 1 / 0, every=60)}

    def on_market(self, ctx):
        size, yes = ctx.inputs["size"], ctx.outcomes[0]
        if size.value and yes.ask and size.value != ctx.state.get("last"):
            ctx.state["last"] = size.value
            yield Buy(yes, price=yes.ask, shares=size.value, reason=f"{size.age:.0f} s old")
"""
SLUG = listed().event.slug


def line(at, value, **more):
    return json.dumps({"at": text_of(T0 + at), "input": "size", "value": value} | more)


@pytest.fixture
def backtest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sized.py").write_text(SIZED)
    (tmp_path / "pm-engine.toml").write_text('[[strategy]]\nuse = "sized.py"')
    recorded = InputRead("sized", "size", None, "99", T0 + 5)
    write_tape(tmp_path, [(0, listed()), (0, books(0.2, 0.22)), (5, recorded), (60, books(0.2, 0.22))])

    def run(*lines, name="past.jsonl", options=(), **saved_as):
        (tmp_path / name).write_text("\n".join(lines), **saved_as)
        return CliRunner().invoke(app, ["backtest", "--json", "--inputs", name, *options])

    return run


@pytest.mark.parametrize("whose", [{}, {"event": SLUG}])
def test_each_value_is_seen_from_its_own_time_in_place_of_the_recorded_ones(backtest, whose):
    own = [line(at, value, **whose) for at, value in ((30, 12), (-100, 11), (-200, 10), (61, 13))]
    result = json.loads(backtest(*own, "").stdout)
    seen = [(order["shares"], order["created_at"][14:19], order["reason"]) for order in result["orders"]]
    assert (seen, result["notes"]) == ([("11", "00:00", "100 s old"), ("12", "00:30", "0 s old")], [])


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ("at,value", "line 2: JSON is malformed"),
        (line(0, 1, slug="x"), "line 2: Object contains unknown field `slug`"),
        (line(0, 1).replace("Z", ""), "line 2: at has no time zone"),
        (line(0, 1, input="sise"), "line 2: no strategy has the input 'sise'. Did you mean size?"),
        ('{"at": 46206.25, "input": "size", "value": 1}', "line 2: at is not a Unix time"),
    ],
)
def test_a_bad_line_is_refused_with_its_cause(backtest, bad, words):
    result = backtest(line(0, 10), bad)
    assert (result.exit_code, words in result.stderr) == (78, True), result.output


def test_values_for_events_that_the_history_never_lists_are_refused_before_anything_runs(backtest, monkeypatch):
    monkeypatch.delattr(Tape, "entries")
    result = backtest(line(0, 10), line(20, 50, event=SLUG + "s"), line(9, 5, event="other"), line(9, 5, event="other"))
    assert result.exit_code == 78
    assert f"line 2: the history lists no event or market '{SLUG}s'. Did you mean {SLUG}?" in result.stderr
    assert "Nor does it list 'other' (line 3). Correct or remove 3 values." in result.stderr


def test_an_event_that_the_range_leaves_out_is_no_error(backtest, tmp_path):
    later = EventListed(Event(id="later", slug="later", markets=(Market(id="m", question="?", token_ids=("y", "n")),)))
    put(tmp_path / "history", "later", [(9000, later)], market_ids=("m",))
    lines = line(10, 11, event=SLUG.upper()), line(10, 50, event="later")
    result = json.loads(backtest(*lines, options=("--end", text_of(T0 + 50))).stdout)
    assert ([order["shares"] for order in result["orders"]], result["notes"]) == (["11"], [])


def test_the_real_files_give_their_profit_or_are_refused(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(inputs / "unknown-event-in-inputs")

    def run(*words):
        return CliRunner().invoke(app, [*words, "--history", str(tmp_path)])

    run("import", "rows.csv", "--markets", "gamma.json")
    assert "$18.49 realized" in run("backtest", "--inputs", "right.jsonl").stdout
    for name, said in (("typo", "no event or market 'nhl-moneyline'"), ("empty_name", "no strategy has the input ''")):
        result = run("backtest", "--inputs", f"{name}.jsonl")
        assert (result.exit_code, said in result.stderr) == (78, True)


AT_10, AT_30 = text_of(T0 + 10), text_of(T0 + 30)


@pytest.mark.parametrize(
    "lines",
    [
        ("at,input,event,value,remark", f"{AT_10},size,{SLUG},11.5,checked", f"{AT_30},size,,12,"),
        ("My sizes", "", "Value; At ;Input;", f"11,5;{AT_10};size;", ";;;", f'"12";{T0 + 30:.0f};size;'),
        (",at,event,size", f"0,{AT_10},{SLUG},11.5", f"1,{AT_10},{SLUG},", f"2,{AT_30},,1.2e1"),
    ],
    ids=["long", "from a spreadsheet", "wide, from pandas"],
)
def test_a_csv_file_gives_what_json_lines_give(backtest, lines):
    expected = json.loads(backtest(line(10, 11.5), line(30, 12)).stdout)
    assert json.loads(backtest(*lines, name="past.csv").stdout)["orders"] == expected["orders"] != []


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (("time,size", f"{AT_10},1"), "has no header with a column at"),
        (("at,size,size", f"{AT_10},1,2"), "line 1: the column size is given twice"),
        (("at,sise", f"{AT_10},1"), "line 2: no strategy has the input 'sise'"),
        (("at,input,slug,value", f"{AT_10},size,x,1"), "line 2: the column 'slug' is unknown"),
        (("at,size", f"{AT_10},11,5"), "line 2: it has more cells than the header"),
        (("at,event,size", f"{AT_10},11"), "line 2: it has fewer cells than the header"),
        (("at;size", f"{AT_10};1,234"), "line 2: '1,234' could have a decimal mark or a thousands separator"),
        (("at;size", f"{AT_10};1.234"), "line 2: '1.234' could have a decimal mark or a thousands separator"),
        (("at,size", f"{AT_10},55%"), "line 2: '55%' is not a plain number"),
        (("at,size", f"{AT_10},5", f"{AT_30},#N/A"), "line 3: size has both numbers and other values: '5' on line 2"),
        (("at,size", "01/02/2030 10:00,5"), "line 2: at is not a time"),
    ],
)
def test_a_csv_file_that_could_be_misread_is_refused(backtest, lines, words):
    result = backtest(*lines, name="past.csv")
    assert (result.exit_code, words in result.stderr) == (78, True), result.output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_gives_the_same_result(backtest, encoding):
    lines = (line(10, 11), " ", line(30, 12), "", "")
    saved = backtest(*lines, encoding=encoding, newline="\r\n")
    assert json.loads(saved.stdout)["orders"] == json.loads(backtest(*lines).stdout)["orders"] != []


@pytest.mark.parametrize(
    "at",
    [
        int(T0 + 30),
        T0 + 30,
        f"{T0 + 30:.0f}",
        int(T0 + 30) * 1000,
        int(T0 + 30) * 10**9,
        text_of(T0 + 30).replace("T", " ").replace("Z", "+00:00"),
        text_of(T0 + 30).replace("T", " ").replace("Z", " UTC"),
        text_of(T0 + 30 + 7200).replace("Z", ".000+0200"),
    ],
)
def test_a_time_may_be_spelt_in_several_ways(backtest, at):
    result = backtest(json.dumps({"at": at, "input": "size", "value": 11, "event": None}))
    assert [order["created_at"][11:19] for order in json.loads(result.stdout)["orders"]] == [text_of(T0 + 30)[11:19]]


HEARER = """
from pm_engine import Input, Strategy

class Hearer(Strategy):
    scope = "{scope}"
    inputs = {{"size": Input(lambda: 1 / 0, every=60)}}
    choices = 0

    def select(self, events):
        self.choices += 1
        return events if self.choices >= {chosen_from} else []

    def on_input(self, ctx, name, value):
        print("heard", value)
"""


@pytest.mark.parametrize("scope", ["event", "portfolio"])
@pytest.mark.parametrize("whose", [{}, {"event": SLUG}])
@pytest.mark.parametrize(("at", "start", "chosen_from"), [(-600, 0, 1), (10, 100, 1), (-600, 0, 3), (10, 0, 3)])
def test_on_input_hears_once_a_fetch_from_before_the_start_or_before_the_event_was_chosen(
    backtest, tmp_path, scope, whose, at, start, chosen_from
):
    (tmp_path / "sized.py").write_text(HEARER.format(scope=scope, chosen_from=chosen_from))
    write_tape(tmp_path, [(0, listed()), *((at, books(0.2, 0.22)) for at in range(0, 400, 50))])
    options = ["--start", text_of(T0 + start)]
    result = backtest(line(at - 1, 6, **whose), line(at, 7, **whose), options=options)
    assert result.exit_code == 0, result.output
    expected = ["heard 6", "heard 7"] if scope == "portfolio" and not whose and at > start else ["heard 7"]
    assert [text for text in result.stderr.splitlines() if text.startswith("heard")] == expected
