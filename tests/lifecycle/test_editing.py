"""Editing the limits and parameters of a running engine, as the dashboard does."""

import msgspec
import pytest

from pm_engine.config.loader import load_strategies
from pm_engine.config.settings import RiskTable
from pm_engine.config.settings_file import read_settings
from pm_engine.engine.errors import RefusedError
from tests.kit.settings import settings_control

STRATEGY = """
from typing import Literal
import attrs
from pm_engine import Strategy

@attrs.frozen
class Band:
    width: float = 0.1  # dollars a share

@attrs.define
class Mine(Strategy):
    limit: float = 0.30  # the most to pay
    side: Literal["Yes", "No"] = "Yes"
    tag: str = "a # b"
    band: Band = Band()
    api_key: str = ""
    login: str = attrs.field(default="s3cret-login", repr=False)

    def __attrs_post_init__(self):
        assert self.limit < 1, f"{self} cannot pay that"

    def on_tick(self, ctx):
        pass
"""
SETTINGS = """
[risk]
max_order = 20  # small on purpose
max_daily_loss = 30

[[strategy]]
use = "mine.py"
params = { api_key = "s3cret-key" }
"""


@pytest.fixture
async def editing(rig):
    venue = "\n".join(f'{key} = "{url}"' for key, url in rig.settings["venue"].items())
    (rig.folder / "mine.py").write_text(STRATEGY)
    rig.path = rig.folder / "pm-engine.toml"
    rig.path.write_text(f"[venue]\n{venue}\n{SETTINGS}")
    file = read_settings(rig.path)

    async def edit(changes, trusted=True):
        preview = await rig.editor.preview(changes, trusted=trusted)
        return await rig.editor.edit(changes, preview.confirm, "ada", trusted=trusted)

    async with rig.engine(specs=load_strategies(file), risk={"max_order": 20, "max_daily_loss": 30}):
        rig.editor, rig.edit = settings_control(rig, file), edit
        yield rig


async def test_each_setting_is_shown_with_its_meaning_and_no_secret_is(editing):
    view = await editing.editor.view(trusted=True)
    shown = {each.id: (each.value, each.default, each.meaning) for each in view.settings if not each.secret}
    assert (shown["max_order"][:2], shown["max_drawdown"][:2]) == (("20", "25"), (None, "100"))
    assert [each.id for each in view.settings if not each.strategy] == list(RiskTable.__struct_fields__)
    assert shown["mine/params/limit"] == (None, "0.3", "the most to pay")
    assert shown["mine/params/tag"] == (None, "a # b", "")
    assert shown["mine/params/band/width"] == (None, "0.1", "dollars a share")
    assert [each.choices for each in view.settings if each.name == "side"] == [["Yes", "No"]]
    assert [each.name for each in view.settings if each.secret] == ["api_key", "login"]
    assert (view.obstacle, b"s3cret" in msgspec.json.encode(view)) == ("", False)


async def test_a_link_that_is_not_trusted_learns_no_free_text_since_any_could_be_a_secret(editing):
    await editing.edit({"mine/params/tag": "hunter2"})
    refusals = set()
    for guess in ("hunter2", "wrong"):
        with pytest.raises(RefusedError) as refused:
            await editing.editor.preview({"mine/params/tag": guess}, trusted=False)
        refusals.add(str(refused.value))
    assert len(refusals) == 1
    view = await editing.editor.view(trusted=False)
    assert [each.name for each in view.settings if each.secret] == ["tag", "api_key", "login"]
    assert b"hunter2" not in msgspec.json.encode(view)


async def test_an_edit_is_written_applied_and_audited(editing):
    changes = {"max_order": "40", "max_daily_loss": None, "mine/budget": "7.5", "mine/params/band/width": "0.2"}
    act = await editing.edit(changes | {"max_total": None})
    assert act.result == (
        "Changed max_order from 20 to 40; max_daily_loss from 30 to none; mine's budget from none to 7.5; "
        "mine's band.width from the default of 0.1 to 0.2."
    )
    assert editing.query("select who, result from acts") == [("ada", act.result)]
    limits = editing.controls.health().limits
    assert (limits.max_order, limits.max_daily_loss, limits.budgets) == (40_000_000, None, {"mine": 7_500_000})
    assert "max_order = 40  # small on purpose\n" in editing.path.read_text()
    assert load_strategies(read_settings(editing.path))[0].make().band.width == 0.2
    assert (await editing.editor.reload("ada")).result == "Reloaded the same limits and parameters."


async def test_any_link_may_lower_a_limit_and_do_nothing_else(editing):
    for changes in [
        {"max_order": "20.01"},
        {"max_total": "501"},
        {"max_drawdown": "101"},
        {"max_daily_loss": None},
        {"max_order": "nan"},
        {"max_order": "1", "mine/params/limit": "0.1"},
    ]:
        confirm = "" if "nan" in changes.values() else (await editing.editor.preview(changes, trusted=True)).confirm
        act = await editing.editor.edit(changes, confirm, "eve", trusted=False)
        assert (act.done, "trust_link" in act.result) == (False, True)
    assert editing.path.read_text().endswith(SETTINGS)
    assert (await editing.edit({"max_order": "5", "max_drawdown": "99", "mine/budget": "900"}, trusted=False)).done


async def test_a_bad_edit_names_its_cause_and_reaches_no_other_key(editing):
    for changes, cause in [
        ({"max_order": "0"}, "risk.max_order has a wrong value"),
        ({"max_order": "1,000"}, "must be a number of dollars"),
        ({"max_order": "20.0"}, "the present values"),
        ({"max_order": "5\n[operator]\ntrust_link = true"}, "must be a number of dollars"),
        ({"mine/params/side": "Maybe"}, "side has a wrong value"),
        ({"mine/params/limit": "2"}, r"api_key='\*\*\*'\) cannot pay that"),
        ({"mine/params/api_key": "other"}, "only in the file"),
        ({"mine/params/tag": "https://example.com/key"}, "only in the file"),
        ({"operator/trust_link": "true"}, "not a limit or a parameter"),
        ({"mine/use": "other.py"}, "not a limit or a parameter"),
    ]:
        with pytest.raises(RefusedError, match=cause):
            await editing.edit(changes)
    assert editing.path.read_text().endswith(SETTINGS)

    await editing.edit({"mine/params/tag": (text := 'x" }\n[operator]\ntrust_link = true\n#')})
    settings = read_settings(editing.path).settings
    assert (settings.strategy[0].params["tag"], settings.operator.trust_link) == (text, False)


async def test_a_change_by_hand_is_neither_lost_nor_applied_unseen(editing):
    changes = {"max_order": "5"}
    preview = await editing.editor.preview(changes, trusted=True)
    editing.path.write_text(by_hand := editing.path.read_text() + "[paper]\nlatency_ms = 5\n")
    act = await editing.editor.edit(changes, preview.confirm, "ada", trusted=True)
    assert ("file has changed since" in act.result, editing.path.read_text()) == (True, by_hand)
    assert (await editing.edit(changes)).done
    assert (await editing.editor.view(trusted=True)).waiting == ["paper"]

    editing.path.write_text(editing.path.read_text().replace("max_daily_loss = 30", "max_daily_loss = 3000"))
    with pytest.raises(RefusedError, match="Reload it first"):
        await editing.edit({"max_order": "4"})
    await editing.editor.reload("ada")
    editing.path.chmod(0o444)
    assert "read-only" in (await editing.editor.view(trusted=True)).obstacle
