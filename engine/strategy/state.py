"""`ctx.state`: a dict that survives a restart.

It is stored as JSON (`state_codec.py`). A value that cannot be stored raises as early as it can be noticed, and the
error names the strategy's line that last used its key.
"""

import json
import pickle
import sys
from typing import Any

from pm_engine.engine.strategy.state_codec import MARK, PLAIN, StateCodec, UnstorableError

MAX_STATE_CHARACTERS = 1_000_000  # of JSON


class StateError(TypeError):
    """The state cannot be stored or read. `place` is the strategy's line, for when the traceback lacks it."""

    def __init__(self, problem: str, place: str = "") -> None:
        super().__init__(problem)
        self.place = place


class StateDict(dict[Any, Any]):
    """The dict that a strategy sees. It checks each value as it is put in.

    A change inside a value is checked only when the state is next stored.
    """

    __slots__ = ("codec", "last_used")

    def __init__(self) -> None:
        self.codec = StateCodec("")
        self.last_used: dict[Any, tuple[str, int]] = {}  # the file and line that last used each key

    def __getitem__(self, key: Any) -> Any:
        value = dict.__getitem__(self, key)
        if type(value) not in PLAIN:
            self._note_caller(key)
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(value) not in PLAIN or type(key) not in PLAIN:
            self.check(key, value)
        self._note_caller(key)
        dict.__setitem__(self, key, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a plain dict."""
        return dict, (self.copy(),)

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        if key not in self:
            self[key] = default
        self._note_caller(key)
        return dict.__getitem__(self, key)

    def update(self, *others: Any, **values: Any) -> None:
        for key, value in dict(*others, **values).items():
            self[key] = value
            self._note_caller(key)

    def check(self, key: Any, value: Any, place: str = "") -> None:
        """Raise a StateError if this item cannot be stored."""
        try:
            self.codec.encode(key)
            self.codec.encode(value)
        except UnstorableError as error:
            raise StateError(f"ctx.state[{key!r}]{error.path} {error}", place) from None
        except RecursionError:
            raise StateError(f"ctx.state[{key!r}] contains itself, or is nested too deeply", place) from None

    def place_of(self, key: Any) -> str:
        if key not in self.last_used:
            return ""
        file, line = self.last_used[key]
        return f" at {file}, line {line}"

    def _note_caller(self, key: Any) -> None:
        caller = sys._getframe(2)  # the code that called the dict's method
        self.last_used[key] = caller.f_code.co_filename, caller.f_lineno


class StoredState:
    """One instance's `ctx.state`, and the JSON in which it was last stored."""

    def __init__(self, text: str = "{}") -> None:
        self.mapping = StateDict()
        self._text = text
        self._opened = False
        self._fingerprint: bytes | None = None

    def open(self, home: str) -> None:
        """Read what was stored, once. `home` is the module of the strategy's class.

        Raises if some items cannot be read, as when their class was renamed. The others are there all the same.
        """
        if not self._opened:
            self._opened = True
            self.mapping.codec = StateCodec(home)
            if problems := self._load():
                raise StateError("; ".join(problems))

    @property
    def may_have_changed(self) -> bool:
        fingerprint = self._take_fingerprint()
        return self._opened and not (fingerprint and fingerprint == self._fingerprint)

    def take_change(self) -> str | None:
        """The JSON to store, if it changed. If it cannot be stored, this restores the last stored state and raises."""
        fingerprint = self._take_fingerprint()
        if not self._opened or (fingerprint and fingerprint == self._fingerprint):
            return None
        try:
            text = self._encode()
        except Exception as error:  # a user's factory or property may raise anything
            self._load()
            if isinstance(error, StateError):
                raise
            raise StateError(f"ctx.state cannot be stored: {error}") from None
        self._fingerprint = fingerprint
        for key in self.mapping.last_used.keys() - self.mapping.keys():
            del self.mapping.last_used[key]
        if text == self._text:
            return None
        self._text = text
        return text

    def _take_fingerprint(self) -> bytes | None:
        """Bytes that differ if the state does. They are far quicker to make than JSON, and are never unpickled."""
        try:
            return pickle.dumps(self.mapping.copy())
        except Exception:  # a lambda, for one
            return None

    def _encode(self) -> str:
        mapping = self.mapping
        try:
            text = json.dumps(mapping.codec.encode(mapping.copy()))
        except (UnstorableError, RecursionError):
            for key, value in mapping.items():
                mapping.check(key, value, mapping.place_of(key))
            raise
        if len(text) > MAX_STATE_CHARACTERS:
            sizes = {key: len(json.dumps(mapping.codec.encode(value))) for key, value in mapping.items()}
            largest = max(sizes, key=sizes.__getitem__)
            problem = (
                f"ctx.state is longer than {MAX_STATE_CHARACTERS:,} characters, and {largest!r} is its largest entry"
            )
            raise StateError(problem, mapping.place_of(largest))
        return text

    def _load(self) -> list[str]:
        """Fill the mapping from the stored text. Returns a description of each item that had to be left out."""
        stored = json.loads(self._text)
        items = stored["value"] if MARK in stored else stored.items()  # pairs, if JSON could not hold the keys
        decode = self.mapping.codec.decode
        problems = []
        self.mapping.clear()
        for key, value in items:
            try:
                dict.__setitem__(self.mapping, decode(key), decode(value))
            except Exception as error:  # an import or a user's default may raise anything
                problems.append(f"ctx.state[{key!r}] could not be restored: {error}")
        self._fingerprint = self._take_fingerprint()
        return problems
