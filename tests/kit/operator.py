"""An engine with its operator API on a real port, in real time."""

from contextlib import asynccontextmanager

import trio

from pm_engine.app.operator_api import listen_for_operator, serve_operator
from pm_engine.engine.records.reports import OrderMoved
from tests.kit.live import LiveRig
from tests.kit.public_venue import PublicVenue
from tests.kit.rig import Rig
from tests.kit.settings import settings_control


@asynccontextmanager
async def operated(folder, strategy=None, events=None, hosts=(), scripts=None, **tables):
    """It trades `events` on paper, or live against the simulator if given a `Script` for each event."""
    tables = {"operator": {"listen": "127.0.0.1:0", "hosts": list(hosts)}, "paper": {"settlement_seconds": 0}} | tables
    async with trio.open_nursery() as nursery:
        if scripts:
            rig = await LiveRig(folder, None).open(nursery, *scripts)
        else:
            rig = Rig(folder, PublicVenue(nursery, events))
        async with rig.engine(strategy, **tables):
            with listen_for_operator(rig.file) as listener:
                rig.port, rig.serving, rig.served = listener.getsockname()[1], trio.CancelScope(), trio.Event()
                rig.nursery = nursery
                nursery.start_soon(_serve, rig, listener)
                await eventually(lambda: rig.core.snapshot.phase == "running")
                yield rig
        nursery.cancel_scope.cancel()


async def _serve(rig, listener):
    with rig.serving:
        await serve_operator(rig.file, listener, rig.controls, settings_control(rig, rig.file))
    rig.served.set()


async def eventually(holds):
    with trio.fail_after(60):
        while not (result := holds()):
            await trio.sleep(0.01)
    return result


async def lose_track_of_an_order(rig):
    """Returns the id of a resting order whose cancel now has no clear answer."""
    orders = rig.state.ledger.open_orders
    (order_id, *_) = await eventually(lambda: [order.id for order in orders.values() if order.state == "PLACED"])
    rig.state.order_manager.report(
        [OrderMoved(order_id, "cancel_unclear", "the reply was lost")], rig.controls.driver.now()
    )
    await rig.controls.driver.stored()
    return order_id


async def announce_result(rig, name, winner):
    """The paper rig's venue says on its socket that "yes" or "no" has won the market of that name."""
    tokens = [f"yes{name}", f"no{name}"]
    frame = {"event_type": "market_resolved", "market": f"0x{name}", "assets_ids": tokens}
    await eventually(lambda: any(tokens[0] in client.tokens for client in rig.venue.clients))
    rig.venue.publish(tokens[0], frame | {"winning_asset_id": winner + name})
