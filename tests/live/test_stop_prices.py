"""What a stop gets at the simulator, where our own offer is in the book and the venue can refuse."""

import pytest
import trio

from pm_engine import Buy, Exit, Sell, Stop, Strategy
from pm_engine.adapters.sim.rtds import RtdsConnection
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import ExitPosition, LiftHalt, SetHalt
from pm_engine.formatting.display import describe_status
from pm_engine.sim import Script


async def buy(rig, shares, price):
    rig.outsider.rest(rig.yes_id, "SELL", price, shares)
    await rig.do(Buy(rig.yes, price=price, shares=shares), wait=5)


def sales(rig):
    return [(round(f.cash / f.shares, 3), f.shares / 1e6) for f in rig.wallet.fills("CONFIRMED") if f.share_change < 0]


def sell_limits(rig):
    return [price / 1e6 for price in rig.query("select price from orders where side = 'SELL' order by rowid")]


async def open_thin_book(rig):
    await buy(rig, 28.57, 0.70)
    for side, price, shares in ("BUY", 0.69, 5), ("BUY", 0.30, 500), ("SELL", 0.70, 500):
        rig.outsider.rest(rig.yes_id, side, price, shares)
    await trio.sleep(1)


@pytest.mark.parametrize("obstacle", ["halt", "venue restart"])
async def test_an_exit_that_had_to_wait_starts_near_the_market(autojump_clock, make_rig, obstacle):
    rig = await make_rig()
    async with rig.running():
        await open_thin_book(rig)
        if obstacle == "halt":
            await rig.controls.act(SetHalt(HaltKind.LIFECYCLE), "a test")
        else:
            rig.faults.restart(15, post_only=120)
        await rig.controls.act(ExitPosition(rig.yes_id), "a test")
        await trio.sleep(135)
        await rig.controls.act(LiftHalt(HaltKind.LIFECYCLE), "a test")
        await trio.sleep(9)
        assert (sales(rig), min(sell_limits(rig)), sell_limits(rig)[-1]) == ([(0.69, 5)], 0.67, 0.69)


async def test_a_venue_restart_behind_a_resting_offer_costs_at_most_one_step(autojump_clock, make_rig):
    rig = await make_rig()
    async with rig.running():
        await open_thin_book(rig)
        await rig.do(Exit(rig.yes), wait=5)
        rig.faults.restart(15, post_only=120)
        await trio.sleep(140)
        assert (sales(rig), min(sell_limits(rig)) >= 0.64) == ([(0.69, 5)], True)


@pytest.mark.parametrize("shards", [1, 2])
async def test_a_restart_of_ours_neither_resets_nor_hastens_the_limit(autojump_clock, make_rig, shards):
    rig = await make_rig()
    async with rig.running():
        await open_thin_book(rig)
    async with rig.running(shards=shards):
        await rig.controls.act(ExitPosition(rig.yes_id), "a test")
        await trio.sleep(47)
        assert sell_limits(rig) == [0.67, 0.69, 0.66, 0.63, 0.60, 0.57]
    await trio.sleep(1000)
    async with rig.running(shards=shards):
        await trio.sleep(15)  # it must first find that the venue cancelled the offer
        assert sell_limits(rig)[6:] == [0.54]
        assert [ban["token_id"] for ban in rig.status()["entry_bans"]] == [rig.yes_id]
        assert any(line.startswith("Not buying") for line in describe_status(rig.status()))
        await trio.sleep(100)
        assert sales(rig) == [(0.69, 5), (0.30, 23.57)]


async def test_status_shows_each_positions_stop(autojump_clock, rig):
    def shown():
        lines = list(describe_status(status := rig.status()))
        headings, cells = (line.split() for line in lines[lines.index("\nPositions") + 1 :][:2])
        return status["positions"][0]["stop"], cells[headings.index("stop")]

    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        assert shown() == (None, "none")
        await rig.do(Stop(rig.yes, below=0.2))
    assert shown() == ({"below": "0.2", "leaving": None}, "0.2")
    async with rig.running():
        await rig.controls.act(ExitPosition(rig.yes_id, min_price=900_000), "ada")
        assert shown() == ({"below": None, "leaving": "ada asked"}, "leaving")


async def test_a_lowball_bid_gets_nothing_and_the_offer_does_not_chase_itself(autojump_clock, make_rig):
    rig = await make_rig()
    async with rig.running():
        await buy(rig, 50, 0.90)
        rig.outsider.rest(rig.yes_id, "BUY", 0.02, 1000)
        rig.outsider.rest(rig.yes_id, "SELL", 0.69, 100)
        await rig.do(Stop(rig.yes, below=0.70), wait=300)
        assert (sales(rig), sell_limits(rig), "exit_blocked" in rig.alerts()) == ([], [0.68], True)
        rig.outsider.rest(rig.yes_id, "BUY", 0.66, 100)
        await trio.sleep(0.5)
        assert rig.yes.held == 0
        await trio.sleep(5)
        assert sales(rig) == [(0.66, 50)]
    rig.assert_agrees()


@pytest.mark.parametrize(
    ("bid", "slippage", "limits", "sold"),
    [(0.47, 0.03, [0.50, 0.47], [(0.47, 20)]), (0.05, 0.01, [0.50, 0.49], [])],
    ids=["to take a bid", "to move"],
)
@pytest.mark.parametrize("joined", [10, 22])
async def test_a_seller_who_joins_the_offers_price_still_counts_once_it_is_cancelled(
    autojump_clock, make_rig, bid, slippage, limits, sold, joined
):
    rig = await make_rig()
    async with rig.running():
        await buy(rig, 20, 0.51)
        rig.outsider.rest(rig.yes_id, "BUY", bid, 500)
        rig.outsider.rest(rig.yes_id, "SELL", 0.51, 500)
        await rig.do(Exit(rig.yes, slippage=slippage), wait=3)
        rig.outsider.rest(rig.yes_id, "SELL", 0.50, joined)
        await trio.sleep(6)
        assert (sell_limits(rig), sales(rig)) == (limits, sold)


async def test_stops_on_both_outcomes_do_not_take_each_others_offers_for_bids(autojump_clock, make_rig):
    rig = await make_rig()
    async with rig.running():
        await buy(rig, 50, 0.50)
        rig.outsider.rest(rig.no_id, "SELL", 0.50, 50)
        await rig.do(Buy(rig.no, price=0.50, shares=50))
        for token_id in rig.yes_id, rig.no_id:
            rig.outsider.rest(token_id, "BUY", 0.40, 100)
        await rig.do(Exit(rig.yes), Exit(rig.no), wait=80)
        assert (sales(rig), len(sell_limits(rig)) <= 16) == ([(0.40, 50)] * 2, True)


async def test_it_sells_near_real_trades_under_a_stale_ask(autojump_clock, make_rig):
    rig = await make_rig()
    async with rig.running():
        await buy(rig, 50, 0.90)
        rig.outsider.rest(rig.yes_id, "SELL", 0.90, 100)
        await rig.do(Stop(rig.yes, below=0.70))
        for cents in range(60, 50, -1):
            bid = rig.outsider.rest(rig.yes_id, "BUY", cents / 100, 100)
            rig.outsider.take(rig.yes_id, "SELL", cents / 100, 20)
            await trio.sleep(1)
            rig.outsider.cancel(bid)
        assert sales(rig) == [(0.59, 50)]


@pytest.mark.parametrize(("late", "unit", "held"), [(45 * 60, 1, 50), (45 * 60, 1000, 50), (0, 1, 0), (0, 1000, 0)])
async def test_old_trades_from_rtds_fire_nothing(autojump_clock, make_rig, monkeypatch, late, unit, held):
    """Trades in another market come over RTDS as old ones of ours, so the market channel tells of none."""
    rig = await make_rig(Script(markets=2))
    payload, other = RtdsConnection._payload, rig.world.markets[1].yes

    def as_ours(line, trade):
        told = payload(line, trade)
        return told | {"asset": rig.yes_id, "timestamp": (told["timestamp"] - late) * unit}

    monkeypatch.setattr(RtdsConnection, "_payload", as_ours)
    async with rig.running():
        await buy(rig, 50, 0.51)
        for token_id, side, price in (rig.yes_id, "BUY", 0.42), (rig.yes_id, "SELL", 0.51), (other, "BUY", 0.42):
            rig.outsider.rest(token_id, side, price, 100)
        await rig.do(Stop(rig.yes, below=0.44))
        for _ in range(2):
            rig.outsider.take(other, "SELL", 0.42, 20)
        await trio.sleep(8)
        assert rig.yes.held == held


class Seller(Strategy):
    def __init__(self, how):
        self.how = how

    def on_tick(self, ctx):
        for outcome in ctx.outcomes:
            if outcome.sellable and not outcome.orders:
                yield Exit(outcome) if self.how == "Exit" else Sell(outcome, price=0.38, order_type=self.how)


@pytest.mark.parametrize("how", ["Exit", "FAK"])
async def test_a_leftover_that_is_refused_as_too_small_is_sent_once_and_shown(autojump_clock, rig, how):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        await rig.do(Sell(rig.yes, price=0.38, shares=9.5, order_type="FAK"))
    error = "order 0x01 is invalid. Size (0.5) lower than the minimum: 5"
    refusal = rig.faults.request("POST", "/order", rate=1).answer(400, {"error": error})
    async with rig.running(Seller(how)):
        await trio.sleep(200)
        assert (len(refusal.caught), set(rig.alerts()) - {"feed_down"}) == (1, {"too_small_to_sell"})
        assert [position["too_small_to_sell"] for position in rig.status()["positions"]] == [True]
        assert any("Too small to sell" in line for line in describe_status(rig.status()))


async def test_a_stop_slows_down_on_a_refusal_that_it_does_not_know(autojump_clock, rig):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        refusal = rig.faults.request("POST", "/order", rate=1).answer(400, {"error": "something new"})
        await rig.do(Exit(rig.yes), wait=60)
        assert 12 <= len(refusal.caught) <= 18
        refusal.stop()
        await trio.sleep(6)
        assert rig.yes.held == 0


@pytest.mark.parametrize("order_type", [None, "FAK", "GTC"])
async def test_a_short_balance_does_not_block_the_rest(autojump_clock, rig, order_type):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=20), wait=3)
        rig.wallet.set_shares(rig.yes_id, "19.574")
        for _ in range(3):
            sell = Sell(rig.yes, price=0.38, order_type=order_type) if order_type else Exit(rig.yes)
            await rig.do(sell, wait=1)
        assert rig.yes.held == 0.43
        await trio.sleep(5)
        assert sales(rig) == [(0.38, 19.57)]


async def test_a_stale_balance_caps_one_attempt_and_the_rest_follows(autojump_clock, rig):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=20))
        error = "not enough balance / allowance: the balance is not enough -> balance: 7000000, order amount: 20000000"
        rig.faults.request("POST", "/order").answer(400, {"error": error})
        await rig.do(Exit(rig.yes), wait=10)
        assert sales(rig) == [(0.38, 7), (0.38, 13)]
    rig.assert_agrees()


@pytest.mark.parametrize("status", [400, 500])
async def test_lost_races_cause_no_pause_and_no_alert(autojump_clock, rig, status):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=20))
        rig.faults.request("POST", "/order", times=7).answer(status, {"error": "no orders found to match"})
        for _ in range(8):
            await rig.do(Sell(rig.yes, price=0.38, order_type="FAK"), wait=1)
        assert (rig.yes.held, len(sell_limits(rig)), rig.alerts()) == (0, 8, [])
