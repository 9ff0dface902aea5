"""`buy`, `sell`, `cancel` and the terms of `exit`, against an engine on paper."""

import shlex

import httpx
import pytest
import trio
from click.testing import CliRunner

from pm_engine.cli import app
from tests.kit.operator import eventually, operated
from tests.kit.payloads import event_row, market_row
from tests.kit.rig import BuyOnce

EVENTS = [
    event_row("oslo", market_row("oslo", question="25°C in Oslo?")),
    event_row("btc", market_row("btc", question="Bitcoin Up or Down?", outcomes='["Up", "Down"]')),
]


@pytest.fixture
def command(tmp_path):
    (config := tmp_path / "pm-engine.toml").write_text('[[strategy]]\nuse = "dip"')
    return lambda line, answer=None: CliRunner().invoke(app, [*shlex.split(line), "-c", str(config)], input=answer)


async def test_an_order_is_shown_agreed_to_and_answered_with_its_result(tmp_path, command, monkeypatch):
    async def run(line, answer=None):
        result = await trio.to_thread.run_sync(command, line, answer)
        return result.exit_code, result.output

    async def says(line, code, text, answer=None):
        got, output = await run(line, answer)
        assert (got, text in output) == (code, True), output

    async with operated(tmp_path, None, EVENTS, paper={"latency_ms": 0, "settlement_seconds": 0}) as rig:
        await eventually(lambda: rig.state.warm)
        await says("buy oslo --shares 10", 78, "2 outcomes match")
        await says("buy yes paris --shares 10", 78, "no open outcome matches")
        await says("buy yes oslo --shares 10", 1, "Buy 10 at 0.42 or better, for up to $4.20", "n\n")
        await says("buy yes oslo --shares 10 --price 0.92", 1, "far above the best ask", "y\n")
        assert rig.query("select count(*) from acts") == [0]

        await says("buy yes market-oslo --shares 10", 0, "Bought 10 at 0.42, for $4.20", "y\n")
        await says("buy bitcoin down --cash 3 --price 0.3 --yes", 0, "10 shares rest at 0.3")
        await says("buy yes oslo --cash 26 --yes", 1, "Refused (max_order)")
        await says("cancel bitcoin", 0, "Cancelled: 1", "y\n")
        await says("sell oslo --shares 4 --yes", 0, "Sold 4 at 0.4")
        await says("exit oslo --min-price 0.8 --yes", 0, "at 0.8 or better")
        await eventually(lambda: any("Your exit of Yes" in each.cause for each in rig.controls.health().troubles))
        await says("exit oslo --take-back", 0, "is taken back")

        def lose_the_reply(method, url, **options):
            reply = request(method, url, **options)
            if url.endswith("/acts"):
                raise httpx.ReadError("lost")
            return reply

        request = httpx.request
        with monkeypatch.context() as patch:
            patch.setattr(httpx, "request", lose_the_reply)
            code, output = await run("buy no oslo --shares 5", "y\n")
        await says(output.splitlines()[-1].strip().removeprefix("pm-engine"), 0, "is not repeated")
        assert (code, rig.query("select shares from orders where token_id = 'nooslo'")) == (1, [5_000_000])


@pytest.mark.parametrize("loss", [httpx.Response(500), KeyboardInterrupt()], ids=["server error", "Ctrl-C"])
async def test_an_exit_whose_answer_is_lost_prints_a_line_that_works_after_the_sale(
    tmp_path, command, monkeypatch, loss
):
    def lose_the_reply(method, url, **options):
        reply = request(method, url, **options)
        if not url.endswith("/acts"):
            return reply
        if isinstance(loss, BaseException):
            raise loss
        return loss

    request = httpx.request
    async with operated(tmp_path, BuyOnce(), EVENTS[:1], paper={"latency_ms": 0, "settlement_seconds": 0}) as rig:
        await eventually(lambda: rig.status()["positions"])
        with monkeypatch.context() as patch:
            patch.setattr(httpx, "request", lose_the_reply)
            first = await trio.to_thread.run_sync(command, "exit oslo --yes")
        assert "may or may not" in first.output
        await eventually(lambda: not rig.status()["positions"])
        again = await trio.to_thread.run_sync(command, first.output.splitlines()[-1].strip().removeprefix("pm-engine"))
    assert (first.exit_code, again.exit_code, "is not repeated" in again.output) == (1, 0, True)


@pytest.mark.parametrize(("verb", "name"), [("exit", "oslo"), ("sell", "oslo"), ("sell", "yes market-oslo")])
async def test_a_script_may_repeat_its_line_with_the_same_id_after_the_sale(tmp_path, command, verb, name):
    async with operated(tmp_path, BuyOnce(), EVENTS[:1], paper={"latency_ms": 0, "settlement_seconds": 0}) as rig:
        await eventually(lambda: rig.status()["positions"] and float(rig.status()["positions"][0]["sellable"]))
        first = await trio.to_thread.run_sync(command, f"{verb} {name} --yes --id mine")
        await eventually(lambda: not rig.status()["positions"])
        again = await trio.to_thread.run_sync(command, f"{verb} {name} --yes --id mine")
        other = await trio.to_thread.run_sync(command, f"{verb} paris --yes --id mine")
    assert (first.exit_code, again.exit_code, "is not repeated" in again.output) == (0, 0, True), again.output
    assert other.exit_code != 0


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("buy oslo --shares 5", "only a running engine can buy"),
        ("buy --shares 5", "name the outcome"),
        ("buy oslo", "either --shares or --cash"),
        ("buy oslo --cash nan", "--cash must be a number"),
        ("sell oslo --price 35", "35 cents is 0.35"),
        ("sell oslo --shares 0", "--shares must be a number"),
        ("cancel", "name one order, or give --all"),
        ("exit --all --min-price 0.5", "are for one position"),
    ],
)
def test_what_cannot_be_done_is_explained(command, line, advice):
    result = command(line)
    assert (result.exit_code, advice in result.stderr) == (78, True)
