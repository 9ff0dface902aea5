"""A whole HTML page as a value that a notebook shows, and that can be saved."""

import html
import os
from pathlib import Path

import attrs

from pm_engine.report import write_page


@attrs.frozen
class HtmlPage:
    text: str = attrs.field(repr=False)
    height: int = 720  # pixels, at first. The reader can drag it

    def write(self, path: str | os.PathLike[str]) -> None:
        write_page(Path(path), lambda: self.text)

    def _repr_html_(self) -> str:
        """In a frame, so that the page and the notebook do not restyle each other."""
        box = f"height: {self.height}px; resize: vertical; overflow: hidden; padding-bottom: 12px"
        frame = 'title="Report" sandbox style="width: 100%; height: 100%; border: 0"'
        return f'<div style="{box}"><iframe {frame} srcdoc="{html.escape(self.text)}"></iframe></div>'
