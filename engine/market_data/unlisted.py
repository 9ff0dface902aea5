"""Outcomes that no listing shows, whose Yes only a convert brings: protocol v2's Other, and some placeholders.

They have no book, and strategies are not shown them. Each gets a `Market` of its own, so that its shares can be a
position like any other. That market follows from the event and the token, so it needs no storing.
"""

from pm_engine.engine.records.markets import Event, Market

UNKNOWN_ID_PREFIX = "unlisted-"


def unlisted_market(event: Event, yes_token: str) -> Market:
    """A protocol v2 token's id is its market's, and a byte for the outcome. That of v1 says nothing of its market."""
    version = event.markets[0].version
    if version == "v2" and yes_token.isdecimal():
        market_id = f"0x{int(yes_token) >> 8:062x}00"
        no_token = str(int(yes_token) | 1)
    else:
        market_id = UNKNOWN_ID_PREFIX + yes_token
        no_token = f"{market_id}-no"
    name = "Other" if yes_token == event.other_token_id else "An unlisted outcome"
    return Market(
        id=market_id,
        question=f"{name} of {event.title or event.slug or event.id}",
        token_ids=(yes_token, no_token),
        version=version,
        neg_risk=True,
        active=False,
        accepting_orders=False,
    )


def is_known_on_chain(market: Market) -> bool:
    """Whether its id is one by which the chain can be asked for its result, and can redeem it."""
    return not market.id.startswith(UNKNOWN_ID_PREFIX)
