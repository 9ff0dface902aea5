"""A page of Markdown, and the turning of docstrings and comments into its text."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).parents[2]
NOTICE = "<!-- Made from the code by `make reference`. Change the description in the code, not here. -->"
INTERNAL = "Internal."  # begins the description of a name that is only for the engine's own use


class Page:
    def __init__(self, title: str, introduction: str) -> None:
        self.undescribed: list[str] = []
        self._blocks = [f"# {title}", NOTICE, _linked(textwrap.fill(introduction, 120, break_on_hyphens=False))]

    @property
    def text(self) -> str:
        return "\n\n".join(self._blocks) + "\n"

    def heading(self, level: int, text: str) -> None:
        self._blocks.append(f"{'#' * level} {text}")

    def code(self, language: str, text: str) -> None:
        self._blocks.append(f"```{language}\n{text}\n```")

    def prose(self, docstring: str) -> None:
        """Adds a docstring. Its indented parts are Python."""
        for part in re.split(r"(?m)((?<=\n\n)(?: {4}.*\n*)+)", docstring):
            if part.startswith("    "):
                self.code("python", textwrap.dedent(part).strip())
            elif part.strip():
                self._blocks.append(_linked(part.strip()))

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        lines = [_row(headings), "|" + "---|" * len(headings), *map(_row, rows)]
        if len(lines) > 2:
            self._blocks.append("\n".join(lines))

    def described(self, name: str, description: str | None) -> str:
        """The description as a sentence. If there is none, the name is added to `undescribed`."""
        if not description:
            self.undescribed.append(name)
            return ""
        sentence = description[0].upper() + description[1:]
        return sentence if "\n" in sentence or sentence.endswith((".", "?")) else f"{sentence}."


def anchor(heading: str) -> str:
    """As GitHub and the site make it."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(_linked(" ".join(cell.split())).replace("|", r"\|") for cell in cells) + " |"


def _linked(text: str) -> str:
    """Makes a link of each mention of a page, such as docs/risk.md#pairs, named by the heading that it leads to."""

    def link(mention: re.Match[str]) -> str:
        headings = re.findall(r"(?m)^#+ (.*)", (ROOT / "docs" / mention["page"]).read_text(encoding="utf-8"))
        title = next((each for each in headings if mention["anchor"] in (None, anchor(each))), None)
        if title is None:
            raise LookupError(f"a description names {mention[0]}, and that page has no such heading")
        return f"[{title}](../{mention[0].removeprefix('docs/')})"

    return re.sub(r"\bdocs/(?P<page>[\w/-]+\.md)(?:#(?P<anchor>[\w-]+))?", link, text)
