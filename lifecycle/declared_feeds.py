"""What the tasks of the built-in feeds share: each runs while a strategy declares it, and reports its outages."""

from collections.abc import Awaitable, Callable, Mapping
from typing import NoReturn, TypeAlias, TypeVar

import trio

from pm_engine.engine.events import Counted, FeedChecked
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.health import Feed, Outage
from pm_engine.engine.records.measures import Count
from pm_engine.engine.strategy import AnyInput
from pm_engine.lifecycle.driver import Driver

F = TypeVar("F")
Declared: TypeAlias = Mapping[str, Mapping[str, AnyInput]]  # by strategy, then by the input's name

CHECK_SECONDS = 5
ALERT_AGAIN_SECONDS = 60


def feeds_of(kind: type[F], declared: Declared) -> dict[tuple[str, str], F]:
    """The inputs of one kind, by strategy and name."""
    return {
        (strategy, name): feed
        for strategy, inputs in declared.items()
        for name, feed in inputs.items()
        if isinstance(feed, kind)
    }


async def while_declared(
    driver: Driver, feed: Feed, kind: type[F], follow: Callable[[list[F]], Awaitable[None]]
) -> None:
    """Run `follow` while any input of this kind is declared, and start it anew whenever those inputs change."""
    snapshot = driver.snapshot

    async def until_other_than(feeds: dict[tuple[str, str], F]) -> None:
        while feeds_of(kind, declared := dict(snapshot.inputs)) == feeds:
            await driver.until(lambda: snapshot.inputs != declared)

    while True:
        feeds = feeds_of(kind, snapshot.inputs)
        async with trio.open_nursery() as nursery:
            if feeds:
                nursery.start_soon(follow, list(feeds.values()))
            await until_other_than(feeds)
            nursery.cancel_scope.cancel()
        driver.submit(FeedChecked(feed))


def outage_if_silent(heard_at: float, patience: float, text: str, part: str = "") -> list[Outage]:
    """The outage of a source that has not been heard for `patience` seconds, or none. `heard_at` is on Trio's clock."""
    seconds = trio.current_time() - heard_at
    return [Outage(part=part, seconds=seconds, text=text)] if seconds >= patience else []


async def keep_alerting_unconfigured(driver: Driver, feed: Feed, lacking: str) -> NoReturn:
    """For a feed that a reload has declared, and that a start would have refused."""
    driver.submit(FeedChecked(feed, [Outage()]))
    while True:
        text = f"A strategy declares feeds.{feed}, but {lacking} is not set. Set it, and start again."
        driver.alert(AlertCode.FEED_REFUSED, text, str(feed))
        await trio.sleep(ALERT_AGAIN_SECONDS)


def count_dropped(driver: Driver, values: int) -> None:
    if values:
        driver.submit(Counted(Count.FEED_VALUES_DROPPED, values))
