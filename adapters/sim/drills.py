"""Faults that a user can ask for, to rehearse the runbook. Each happens once, and prints what it does."""

from collections.abc import Awaitable, Callable

import trio

from pm_engine.adapters.sim.world import World

Report = Callable[[str], None]
BEFORE_RESTART_SECONDS = 20  # from the first order to the restart
DOWN_SECONDS = 30
POST_ONLY_SECONDS = 30
HIDDEN_SECONDS = 180  # long enough for a person to be called, and to look


async def unapproved(world: World, report: Report) -> None:
    world.backend.chain.approves_newcomers = False
    report("Wallets start with no approvals.")


async def restart(world: World, report: Report) -> None:
    first_order = world.faults.request("POST", "/order*").hold("handled")
    await first_order.reached()
    first_order.release()
    await trio.sleep(BEFORE_RESTART_SECONDS)
    world.faults.restart(DOWN_SECONDS, POST_ONLY_SECONDS)
    report(
        f"The exchange restarts: no orders or cancels for {DOWN_SECONDS} s, "
        f"then only post-only orders for {POST_ONLY_SECONDS} s."
    )
    await trio.sleep(DOWN_SECONDS + POST_ONLY_SECONDS)
    report("The exchange is back to normal.")


async def unknown_order(world: World, report: Report) -> None:
    faults = world.faults
    first_order = faults.request("POST", "/order*").lose_reply().hold("arrived")
    await first_order.reached()
    silence = faults.event(rate=1).drop()
    faults.order_listing_lag = faults.trade_listing_lag = HIDDEN_SECONDS
    first_order.release()
    report(f"An order's reply is lost, and for {HIDDEN_SECONDS} s no order or trade is told of or listed.")
    await trio.sleep(HIDDEN_SECONDS)
    silence.stop()
    faults.order_listing_lag = faults.trade_listing_lag = 0
    report("Orders and trades are listed again.")


DRILLS: dict[str, Callable[[World, Report], Awaitable[None]]] = {
    "unapproved": unapproved,
    "restart": restart,
    "unknown-order": unknown_order,
}
"""The faults that `pm-engine sim --drill` can rehearse, by name. Each is an async function of a world, and of a
function that it tells what it does.
"""
