"""Finds the token of a record that names only a market, and makes up the markets that no Gamma row lists."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath

import attrs

from pm_engine.adapters.polymarket.archives.catalogue import Listings
from pm_engine.engine.records.markets import Market

PAIRS = (("Yes", "No"), ("Up", "Down"), ("Over", "Under"))
PAIR_OF = {name.lower(): pair for pair in PAIRS for name in pair}
LONGEST_MADE_NAME = 120  # characters of a slug that go into a made-up id
REAL_TOKEN_ID = re.compile(r"(?<!\d)\d{40,78}(?!\d)")


@attrs.frozen
class TokenName:
    """What the data calls a token."""

    slug: str = ""
    question: str = ""
    outcome: str = ""
    index: int | None = None  # of the outcome in its market

    @property
    def place(self) -> int | None:
        """0 for a market's first outcome, 1 for its second, and None if the data does not say."""
        if self.index in (0, 1):
            return self.index
        pair = PAIR_OF.get(self.outcome.lower())
        return pair.index(self.outcome.capitalize()) if pair else None


class Naming:
    def __init__(self, listings: Listings) -> None:
        self._listings = listings
        self._tokens: dict[tuple[str, str], tuple[str, str]] = {}
        self.names: dict[str, TokenName] = {}  # by token
        self.announced: dict[str, Market] = {}  # by id, as the socket gave them
        self.without_outcome: dict[str, None] = {}  # the markets whose records were taken for their first outcome

    def token_of(self, name: str, outcome: str) -> tuple[str, str]:
        """The token and its market's id. `name` is a market's slug or id, or even a token. It may raise ValueError."""
        if (name, outcome) not in self._tokens:
            self._tokens[name, outcome] = self._find(name, outcome)
        return self._tokens[name, outcome]

    def slug_of(self, token_id: str, market_id: str) -> str:
        """What the data so far has called the token's market. Empty if nothing."""
        named = self.names.get(token_id) or self.announced.get(market_id)
        return named.slug if named else ""

    def forget_event_slugs(self, market_ids: Mapping[str, str]) -> None:
        """Forgets each slug that tokens of several markets share. `market_ids` are by token, and empty if not known."""
        by_slug: dict[str, list[str]] = defaultdict(list)
        for token_id in market_ids.keys() & self.names.keys():
            by_slug[self.names[token_id].slug].append(token_id)
        for token_ids in by_slug.values():
            markets = {market_ids[token_id] for token_id in token_ids}
            outcomes = {self.names[token_id].outcome for token_id in token_ids}
            is_pair = len(token_ids) == len(outcomes) <= 2
            if len(markets) > 1 or (markets == {""} and not is_pair):
                self.names |= {token_id: attrs.evolve(self.names[token_id], slug="") for token_id in token_ids}

    def in_file_name(self, file_name: str) -> str:
        """The token, or the slug of a listed market, that a file is named after. Empty if there is none."""
        name = PurePath(file_name).name
        if token := REAL_TOKEN_ID.search(re.sub(r"0x[0-9a-fA-F]+", "", name)):
            return token[0]
        stem = name.split(".")[0]
        return stem if any(market.slug == stem for market in self._listings.markets_named(stem)) else ""

    def market_for(self, market_id: str, token_ids: Sequence[str]) -> Market:
        """A market for one or two tokens. It follows from the data alone, so every import makes the same one."""
        names = {token_id: self.names.get(token_id, TokenName()) for token_id in token_ids}
        slug = next((name.slug for name in names.values() if name.slug), "")
        made_id = market_id or _made_id(token_ids[0])
        question = next((name.question for name in names.values() if name.question), slug or f"Market {made_id[:12]}")
        outcomes = [name.outcome for name in names.values() if name.outcome]
        pair = PAIR_OF.get(outcomes[0].lower(), ("Other", "Other")) if outcomes else PAIRS[0]
        first = token_ids[0]
        if token_ids[1:]:
            second = token_ids[1]
        elif first == _made_token(slug, names[first].outcome):
            second = _made_token(slug, pair[not names[first].place])
        else:
            second = f"not-{first}"
        names.setdefault(second, TokenName())
        if names[first].place == 1 or names[second].place == 0:
            first, second = second, first
        return Market(
            id=made_id,
            question=question,
            slug=slug,
            token_ids=(first, second),
            outcome_names=(names[first].outcome or pair[0], names[second].outcome or pair[1]),
        )

    def _find(self, name: str, outcome: str) -> tuple[str, str]:
        markets = self._listings.markets_named(name)
        titled = [market for market in markets if outcome and market.title.lower() == outcome.lower()]
        if len(markets) > 1 and len(titled) == 1:  # an event's slug, with the short title of one of its markets
            return titled[0].yes_token, titled[0].id
        if len(markets) > 1:
            raise ValueError(
                f"{name[:100]!r} is the name of {len(markets)} markets. Give a market's own slug, or its token"
            )
        if markets and name in markets[0].token_ids:
            return name, markets[0].id
        if REAL_TOKEN_ID.fullmatch(name):
            return name, ""
        if not outcome:
            self.without_outcome[name] = None
        if markets:
            return _token_named(markets[0], outcome), markets[0].id
        outcome = spelled(outcome or ("Up" if re.search("up-?(or-)?down", name) else "Yes"))
        token_id = _made_token(name, outcome)
        self.names[token_id] = TokenName(name, outcome=outcome)
        return token_id, name if name.startswith("0x") else _made_id(name)


def spelled(outcome: str) -> str:
    return outcome.capitalize() if outcome.lower() in PAIR_OF else outcome


def _token_named(market: Market, outcome: str) -> str:
    by_name = {"": market.yes_token, "yes": market.yes_token, "no": market.no_token}
    by_name |= {name.lower(): token_id for name, token_id in zip(market.outcome_names, market.token_ids, strict=True)}
    if outcome.lower() not in by_name:
        first, second = market.outcome_names
        raise ValueError(f"the outcome is {outcome[:100]!r}, but {market.slug or market.id} has {first} and {second}")
    return by_name[outcome.lower()]


def _made_id(name: str) -> str:
    return "0x" + hashlib.sha256(name.encode()).hexdigest()


def _made_token(name: str, outcome: str) -> str:
    return f"{name if len(name) <= LONGEST_MADE_NAME else _made_id(name)}:{outcome.lower()}"
