"""The words by which an operator names an outcome."""

import re

SHORTEST_PREFIX = 4  # of an id
MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
NUMBER = r"\d+(?:\.\d+)?"
WORD = rf"{NUMBER}|[^\W\d]+"
DATE = rf"\b(?:{MONTHS}) \d\d?\b(?!°)"
MINUS = r"(?<![^\s(-])-"  # the dash of a range, as in 76-77, is no minus sign
TEMPERATURE = rf"(?:{MINUS})?{NUMBER}°"
NEGATIVE = MINUS + NUMBER
THOUSANDS = r"(?<=\d),(?=\d{3}\b)"


def words_of(text: str) -> set[str]:
    """Whole words and numbers, so that "no" does not find November, nor "2" find 25 or 2.5.

    A date, a temperature and a negative number also count as one word each, so that "5°C" finds neither January 5 nor
    -5°C. The dashboard's `search.js` splits a name in the same way.
    """
    plain = re.sub(THOUSANDS, "", " ".join(text.lower().replace("\N{MINUS SIGN}", "-").split()))
    return {word for pattern in (DATE, TEMPERATURE, NEGATIVE, WORD) for word in re.findall(pattern, plain)}


def key_to_look_up(name: str) -> str | None:
    """The token id or slug in the name, by which the venue could find a market that the engine has not listed."""
    keys = (slug_in(word) for word in name.lower().split())
    return max((key for key in keys if re.fullmatch(r"\d{20,80}|\w+(-\w+)+", key)), key=len, default=None)


def slug_in(word: str) -> str:
    """The slug at the end of an address. Any other word comes back as it is."""
    return re.split("[?#]", word)[0].rstrip("/").rpartition("/")[2] if "polymarket.com/" in word else word
