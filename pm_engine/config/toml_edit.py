"""Changes values in the text of a settings file, and keeps its comments, layout and line ends."""

import copy
import re
import tomllib
from collections.abc import Mapping
from typing import Any, TypeAlias

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Item

from pm_engine.config.settings_file import BYTE_ORDER_MARK, key_of
from pm_engine.config.value_text import value_of
from pm_engine.engine.errors import RefusedError

KeyPath: TypeAlias = tuple[str | int, ...]  # from the top of the file; a number picks one of the [[strategy]] tables
PARAMS_DEPTH = 3  # from here on a path names a strategy's own fields, which have only one spelling
BEFORE_STRATEGY = re.compile(r"^(?=[ \t]*\[\[[ \t]*strategy[ \t]*\]\])", re.MULTILINE | re.IGNORECASE)


def edited(text: str, values: Mapping[KeyPath, object]) -> str:
    """The text with these values set. None removes a key.

    The result is read back with the engine's own parser, and must differ from the text in these values alone.
    """
    body = text.removeprefix(BYTE_ORDER_MARK)
    is_crlf = body.count("\r\n") == body.count("\n") > 0
    if is_crlf:  # tomlkit ends the lines that it adds with LF
        body = body.replace("\r\n", "\n")
    try:
        wanted = tomllib.loads(body)
        for path, value in values.items():
            _set(wanted, path, copy.deepcopy(value))
            body = _with_value_in_its_part(body, path, value)
        is_faithful = _comparable(tomllib.loads(body)) == _comparable(wanted)
    except (TOMLKitError, ValueError, LookupError, RecursionError):
        is_faithful = False
    if not is_faithful:
        raise RefusedError("That change cannot be written into the file as it is laid out. Edit it by hand.")
    mark = BYTE_ORDER_MARK if text.startswith(BYTE_ORDER_MARK) else ""
    return mark + (body.replace("\n", "\r\n") if is_crlf else body)


def text_of(value: object) -> str:
    """The shortest text that `value_of` reads as this value."""
    if isinstance(value, str) and value and value.isprintable() and value_of(value) == value == value.strip():
        return value
    return _inline(int(value) if isinstance(value, float) and value.is_integer() else value).as_string()


def _with_value_in_its_part(text: str, path: KeyPath, value: object) -> str:
    """Cuts the text before each [[strategy]], and edits only the part that the path leads to.

    Given the whole text, tomlkit would move those tables together, and so part any others between from their comments.
    """
    parts = BEFORE_STRATEGY.split(text)
    top, *rest = path
    if top == "strategy" and len(parts) > 1:
        place, path = int(rest[0]) + 1, (top, 0, *rest[1:])
    else:
        place = next((place for place, part in enumerate(parts) if str(top) in map(key_of, tomllib.loads(part))), -1)
    parts[place] = _with_value(parts[place], path, value)
    return "".join(parts)


def _with_value(text: str, path: KeyPath, value: object) -> str:
    document = tomlkit.parse(text)
    if value is None:
        table, key = _table_and_key(document, path)
        item = table.item(key) if hasattr(table, "item") else table[key]
        if isinstance(item, Item) and item.trivia.comment and "\n" not in item.as_string():
            item.trivia.indent += "# "  # the line becomes a comment, so that its own comment is kept
            return document.as_string()
    _set(document, path, None if value is None else _inline(value))
    return document.as_string()


def _set(top: Any, path: KeyPath, value: object) -> None:
    """Works on plain tables and on tomlkit's alike."""
    table, key = _table_and_key(top, path)
    if value is None:
        del table[key]
    else:
        table[key] = value


def _table_and_key(top: Any, path: KeyPath) -> tuple[Any, str | int]:
    """The table that holds a path's last key, and that key as the file spells it. Missing tables are added."""
    table = top
    for depth, key in enumerate(path):
        spelling = key
        if isinstance(key, str) and depth < PARAMS_DEPTH:
            spelling = next((each for each in table if key_of(each) == key), key)
        if depth == len(path) - 1:
            break
        if isinstance(key, str) and spelling not in table:
            table[spelling] = tomlkit.inline_table() if depth else tomlkit.table()
        table = table[spelling]
    return table, spelling


def _inline(value: object) -> Item:
    """The value as tomlkit writes it on one line."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(each) for key, each in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    item: Item = tomlkit.item(value)
    return item


def _comparable(value: object) -> object:
    """Without empty tables, which say nothing, and with values as text, so that 1 is not true and nan is nan."""
    if isinstance(value, dict):
        return {key: inner for key, each in value.items() if (inner := _comparable(each)) != {}}
    return list(map(_comparable, value)) if isinstance(value, list) else repr(value)
