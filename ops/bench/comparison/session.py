"""Sends cues to a live engine through the stand-in, and times and checks the orders and cancels that come back."""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from kit.account import SECRETS, Order
from kit.engine import following
from kit.processes import BenchmarkError, wait_until
from kit.servers import Request, wire
from kit.stand_in import StandIn
from kit.traffic import Json, Market, Mix, write_events

from comparison.contenders import Contender
from comparison.cues import CANCEL_CUE, ORDER_CUE, shares_for

Action = Literal["order", "cancel"]
BUSY_FRAMES_A_SECOND = 2000
CUE_GAP_SECONDS = 0.03  # which keeps orders within the venue's 40 a second
SETTLE_SECONDS = 0.3  # for an engine to read the venue's last answers
CUES = {"order": ORDER_CUE, "cancel": CANCEL_CUE}


class Reaction(NamedTuple):
    cued_at: float
    request: Request

    @property
    def milliseconds(self) -> float:
        return (self.request.arrived_at - self.cued_at) * 1000


class Session:
    def __init__(self, venue: StandIn, pid: int, mix: Mix, rng: random.Random) -> None:
        self.venue = venue
        self.pid = pid
        self.mix = mix
        self.rng = rng
        self._due_shares: dict[Market, int] = {}  # by the book at each market's last cue for an order

    def cue(self, action: Action, market: Market) -> Json:
        """The frame that asks for an order or its cancel. Nothing else may change the market until that has come."""
        if action == "order":
            self._due_shares[market] = shares_for(market.ask_size)
        return market.change("BUY", 0, str(CUES[action] + self.rng.randrange(CANCEL_CUE)))

    def reaction(self, action: Action, market: Market, cued_at: float) -> Reaction:
        """Wait for what a cue asked for, and fail unless it is right."""
        wait_until(lambda: self._answers(action, market, cued_at), f"the {action} in market {market.number}")
        (request, order), *others = self._answers(action, market, cued_at)
        if others:
            raise BenchmarkError(f"One cue in market {market.number} brought more than one {action}.")
        if order.shares != (due := self._due_shares[market]):
            raise BenchmarkError(
                f"An order in market {market.number} came from a wrong book: {order.shares:g} shares, not {due}."
            )
        return Reaction(cued_at, request)

    def play(self, action: Action, markets: Sequence[Market], gap: float, rate: float = 0) -> list[Reaction]:
        """Cue each market in turn, `gap` seconds apart, while the uncued ones get `rate` frames a second."""
        uncued = self.venue.markets[:]
        script = []  # made beforehand, so that making frames delays no reading of the clock
        for turn, market in enumerate(markets, start=1):
            for number in range(round((turn - 1) * gap * rate), round(turn * gap * rate)):
                other = self.rng.choice(uncued)
                script.append(((number + 0.5) / rate, other, wire(other.next(self.mix))))
            uncued.remove(market)
            script.append((turn * gap, market, wire(self.cue(action, market))))
        last_sent_at = {}
        began = time.monotonic()
        for at, market, frame in script:
            if (early := began + at - time.monotonic()) > 0:
                time.sleep(early)
            last_sent_at[market] = self.venue.publish(market, frame)
        time.sleep(SETTLE_SECONDS)
        return [self.reaction(action, market, last_sent_at[market]) for market in markets]

    def under_load(self, count: int) -> dict[Action, list[Reaction]]:
        """So many orders and as many cancels, one at a time, amid busy traffic."""
        reactions: dict[Action, list[Reaction]] = {"order": [], "cancel": []}
        while left := count - len(reactions["order"]):
            markets = self.rng.sample(self.venue.markets, min(left, len(self.venue.markets) // 2))
            for action, found in reactions.items():
                found += self.play(action, markets, CUE_GAP_SECONDS, BUSY_FRAMES_A_SECOND)
        return reactions

    def warm_up(self) -> None:
        """Wait until the engine trades, which may be some time after it has subscribed, and cancel that first order.

        Every market first has a trade, since the peer spends a millisecond on its first, and that is not to be timed.
        """
        for market in self.venue.markets:
            self.venue.publish(market, wire(market.trade()))
        market = self.venue.markets[0]

        def has_ordered() -> bool:
            self.venue.publish(market, wire(self.cue("order", market)))
            time.sleep(SETTLE_SECONDS)
            return bool(self.venue.account.orders)

        wait_until(has_ordered, "a first order")
        self.play("cancel", [market], CUE_GAP_SECONDS)

    def _answers(self, action: Action, market: Market, since: float) -> list[tuple[Request, Order]]:
        orders = [order for order in list(self.venue.account.orders.values()) if order.market is market]
        pairs = [(order.placed_by if action == "order" else order.cancelled_by, order) for order in orders]
        return [(request, order) for request, order in pairs if request and request.arrived_at > since]


@contextmanager
def live_session(
    contender: Contender,
    venue: StandIn,
    urls: dict[str, str],
    folder: Path,
    mix: Mix,
    rng: random.Random,
    *,
    variables: dict[str, str] | None = None,
    one_core: bool = False,
) -> Iterator[Session]:
    """Yields once the engine has placed and cancelled an order."""
    write_events(folder, venue.markets)
    command = contender.prepare_live(folder, urls)
    with following(venue, command, folder, variables=SECRETS | (variables or {}), one_core=one_core) as process:
        session = Session(venue, process.pid, mix, rng)
        session.warm_up()
        yield session
