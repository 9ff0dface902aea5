"""Decides which markets an import keeps."""

import json
import math
from collections.abc import Sequence

import attrs

from pm_engine.adapters.polymarket.archives.catalogue import Listings
from pm_engine.adapters.polymarket.archives.cells import SECOND, read_market
from pm_engine.adapters.polymarket.archives.messages import Message
from pm_engine.adapters.polymarket.archives.naming import Naming
from pm_engine.adapters.polymarket.archives.silences import HeardTimes
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.markets import Market, matches


@attrs.frozen(kw_only=True)
class ImportFilter:
    """A market must pass each part that is given, by any one of its values. Tags and slugs keep events whole."""

    tags: Sequence[str] = ()
    slug_parts: Sequence[str] = ()
    ids: Sequence[str] = ()  # of markets or tokens
    start: float = -math.inf  # seconds since 1970
    end: float = math.inf  # the first moment that is left out


class Selection:
    """A filter, with its tags and slugs looked up in the Gamma rows."""

    def __init__(self, wanted: ImportFilter, listings: Listings) -> None:
        if wanted.start >= wanted.end:
            raise RefusedError("--start is not before --end, so nothing could be imported.")
        if wanted.tags and not listings.events:
            raise RefusedError("--tag needs --markets, since only Gamma's rows have tags.")
        self.start = wanted.start * SECOND
        self.end = wanted.end * SECOND
        self.left_out = HeardTimes()  # of other markets' frames, by which a quiet market is told from a lost connection
        self.takes_every_market = not (wanted.tags or wanted.slug_parts or wanted.ids)
        ids = {read_market(each) or "" for each in wanted.ids}
        slug_parts = [part.strip().lower() for part in wanted.slug_parts]
        tags = [tag.strip().lower() for tag in wanted.tags]
        events = [event for event in listings.events if matches(event, tags, slug_parts)]
        if listings.events and not events:
            raise RefusedError("No event in --markets passes --tag and --slug, so nothing could be imported.")
        markets = [market for event in events for market in event.markets if not ids or ids & _ids_of(market)]
        if self.takes_every_market:
            markets = []
        self._slug_parts = [] if listings.events else slug_parts  # with no rows, the data's own slugs must do
        unlisted = ids.difference(*map(_ids_of, markets)) if not listings.events or not (tags or slug_parts) else set()
        self._unlisted_markets = {each for each in unlisted if each.startswith("0x")}
        self._unlisted_tokens = unlisted - self._unlisted_markets
        self._market_ids = {market.id for market in markets} | self._unlisted_markets
        self._token_ids = {token_id for market in markets for token_id in market.token_ids} | self._unlisted_tokens

    @property
    def only_markets(self) -> set[str] | None:
        """The ids of all the markets that can pass, or None if they are not known."""
        return None if self._unlisted_tokens else self._market_ids or None

    @property
    def only_tokens(self) -> set[str] | None:
        return None if self._unlisted_markets else self._token_ids or None

    @property
    def fingerprint(self) -> str:
        """Equal for selections that keep the same. Empty for one that keeps all."""
        if self.takes_every_market and (self.start, self.end) == (-math.inf, math.inf):
            return ""
        parts = sorted(self._market_ids), sorted(self._unlisted_tokens), sorted(self._slug_parts), self.start, self.end
        return json.dumps(parts)

    def rules_out(self, market_id: str | None, token_id: str | None) -> bool:
        """Whether `narrow` is sure to leave out a message of this market and of this token alone."""
        if self.takes_every_market or self._slug_parts or not token_id:
            return False
        return market_id not in self._market_ids and token_id not in self._token_ids

    def narrow(self, messages: list[Message], naming: Naming) -> list[Message]:
        """Those that are wanted, without the changes of other tokens."""
        if self.takes_every_market:
            return messages
        # With no time of receipt, a snapshot has the time of its book's last change, when nobody may have listened.
        self.left_out.add([each.at for each in messages if not each.secondary and (each.received or each.changes)])
        return [each for each in messages if self._narrow(each, naming)]

    def _narrow(self, message: Message, naming: Naming) -> bool:
        """Takes the changes of other tokens out of the message, and returns whether any of it is wanted."""
        if self._slug_parts:
            slugs = [naming.slug_of(token_id, message.market_id) for token_id in message.token_ids]
            if not any(part in slug for part in self._slug_parts for slug in slugs):
                return False
            if not (self._market_ids or self._token_ids):
                return True
        if message.market_id in self._market_ids:
            return True
        message.changes = [change for change in message.changes if change.token_id in self._token_ids]
        return not self._token_ids.isdisjoint(message.token_ids)


def _ids_of(market: Market) -> set[str]:
    return {market.id, *market.token_ids}
