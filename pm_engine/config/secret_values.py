"""Tells which of a strategy's parameters may be secrets, so that whoever has the dashboard's link is not shown them.

Only text can be one. It errs towards hiding: the cost is that such a parameter must be edited in the file.
"""

import os
import re
from collections.abc import Iterable, Iterator

from pm_engine.config.settings import Settings
from pm_engine.engine.util.hiding import without

SECRET_NAME = re.compile(
    r"key(?!word)|token|secret|pass|pwd|auth|credential|private|mnemonic|seed|cookie", re.IGNORECASE
)
ADDRESS = re.compile(r"0x[0-9a-fA-F]{40}")
URL = "://"  # it can hold a key in any of its parts
UUID = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}"
LETTERS_AND_DIGITS = r"(?=[A-Za-z]{0,15}\d)(?=\d{0,15}[A-Za-z])[A-Za-z\d]{16}"  # a long run that has both
SECRET_TEXT = re.compile(f"{URL}|{UUID}|{LETTERS_AND_DIGITS}")
SHORTEST_HIDDEN = 4  # to hide a shorter text wherever it stands would garble ordinary words and numbers


def secrets_in(value: object, *, is_named_secret: bool = False) -> Iterator[str]:
    """The texts in a value of the settings that look like keys, or that stand under a name such as api_key."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from secrets_in(key)
            yield from secrets_in(each, is_named_secret=is_named_secret or bool(SECRET_NAME.search(str(key))))
    elif isinstance(value, list):
        for each in value:
            yield from secrets_in(each, is_named_secret=is_named_secret)
    elif isinstance(value, str) and value and (is_named_secret or _looks_secret(value)):
        yield value


def _looks_secret(text: str) -> bool:
    return bool(SECRET_TEXT.search(text)) and not ADDRESS.fullmatch(text)


def texts_to_hide(secrets: Iterable[str]) -> frozenset[str]:
    """What an error must not quote: these secrets, and variables such as ODDS_API_KEY, but not paths such as PWD.

    Each is cut down to the part that any quotation keeps, since `repr` respells a line end, and `hex` may drop "0x".
    """
    named = (value for name, value in os.environ.items() if SECRET_NAME.search(name))
    variables = (value for value in named if not os.path.lexists(value))
    texts = (secret.strip().removeprefix("0x") for secret in (*secrets, *variables))
    return frozenset(text for text in texts if len(text) >= SHORTEST_HIDDEN)


def without_secrets(settings: Settings, error: Exception) -> str:
    """The text of an error from loading the strategies, whose own code may quote any of their parameters."""
    return without(texts_to_hide(secrets_in([table.params for table in settings.strategy])), str(error))
