from tests.soak.census import growing
from tests.soak.windows import Windows

WARM_UP_PERIODS = 2


def test_windows_are_traded_and_redeemed_with_exact_cash_and_leave_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("pm_engine.engine.strategy.readings.HISTORY_SECONDS", 400)  # or it would fill for an hour
    windows = Windows(periods=WARM_UP_PERIODS + 6, period_seconds=300, coins=("btc",), ahead=3600)
    censuses, totals = windows.run(tmp_path)

    grown = growing(censuses[WARM_UP_PERIODS:])
    # So few censuses can rise by chance. A leak adds something with nearly every window.
    assert {name: sizes for name, sizes in grown.items() if sizes[-1] - sizes[0] >= len(sizes) - 2} == {}
    assert min(totals["redeemed"], totals["it lost"]) >= 1
    assert totals["redeemed"] + totals["it lost"] == totals["windows traded"]
    assert totals["most windows subscribed"] == 3
