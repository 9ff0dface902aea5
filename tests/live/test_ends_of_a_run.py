"""A run that ends by a bug in the core, or with a request still under way."""

from contextlib import suppress

import attrs
import pytest
import trio

from pm_engine import Buy
from pm_engine.adapters.polymarket.account import PolymarketWallet
from pm_engine.engine.effects import SubmitRequest
from pm_engine.engine.execution.order_manager import OrderManager
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import SetHalt


@pytest.mark.parametrize("method", [OrderManager.read_succeeded, OrderManager.report, OrderManager.halt])
async def test_a_bug_in_the_core_ends_the_run_and_its_half_made_change_is_not_stored(
    autojump_clock, rig, monkeypatch, method
):
    def fail_halfway(*_):
        rig.state.journal.alert(Alert(AlertCode.DISPUTED, "half of a change", 0))
        raise ZeroDivisionError

    async def run():
        async with rig.running():
            monkeypatch.setattr(OrderManager, method.__name__, fail_halfway)
            if method.__name__ == "halt":
                with suppress(ZeroDivisionError):  # as a web server would
                    await rig.controls.act(SetHalt(HaltKind.DRAIN), "a test")
            await trio.sleep(30)

    with pytest.raises(ExceptionGroup) as raised:
        await run()
    assert (raised.group_contains(ZeroDivisionError), rig.alerts()) == (True, [])


async def test_an_order_that_is_accepted_during_a_shutdowns_last_look_counts_as_left(autojump_clock, rig, monkeypatch):
    class LateVenue:
        def __init__(self, venue):
            self.venue = venue

        async def send(self, request, why_not_send):
            await (listed.wait() if isinstance(request, SubmitRequest) else trio.sleep(2))
            return await self.venue.send(request)  # it has left, and is slow on its way

    async def list_before_it_arrives(wallet):
        orders = await open_orders(wallet)
        if trio.current_time() >= deadline:
            listed.set()
            await trio.sleep(0.5)
        return orders

    listed = trio.Event()
    settings = {"deadlines": {"drain_seconds": 3}, "wallet": rig.wallet_table | {"heartbeat": False}}
    async with rig.running(ports=lambda ports: attrs.evolve(ports, venue=LateVenue(ports.venue)), **settings):
        await rig.do(Buy(rig.yes, price=0.30, shares=10), wait=1)
        deadline, open_orders = trio.current_time() + 3, PolymarketWallet.open_orders
        monkeypatch.setattr(PolymarketWallet, "open_orders", list_before_it_arrives)
        assert (await rig.stop(), rig.alerts(), len(rig.wallet.open_orders)) == (False, ["drain_deadline"], 1)
