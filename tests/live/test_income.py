"""Income and transfers against the simulator, and paper's estimate against what the simulator pays."""

import pytest
import trio

from pm_engine import Buy
from pm_engine.engine.amounts import parse_micros
from pm_engine.formatting.display import describe_status
from pm_engine.sim import Rewards, Script

LASTED = 700  # seconds, after which a difference has become an entry
TERMS = Rewards(min_size=50, max_spread=3.5, daily_rate=1440)


def entries(rig):
    return [(entry["kind"], entry["cash"]) for entry in rig.status()["cash_entries"]]


async def test_income_is_booked_once_through_a_kill_and_downtime(autojump_clock, rig):
    async with rig.running():
        await trio.sleep(60)
        rig.wallet.pay("REWARD", 30)
        rig.wallet.pay("MAKER_REBATE", 1.234567)
        await trio.sleep(95)
    rig.wallet.pay("REWARD", 30)
    rig.wallet.pay("YIELD", 0.05)
    rig.wallet.withdraw(100)
    await trio.sleep(40 * 86_400)
    async with rig.running():
        await trio.sleep(LASTED)
    status = rig.status()
    assert status["income_by_kind"] == {
        "reward": "60",
        "maker_rebate": "1.234567",
        "taker_rebate": "0",
        "yield": "0.05",
    }
    assert [status[key] for key in ("deposits", "withdrawals", "unexplained", "realized_pnl")] == ["0", "100", "0", "0"]
    assert (parse_micros(status["income"]), status["estimated_rewards"], rig.alerts()) == (rig.wallet.income, None, [])
    assert "Income $61.28 (reward $60.00, maker rebate $1.23, yield $0.05)" in "\n".join(describe_status(status))
    rig.assert_agrees()


async def test_each_transfer_is_entered_at_once_and_by_itself(autojump_clock, rig):
    async with rig.running():
        await trio.sleep(60)
        rig.wallet.deposit(250)
        rig.wallet.withdraw(100)
        await trio.sleep(95)
        assert (entries(rig), rig.status()["unexplained"]) == ([("deposit", "250"), ("withdrawal", "-100")], "0")
    rig.wallet.withdraw(40)
    await trio.sleep(86_400)
    rig.wallet.deposit(40)
    async with rig.running():
        await trio.sleep(LASTED)
    assert entries(rig)[2:] == [("withdrawal", "-40"), ("deposit", "40")]
    rig.assert_agrees()


async def test_a_reward_that_the_index_is_slow_to_list_ends_as_income(autojump_clock, rig):
    async with rig.running():
        await trio.sleep(60)
        rig.faults.data_api_lag = 900
        rig.wallet.pay("REWARD", 30)
        await trio.sleep(LASTED)
        assert entries(rig) == [("deposit", "30")]
        await trio.sleep(LASTED)
        assert entries(rig) == [("reward", "30")]
    rig.assert_agrees()


async def test_a_reward_in_usdce_is_income_and_no_withdrawal(autojump_clock, rig):
    async with rig.running():
        await trio.sleep(60)
        rig.wallet.pay("REWARD", 30, paid_in="USDC.e")
        await trio.sleep(566)  # so that a fill of ours falls between the readings on either side of its booking
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        await trio.sleep(LASTED)
    assert entries(rig) == [("reward", "30"), ("outside", "-30")]
    rig.assert_agrees()


async def test_a_payout_that_is_proved_late_is_no_deposit_and_never_counts_twice(autojump_clock, rig):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=100))
    rig.world.resolve(rig.world.markets[0], (1, 0))
    rig.wallet.redeem(rig.world.markets[0])
    shown = set()

    async def note_cash():
        shown.add(rig.state.ledger.account.cash)

    async with rig.engine():
        rig.before_commit = note_cash
        await trio.sleep(LASTED)
    assert (entries(rig), rig.status()["realized_pnl"], max(shown)) == ([], "60", rig.wallet.cash)


async def test_a_deposit_is_told_from_a_fill_of_ours_and_a_sale_of_our_shares_by_hand(autojump_clock, rig):
    async with rig.running():
        await trio.sleep(60)
        rig.wallet.deposit(250)
        await rig.do(Buy(rig.yes, price=0.40, shares=100), wait=60)
        rig.wallet.take(rig.yes_id, "SELL", 0.38, 40)
        await trio.sleep(LASTED + 200)
    assert (entries(rig), rig.status()["realized_pnl"]) == ([("deposit", "250")], "-0.8")
    rig.assert_agrees()


async def test_a_deposit_beside_a_merge_of_the_owners_pairs_is_entered_in_full(autojump_clock, rig):
    rig.wallet.split(rig.world.markets[0], 100)
    async with rig.running():
        await trio.sleep(120)
        rig.wallet.merge(rig.world.markets[0], 100)
        rig.wallet.deposit(250)
        await trio.sleep(LASTED + 60)
    assert entries(rig) == [("outside", "100"), ("deposit", "250")]


async def test_a_trade_by_hand_and_its_payout_are_no_transfers(autojump_clock, make_rig):
    rig = await make_rig(Script(fee_rate=0.05))
    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 100)
    async with rig.running():
        await trio.sleep(60)
        rig.wallet.take(rig.yes_id, "BUY", 0.40, 100)
        await trio.sleep(LASTED)
        rig.world.resolve(rig.world.markets[0], (1, 0))
        rig.wallet.redeem(rig.world.markets[0])
        rig.wallet.deposit(250)
        await trio.sleep(LASTED)
    assert entries(rig) == [("outside", "-41.2"), ("deposit", "250"), ("outside", "100")]
    assert parse_micros(rig.status()["cash"]) == rig.wallet.cash


@pytest.mark.parametrize(
    ("bids", "asks", "ours", "part"),
    [
        ({0.48: 200, 0.47: 300}, {0.52: 200, 0.53: 300}, {"yes": 0.48, "no": 0.47}, 1),
        ({0.48: 200}, {0.51: 10, 0.52: 200}, {"yes": 0.48}, 1),
        ({0.45: 200}, {0.53: 200}, {"yes": 0.49, "no": 0.48}, 1),
        ({0.04: 200}, {0.06: 200}, {"yes": 0.04, "no": 0.94}, 1),
        ({0.04: 200}, {0.06: 200}, {"yes": 0.04}, 1),
        ({0.49: 600}, {0.51: 200}, {"yes": 0.49, "no": 0.49}, 9 / 13),  # the simulator takes them for one maker
    ],
    ids=["both sides", "one side", "the best quotes", "both sides near 0", "one side near 0", "lopsided rivals"],
)
async def test_paper_estimates_what_the_simulator_pays(autojump_clock, make_rig, bids, asks, ours, part):
    rig = await make_rig(Script(rewards=TERMS))
    for side, levels in (("BUY", bids), ("SELL", asks)):
        for price, shares in levels.items():
            rig.outsider.rest(rig.yes_id, side, price, shares)
    forecasts = []
    for mode in ("paper", "live"):
        await trio.sleep(110 - rig.world.now % 60)
        async with rig.running(mode=mode, data_dir=mode):
            await trio.sleep(7)  # the orders then rest for three whole minutes
            await rig.do(*(Buy(getattr(rig, name), price=price, shares=100) for name, price in ours.items()), wait=181)
            quotes = {name: [(price, 100)] for name, price in ours.items()}
            forecasts.append(rig.yes.estimate_reward(quotes["yes"], complement_bids=quotes.get("no", ())))
        if mode == "paper":
            estimate = float(rig.status()["estimated_rewards"])
    paid = rig.wallet.accrued_rewards / 1e6
    assert forecasts == pytest.approx([estimate / 3 * 1440] * 2, abs=0.01)
    assert estimate == pytest.approx(part * paid, abs=1e-5)
