import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual.reader import save_files

GUIDES = sorted((Path(__file__).parents[2] / "docs/guides").glob("*.md"))


def test_the_tests_of_every_guide_pass(tmp_path):
    for guide in GUIDES:
        save_files(guide, tmp_path)
    assert len(list(tmp_path.glob("test_*.py"))) == len(GUIDES) > 0
    result = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == pytest.ExitCode.OK, result.stdout
