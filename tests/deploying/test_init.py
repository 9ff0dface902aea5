import re
import subprocess
import sys
from importlib.metadata import entry_points

import pytest
from click.testing import CliRunner

from pm_engine.cli import app
from pm_engine.cli.project import BUILT_IN
from pm_engine.commands.demo_worlds import DEMOS
from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import read_settings
from tests.kit import process


def init(folder):
    return CliRunner().invoke(app, ["init", str(folder)])


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


def test_the_starter_passes_its_own_tests(tmp_path):
    result = init(folder := tmp_path / "my bots" / "first")
    assert (result.exit_code, f"cd '{folder}'" in result.stdout, "pm-engine run" in result.stdout) == (0, True, True)
    tests = subprocess.run([sys.executable, "-m", "pytest"], cwd=folder, capture_output=True, text=True, check=False)
    assert (tests.returncode, "3 passed" in tests.stdout) == (0, True), tests.stdout


def test_init_and_demo_offer_every_built_in():
    assert set(BUILT_IN.choices) == set(DEMOS) == {each.name for each in entry_points(group="pm_engine.strategies")}


@pytest.mark.parametrize("name", BUILT_IN.choices)
def test_a_copy_of_each_built_in_loads_and_passes_its_own_tests(tmp_path, name):
    assert CliRunner().invoke(app, ["init", str(tmp_path), "--strategy", name.upper()]).exit_code == 0
    (spec,) = load_strategies(read_settings(tmp_path / "pm-engine.toml"))
    assert (spec.name, spec.path) == (name, str(tmp_path / f"{name}.py"))
    tests = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert tests.returncode == 0, tests.stdout


def test_a_project_may_have_modules_with_the_names_of_our_folders(tmp_path, offline):
    init(tmp_path)
    offline(tmp_path)
    (tmp_path / "strategies").mkdir()
    for name in ("strategies/__init__.py", "engine.py", "adapters.py", "lifecycle.py"):
        (tmp_path / name).touch()
    (tmp_path / "starter.py").rename(tmp_path / "strategies/starter.py")
    for path in (tmp_path / "test_starter.py", tmp_path / "pm-engine.toml"):
        text = path.read_text().replace("from starter", "from strategies.starter")
        path.write_text(text.replace('use = "starter.py', 'use = "dip"\n[[strategy]]\nuse = "strategies/starter.py'))
    assert subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, check=False).returncode == 0
    assert "Trading dip, starter" in process.run("run", "--for", 0, cwd=tmp_path).stderr


def test_the_starter_trades_on_the_simulator(tmp_path, offline):
    assert "cd " not in process.run("init", cwd=tmp_path).stdout
    offline(tmp_path)
    with process.started("run", cwd=tmp_path) as engine:
        engine.shows("on paper")
        engine.shows(" fill ")
        engine.shows(" SELL ")
    assert "strategy_failed" not in engine.output


def test_the_commented_settings_are_the_defaults(tmp_path):
    init(tmp_path)
    written = read_settings(config := tmp_path / "pm-engine.toml").settings
    text, count = re.subn(r"(?m)^# (\w+ = )", r"\1", config.read_text())
    config.write_text(text)
    assert count
    assert read_settings(config).settings == written


@pytest.mark.parametrize("name", ["pm-engine.toml", "starter.py", "test_starter.py"])
def test_nothing_is_written_beside_a_file_of_the_same_name(tmp_path, name):
    (tmp_path / name).write_text("mine")
    result = init(tmp_path)
    assert (result.exit_code, name in result.stderr, contents(tmp_path)) == (78, True, {name: "mine"})


def test_a_link_that_leads_nowhere_is_not_written_through(tmp_path):
    (tmp_path / "starter.py").symlink_to(tmp_path / "elsewhere.py")
    assert (init(tmp_path).exit_code, list(contents(tmp_path))) == (78, ["starter.py"])


def test_a_repositorys_gitignore_is_kept(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    result = init(tmp_path)
    assert (result.exit_code, "add data/" in result.stdout) == (0, True)
    assert (len(contents(tmp_path)), contents(tmp_path)[".gitignore"]) == (4, "mine")


@pytest.mark.parametrize("name", ["file", "file/below", "x" * 300], ids=["a file", "below a file", "too long"])
def test_a_folder_that_cannot_be_made_is_refused(tmp_path, name):
    (tmp_path / "file").write_text("mine")
    assert (init(tmp_path / name).exit_code, contents(tmp_path)) == (78, {"file": "mine"})
