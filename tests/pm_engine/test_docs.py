"""The manual's examples run as printed."""

import re
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from pm_engine.config.loader import load_strategies
from pm_engine.config.settings import Settings, StrategyTable
from pm_engine.config.settings_file import read_settings
from pm_engine.strategies.copier import Copier
from pm_engine.strategies.harvester import Harvester
from pm_engine.strategies.maker import Maker
from pm_engine.strategies.updown import UpDown
from tests.kit.manual import blocks, save_files
from tests.kit.process import simulator, started

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *sorted((ROOT / "docs/guides").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/strategies.md"])
def test_the_first_strategy_of_a_page_trades(page, tmp_path):
    save_files(ROOT / page, tmp_path)
    config = tmp_path / "pm-engine.toml"
    with simulator(cwd=tmp_path) as pasted:
        config.write_text(f'{config.read_text()}{pasted}[operator]\nlisten = "127.0.0.1:0"')
        with started("run", cwd=tmp_path) as engine:
            engine.shows(" fill ")
            engine.shows(" SELL ")


def test_the_tests_in_the_guide_pass(tmp_path):
    save_files(ROOT / "docs/strategies.md", tmp_path)
    save_files(ROOT / "docs/feeds.md", tmp_path)
    save_files(ROOT / "docs/market-making.md", tmp_path)
    result = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.returncode, "7 passed" in result.stdout) == (0, True), result.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")], ids=lambda page: page.name)
def test_every_settings_example_loads(page, tmp_path):
    save_files(page, tmp_path)
    for block in blocks(page, "toml"):
        (config := tmp_path / "example.toml").write_text(block)
        assert load_strategies(read_settings(config))


def test_every_setting_and_every_field_of_the_larger_built_ins_is_explained():
    tables = [field.type for field in msgspec.structs.fields(Settings) if hasattr(field.type, "__struct_fields__")]
    keys = {key for table in (*tables, StrategyTable) for key in table.__struct_fields__}
    assert keys - set(re.findall(r"(\w+)`", (ROOT / "docs/reference/settings.md").read_text())) == set()
    fields = {
        field.name
        for strategy in (Harvester, Copier, Maker, UpDown)
        for field in strategy.__attrs_attrs__
        if field.init
    }
    assert fields - set(re.findall(r"`(\w+)`", (ROOT / "docs/built-ins.md").read_text())) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
