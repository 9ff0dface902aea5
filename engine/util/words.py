"""The words by which an operator names an outcome."""

import re

SHORTEST_PREFIX = 4  # of an id


def words_of(text: str) -> set[str]:
    """Whole words, so that "no" does not find November, nor "2" find 25."""
    return set(re.findall(r"\d+|[^\W\d]+", text.lower()))


def key_to_look_up(name: str) -> str | None:
    """The token id or slug in the name, by which the venue could find a market that the engine has not listed."""
    keys = (slug_in(word) for word in name.lower().split())
    return max((key for key in keys if re.fullmatch(r"\d{20,80}|\w+(-\w+)+", key)), key=len, default=None)


def slug_in(word: str) -> str:
    """The slug at the end of an address. Any other word comes back as it is."""
    return re.split("[?#]", word)[0].rstrip("/").rpartition("/")[2] if "polymarket.com/" in word else word
