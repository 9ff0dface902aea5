"""Finds the outcomes that an operator's words could mean. It never guesses among them."""

from collections.abc import Iterator

from pm_engine.engine.records.instructions import NamedOutcome
from pm_engine.engine.records.markets import Event, Market
from pm_engine.engine.trading.state import TradingState
from pm_engine.engine.util.words import SHORTEST_PREFIX, slug_in, words_of


def outcomes_named(state: TradingState, name: str, *, held: bool) -> list[NamedOutcome]:
    """The listed outcomes that fit the name, among those that are held, or else among those of open markets.

    A name is a token id, or whole words of the outcome's label. A slug or an address of its market or event may stand
    for the question. What is held can also be named by the start of its position's id or token id.
    """
    name = name.strip().lower()
    found = []
    for listing in state.universe.listings.values():
        for market in listing.event.markets:
            for token_id in _tokens_named(state, name, listing.event, market):
                position = state.ledger.positions.get(token_id)
                shares = position.shares if position and not position.dust else 0
                if token_id == name or (shares if held else market.active and not market.closed):
                    found.append(NamedOutcome(token_id, market.label(token_id), market.slug, shares))
    return [outcome for outcome in found if outcome.token_id == name] or found


def _tokens_named(state: TradingState, name: str, event: Event, market: Market) -> Iterator[str]:
    for token_id in market.token_ids:
        position = state.ledger.positions.get(token_id)
        begun = (
            position and len(name) >= SHORTEST_PREFIX and (position.id.startswith(name) or token_id.startswith(name))
        )
        if begun or token_id == name:
            yield token_id
            return
    slugs = {market.slug.lower(), event.slug.lower()} - {""}
    rest = [word for word in name.split() if slug_in(word) not in slugs]
    words = words_of(" ".join(rest))
    if not words and len(rest) == len(name.split()):
        return
    fitting = [token_id for token_id in market.token_ids if words <= words_of(market.label(token_id))]
    # In "Up or Down" or "Lakers vs. Celtics", an outcome's name is a word of both labels.
    names = dict(zip(market.token_ids, market.outcome_names, strict=True))
    yield from [token_id for token_id in fitting if words_of(names[token_id]) <= words] or fitting
