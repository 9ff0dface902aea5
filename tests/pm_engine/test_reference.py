"""The pages in docs/reference/ say what the code says today."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def texts(folder):
    return {page.name: page.read_text(encoding="utf-8") for page in folder.glob("*.md")}


def test_no_page_of_the_reference_is_out_of_date(tmp_path):
    command = [sys.executable, "-m", "ops.reference", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr

    made, committed = texts(tmp_path), texts(ROOT / "docs/reference")
    stale = sorted(name for name in made | committed if made.get(name) != committed.get(name))
    assert not stale, f"Run `make reference`, and delete any page that it no longer writes: {stale}"
