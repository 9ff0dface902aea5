"""The simulated venue's whole state. It does no I/O, and its time passes only through `advance`."""

from collections.abc import Iterable
from functools import partial
from typing import Protocol

from pm_engine.adapters.sim.actors import Trader, Wallet
from pm_engine.adapters.sim.backend import Backend
from pm_engine.adapters.sim.chain.contracts import WalletType
from pm_engine.adapters.sim.clob.listing import DisputeStatus, Listing
from pm_engine.adapters.sim.clob.records import OUTSIDER
from pm_engine.adapters.sim.faults.settings import Faults, RateTier
from pm_engine.adapters.sim.game import Game
from pm_engine.adapters.sim.game_rows import Matchup
from pm_engine.adapters.sim.gamma import Gamma, outcome_prices, traded_tokens
from pm_engine.adapters.sim.leader import Leader
from pm_engine.adapters.sim.market import Market
from pm_engine.adapters.sim.parameters import unknown_in_frame, unknown_in_request
from pm_engine.adapters.sim.prices import Prices
from pm_engine.adapters.sim.rest import Postponed, Reply, Request, route
from pm_engine.adapters.sim.rows import Version, tag_row
from pm_engine.adapters.sim.script import Script
from pm_engine.adapters.sim.timeline import Actor, Timeline
from pm_engine.adapters.sim.wire import ONE, Frame, Json, to_millionths

STREAM_ONLY_FIELDS = ("event_type", "epoch", "seq")


class Books(Protocol):
    def snapshot(self, token_id: str) -> Json | None:
        """The token's `book` message as of now, or None while it has no book."""


class World:
    """The simulated venue's whole state. It does no I/O and reads no clock: serving it moves its time."""

    def __init__(self, events: list[Json], now: float) -> None:
        self._timeline = Timeline(now)
        self._event_count = 0
        self._rows: dict[str, tuple[Json, Json, int]] = {}
        self._books: dict[str, Books] = {}
        self._awaiting_subscriber: dict[Actor, frozenset[str]] = {}
        self.gamma = Gamma(events, self._with_current_prices, lambda: self.faults.gamma_pads_ids)
        """Internal. Its listings."""

        self.backend = Backend(self.gamma, self._requested_book, self._timeline)
        """Internal. Its exchange, chain and feeds."""

        self.strict: bool = False  # whether to refuse a parameter or field that the venue does not know
        self.violations: list[str] = []  # each such refusal, in words
        self.faults: Faults = self.backend.faults  # makes things go wrong. See docs/simulator.md#faults
        self.outsider: Trader = Trader(self.backend, OUTSIDER)  # another trader, with whom a test fills the books
        self.markets: list[Listing] = []  # those that take orders, or did until they closed
        self.past = self.backend.past  # Internal. The history that it serves for downloads
        self.games: list[Game] = []  # those that `list_game` has made
        self.prices: Prices = Prices(self._timeline)
        """Coins' prices. `set(coin, dollars, twap=None)` gives one from the next point on, and a coin's first price
        also fills its past. `spot(coin, provider="chainlink")` and `twap(coin)` read them.
        """

        self.chainlink_keys: set[str] | None = None  # the keys that the price socket takes, or None for any
        for event in events:
            self._index(event)

    @property
    def now(self) -> float:
        """Its time, in seconds since 1970."""
        return self._timeline.driver.now() if self._timeline.driver else self._timeline.now

    @property
    def new_wallet_type(self) -> WalletType:
        """Where a key has its money if `wallet` has set up none of its wallets."""
        return self.backend.chain.new_wallet_type

    @new_wallet_type.setter
    def new_wallet_type(self, wallet_type: WalletType) -> None:
        self.backend.chain.new_wallet_type = wallet_type

    @property
    def rate_tier(self) -> RateTier:
        """The tier of every signer's rate limits."""
        return self.faults.rate_tier

    @rate_tier.setter
    def rate_tier(self, tier: RateTier) -> None:
        self.faults.rate_tier = tier

    @property
    def relayer_keys(self) -> set[str] | None:
        """The keys that the relayer takes, or None for any."""
        return self.backend.relayer.keys

    @relayer_keys.setter
    def relayer_keys(self, keys: set[str] | None) -> None:
        self.backend.relayer.keys = keys

    @property
    def relayer_submits(self) -> int:
        """How many submits have reached the relayer, refused ones included."""
        return self.backend.relayer.submits

    @property
    def throttled(self) -> int:
        """How many requests have been refused for passing one of `faults.ip_limits`."""
        return self.backend.ip_limits.refusals

    def wallet(self, address: str) -> Wallet:
        """The wallet at this address. Unless it has been funded before, it gets cash, gas and every approval."""
        self.backend.chain.fund(address.lower())
        return Wallet(self.backend, address)

    def leader(self, address: str) -> Leader:
        """The same wallet, with `buy` and `sell` to make it trade in one call."""
        return Leader(self.backend, self.wallet(address).address)

    def synthetic_other(self, market: Listing) -> Listing:
        """The condition of this market's v2 neg-risk event that wins if all the listed ones lose."""
        if not (event := self.backend.chain.event_of(market)) or not event.other:
            raise ValueError("only a v2 neg-risk event of two markets or more has a synthetic Other")
        return event.other

    def lapse_keys(self, signer: str | None = None, *, new: bool = False) -> None:
        """Refuse the API keys that exist until each is derived or created again. With `new`, that gives another key."""
        self._timeline.catch_up()
        self.backend.feed.disconnect(self.backend.keys.lapse(signer, new=new))

    def answer(self, request: Request) -> Reply | Postponed:
        """Internal. The reply to an HTTP request."""
        if self.strict and (unknown := unknown_in_request(request)):
            self.violations.append(f"{request.method} {request.path}: unknown {', '.join(unknown)}")
            return Reply.json({"error": self.violations[-1]}, 400)
        return self.backend.ip_limits.refusal(request) or route(self.backend.routes, request)

    def check_frame(self, path: str, frame: str | bytes) -> None:
        """Internal. Note a field that the venue does not know in a frame that a client sent on a socket."""
        if self.strict and (unknown := unknown_in_frame(path, frame)):
            self.violations.append(f"{path}: unknown {', '.join(unknown)}")

    def list_event(
        self,
        script: Script,
        tags: Iterable[str] = ("highest-temperature",),
        gamma_lag: float = 0,
        *,
        event_message: bool = True,
    ) -> list[Listing]:
        """Open and announce a new event's markets. Gamma learns of them `gamma_lag` seconds later."""
        self._timeline.catch_up()
        event = script.row(self._event_count, self._timeline.now) | {"tags": [tag_row(slug) for slug in tags]}
        return self.add_event(event, gamma_lag, event_message=event_message)

    def list_game(
        self,
        home: str = "Harbour Gulls",
        away: str = "Valley Foxes",
        *,
        league: str = "nhl",
        starts_in: float = 600,
        version: Version = "v2",
        seconds_delay: int = 1,
    ) -> Game:
        """Open and announce a market on a game's winner, with an empty book."""
        self._timeline.catch_up()
        return self.add_game(Matchup(home, away, league, int(self._timeline.now + starts_in), version, seconds_delay))

    def add_game(self, matchup: Matchup) -> Game:
        """Internal. List a game, and open its market."""
        (market,) = self.add_event(matchup.row(self._timeline.now))
        self.games.append(game := Game(self.backend, matchup, market))
        return game

    def add_event(self, event: Json, gamma_lag: float = 0, *, event_message: bool = True) -> list[Listing]:
        """List a Gamma row, and open and announce its markets with empty books."""
        if any(token in self._rows for row in event["markets"] for token in traded_tokens(row)):
            raise ValueError(f"{event['slug']} is listed already")
        self._index(event)
        markets = self.open_empty(event)
        self._timeline.now_or_after(gamma_lag, partial(self.gamma.add, event))
        for market in markets:
            self.backend.announcer.new_market(market, event_message=event_message)
        return markets

    def remove_event(self, event: Json) -> None:
        """Forget an event that no wallet has used, as if it had never been listed."""
        self.gamma.remove(event)
        for market in [market for market in self.markets if market.event is event]:
            self.markets.remove(market)
            self.backend.chain.remove_market(market)
            del self.backend.exchange.listings[market.condition_id]
            for token_id in market.yes, market.no:
                del self.backend.exchange.assets[token_id], self._rows[token_id], self._books[token_id]

    def close(self, market: Listing, *, price: float | None = None) -> None:
        """Stop trading, with the outcome still open. `price` is what Gamma gives for Yes from now on."""
        self.backend.oracle.close(market, price)

    def propose(self, market: Listing, *, price: float | None = None) -> None:
        """Propose a result. A market that is open stays so. `price` is as for `close`."""
        self.backend.oracle.propose(market, price)

    def dispute(self, market: Listing, *, price: float | None = None, status: DisputeStatus = "disputed") -> None:
        """Dispute the proposed result. `status` is the Data API's word for the dispute."""
        self.backend.oracle.dispute(market, price, status)

    def resolve(self, market: Listing, payouts: tuple[float, float] = (1, 0)) -> None:
        """Close the market if it is open, and fix for good what a share of Yes and of No pays."""
        self.backend.oracle.resolve(market, payouts)

    def cancel_order(self, order_id: str, status: str = "INVALID") -> bool:
        """Remove an order as the venue does of its own accord. False if it was not resting."""
        self._timeline.catch_up()
        return self.backend.exchange.cancel(self.backend.exchange.orders[order_id], status)

    def confirm_trade(self, trade_id: str) -> None:
        """Settle a matched or failed trade now, or announce a confirmed one again with another hash."""
        self._timeline.catch_up()
        self.backend.settlement.confirm(self.backend.settlement.trades[trade_id])

    def fail_trade(self, trade_id: str) -> None:
        """Make a matched trade fail on the chain now."""
        self._timeline.catch_up()
        self.backend.settlement.fail(self.backend.settlement.trades[trade_id])

    def add_books(self, token_ids: Iterable[str], books: Books) -> None:
        """Internal. Serve these tokens' books from `books`, without taking orders."""
        self._books.update(dict.fromkeys(token_ids, books))

    def add_market(self, market: Market) -> Listing:
        """Internal. Add books that also take orders."""
        event, row, _ = self._rows[market.tokens[0].id]
        listing = Listing(event, row, market, self._timeline.now)
        self.add_books([listing.yes, listing.no], market)
        self.backend.exchange.open(listing)
        self.backend.chain.add_market(listing)
        self.markets.append(listing)
        return listing

    def open_empty(self, event: Json) -> list[Listing]:
        """Internal. Open a listed event's markets, with empty books."""

        def empty(row: Json) -> Market:
            tick = to_millionths(row["orderPriceMinTickSize"])
            return Market(row["conditionId"], traded_tokens(row), tick, self._timeline.now)

        return [self.add_market(empty(row)) for row in event["markets"]]

    def gamma_rows_of(self, token_id: str) -> tuple[Json, Json, int]:
        """Internal. A token's event and market, and which of the market's outcomes it is."""
        return self._rows[token_id]

    def start(self, actor: Actor, at: float) -> None:
        """Internal. Have an actor begin at this time."""
        self._timeline.start(actor, at)

    def start_when_watched(self, actor: Actor, token_ids: Iterable[str]) -> None:
        """Internal. Have an actor begin when a client first subscribes to one of these tokens."""
        self._awaiting_subscriber[actor] = frozenset(token_ids)

    def advance(self, now: float) -> list[Frame]:
        """Do all that is due by `now`. Returns the market channel's frames since the last call."""
        return self._timeline.advance(now)

    def watch(self, token_ids: list[str]) -> list[Json]:
        """Internal. Note that someone subscribed to these tokens, and return the books of those that have one."""
        for actor, awaited in list(self._awaiting_subscriber.items()):
            if not awaited.isdisjoint(token_ids):
                del self._awaiting_subscriber[actor]
                self.start(actor, self._timeline.now)
        for token_id in token_ids:
            self._note_interest(token_id)
        return [book for token_id in token_ids if (book := self._snapshot(token_id))]

    def is_watched(self, market: Listing) -> bool:
        """Whether a client is subscribed to either of the market's books."""
        return any(each.holds(market.yes) or each.holds(market.no) for each in self.backend.connections)

    def book(self, token_id: str) -> Json | None:
        """The reply to `GET /book`."""
        if not (snapshot := self._snapshot(token_id)):
            return None
        _, row, _ = self._rows[token_id]
        from_listing = {
            "hash": "",
            "min_order_size": str(row.get("orderMinSize") or 5),
            "tick_size": str(row.get("orderPriceMinTickSize") or 0.01),
            "neg_risk": bool(row.get("negRisk")),
            "last_trade_price": "",
        }
        return from_listing | {key: value for key, value in snapshot.items() if key not in STREAM_ONLY_FIELDS}

    def _requested_book(self, token_id: str) -> Json | None:
        self._note_interest(token_id)
        return self.book(token_id)

    def _note_interest(self, token_id: str) -> None:
        if asset := self.backend.exchange.assets.get(token_id):
            asset.listing.note_interest()

    def _index(self, event: Json) -> None:
        self._event_count += 1
        for row in event["markets"]:
            self._rows |= {token: (event, row, index) for index, token in enumerate(traded_tokens(row))}

    def _snapshot(self, token_id: str) -> Json | None:
        return self._books[token_id].snapshot(token_id) if token_id in self._books else None

    def _with_current_prices(self, market: Json) -> Json:
        tokens = traded_tokens(market)
        book = self.book(tokens[0]) if tokens and not market.get("closed") else None
        if not book:
            return market
        row = market | {"orderPriceMinTickSize": float(book["tick_size"])}
        if book["last_trade_price"]:
            row["lastTradePrice"] = float(book["last_trade_price"])
        if book["bids"] or book["asks"]:
            bid = to_millionths(book["bids"][-1]["price"]) if book["bids"] else 0
            ask = to_millionths(book["asks"][-1]["price"]) if book["asks"] else ONE
            asset = self.backend.exchange.assets.get(tokens[0])
            if not (asset and asset.listing.price_is_pinned):
                row["outcomePrices"] = outcome_prices((bid + ask) // 2)
            row |= {"bestBid": bid / ONE, "bestAsk": ask / ONE, "spread": (ask - bid) / ONE}
            if not bid:
                del row["bestBid"]  # Gamma leaves out a missing bid, yet gives a missing ask as 1
        return row
