"""The checks that each request must pass, and the headers that limit what a browser may do with the answer."""

import hmac
import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from pm_engine.adapters.operator.access import HOW_TO_TRUST, KEY_HEADER
from pm_engine.adapters.operator.site import ApiContext

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def check_host_and_origin(headers: Headers, hosts: Iterable[str]) -> None:
    """Refuses an unknown Host or a foreign Origin.

    Another site can point a name of its own at this machine, but cannot pose as an IP address or as localhost.
    """
    host = headers.get("Host", "").lower()
    origin = headers.get("Origin")
    named = {name for given in hosts if (name := _name(f"//{given}")) and not _is_direct(name)}
    if (name := _name(f"//{host}")) not in named and not _is_direct(name):
        raise HTTPException(403, "this host name is not known here. Add it to hosts, under [operator]")
    # Behind a proxy, only Origin may keep the public name.
    if origin is not None and origin.lower().partition("://")[2] != host and _name(origin) not in named:
        raise HTTPException(403, "requests from other sites are refused")


def check_token(headers: Headers, token: str) -> None:
    if not hmac.compare_digest(headers.get("Authorization", "").encode(), f"Bearer {token}".encode()):
        raise HTTPException(401, "the token is missing or wrong. `pm-engine dashboard` prints a link that holds it")


def is_trusted(headers: Headers, site: ApiContext) -> bool:
    """Whether the request may do what a leaked link must not: buy, name a sale's price, or change the settings."""
    return site.trust_link or hmac.compare_digest(headers.get(KEY_HEADER, "").encode(), site.command_key.encode())


def check_trusted(headers: Headers, site: ApiContext, action: str) -> None:
    """Refuses a request that is not trusted. `action` completes "the link may not ..."."""
    if not is_trusted(headers, site):
        raise HTTPException(403, f"the dashboard's link may not {action}. To allow it, {HOW_TO_TRUST}")


def _name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_direct(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost"
    return True
