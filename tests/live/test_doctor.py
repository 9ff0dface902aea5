import attrs
import pytest
import trio

from pm_engine.adapters.polymarket.access import GEOBLOCK_RULES
from pm_engine.adapters.polymarket.approvals import FOR_TRADING
from pm_engine.app.wiring import open_network
from pm_engine.commands.doctor import run_checks
from pm_engine.config.secrets import RELAYER_KEY
from pm_engine.config.settings_file import SettingsFile, parse_settings
from tests.kit.rig import wall


@pytest.fixture
def examine(capsys):
    """Gives the exit code, and the verdict and text of each check that is not ok."""

    async def examine(rig, **tables):
        settings = rig.settings | {"wallet": {}, "strategy": [{"use": "harvester"}]} | tables
        file = SettingsFile(rig.folder / "pm-engine.toml", parse_settings(settings))
        await trio.sleep(1)
        async with open_network(rig.venue.transport) as network:
            code = await run_checks(file, rig.environment, attrs.evolve(network, dial=rig.venue.dial, now=wall))
        lines = capsys.readouterr().out.splitlines()
        return code, {line[6:19].strip(): (line[:5].strip(), line[19:]) for line in lines if line[:2] != "ok"}

    return examine


@pytest.fixture
async def rig(make_rig):
    rig = await make_rig(wallet="deposit")
    rig.world.relayer_keys, rig.environment[RELAYER_KEY] = {"right"}, "right"
    return rig


async def test_a_new_account_passes_with_no_wallet_table(autojump_clock, rig, examine):
    assert await examine(rig) == (0, {})


@pytest.mark.parametrize(("country", "code", "verdict"), [("IE", 0, "warn"), ("US", 1, "FAIL")])
async def test_a_country_restricted_on_the_website_alone_is_a_warning_that_cites_the_rule(
    autojump_clock, rig, examine, country, code, verdict
):
    rig.faults.country, rig.faults.close_only_region = country, country == "US"
    exit_code, troubles = await examine(rig)
    assert (exit_code, list(troubles), troubles["region"][0]) == (code, ["region"], verdict)
    assert GEOBLOCK_RULES in troubles["region"][1]


@pytest.mark.parametrize(
    ("fault", "check", "words"),
    [
        (lambda rig: rig.environment.update({RELAYER_KEY: "wrong"}), "redeeming", RELAYER_KEY),
        (lambda rig: rig.environment.update({RELAYER_KEY: "r\N{EN DASH}ght"}), "wallet", RELAYER_KEY),
        (lambda rig: rig.wallet.set_close_only(True), "account", "close-only"),
        (lambda rig: rig.settings.update(universe={"tags": ["no-such-tag"]}), "markets", "[universe]"),
        (lambda rig: rig.wallet.set_cash(0), "wallet", "Deposit on polymarket.com"),
        (lambda rig: rig.wallet.set_approved(shares=False), "allowances", "pm-engine approve"),
    ],
)
async def test_what_would_keep_it_from_trading_or_being_paid_fails(autojump_clock, rig, examine, fault, check, words):
    fault(rig)
    code, troubles = await examine(rig)
    assert (code, list(troubles), troubles[check][0]) == (1, [check], "FAIL")
    assert words in troubles[check][1]


async def test_an_eoa_is_warned_of_the_allowlist_and_of_gas_that_would_not_pay_for_a_redemption(
    autojump_clock, make_rig, examine
):
    rig = await make_rig(wallet="eoa")
    rig.wallet.set_gas("0.03")
    code, troubles = await examine(rig)
    assert (code, list(troubles)) == (0, ["wallet", "redeeming"])
    assert ("allowlisted" in troubles["wallet"][1], "no gas" in troubles["redeeming"][1]) == (True, True)


SPLITTER = """
from pm_engine import Split, Strategy

class Splitter(Strategy):
    def on_tick(self, ctx):
        yield Split(ctx.markets[0], shares=5)
"""


@pytest.mark.parametrize(("use", "verdict"), [("harvester", "warn"), ("splitter.py", "FAIL")])
@pytest.mark.parametrize(("check", "fix"), [("allowances", "pm-engine approve"), ("redeeming", RELAYER_KEY)])
async def test_what_only_a_split_needs_fails_only_for_a_strategy_that_splits(
    autojump_clock, rig, examine, use, verdict, check, fix
):
    (rig.folder / "splitter.py").write_text(SPLITTER)
    if check == "allowances":
        rig.wallet.set_approved(False)
        rig.wallet.transact([approval.call for approval in FOR_TRADING])
    else:
        del rig.environment[RELAYER_KEY]

    code, troubles = await examine(rig, strategy=[{"use": use}])

    assert (code, list(troubles), troubles[check][0]) == (int(verdict == "FAIL"), [check], verdict)
    assert fix in troubles[check][1]


async def test_a_proxy_is_named_without_its_password(autojump_clock, rig, examine, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://trader:s3cret@127.0.0.1:9")
    rig.faults.request("GET", "/gamma/*", rate=1).answer(502, {})
    _, troubles = await examine(rig)
    assert "the proxy http://127.0.0.1:9" in troubles["markets"][1]
    assert "s3cret" not in str(troubles)


FEEDS = """
from pm_engine import Strategy, feeds

class Listens(Strategy):
    inputs = {{"price": feeds.price({price}), "fills": feeds.wallets("0x" + "ab" * 20), "game": feeds.scores()}}

    def on_input(self, ctx, name, value):
        pass
"""


@pytest.mark.parametrize(
    ("price", "leader_trades", "check", "verdict", "words"),
    [
        ('"btc"', True, None, None, None),
        ('"btc"', False, "wallets", "warn", "has not traded for a week"),
        ('"btc", twap=True', True, "feeds", "FAIL", "CHAINLINK_API_KEY is not set"),
        ('"hype"', True, "prices", "FAIL", 'use source="binance"'),
        ('"odd"', True, "prices", "FAIL", "no price of odd/usd spot from pyth came"),
    ],
)
async def test_the_declared_feeds_are_tried(
    autojump_clock, rig, examine, nursery, price, leader_trades, check, verdict, words
):
    async def keep_trading():
        while True:
            rig.world.leader("0x" + ("ab" if leader_trades else "cd") * 20).buy(rig.yes_id, price=0.4, shares=5)
            await trio.sleep(1)

    nursery.start_soon(keep_trading)
    rig.world.prices.set("btc", 60_000)
    rig.faults.sports_keep_alive = "protocol"
    (rig.folder / "listens.py").write_text(FEEDS.format(price=price))
    await trio.sleep(5)
    code, troubles = await examine(rig, strategy=[{"use": "listens.py"}])

    assert (code, list(troubles)) == (int(verdict == "FAIL"), [check] if check else [])
    assert all(found == verdict and words in text for found, text in troubles.values())
