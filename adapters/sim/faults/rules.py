"""A rule picks some requests, messages, trades or transactions, and says what happens to them."""

import math
from collections.abc import Callable, Mapping
from random import Random
from typing import Any, Generic, Literal, Self, TypedDict, TypeVar

import attrs
import trio

from pm_engine.adapters.sim.rest import Reply, Request
from pm_engine.adapters.sim.wire import Json

T = TypeVar("T")

Point = Literal["arrived", "handled"]  # before the venue's rules see a request, and after
Loss = Literal["reset", "hang"]  # what a client gets in place of a reply


class Selection(TypedDict, total=False):
    """Which matches a rule catches. With neither `times` nor `rate`, only the next one."""

    times: int
    rate: float
    seed: int
    skip: int  # how many to let pass first


class Rule(Generic[T]):
    def __init__(self, matches: Callable[[T], bool], selection: Selection, number: int) -> None:
        self.caught: list[T] = []
        self.by_chance = "rate" in selection
        self._matches = matches
        self._left = selection.get("times", math.inf if self.by_chance else 1)
        self._to_skip = selection.get("skip", 0)
        self._rate = selection.get("rate", 1)
        self._rng = Random(f"{selection.get('seed', 0)} {number}")  # so that rules with one seed are independent

    def stop(self) -> None:
        self._left = 0

    def catches(self, subject: T) -> bool:
        if not self._left or not self._matches(subject):
            return False
        self._to_skip -= 1
        if self._to_skip >= 0 or self._rng.random() >= self._rate:
            return False
        self._left -= 1
        self.caught.append(subject)
        return True


R = TypeVar("R", bound=Rule[Any])


def catching(rules: list[R], subject: object) -> list[R]:
    """The rules that apply: the first counted rule to catch it, so that such rules take turns, and any with a rate."""
    counted = next(([rule] for rule in rules if not rule.by_chance and rule.catches(subject)), [])
    return counted + [rule for rule in rules if rule.by_chance and rule.catches(subject)]


class Hold:
    """Keeps requests waiting until the test lets go of them."""

    def __init__(self) -> None:
        self._reached = trio.Event()
        self._ended = trio.Event()
        self._loss: Loss | None = None

    async def reached(self) -> None:
        await self._reached.wait()

    def release(self) -> None:
        self._ended.set()

    def drop(self) -> None:
        """Take the request no further, and reset its connection."""
        self._loss = "reset"
        self._ended.set()

    async def wait(self) -> Loss | None:
        self._reached.set()
        await self._ended.wait()
        return self._loss


@attrs.frozen
class Pause:
    seconds: float


Step = Pause | Hold | Reply | Loss


class RequestRule(Rule[Request]):
    def __init__(self, matches: Callable[[Request], bool], selection: Selection, number: int) -> None:
        super().__init__(matches, selection, number)
        self.steps: dict[Point, list[Step]] = {"arrived": [], "handled": []}
        self.copies = 1

    def lose_request(self, *, hang: bool = False) -> Self:
        return self._add("arrived", "hang" if hang else "reset")

    def lose_reply(self, *, hang: bool = False) -> Self:
        return self._add("handled", "hang" if hang else "reset")

    def delay_request(self, seconds: float) -> Self:
        return self._add("arrived", Pause(seconds))

    def delay_reply(self, seconds: float) -> Self:
        return self._add("handled", Pause(seconds))

    def duplicate(self) -> Self:
        """Handle the request twice. The client gets the second reply."""
        self.copies += 1
        return self

    def answer(
        self, status: int, body: object = "", headers: Mapping[str, str] | None = None, *, handled: bool = False
    ) -> Self:
        """Reply in the venue's place. Text and bytes go out as they are, anything else as JSON."""
        if isinstance(body, str):
            reply = Reply(status, body.encode(), {"content-type": "text/html" if "<" in body else "text/plain"})
        else:
            reply = Reply(status, body) if isinstance(body, bytes) else Reply.json(body, status)
        return self._add("handled" if handled else "arrived", reply.with_headers(headers or {}))

    def hold(self, at: Point) -> Hold:
        self._add(at, hold := Hold())
        return hold

    def _add(self, point: Point, step: Step) -> Self:
        self.steps[point].append(step)
        return self


class MessageRule(Rule[Json]):
    copies = 1
    seconds = 0.0

    def drop(self) -> Self:
        self.copies = 0
        return self

    def duplicate(self) -> Self:
        self.copies += 1
        return self

    def delay(self, seconds: float) -> Self:
        self.seconds += seconds
        return self


class EventRule(MessageRule):
    behind = 0
    change: Callable[[Json], object] | None = None

    def reorder(self, behind: int = 1) -> Self:
        """Let this many later events overtake it."""
        self.behind = behind
        return self

    def rewrite(self, change: Callable[[Json], object]) -> Self:
        """Send what `change` returns: text as it is, anything else as JSON."""
        self.change = change
        return self


class TradeRule(Rule[str]):
    """Catches the ids of trades as they are matched."""

    seconds = 0.0
    fails = False
    revives_after = math.inf

    def delay(self, seconds: float) -> Self:
        self.seconds += seconds
        return self

    def stall(self) -> Self:
        return self.delay(math.inf)

    def fail(self, *, revive_after: float = math.inf) -> Self:
        self.fails = True
        self.revives_after = revive_after
        return self


class TransactionRule(Rule[str]):
    """Catches the hashes of transactions as they are accepted."""

    seconds = 0.0
    reverts = False
    drops = False

    def delay(self, seconds: float) -> Self:
        self.seconds += seconds
        return self

    def stall(self) -> Self:
        """Keep it waiting until another takes its nonce, or its deadline passes."""
        return self.delay(math.inf)

    def revert(self) -> Self:
        self.reverts = True
        return self

    def drop(self) -> Self:
        """Never mine it. Its nonce stays free."""
        self.drops = True
        return self
