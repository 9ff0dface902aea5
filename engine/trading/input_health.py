"""Knows how each input stands: the age of its value, its errors, and whether it is down."""

from collections import Counter
from collections.abc import Iterator

import attrs

from pm_engine.engine.events import InputFailed
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.health import Feed
from pm_engine.engine.records.troubles import InputKind, InputStatus
from pm_engine.engine.strategy.inputs import Input, PriceFeed, ScoreFeed, Stream, WalletFeed
from pm_engine.engine.trading.following import Following
from pm_engine.engine.trading.outages import FeedOutages
from pm_engine.engine.trading.wallet_fills import WalletFills

InputKey = tuple[str, str]  # the strategy, and its name for the input


@attrs.frozen
class InputFailure:
    """The latest of an unbroken run of failures, of one fetch or stream in one event."""

    code: AlertCode
    text: str
    at: float
    since: float


class InputHealth:
    def __init__(self, following: Following, wallet_fills: WalletFills, outages: FeedOutages) -> None:
        self._following = following
        self._inputs = following.inputs
        self._wallet_fills = wallet_fills
        self._outages = outages
        self._failures: dict[tuple[InputKey, str | None], InputFailure] = {}  # by input and event
        self._errors: Counter[InputKey] = Counter()
        self._last_error: dict[InputKey, str] = {}

    def failed(self, failed: InputFailed, now: float) -> None:
        key = failed.strategy, failed.name
        last = self._failures.get((key, failed.event_id))
        since = last.since if last and not self._has_recovered(key, failed.event_id, last) else now
        self._failures[key, failed.event_id] = InputFailure(failed.code, failed.text, now, since)
        self._errors[key] += 1
        self._last_error[key] = failed.text

    def forget_ended(self) -> None:
        self._failures = self._holding()

    def failing(self) -> dict[InputKey, InputFailure]:
        """The fetches and streams that fail now, each with its longest run of failures."""
        newest_first = sorted(self._holding().items(), key=lambda item: item[1].since, reverse=True)
        return {key: failure for (key, _), failure in newest_first}

    def statuses(self, now: float) -> Iterator[InputStatus]:
        failing, inputs = self.failing(), self._inputs
        for strategy, declared in inputs.declared.items():
            for name, each in declared.items():
                key = strategy, name
                match each:
                    case Input() | Stream():
                        yield InputStatus(
                            strategy=strategy,
                            name=name,
                            kind="fetch" if isinstance(each, Input) else "stream",
                            value_at=inputs.newest_read_at(strategy, name),
                            errors=self._errors[key],
                            last_error=self._last_error.get(key, ""),
                            down_since=failing[key].since if key in failing else None,
                        )
                    case PriceFeed(series):
                        outages = Feed.PRICE, f"{Feed.PRICE} {series}"
                        yield self._of_feed(key, "price", inputs.newest_price_at(series), outages, now)
                    case ScoreFeed():
                        yield self._of_feed(key, "scores", inputs.newest_score_at, (Feed.SCORES,), now)
                    case WalletFeed():
                        heard_at = self._wallet_fills.heard_at.get(key)
                        yield self._of_feed(key, "wallets", heard_at, self._outages.names_of(Feed.WALLETS), now)

    def _of_feed(
        self, key: InputKey, kind: InputKind, value_at: float | None, outage_names: tuple[str, ...], now: float
    ) -> InputStatus:
        """A feed's errors are its outages."""
        outages = self._outages
        down = [name for name in outage_names if name in outages.since]
        return InputStatus(
            strategy=key[0],
            name=key[1],
            kind=kind,
            value_at=value_at,
            errors=sum(outages.counts[name] for name in outage_names),
            last_error=outages.describe(down[0], now) if down else "",
            down_since=min((outages.since[name] for name in down), default=None),
        )

    def _holding(self) -> dict[tuple[InputKey, str | None], InputFailure]:
        """A failure holds while its input is declared, its event is followed, and no value has come since."""
        strategies = {strategy for (strategy, _), _ in self._failures}
        followed = {name: {None, *(event.id for event in self._following.events_of(name))} for name in strategies}
        return {
            ((strategy, name), event_id): failure
            for ((strategy, name), event_id), failure in self._failures.items()
            if isinstance(self._inputs.declared[strategy].get(name), Input | Stream)
            and event_id in followed[strategy]
            and not self._has_recovered((strategy, name), event_id, failure)
        }

    def _has_recovered(self, key: InputKey, event_id: str | None, failure: InputFailure) -> bool:
        read = self._inputs.latest_read(*key, event_id)
        return read is not None and read.fetched_at > failure.at
