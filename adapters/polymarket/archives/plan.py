"""Joins what Gamma says to what the data says, and notes each gap that a guess has to fill."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable

import attrs

from pm_engine.adapters.polymarket.archives.catalogue import Catalogue
from pm_engine.adapters.polymarket.archives.hindsight import before_play, without_hindsight
from pm_engine.adapters.polymarket.archives.survey import TICKS, SortedMessages, Survey, TokenSurvey
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.markets import Event, Market

MOST_NAMED_MARKETS = 3  # markets that an assumption names before it counts the rest


@attrs.frozen
class PlannedPayout:
    at: int
    event_id: str
    market_id: str
    payouts: tuple[float, float]


def some_of(names: list[str]) -> str:
    text = "; ".join(names[:MOST_NAMED_MARKETS])
    if len(names) > MOST_NAMED_MARKETS:
        text += f"; and {len(names) - MOST_NAMED_MARKETS:,} more"
    return text


class ImportPlan:
    """The events of an import as they stood when it began, and what must be added to its data."""

    def __init__(self, survey: Survey, catalogue: Catalogue, messages: Callable[[], SortedMessages], end: int) -> None:
        self.tokens = survey.tokens
        self.events: dict[str, Event] = {}
        self.markets: dict[str, Market] = {}  # those with data
        self.payouts: list[PlannedPayout] = []
        self.mirrored: dict[str, str] = {}  # a token, and the complement that borrows its snapshots
        self._assumed: dict[str, list[str]] = defaultdict(list)
        taken: set[str] = set()
        for event in sorted(catalogue.events.values(), key=lambda event: event.id not in catalogue.whole):
            # A market that two rows put in different events stays with the first, and whole events come first.
            markets = tuple(market for market in event.markets if market.id not in taken)
            taken.update(market.id for market in markets)
            if any(self._seen(market) for market in markets):
                self._list(attrs.evolve(event, markets=markets), catalogue, end)
        for market in self._unlisted(survey, messages):
            if market.id in taken:
                raise RefusedError(f"The data and --markets give different tokens for {market.id}. Check --markets.")
            self._assume("No Gamma row, so no fees, a minimum of 5 shares, and an event of its own", market)
            self._list(Event(id=market.id, slug=market.slug, title=market.question, markets=(market,)), catalogue, end)
        self._lend_books(survey, messages)
        self.payouts.sort(key=lambda payout: payout.at)

    @property
    def assumed(self) -> list[str]:
        return [f"{what}: {some_of(names)}" for what, names in self._assumed.items()]

    def _assume(self, what: str, about: Market | Event) -> None:
        self._assumed[what].append(about.slug or (about.question if isinstance(about, Market) else about.id))

    def _seen(self, market: Market) -> list[TokenSurvey]:
        return [self.tokens[token_id] for token_id in market.token_ids if token_id in self.tokens]

    def _list(self, event: Event, catalogue: Catalogue, end: int) -> None:
        listed = event.id in catalogue.events
        if event.neg_risk and event.id not in catalogue.whole:
            if len(event.markets) > 1:
                self._assume("The market rows that were given are taken for the whole event", event)
                event = attrs.evolve(event, open_ended=event.open_ended or None)  # a market may have been left out
            else:
                self._assume("One market of a neg-risk event was given, so it has no rank", event)
                event = attrs.evolve(event, complete=False)
        start = min(token.first for market in event.markets for token in self._seen(market))
        for market in event.markets:
            if market.payouts:
                at = catalogue.resolved_at.get(market.id)
                if at is None or at > end:
                    when = "at an unknown time" if at is None else "after the data ends"
                    self._assume(f"Resolved {when}, so paid out at the end of the tape", market)
                at = max(min(at or end, end), start, *(token.last for token in self._seen(market)))
                self.payouts.append(PlannedPayout(at, event.id, market.id, market.payouts))
        markets = tuple(self._reopened(market, listed) for market in event.markets)
        self.events[event.id] = attrs.evolve(
            event, markets=markets, game=before_play(event.game), raw_json=without_hindsight(event.raw_json)
        )
        self.markets |= {market.id: market for market in markets if self._seen(market)}

    def _reopened(self, market: Market, listed: bool) -> Market:
        """The market as it stood before the data. Its row was probably fetched later, and must not give the result."""
        active = market.active or bool(self._seen(market))
        return attrs.evolve(
            market,
            tick=self._first_tick(market, listed),
            active=active,
            accepting_orders=active,
            closed=False,
            no_price=None,
            verdict="",
            payouts=None,
            raw_json=without_hindsight(market.raw_json),
        )

    def _first_tick(self, market: Market, listed: bool) -> float:
        if not (seen := self._seen(market)):
            return market.tick
        if stated := [token.stated_tick for token in seen if token.stated_tick]:
            return min(stated)[1]
        tick = market.tick
        finest = min(token.finest for token in seen)
        if tick in TICKS and (books := [token.first_book for token in seen if token.first_book]):
            _, grid, extreme = min(books)
            tick = min(grid, tick) if extreme else grid  # the venue makes the tick finer near 0 and 1
        elif tick in TICKS:
            tick = max(tick, finest)
        if not listed or tick != market.tick or (tick in TICKS and finest < tick):
            self._assume(f"A tick of {tick:g} from the prices, until one is finer", market)
        return tick

    def _unlisted(self, survey: Survey, messages: Callable[[], SortedMessages]) -> Iterable[Market]:
        listed = {token_id for market in self.markets.values() for token_id in market.token_ids}
        groups: dict[str, list[str]] = defaultdict(list)
        for token_id in sorted(self.tokens.keys() - listed):
            groups[self.tokens[token_id].market_id].append(token_id)
        loose = groups.pop("", [])
        mirrors = survey.mirrors(set(loose), messages())
        for market_id, token_ids in groups.items():
            if len(token_ids) > 2:
                raise RefusedError(f"The data gives {len(token_ids)} tokens for market {market_id}, which has two.")
            announced = survey.announced.get(market_id)
            known = announced and set(token_ids) <= set(announced.token_ids)
            yield announced if announced and known else self._invent(market_id, token_ids)
        for token_id in loose:
            if token_id <= (other := mirrors.get(token_id, token_id)):
                yield self._invent("", sorted({token_id, other}))

    def _invent(self, market_id: str, token_ids: list[str]) -> Market:
        """A market for tokens that no row lists. It follows from the ids alone, so every import makes the same one."""
        yes = token_ids[0]
        no = token_ids[1] if token_ids[1:] else f"not-{token_ids[0]}"
        made_id = market_id or "0x" + hashlib.sha256(yes.encode()).hexdigest()
        market = Market(id=made_id, question=f"Market {made_id[:12]}", token_ids=(yes, no))
        if not market_id:
            self._assume("The data names no market, so its id is made up", market)
        if not token_ids[1:]:
            self._assume("Only one token is seen, so it is Yes and its No is made up", market)
            return market
        if not market_id:
            self._assume("Two tokens whose changes mirror each other are one market", market)
        self._assume("The token whose id sorts first is Yes", market)
        return market

    def _lend_books(self, survey: Survey, messages: Callable[[], SortedMessages]) -> None:
        """Where only one token of a market has snapshots, give the other their mirror, if their changes mirror too."""
        lopsided = []
        for market in self.markets.values():
            booked = [token_id for token_id in market.token_ids if (t := self.tokens.get(token_id)) and t.first_book]
            if not booked:
                self._assume("No snapshot, so nothing trades unless an earlier tape has its books", market)
            elif len(booked) == 1:
                yes, no = market.token_ids
                lopsided.append((market, booked[0], no if booked[0] == yes else yes))
        mirrors = survey.mirrors({each for _, *pair in lopsided for each in pair if each in self.tokens}, messages())
        for market, lender, borrower in lopsided:
            if mirrors.get(lender) == borrower:
                self.mirrored[lender] = borrower
                self._assume("One token has no snapshot, so it gets the mirror of the other's", market)
            else:
                self._assume("One token has no snapshot and no mirrored changes, so only the other trades", market)
