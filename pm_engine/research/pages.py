"""A whole HTML page as a value that a notebook shows, and that can be saved."""

import html
import os
from pathlib import Path

import attrs

from pm_engine.report import write_page

HEIGHT_PIXELS = 900  # at first. The reader can drag it


@attrs.frozen
class HtmlPage:
    """A report or a plot. A notebook shows it."""

    text: str = attrs.field(repr=False)  # its HTML

    def write(self, path: str | os.PathLike[str]) -> None:
        """Saves it as one file."""
        write_page(Path(path), lambda: self.text)

    def _repr_html_(self) -> str:
        """In a frame, so that the page and the notebook do not restyle each other."""
        box = f"height: {HEIGHT_PIXELS}px; resize: vertical; overflow: hidden; padding-bottom: 12px"
        frame = 'title="Report" sandbox style="width: 100%; height: 100%; border: 0"'
        return f'<div style="{box}"><iframe {frame} srcdoc="{html.escape(self.text)}"></iframe></div>'
