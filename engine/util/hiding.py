"""Hides known secrets in a text that is to be stored or shown."""

from collections.abc import Iterable


def without(secrets: Iterable[str], text: str) -> str:
    for secret in sorted(secrets, key=lambda secret: (-len(secret), secret)):  # one may hold another
        text = text.replace(secret, "***")
    return text
