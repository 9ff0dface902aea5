"""The example in the manual's page on the simulator runs as printed."""

import runpy
from pathlib import Path

from tests.kit.manual import save_files


def test_the_example_passes(tmp_path):
    save_files(Path(__file__).parents[2] / "docs/simulator.md", tmp_path)
    runpy.run_path(str(tmp_path / "test_simulator.py"))["test_the_book_is_served_after_a_fault"]()
