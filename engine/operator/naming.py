"""Finds the outcomes that an operator's words could mean. It never guesses among them."""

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
    keys = [slug_in(word) for word in name.split()]
    slugs = {each.slug.lower() for listing in state.universe.listings.values() for each in _parts(listing.event)}
    given_slugs = slugs.intersection(keys)
    words = words_of(" ".join(key for key in keys if key not in given_slugs))
    found = []
    for event in (listing.event for listing in state.universe.listings.values()):
        for market in event.markets:
            token_ids = [token_id for token_id in market.token_ids if _has_id(state, token_id, name)]
            if not token_ids and (words or given_slugs) and given_slugs <= {market.slug.lower(), event.slug.lower()}:
                token_ids = _tokens_with(words, market)
            for token_id in token_ids:
                position = state.ledger.positions.get(token_id)
                shares = position.shares if position and not position.dust else 0
                if token_id == name or (shares if held else market.active and not market.closed):
                    found.append(NamedOutcome(token_id, market.label(token_id), market.slug, shares))
    return [outcome for outcome in found if outcome.token_id == name] or found


def _parts(event: Event) -> tuple[Event | Market, ...]:
    return event, *event.markets


def _has_id(state: TradingState, token_id: str, name: str) -> bool:
    position = state.ledger.positions.get(token_id)
    if position is None or len(name) < SHORTEST_PREFIX:
        return token_id == name
    return position.id.startswith(name) or token_id.startswith(name)


def _tokens_with(words: set[str], market: Market) -> list[str]:
    text = f"{market.outcome_names} {market.question}".lower()
    if not all(word in text for word in words):  # far quicker than what follows, and the engine waits for this
        return []
    fitting = [token_id for token_id in market.token_ids if words <= words_of(market.label(token_id))]
    # In "Up or Down" or "Lakers vs. Celtics", an outcome's name is a word of both labels.
    names = dict(zip(market.token_ids, market.outcome_names, strict=True))
    return [token_id for token_id in fitting if words_of(names[token_id]) <= words] or fitting
