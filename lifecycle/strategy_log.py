"""Logs whether each strategy trades or why it does not, whenever that changes."""

import itertools

import trio
from loguru import logger

from pm_engine.engine.records.refusals import Reason
from pm_engine.engine.records.strategy_status import Standing
from pm_engine.engine.snapshot import Snapshot

LOOK_EVERY_SECONDS = 5
# A strategy that nothing blocks may go from trading to idle and back all day, so it is looked at less often.
LOOKS_TO_A_ROUTINE_LINE = 12
ROUTINE = (Standing.TRADING, Standing.RESTING, Standing.SKIPS, Standing.YIELDS_NOTHING, Standing.NOT_CALLED)
UNLOGGED = (Standing.WARMING_UP, Standing.BY_HAND, Standing.REMOVED)


async def log_strategies(snapshot: Snapshot) -> None:
    """A change among the `ROUTINE` standings has no line, but for a strategy's first orders."""
    logged: dict[str, tuple[Standing, Reason | None]] = {}
    traded: set[str] = set()
    for look in itertools.count(1):
        await trio.sleep(LOOK_EVERY_SECONDS)
        for status in snapshot.counters().strategies:
            name, found = status.name, status.diagnosis
            key, before = (found.standing, found.refusal), logged.get(name)
            if key == before or found.standing in UNLOGGED or (not found.blocked and look % LOOKS_TO_A_ROUTINE_LINE):
                continue
            if found.standing is Standing.YIELDS_NOTHING and not status.hooks:  # as that of `pm-engine record`
                continue
            first_orders = found.standing is Standing.TRADING and name not in traded
            if before and before[0] in ROUTINE and found.standing in ROUTINE and not first_orders:
                continue
            logged[name] = key
            if first_orders:
                traded.add(name)
            line = f"{'strategy':<9} {name}  {found.title}. {found.text} {found.advice}".rstrip()
            logger.log("WARNING" if found.blocked else "INFO", "{}", line)
