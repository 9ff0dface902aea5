"""Which proxy a connection goes through, by HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY.

httpx's own code reads and matches them.
"""

import httpx
from httpx._utils import URLPattern, get_environment_proxies

from pm_engine.engine.errors import RefusedError

HTTP_SCHEMES = {"ws": "http", "wss": "https"}


class ProxyRules:
    """The variables as they are now. It raises RefusedError if one cannot be used, and never repeats a password."""

    def __init__(self) -> None:
        self._proxies = {
            _pattern(key): None if url is None else _proxy(key, url) for key, url in get_environment_proxies().items()
        }
        self._most_specific_first = sorted(self._proxies)

    def any_proxy(self) -> bool:
        return any(self._proxies.values())

    def choose(self, url: httpx.URL) -> httpx.Proxy | None:
        """The proxy's `url` has no credentials in it. A WebSocket is treated as the HTTP request that opens it."""
        if url.scheme in HTTP_SCHEMES:
            url = url.copy_with(scheme=HTTP_SCHEMES[url.scheme])
        for pattern in self._most_specific_first:
            if pattern.matches(url):
                return self._proxies[pattern]
        return None


def _pattern(key: str) -> URLPattern:
    try:
        return URLPattern(key)
    except (httpx.InvalidURL, ValueError):
        raise RefusedError(
            "NO_PROXY has an entry that cannot be read. List host names and single addresses, with commas between "
            "them, and write an IPv6 address without brackets or a range."
        ) from None


def _proxy(key: str, text: str) -> httpx.Proxy:
    name = f"{key.removesuffix('://')}_proxy"
    variable = f"{name.upper()} (or {name})"
    if text.lower().startswith("socks"):
        raise RefusedError(f"{variable} names a SOCKS proxy, which is not supported. Name an HTTP proxy, or unset it.")
    try:
        url = httpx.URL(text)
        url.host.encode("idna")  # raises for a name that could not be looked up
        # An unescaped password would be read as a port and a path, and so be shown as part of the proxy's name.
        if url.host and (url.port or 0) < 2**16 and url.raw_path == b"/" and not url.fragment:
            return httpx.Proxy(url)
    except (httpx.InvalidURL, ValueError):
        pass
    raise RefusedError(
        f"{variable} is not a proxy's URL. Write it as http://host:port or http://user:password@host:port, "
        "with any / ? # or @ in the password percent-encoded."
    )
