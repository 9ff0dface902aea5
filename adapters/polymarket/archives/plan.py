"""Joins what Gamma says to what the data says, and notes each gap that a guess has to fill."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable

import attrs

from pm_engine.adapters.polymarket.archives.catalogue import Catalogue
from pm_engine.adapters.polymarket.archives.cells import TICKS
from pm_engine.adapters.polymarket.archives.hindsight import before_play, without_hindsight
from pm_engine.adapters.polymarket.archives.messages import Message
from pm_engine.adapters.polymarket.archives.naming import Naming
from pm_engine.adapters.polymarket.archives.survey import Survey, TokenSurvey
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.coarse import Detail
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

    def __init__(
        self,
        survey: Survey,
        catalogue: Catalogue,
        naming: Naming,
        messages: Callable[[], Iterable[Message]],
        until: int | None,
    ) -> None:
        """`messages` gives them in order of time. `until` is a time up to which the data is known to be complete."""
        self.tokens = survey.tokens
        self.events: dict[str, Event] = {}
        self.markets: dict[str, Market] = {}  # those with data
        self.details: dict[str, Detail] = {}  # of the same
        self.added_at: dict[str, int] = {}  # the markets that join their event after its data begins
        self.payouts: list[PlannedPayout] = []
        self.mirrored: dict[str, str] = {}  # a token, and the complement that borrows its snapshots
        self.mirrored_changes: dict[str, str] = {}  # likewise for its changes
        self._survey = survey
        self._catalogue = catalogue
        self._naming = naming
        self._messages = messages
        self._assumed: dict[str, list[str]] = defaultdict(list)
        self._end = max(survey.span[1], until or 0)
        # Prices and trades may overlap any other tape, so a tape of only those can run on to each market's result.
        only_points = not any(t.changes or t.first_book or t.sampled is Detail.QUOTES for t in self.tokens.values())
        self._latest_payout = math.inf if only_points and until is None else self._end
        taken: set[str] = set()
        for event in sorted(catalogue.events.values(), key=lambda event: event.id not in catalogue.whole):
            # A market that two rows put in different events stays with the first, and whole events come first.
            markets = tuple(market for market in event.markets if market.id not in taken)
            taken.update(market.id for market in markets)
            if any(self._seen(market) for market in markets):
                self._list(attrs.evolve(event, markets=markets))
        for market in self._unlisted():
            if market.id in taken:
                raise RefusedError(f"The data and --markets give different tokens for {market.id}. Check --markets.")
            taken.add(market.id)
            self._assume("No Gamma row, so no fees, a minimum of 5 shares, and an event of its own", market)
            self._list(Event(id=market.id, slug=market.slug, title=market.question, markets=(market,)))
        self._lend_books()
        self.payouts.sort(key=lambda payout: payout.at)
        if naming.without_outcome:
            self._assumed["The data names no outcome, so it is of Yes, or the first"] = list(naming.without_outcome)

    @property
    def end(self) -> int:
        """When the last thing happens."""
        return max([self._survey.span[1], *(payout.at for payout in self.payouts)])

    @property
    def assumed(self) -> list[str]:
        return [f"{what}: {some_of(names)}" for what, names in self._assumed.items()]

    def _assume(self, what: str, about: Market | Event) -> None:
        self._assumed[what].append(about.slug or (about.question if isinstance(about, Market) else about.id))

    def _seen(self, market: Market) -> list[TokenSurvey]:
        return [self.tokens[token_id] for token_id in market.token_ids if token_id in self.tokens]

    def _list(self, event: Event) -> None:
        listed = event.id in self._catalogue.events
        if event.neg_risk and event.id not in self._catalogue.whole:
            if len(event.markets) > 1:
                self._assume("The market rows that were given are taken for the whole event", event)
                event = attrs.evolve(event, open_ended=event.open_ended or None)  # a market may have been left out
            else:
                self._assume("One market of a neg-risk event was given, so it has no rank", event)
                event = attrs.evolve(event, complete=False)
        start = min(token.first for market in event.markets for token in self._seen(market))
        created_at = self._catalogue.created_at
        if any(token.first < created_at.get(m.id, 0) for m in event.markets for token in self._seen(m)):
            created_at = {}  # the data belies these times
        for market in event.markets:
            created = created_at.get(market.id, 0)
            if created > start:
                self.added_at[market.id] = created
            if market.payouts and created <= self._latest_payout:
                at = max(self._payout_time(market), start, created, *(token.last for token in self._seen(market)))
                self.payouts.append(PlannedPayout(at, event.id, market.id, market.payouts))
        markets = tuple(self._reopened(market, listed) for market in event.markets)
        self.events[event.id] = attrs.evolve(
            event, markets=markets, game=before_play(event.game), raw_json=without_hindsight(event.raw_json)
        )
        self.markets |= {market.id: market for market in markets if self._seen(market)}
        self.details |= {market.id: self._detail(market) for market in markets if self._seen(market)}

    def _payout_time(self, market: Market) -> int:
        at = self._catalogue.resolved_at.get(market.id)
        if at is not None and at <= self._latest_payout:
            return at
        when = "at an unknown time" if at is None else "after the data ends"
        self._assume(f"Resolved {when}, so paid out at the end of the tape", market)
        return self._end

    def _detail(self, market: Market) -> Detail:
        seen = self._seen(market)
        has_books = any(token.first_book for token in seen)
        if any(token.changes for token in seen):
            return Detail.BOOKS if has_books else Detail.CHANGES
        sampled = max(token.sampled for token in seen)
        if has_books and sampled is Detail.QUOTES:
            self._assume(
                "Best prices move between snapshots, with no changes, so only the best prices are kept", market
            )
            return sampled
        return Detail.BOOKS if has_books else sampled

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
            volume_24h=0,
            liquidity=0,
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
            tick = TICKS[0]  # a row's finer tick would tell that the price went near 0 or 1
        if not listed or tick != market.tick or (tick in TICKS and finest < tick):
            self._assume(f"A tick of {tick:g} from the prices, until one is finer", market)
        return tick

    def _unlisted(self) -> Iterable[Market]:
        listed = {token_id for market in self.markets.values() for token_id in market.token_ids}
        groups: dict[str, list[str]] = defaultdict(list)
        unlisted = sorted(self.tokens.keys() - listed)
        for token_id in unlisted:
            groups[self.tokens[token_id].market_id].append(token_id)
        self._naming.forget_event_slugs({token_id: self.tokens[token_id].market_id for token_id in unlisted})
        by_slug: dict[str, list[str]] = defaultdict(list)
        for token_id in groups.pop("", []):
            by_slug[self._naming.slug_of(token_id, "")].append(token_id)
        loose = by_slug.pop("", [])
        for market_id, token_ids in groups.items():
            if len(token_ids) > 2:
                name = self._naming.slug_of(token_ids[0], market_id) or market_id
                raise RefusedError(
                    f"The data gives {len(token_ids)} tokens or outcomes for market {name[:200]}, which has two. "
                    "Give its Gamma rows to --markets, or name another column, as in --column market=NAME."
                )
            announced = self._naming.announced.get(market_id)
            known = announced and set(token_ids) <= set(announced.token_ids)
            yield announced if announced and known else self._invent(market_id, token_ids)
        for token_ids in by_slug.values():
            yield self._invent("", token_ids)
        mirrors = self._survey.mirrors(set(loose), self._messages())
        for token_id in loose:
            if token_id <= (other := mirrors.get(token_id, token_id)):
                market = self._invent("", sorted({token_id, other}))
                if other != token_id:
                    self._assume("Two tokens whose changes mirror each other are one market", market)
                yield market

    def _invent(self, market_id: str, token_ids: list[str]) -> Market:
        market = self._naming.market_for(market_id, token_ids)
        named = any(self._naming.names[each].outcome for each in token_ids if each in self._naming.names)
        if not market_id:
            self._assume("The data names no market, so its id is made up", market)
        if not token_ids[1:]:
            rest = "the other is made up" if named else "it is Yes and its No is made up"
            self._assume(f"Only one token is seen, so {rest}", market)
        elif not named:
            self._assume("The token whose id sorts first is Yes", market)
        return market

    def _lend_books(self) -> None:
        """Where only one token of a market has snapshots, give the other their mirror, if their changes mirror too."""
        lopsided = []
        for market in self.markets.values():
            yes, no = market.token_ids
            booked = [token_id for token_id in market.token_ids if (t := self.tokens.get(token_id)) and t.first_book]
            if self.details[market.id] is not Detail.BOOKS:
                continue
            if any(token.mirrored for token in self._seen(market)):
                self.mirrored |= {yes: no, no: yes}
                self.mirrored_changes |= {yes: no, no: yes}
            elif len(booked) == 1:
                lopsided.append((market, booked[0], no if booked[0] == yes else yes))
        tokens = {each for _, *pair in lopsided for each in pair if each in self.tokens}
        mirrors = self._survey.mirrors(tokens, self._messages())
        for market, lender, borrower in lopsided:
            if mirrors.get(lender) == borrower:
                self.mirrored[lender] = borrower
                self._assume("One token has no snapshot, so it gets the mirror of the other's", market)
            else:
                self._assume("One token has no snapshot and no mirrored changes, so only the other trades", market)
