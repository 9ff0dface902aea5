"""Made-up events for a `Sandbox`."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import attrs

from pm_engine.adapters.polymarket.rows import read_bucket
from pm_engine.engine.records.feeds import TWAP_SECONDS
from pm_engine.engine.records.fees import FeeSchedule
from pm_engine.engine.records.markets import Event, Game, Market

START = datetime(2030, 1, 1, 12, tzinfo=UTC)  # the time at which every sandbox begins: noon UTC on 1 January 2030


def make_event(
    prices: Mapping[str, float] | None = None, *, fee_rate: float = 0, tags: Sequence[str] = (), **market: Any
) -> Event:
    """A neg-risk event with a market for each title in `prices`, listed at that Yes price.

    By default it has one market, "20°C", at 0.5. `fee_rate` is the `rate` of each market's fees. Other keywords set
    fields of each `Market`, such as `min_size`.
    """
    markets = []
    for place, (title, price) in enumerate((prices or {"20°C": 0.5}).items()):
        fields: dict[str, Any] = {
            "id": f"market-{place}",
            "question": f"Will it be {title}?",
            "title": title,
            "token_ids": (f"yes-{place}", f"no-{place}"),
            "neg_risk": True,
            "fees": FeeSchedule(fee_rate),
            "starts_at": START + timedelta(hours=12),  # the event is about tomorrow
            "ends_at": START + timedelta(hours=24),
            "bucket": read_bucket(title),
            "no_price": round(1 - price, 6),
        }
        markets.append(Market(**fields | market))
    return Event(
        id="event",
        slug="test-event",
        title="A test event",
        neg_risk=True,
        tags=tuple(tags),
        markets=tuple(markets),
        open_ended=False,
        neg_risk_id="event",
        other_token_id="yes-other" if markets[0].version == "v2" else "",
    )


def make_window(coin: str = "btc", start: datetime = START, *, minutes: int = 5, **market: Any) -> Event:
    """A crypto up/down market, whose first outcome is Up. Other keywords set `Market` fields."""
    length = f"{minutes // 60}h" if minutes >= 60 else f"{minutes}m"
    slug = f"{coin}-updown-{length}-{start.timestamp():.0f}"
    fields = {
        "question": f"{coin.upper()} up or down from {start:%H:%M}?",
        "outcome_names": ("Up", "Down"),
        "starts_at": start,
        "ends_at": start + timedelta(minutes=minutes),
        "twap_seconds": TWAP_SECONDS,
    }
    return attrs.evolve(_lone_market(slug, fields | market), series=(f"{coin}-up-or-down-{length}",))


def make_game(
    home: str = "Home", away: str = "Away", start: datetime = START + timedelta(hours=1), **market: Any
) -> Event:
    """A game with one market, whose first outcome is the home side. Other keywords set `Market` fields."""
    slug = f"{home}-{away}".lower().replace(" ", "-")
    fields = {"question": f"{home} vs. {away}", "outcome_names": (home, away), "starts_at": start, "clears_at": start}
    return attrs.evolve(_lone_market(slug, fields | market), game=Game(id=slug, home=home, away=away, starts_at=start))


def _lone_market(slug: str, fields: Mapping[str, Any]) -> Event:
    market = Market(**{"id": f"market-{slug}", "slug": slug, "token_ids": (f"yes-{slug}", f"no-{slug}"), **fields})
    return Event(id=slug, slug=slug, title=market.question, markets=(market,))


def told_apart(events: Sequence[Event]) -> list[Event]:
    """The events, with a suffix on the ids of each that repeats an earlier one's, as `make_event`'s do."""
    seen = set()
    distinct = []
    for place, event in enumerate(events):
        distinct.append(_with_suffix(event, f"-of-{place}") if event.id in seen else event)
        seen.add(event.id)
    return distinct


def _with_suffix(event: Event, suffix: str) -> Event:
    markets = tuple(
        attrs.evolve(
            market, id=market.id + suffix, token_ids=(market.token_ids[0] + suffix, market.token_ids[1] + suffix)
        )
        for market in event.markets
    )
    other = event.other_token_id and event.other_token_id + suffix
    return attrs.evolve(event, id=event.id + suffix, slug=event.slug + suffix, markets=markets, other_token_id=other)
