from pathlib import Path

import pytest

from tests.manual.reader import Reader, first_missing

DOCS = Path(__file__).parents[2] / "docs"


def test_the_tutorial_runs_as_it_is_printed(tmp_path):
    with Reader(tmp_path) as reader:
        reader.follow(DOCS / "tutorial.md")
    assert {"report.html", "data", "history", "rehearsal"} <= {path.name for path in (tmp_path / "bot").iterdir()}


@pytest.mark.parametrize(
    ("shown", "missing"),
    [
        (["Profit $1.50 on 2 fills", "...", "Order 0x12ab was placed"], None),
        (["Profit $1.50 ..."], None),
        (["Profit +$1.50 ..."], None),
        (["Profit $1.50"], "Profit $1.50"),
        (["Order 0x12ab was refused"], "Order 0x12ab was refused"),
        (["Order 0x12ab was placed", "Profit $1.50 on 2 fills"], "Profit $1.50 on 2 fills"),
    ],
)
def test_only_figures_and_ids_may_differ_from_the_page(shown, missing):
    assert first_missing(shown, "Profit -$0.25 on 1 fill\nCash $10\nOrder 0xcd34 was placed\n") == missing
