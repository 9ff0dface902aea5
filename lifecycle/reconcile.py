import trio

from engine.errors import VenueError
from engine.ports import Venue
from engine.records import Alert
from lifecycle.runtime import Runtime

PAUSE = 2


async def reconcile(runtime: Runtime, venue: Venue, deadline: float) -> None:
    """Learn what became of the last run's orders. Nothing trades until one read succeeds."""
    core, ledger = runtime.core, runtime.core.desk.ledger
    while True:
        try:
            with trio.fail_after(deadline):
                reports = await venue.reconcile(list(ledger.open_orders.values()), list(ledger.unsettled.values()))
        except trio.TooSlowError:
            cause, pause = f"no answer within {deadline:g} s", 0.0
        except VenueError as error:
            cause, pause = str(error), max(error.retry_after, PAUSE)
        else:
            core.desk.report(reports, runtime.now())
            await runtime.stored()
            return
        text = f"Could not check our orders with the venue ({cause}). Nothing trades until that works."
        core.journal.alert(Alert("reconcile_failed", text, runtime.now()))
        runtime.pump()
        await trio.sleep(pause)
