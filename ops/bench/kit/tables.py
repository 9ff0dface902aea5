"""Prints figures as Markdown, ready for docs/performance.md."""

from collections.abc import Iterable, Sequence


def print_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)


def rounded(value: float) -> str:
    """With two decimals below 10, one below 100, and none above."""
    return f"{value:,.{(value < 10) + (value < 100)}f}"
