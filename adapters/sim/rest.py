"""HTTP as plain values, so that the venue's rules never touch a socket."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Self, TypeVar
from urllib.parse import parse_qs

import attrs
import msgspec

from pm_engine.adapters.sim.wire import encode

T = TypeVar("T")

Query = Mapping[str, list[str]]  # each parameter with every value given for it

# Shapes of the strings in request bodies.
Digits = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,78}\Z")]
HexAddress = Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{40}\Z")]
HexWord = Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{64}\Z")]
HexBytes = Annotated[str, msgspec.Meta(pattern=r"^0x([0-9a-fA-F]{2})*\Z")]


@attrs.frozen
class Reply:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = attrs.field(factory=dict)

    @classmethod
    def json(cls, body: object, status: int = 200) -> Self:
        return cls(status, encode(body).encode(), {"content-type": "application/json"})

    def with_headers(self, headers: Mapping[str, str]) -> Self:
        return attrs.evolve(self, headers={**self.headers, **{name.lower(): headers[name] for name in headers}})


@attrs.frozen
class Postponed:
    """A reply that does not exist yet. `replies` holds it once the world has advanced to `due`."""

    due: float
    replies: list[Reply] = attrs.Factory(list)


class RefusalError(Exception):
    """The venue says no. `fields` join the text in the body of its reply."""

    def __init__(self, text: str, status: int = 400, **fields: object) -> None:
        super().__init__(text)
        self.reply = Reply.json({"error": text, **fields}, status)  # Internal. What the client is sent.

    def with_headers(self, headers: Mapping[str, str]) -> Self:
        """Internal. Add headers to the reply."""
        self.reply = self.reply.with_headers(headers)
        return self


@attrs.frozen
class Request:
    method: str
    path: str
    query: Query
    headers: Mapping[str, str]  # by lower-case name
    body: bytes

    @classmethod
    def parse(cls, method: str, target: str, headers: Iterable[tuple[str, str]], body: bytes = b"") -> Self:
        path, _, query = target.partition("?")
        return cls(method, path, parse_qs(query), {name.lower(): value for name, value in headers}, body)

    @property
    def last_segment(self) -> str:
        return self.path.rpartition("/")[2]

    def parameter(self, name: str, default: str = "") -> str:
        return self.query[name][-1] if name in self.query else default

    def number(self, name: str, default: int) -> int:
        try:
            return int(self.parameter(name, str(default)))
        except ValueError as error:
            raise RefusalError(f"invalid {name}") from error

    def allows(self, name: str, *values: str) -> bool:
        """Whether a filter is absent, or names one of these values."""
        return name not in self.query or self.parameter(name).lower() in values

    def decode(self, shape: type[T], error_text: str = "Invalid payload") -> T:
        if (body := decode(self.body, shape)) is None:
            raise RefusalError(error_text)
        return body


# A handler returns a `Reply`, a `Postponed`, or else the JSON body of a 200.
# A `*` ends a route that takes any last segment, and a `**` after the first segment one that takes all below it.
Routes = dict[str, Callable[[Request], object]]


def decode(text: str | bytes, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode(text, type=shape)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None


def route(routes: Routes, request: Request) -> Reply | Postponed:
    exact = f"{request.method} {request.path}"
    below = "/".join(exact.split("/")[:2]) + "/**"
    if not (handler := routes.get(exact) or routes.get(f"{exact.rpartition('/')[0]}/*") or routes.get(below)):
        return Reply.json({"error": "not found"}, 404)
    try:
        result = handler(request)
    except RefusalError as refusal:
        return refusal.reply
    return result if isinstance(result, Reply | Postponed) else Reply.json(result)
