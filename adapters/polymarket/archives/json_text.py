"""Streams the JSON values of a file, however they are laid out, each with its line."""

import functools
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TextIO

import msgspec

from pm_engine.adapters.polymarket.archives.files import Input, malformed

CHUNK_CHARACTERS = 2**20
LARGEST_VALUE_CHARACTERS = 2**25
WORDS = ("PING", "PONG", "NO NEW ASSETS")  # what the socket carries that is not JSON
_WORD = re.compile("|".join(WORDS))
_COMMENT = r"(?:#|//|```)[^\n]*\n"
_FILLER = re.compile(rf"(?:[\s,;]+|{_COMMENT})*+")
_TIME = r"\d{10,19}(?:\.\d+)?|\d{4}-\d\d-\d\d[T ][\d:.]+(?:Z|[+-][\d:]+)?"
_STAMPED = re.compile(
    rf"\[?({_TIME})\]?[ \t,;|:]+(?=\{{|\[\s*\{{|\[\]|{_WORD.pattern})"
)  # a receive time, then a frame
_START = re.compile(rf'"?[{{\[]|{_WORD.pattern}|{_STAMPED.pattern}')


def _figure(text: str) -> float | str:
    """Keeps NaN and infinity as text, to be refused where they are used. As floats they would pass for null."""
    return number if math.isfinite(number := float(text)) else text


_DECODER = json.JSONDecoder(parse_float=_figure, parse_constant=_figure)
_decode = msgspec.json.Decoder().decode


def begins_as_json(start: str) -> bool:
    return bool(_START.match(start, _FILLER.match(start).end()))  # type: ignore[union-attr]


def decode(text: str) -> Any:
    try:
        return _decode(text)
    except ValueError:  # Python writes NaN, which only its own decoder reads
        return _DECODER.decode(text)


def json_values(source: Input, shortcuts: Sequence[Callable[[str], Any]] = ()) -> Iterator[tuple[int, Any]]:
    """One value a line is the usual layout, and the quickest. From the first line that is not so, any is read.

    Each line is first offered to the `shortcuts`, to which the caller may add. One that reads it gives its value.
    """
    with source.opened_text() as file:
        for line, text in enumerate(iter(functools.partial(file.readline, CHUNK_CHARACTERS), ""), 1):
            for shortcut in shortcuts:
                if value := shortcut(text):
                    break
            else:
                try:
                    value = _decode(text)
                except (ValueError, RecursionError):
                    if _FILLER.fullmatch(text):
                        continue
                    if (value := _other_line(text)) is None:
                        yield from _any_layout(source.name, file, text, line)
                        return
            yield line, value


def _other_line(text: str) -> Any:
    """The value of a line that is one of the socket's words, or has a time before it. None for any other."""
    if (word := text.strip()) in WORDS:
        return word
    if stamp := _STAMPED.match(text):
        return {"received_at": stamp[1], "frame": text[stamp.end() :]}
    return None


def _any_layout(name: str, file: TextIO, text: str, line: int) -> Iterator[tuple[int, Any]]:
    """The values in `text`, which is on this line, and in the rest of the file. An outermost array gives its items."""
    at = 0
    counted = 0
    array_line = 0
    while True:
        at = _FILLER.match(text, at).end()  # type: ignore[union-attr]
        line += text.count("\n", counted, at)
        counted = at
        if text.startswith("]" if array_line else "[", at):
            at += 1
            array_line = 0 if array_line else line
            continue
        try:
            value, at = (word[0], word.end()) if (word := _WORD.match(text, at)) else _DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            # A fault in the last line at hand may only mean that the rest is yet to be read.
            if "\n" not in text[error.pos :]:
                if (held := len(text) - at) >= LARGEST_VALUE_CHARACTERS:
                    cause = f"no JSON value ends in {LARGEST_VALUE_CHARACTERS >> 20} MB"
                    raise malformed(name, f"line {line}", cause) from None
                if more := file.read(min(max(CHUNK_CHARACTERS, held), LARGEST_VALUE_CHARACTERS - held)):
                    text = text[at:] + more
                    at = 0
                    counted = 0
                    continue
            if at < len(text):
                found = line + text.count("\n", at, error.pos)
                cause = f"not JSON ({error.msg.removesuffix(' at')} at line {found}). Correct or remove it"
                raise malformed(name, f"line {line}", cause) from None
            if array_line:
                raise malformed(name, f"line {array_line}", "this array is never closed") from None
            return
        except (ValueError, RecursionError):
            raise malformed(name, f"line {line}", "too deep or too long a JSON value") from None
        yield line, value
