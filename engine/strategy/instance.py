"""One strategy in one event: its object, its views and its memory."""

import traceback
from collections.abc import Callable, Sequence
from typing import TypeAlias

import attrs

from engine.markets.book import Book
from engine.markets.books import Books
from engine.orders.order import Side, Signal
from engine.orders.refusals import Reason
from engine.records import Alert, StrategyState
from engine.strategy.base import Call, Context, Strategy, overridden_hooks
from engine.strategy.intents import Buy, Cancel, Intent, Intents, Sell
from engine.strategy.signals import make_signal, storable
from engine.strategy.state import KeptState
from engine.strategy.views import Outcome, Scene, Stake, view_order

MOST_INTENTS = 10_000  # in one call; more is an endless loop


@attrs.frozen
class Recipe:
    """How to make a configured strategy, once for each event."""

    name: str
    make: Callable[[], Strategy]


@attrs.frozen
class CancelWanted:
    token_id: str
    signal_id: str
    reason: str


Output: TypeAlias = Signal | CancelWanted | StrategyState | Alert


@attrs.frozen(eq=False)
class Seat:
    """Where an instance meets a book."""

    instance: "Instance"
    book: Book
    stake: Stake
    outcome: Outcome


class Instance:
    def __init__(self, recipe: Recipe, scene: Scene, state: KeptState, run: int, output: list[Output]) -> None:
        self.name = recipe.name
        self.scene = scene
        self.seats: dict[str, Seat] = {}
        self.changed: dict[Outcome, None] = {}  # since the last on_market
        self.failed = False
        self.retired = False  # its event was released
        self._outcomes: dict[str, Outcome] = {}
        self._state, self._call, self._output = state, Call(), output
        self._context = Context(scene, self._call, state)
        self._run, self._signals = run, 0
        try:
            strategy = recipe.make()
        except Exception as error:
            strategy = Strategy()
            self._fail("its constructor", error)
        self.depth = bool(strategy.depth)
        self.hooks = {
            name: (getattr(strategy, name), takes_subject)
            for name, takes_subject in overridden_hooks(type(strategy)).items()
        }

    def take_seats(self, books: Books) -> list[Seat]:
        """Give each outcome of the event a seat, and return the new ones."""
        markets, added = self.scene.listing.event.markets, []
        for market in markets:
            for book, name in zip(books.pair(market), market.outcome_names, strict=True):
                if book.token_id not in self.seats:
                    outcome = Outcome(book.token_id, name, book, stake := Stake(), self.scene, self._outcomes)
                    self._outcomes[book.token_id] = outcome
                    added.append(self.seats.setdefault(book.token_id, Seat(self, book, stake, outcome)))
        self._call.outcomes = tuple(self._outcomes[token] for market in markets for token in market.token_ids)
        return added

    def call(self, name: str, changed: Sequence[Outcome], subject: object) -> None:
        hook, takes_subject = self.hooks[name]
        self._call.changed = changed
        first = len(self._output)
        try:
            intents: Intents = hook(self._context, subject) if takes_subject else hook(self._context)
            if intents is not None:
                for count, intent in enumerate((intents,) if isinstance(intents, Intent) else intents):
                    if count == MOST_INTENTS:
                        raise RuntimeError(f"more than {MOST_INTENTS:,} intents in one call")
                    self._take(intent, name)
            if len(self._output) > first:
                self._keep_state()
        except (Exception, SystemExit) as error:
            self._output[first:] = map(_refused_if_buy, self._output[first:])
            self._fail(name, error)
            self.save_state()

    def save_state(self) -> None:
        try:
            self._keep_state()
        except ValueError as error:
            self._fail("a hook", error)

    def cancel_buys(self, seat: Seat, reason: str) -> None:
        for order in seat.outcome.orders:
            if order.side is Side.BUY and not order.cancelling:
                self._cancel(seat, order.signal_id, reason)

    def _take(self, intent: object, hook: str) -> None:
        if isinstance(intent, Cancel):
            reason = storable(intent.reason) or "the strategy asked"
            self._cancel(self._seat_of(intent.order.outcome), intent.order.signal_id, reason)
        elif isinstance(intent, Buy | Sell):
            seat = self._seat_of(intent.outcome)
            self._signals += 1
            # Made from the event and the time alone, so that no id depends on how events are sharded.
            milliseconds = round(self.scene.moment.now * 1000)
            signal_id = f"{self._run}-{self.name}-{self.scene.listing.event.id}-{milliseconds}-{self._signals}"
            signal = make_signal(
                intent,
                seat.book,
                self.scene,
                signal_id=signal_id,
                strategy=self.name,
                hook=hook,
                failed=self.failed,
            )
            if not signal.refusal:
                seat.stake.orders[signal_id] = view_order(signal, seat.outcome)
            self._output.append(signal)
        else:
            raise TypeError(f"a hook may yield Buy, Sell or Cancel, not {intent!r}")

    def _seat_of(self, outcome: Outcome) -> Seat:
        if (seat := self.seats.get(outcome.token_id)) is None or seat.outcome is not outcome:
            raise ValueError(f"{outcome!r} is not one of this event's ctx.outcomes")
        return seat

    def _cancel(self, seat: Seat, signal_id: str, reason: str) -> None:
        if (order := seat.stake.orders.get(signal_id)) and not order.cancelling:
            seat.stake.orders[signal_id] = attrs.evolve(order, cancelling=True)
            self._output.append(CancelWanted(seat.book.token_id, signal_id, reason))

    def _keep_state(self) -> None:
        if (text := self._state.take_change()) is not None:
            self._output.append(StrategyState(self.name, self.scene.listing.event.id, text))

    def _fail(self, where: str, error: BaseException) -> None:
        """From here on this instance may only leave: its hooks still run, but it buys no more."""
        self.failed = True
        for seat in self.seats.values():
            self.cancel_buys(seat, "the strategy raised an error")
        fault = f"{self.name} failed in {where}{_place_of(error)}: {type(error).__name__}"
        advice = f"It buys no more in {self.scene.listing.event.slug} until a restart, and may still sell."
        text = f"{fault}: {storable(str(error))}. {advice}"
        self._output.append(Alert("strategy_failed", text, self.scene.moment.now, subject=fault))


def _refused_if_buy(output: Output) -> Output:
    if isinstance(output, Signal) and output.side is Side.BUY and not output.refusal:
        return attrs.evolve(output, refusal=Reason.STRATEGY_FAILED, detail="the same call raised an error")
    return output


def _place_of(error: BaseException) -> str:
    """The deepest line in the file of the hook that raised."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    return f" at {own[-1].filename}, line {own[-1].lineno}" if own else ""
