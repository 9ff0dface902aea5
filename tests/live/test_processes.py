"""The real command against the simulator on loopback, in real time."""

import os
import sqlite3
import time
from contextlib import asynccontextmanager, closing

import pytest
import trio

from pm_engine.commands.sim import venue_table
from pm_engine.commands.status import status_of
from pm_engine.config.settings_file import read_settings
from pm_engine.sim import Script, scripted, serve
from tests.kit import process
from tests.kit.live import WALLETS, assert_agrees
from tests.kit.rig import PRIVATE_KEY

ONCE = """
from pm_engine import Buy, Strategy

class Once(Strategy):
    def on_tick(self, ctx):
        yes = ctx.outcomes[0]
        if yes.ask and not yes.held and not yes.orders and not ctx.state:
            ctx.state["asked"] = True
            yield Buy(yes, price=0.40, shares=10)

    def on_order(self, ctx, order):
        if order.state == "REFUSED":
            ctx.state.clear()
"""
RISK = "[risk]\nmax_order = 25\nmax_market = 50\nmax_total = 500\nmax_loss = 100\n"
CLEAN = {key: value for key, value in os.environ.items() if not key.startswith("POLYMARKET_")}


class Project:
    async def open(self, nursery, folder):
        self.folder, self.world = folder, scripted(Script(fee_rate=0.05), now=time.time())
        self.address = await nursery.start(serve, self.world)
        self.faults, self.wallet, self.yes = (
            self.world.faults,
            self.world.wallet(WALLETS.eoa),
            self.world.markets[0].yes,
        )
        self.wallet.set_allowlisted(True)
        self.faults.settlement_lag = 0.2
        self.env = CLEAN | {"POLYMARKET_PRIVATE_KEY": PRIVATE_KEY}
        (folder / "once.py").write_text(ONCE)
        self.configure()
        return self

    def configure(self, wallet='type = "eoa"', risk=RISK):
        rest = '[operator]\nlisten = "127.0.0.1:0"\n[[strategy]]\nuse = "once.py"\n'
        text = f'mode = "live"\n{venue_table(self.address)}[wallet]\n{wallet}\n{risk}{rest}'
        (self.folder / "pm-engine.toml").write_text(text)

    async def run(self, *arguments, **options):
        return await trio.to_thread.run_sync(lambda: process.run(*arguments, cwd=self.folder, env=self.env, **options))

    @asynccontextmanager
    async def engine(self):
        """Leaving the block is a SIGKILL."""
        with process.started("run", cwd=self.folder, env=self.env) as engine, trio.fail_after(100):
            yield engine

    async def status_when(self, holds):
        while not holds(status := status_of(read_settings(self.folder / "pm-engine.toml"))):
            await trio.sleep(0.1)
        return status


@pytest.fixture
async def project(nursery, tmp_path):
    project = await Project().open(nursery, tmp_path)
    project.world.outsider.rest(project.yes, "SELL", 0.40, 100)
    return project


def at_rest(status):
    settled = all(position["sellable"] == position["shares"] for position in status["positions"])
    return status["phase"] == "running" and settled and not any(order["open"] for order in status["orders"])


@pytest.mark.parametrize("moment", ["before the POST", "during it", "after it", "between a fill and its commit"])
async def test_a_killed_process_restarts_to_the_simulators_ledger(project, moment):
    hold = project.faults.request("POST", "/order").hold("handled" if moment == "after it" else "arrived")
    if moment == "after it":
        project.faults.event("*", times=4).drop()
    async with project.engine() as engine:
        await hold.reached()
        if moment == "between a fill and its commit":
            with closing(sqlite3.connect(project.folder / "data/pm-engine.db", isolation_level=None)) as jam:
                jam.execute("begin immediate")  # the engine hears of the fill, and its commit has to wait
                hold.release()
                await trio.sleep(0.5)
                engine.process.kill()
                engine.exit_code()
    if moment == "before the POST":
        hold.drop()
    elif moment == "during it":
        hold.release()

    async with project.engine():
        status = await project.status_when(at_rest)

    never_left = moment == "before the POST"
    assert [order["state"] for order in status["orders"]] == ["REJECTED" if never_left else "FILLED"]
    assert len(project.wallet.arrivals) == (0 if never_left else 1)
    assert [alert["code"] for alert in status["alerts"]] == ["run_died"]
    assert_agrees(status, project.wallet)


async def test_the_operator_resolves_an_unknown_order_from_the_command_line(project):
    project.faults.request("POST", "/order").lose_request()
    assert (await project.run("resolve", "0xabcdef", "gone")).returncode == 78
    async with project.engine():
        status = await project.status_when(lambda status: "AMBIGUOUS_SUBMIT" in str(status["orders"]))
        short_id = status["orders"][0]["id"][:12]
        assert short_id in (await project.run("status")).stdout
        results = [await project.run("resolve", short_id, outcome) for outcome in ("filled", "gone", "gone")]
        assert [result.returncode for result in results] == [78, 0, 1]
        assert (await project.status_when(at_rest))["reserved"] == "0"


@pytest.mark.parametrize(
    ("key", "wallet", "risk", "message"),
    [
        ("", "", RISK, "POLYMARKET_PRIVATE_KEY is not set"),
        (PRIVATE_KEY[:-2], "", RISK, "must be 64 hex digits"),
        (PRIVATE_KEY, "", RISK.replace("max_loss = 100\n", ""), "risk.max_loss is missing"),
        (PRIVATE_KEY, 'type = "safe"', RISK, "wallet.funder is missing"),
    ],
)
async def test_live_mode_needs_explicit_limits_and_a_key(project, key, wallet, risk, message):
    project.env["POLYMARKET_PRIVATE_KEY"] = key
    project.configure(wallet, risk)
    result = await project.run("run")
    assert (result.returncode, message in result.stderr, "5a5a" in result.stderr) == (78, True, False)
    assert not (project.folder / "data").exists()


async def test_doctor_passes_a_sound_set_up_and_gives_the_fix_for_each_fault(project):
    project.world.wallet(WALLETS.deposit)
    project.configure(f'funder = "{WALLETS.deposit}"')
    project.env["POLYMARKET_RELAYER_API_KEY"] = "any"
    result = await project.run("doctor")
    assert (result.returncode, [line[:2] for line in result.stdout.splitlines()]) == (0, ["ok"] * 13)

    del project.env["POLYMARKET_RELAYER_API_KEY"]
    project.configure(f'type = "proxy"\nfunder = "{WALLETS.safe}"')
    project.faults.geoblocked, project.faults.clock_offset = True, -30
    project.world.wallet(WALLETS.proxy).set_cash(0)
    project.world.wallet(WALLETS.safe).set_approved(False)
    project.faults.request("GET", "/ws/user").answer(503, {})
    result = await project.run("doctor")
    troubles = {line[6:19].strip(): line[19:] for line in result.stdout.splitlines() if not line.startswith("ok")}
    assert (result.returncode, list(troubles)) == (
        1,
        ["wallet", "clock", "region", "user feed", "balance", "allowances", "redeeming"],
    )
    assert 'Set type = "safe"' in troubles["wallet"]
    assert "pm-engine approve" in troubles["allowances"]
    assert project.wallet.arrivals == []


async def test_doctor_fails_a_user_feed_that_hangs_up_on_the_credentials(project):
    project.env |= {f"POLYMARKET_API_{part}": "d3Jvbmcg" for part in ("KEY", "SECRET", "PASSPHRASE")}
    assert "FAIL  user feed" in (await project.run("doctor")).stdout


async def test_approve_shows_what_it_will_grant_and_asks_first(project):
    project.wallet.set_approved(False)
    declined = await project.run("approve", input="n\n")
    assert (declined.returncode, "the neg-risk exchange may spend pUSD (0xe2222" in declined.stdout) == (1, True)
    assert list(project.wallet.transactions) == []


@pytest.mark.parametrize("kind", ["eoa", "proxy", "safe", "deposit"])
async def test_approve_grants_all_that_trading_needs(project, kind):
    project.configure(f'type = "{kind}"\nfunder = "{getattr(WALLETS, kind)}"')
    project.world.wallet(getattr(WALLETS, kind)).set_approved(False)
    project.env["POLYMARKET_RELAYER_API_KEY"] = "any"

    granted = await project.run("approve", input="y\n")
    assert ("Warning: Polymarket refuses every order" in granted.stdout) == (kind == "eoa")
    assert "Grant these 14 approvals? [y/N]: Granted." in granted.stdout
    async with project.engine() as engine:
        await trio.to_thread.run_sync(engine.shows, " fill ")


@pytest.mark.parametrize("kind", ["eoa", "deposit"])  # by the node and by the relayer; test_redemption has the rest
async def test_redeem_pays_out_with_the_engine_stopped(project, kind):
    project.configure(f'type = "{kind}"\nfunder = "{getattr(WALLETS, kind)}"')
    project.env["POLYMARKET_RELAYER_API_KEY"] = "any"
    project.world.wallet(getattr(WALLETS, kind))
    async with project.engine():
        await project.status_when(lambda status: status["positions"] and at_rest(status))
    project.world.resolve(project.world.markets[0], (1, 0))

    result = await project.run("redeem")
    assert (result.returncode, "redeemed: $10.00" in result.stderr) == (0, True)
    assert_agrees(await project.status_when(bool), project.world.wallet(getattr(WALLETS, kind)))


async def test_a_spent_relayer_quota_gets_one_submit_and_is_named(project):
    project.configure(f'funder = "{WALLETS.deposit}"')
    project.world.wallet(WALLETS.deposit).set_approved(False)
    project.env["POLYMARKET_RELAYER_API_KEY"], project.faults.relayer_quota = "any", 0
    result = await project.run("approve", "--yes")
    assert (result.returncode, "quota is spent" in result.stderr, project.world.relayer_submits) == (1, True, 1)


async def test_no_text_of_the_venues_crashes_a_command_or_steers_the_terminal(project):
    text = "Caf\xe9 \N{SNOWMAN} \x1b[2J\x07 {0} %s <red>"
    (market,) = project.world.markets
    market.row["question"] = market.row["groupItemTitle"] = market.event["title"] = text
    project.env["PYTHONIOENCODING"] = "ascii"  # as on a machine whose locale is not UTF-8
    project.faults.request("POST", "/order").answer(400, {"error": f"address banned {text}"})
    async with project.engine() as engine:
        await project.status_when(lambda status: status["halts"])
    project.faults.request("GET", "/geoblock").answer(200, {"blocked": True, "country": text})
    outputs = [engine.output]
    for command in (["markets"], ["status"], ["explain", market.condition_id], ["doctor"]):
        result = await project.run(*command)
        outputs.append(result.stdout + result.stderr)
    assert [("Caf" in each, "Traceback" in each, "\x1b" in each) for each in outputs] == [(True, False, False)] * 5


async def test_adopt_works_with_the_engine_stopped_and_running(project):
    no = project.world.markets[0].no
    project.world.outsider.rest(no, "SELL", 0.70, 10)
    project.faults.settlement_lag = 0
    project.wallet.take(project.yes, "BUY", 0.40, 20)
    project.wallet.take(no, "BUY", 0.70, 10)

    stopped = await project.run("adopt", "yes", input="y\n")
    assert (stopped.returncode, "Adopt 1 holding, at a cost of $8.24?" in stopped.stdout) == (0, True), stopped
    async with project.engine():
        await project.status_when(lambda status: status["phase"] == "running")
        running = await project.run("adopt", "--all", "--yes")
        assert "Adopted 10 shares at a cost of $7.10" in running.stdout, running
