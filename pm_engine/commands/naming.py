"""Finds the one position, order or outcome that an operator's words mean. It never guesses among several."""

from collections.abc import Sequence
from typing import Any

from pm_engine.engine.errors import RefusedError
from pm_engine.engine.util.words import SHORTEST_PREFIX, words_of
from pm_engine.formatting.display import table

MOST_LISTED = 20


def all_named(records: list[dict[str, Any]], name: str) -> list[dict[str, Any]]:
    """Those whose `id`, `token_id` or `label` fits what the operator has typed."""

    def fits(record: dict[str, Any]) -> bool:
        ids = record["id"], record["token_id"]
        begun = len(name) >= SHORTEST_PREFIX and any(whole.startswith(name.lower()) for whole in ids)
        return begun or set() < words_of(name) <= words_of(record["label"])

    return [each for each in records if name in (each["id"], each["token_id"])] or list(filter(fits, records))


def one_named(records: list[dict[str, Any]], name: str, noun: str) -> dict[str, Any]:
    """The only one of these that fits the name. `noun` says what they are."""
    matches = all_named(records, name)
    if not matches:
        raise RefusedError(f"no {noun} matches {name!r}. `pm-engine status` lists them.")
    if len(matches) > 1:
        rows = [(each["id"], each["shares"], each["label"]) for each in matches]
        raise several_match(name, noun.split()[-1], ("id", "shares", "outcome"), rows)
    return matches[0]


def several_match(name: str, noun: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> RefusedError:
    return RefusedError(
        "\n".join([f"{len(rows):,} {noun}s match {name!r}. Name one:", *table(headings, rows[:MOST_LISTED])])
    )
