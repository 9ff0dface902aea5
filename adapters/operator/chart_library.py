"""Serves plotly.js, which draws the page's charts. It is a data file of the plotly package, which is never imported.

So it is installed, pinned and updated like any other dependency, and it runs without `eval` or inline script. Bokeh
offers the same, but would also bring NumPy, Pillow and Tornado.
"""

import functools
import gzip
from importlib import metadata
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from pm_engine.adapters.operator.site import ApiContext

BUNDLE = "plotly/package_data/plotly.min.js"


def bundle_path() -> Path:
    return Path(str(metadata.distribution("plotly").locate_file(BUNDLE)))


async def serve(site: ApiContext, request: Request) -> Response:
    """A browser keeps its copy, and asks at each visit only whether that is still the one."""
    tag, packed = await site.off_loop(_read)
    headers = {"ETag": tag, "Cache-Control": "no-cache", "Vary": "Accept-Encoding"}
    if tag in request.headers.get("If-None-Match", ""):
        return Response(None, 304, headers)
    if "gzip" not in request.headers.get("Accept-Encoding", ""):
        return Response(await site.off_loop(gzip.decompress, packed), 200, headers, "text/javascript")
    return Response(packed, 200, headers | {"Content-Encoding": "gzip"}, "text/javascript")


@functools.cache
def _read() -> tuple[str, bytes]:
    """The bundle's entity tag and its gzipped bytes, kept from the first request on."""
    return f'W/"{metadata.version("plotly")}"', gzip.compress(bundle_path().read_bytes(), 6)
