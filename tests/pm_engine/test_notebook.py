"""The example notebook and the manual's first backtest run as they are written."""

import runpy
import shutil
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

from tests.kit.tapes import books, listed, write_tape
from tests.pm_engine.test_docs import save_files

ROOT = Path(__file__).parents[2]
REDEFINED = """
class Favourite(Strategy):
    def on_market(self, ctx):
        return 1 / 0

try:
    pm_engine.backtest(Favourite(), history)
except ZeroDivisionError as error:
    print(*error.__notes__)
"""


def test_the_example_runs_in_a_kernel_and_finds_no_edge_where_there_is_none(tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "examples/research.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    shutil.copy(ROOT / "examples/made_up_history.py", tmp_path)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook.cells += map(nbformat.v4.new_code_cell, ("print(len(result.fills) > 30, swept.edge)", REDEFINED))
    sockets = Config({"KernelManager": {"transport": "ipc", "ip": str(tmp_path / "k")}})  # no port to race for
    NotebookClient(notebook, config=sockets, timeout=100, resources={"metadata": {"path": tmp_path}}).execute()
    pages = [each.data.get("text/html", "") for cell in cells for each in cell.outputs if "data" in each]
    assert sum("<iframe" in page for page in pages) == 3
    figures, failure = (cell.outputs[0].text for cell in notebook.cells[-2:])
    assert (figures, failure.startswith("Favourite raised this in on_market")) == ("True False\n", True)
    assert list(scratch.glob("pm-engine*")) == []


def test_the_first_backtest_of_the_manual_trades(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_files(ROOT / "docs/research.md", tmp_path)
    write_tape(tmp_path, [(0, listed()), (0, books(0.2, 0.25)), (9, books(0.3, 0.35))])
    runpy.run_path("first_backtest.py")
    assert "Profit $2.00" in capsys.readouterr().out
