"""Reads the settings file. Whatever is wrong gets one message with the file, the key and the fix."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin
from urllib.parse import urlsplit

import attrs
import msgspec

from pm_engine.config.settings import Settings, SettingsTable
from pm_engine.engine.errors import RefusedError
from pm_engine.formatting.display import printable

T = TypeVar("T", bound=SettingsTable)
LARGEST_FILE_CHARS = 2**20
MOST_DOTS = 200  # on a line; the cost of a dotted key grows with the square of its parts
LONGEST_URL_CHARS = 2000
BYTE_ORDER_MARK = "\ufeff"
ANY_CASE = {"mode", "type", "tags", "slug_contains", "series"}


@attrs.frozen
class SettingsFile:
    path: Path
    settings: Settings
    demo: bool = attrs.field(default=False, kw_only=True)  # live, but on a simulator of its own
    names_universe: bool = False  # whether it has [universe]; if not, a backtest takes every market

    @property
    def data_dir(self) -> Path:
        return self.beside(self.settings.data_dir)

    @property
    def history_dir(self) -> Path:
        return self.beside(self.settings.history.dir)

    @property
    def simulation(self) -> Literal["demo", "rehearsal"] | None:
        """What to call a live run in which no real money moves. A rehearsal is one against `pm-engine sim`.

        A local `clob_url` alone does not show that, as it may be a tunnel to Polymarket. Only the simulator serves the
        listings and the chain from the exchange's own port.
        """
        if self.demo:
            return "demo"
        clob, *others = (self.settings.venue.url(key) or "" for key in ("clob_url", "gamma_url", "rpc_url"))
        is_simulator = re.fullmatch(r"http://127\.0\.0\.1:\d+", clob) and others == [f"{clob}/gamma", f"{clob}/rpc"]
        return "rehearsal" if is_simulator and self.settings.mode == "live" else None

    def beside(self, name: str) -> Path:
        return self.path.parent / os.path.expanduser(name)  # noqa: PTH111  # Path's own raises for ~nobody

    def url(self, key: str) -> str:
        import httpx  # only the commands that dial pay for it

        if (url := self.settings.venue.url(key)) is None:
            raise self.refusal(
                f"venue.{key}", "is missing. With clob_url set, no URL falls back to Polymarket: set it too"
            )
        try:
            parts = urlsplit(url)
            # Each of these raises if it is malformed.
            host, _, _ = (parts.hostname or "").encode("idna"), parts.port, httpx.URL(url).host
            if not host or parts.fragment:
                raise ValueError("it needs a host, and no #fragment")
            if len(url) > LONGEST_URL_CHARS:
                raise ValueError(f"it is longer than {LONGEST_URL_CHARS:,} characters")
            if parts.username is not None and parts.password is None:
                raise ValueError("it has a user but no password")
        except (ValueError, httpx.InvalidURL) as error:
            raise self.refusal(f"venue.{key}", f"is not a usable URL ({error}). Correct it") from None
        return url

    def refusal(self, key: str, problem: str) -> RefusedError:
        return RefusedError(f"{self.path}: {key} {problem}.")


def read_settings(path: Path, text: str | None = None) -> SettingsFile:
    """`text` stands in for the file's own, if it is given."""
    text = read_settings_text(path) if text is None else text
    text = text.removeprefix(BYTE_ORDER_MARK).replace("\r\n", "\n").replace("\r", "\n")
    with _refusing(path):
        if any(line.count(".") > MOST_DOTS for line in text.split("\n")):
            raise ValueError(f"a line has over {MOST_DOTS} dots. Break it into shorter ones.")
        tables = tomllib.loads(text)
        return SettingsFile(path, parse_settings(tables), "universe" in map(str.lower, tables))


def read_settings_text(path: Path) -> str:
    """The file as it was saved, with its line ends and any byte-order mark."""
    with _refusing(path), path.open(encoding="utf-8", newline="") as file:
        if len(text := file.read(LARGEST_FILE_CHARS + 1)) > LARGEST_FILE_CHARS:
            raise ValueError("it is larger than 1 MB. Is it the settings file?")
        return text


def key_of(spelling: str) -> str:
    """A key may be written in any letter case, and with dashes for underscores."""
    return spelling.lower().replace("-", "_")


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
        return
    except FileNotFoundError:
        problem = "no such file. Write one with `pm-engine init`, or name another with --config."
    except OSError as error:
        problem = f"{error.strerror}. Name a settings file that you can read with --config."
    except UnicodeError:
        problem = "it is not UTF-8 text. Save it as UTF-8."
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        repeated = str(error).startswith(("Cannot declare", "Cannot overwrite"))
        fix = (
            "Give each table and key once" if repeated else 'Text needs "straight quotes", and numbers look like 1000.5'
        )
        problem = f"it is not valid TOML: {error}. {fix}."
    except ValueError as error:
        problem = str(error)
    raise RefusedError(f"{path}: {problem}") from None


def parse_settings(tables: dict[str, Any]) -> Settings:
    return _read_table(Settings, tables, "")


def suggest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    if close := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean {close[0]}?"
    return f"Remove it, or use one of: {', '.join(known)}." if known else "Remove it."


def _read_table(shape: type[T], table: object, where: str) -> T:
    if not isinstance(table, dict):
        raise ValueError(f"{where[:-1]} must be a table. Write [{where[:-1]}] on a line of its own, above its keys.")
    fields = {field.name: field for field in msgspec.structs.fields(shape)}
    values = {}
    for spelling, value in table.items():
        if (key := key_of(spelling)) not in fields:
            raise ValueError(
                f"{where}{printable(spelling[:100])} is not a setting. {_home_of(key) or suggest(key, fields)}"
            )
        if key in values:
            raise ValueError(f"{where}{key} is given twice. Remove one.")
        values[key] = _read_value(fields[key].type, _lowered(value) if key in ANY_CASE else value, where + key)
    for field in fields.values():
        if field.required and field.name not in values:
            raise ValueError(f"{where}{field.name} is missing. Set it to {_wanted(field.type)}.")
    return shape(**values)


def _read_value(shape: Any, value: object, key: str) -> object:
    if _is_table(shape):
        return _read_table(shape, value, f"{key}.")
    if get_origin(shape) is list and _is_table(item := get_args(shape)[0]):
        if not isinstance(value, list):
            raise ValueError(f"{key} must be a list of tables. Write [[{key}]], with two brackets, above each.")
        return [_read_table(item, table, f"{key}[{index}].") for index, table in enumerate(value, 1)]
    try:
        return msgspec.convert(value, shape, strict=value == "null" or isinstance(value, bool))
    except msgspec.ValidationError:
        # The value is not repeated: it may be a secret pasted in the wrong place.
        raise ValueError(f"{key} has a wrong value. Set it to {_wanted(shape)}.") from None


def _is_table(shape: Any) -> bool:
    return isinstance(shape, type) and issubclass(shape, SettingsTable)


def _lowered(value: object) -> object:
    if isinstance(value, list):
        return [_lowered(item) for item in value]
    return value.lower() if isinstance(value, str) else value


def _wanted(shape: Any) -> str:
    """The description in a type, however it is wrapped."""
    if isinstance(shape, msgspec.Meta):
        return shape.description or ""
    return next(filter(None, map(_wanted, reversed(get_args(shape)))), "")


def _home_of(key: str) -> str | None:
    """Where a key belongs, if it is only in the wrong place."""
    if any(secret in key for secret in ("private", "secret", "passphrase", "api_key", "token", "webhook_url")):
        return "Secrets never go in this file: remove it."
    for field in msgspec.structs.fields(Settings):
        if _is_table(field.type) and key in field.type.__struct_fields__:
            return f"Move it under [{field.name}]."
        if key == field.name:
            return "Move it to the top of the file, above every [table]."
    return None
