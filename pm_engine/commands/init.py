"""Writes a project that is ready to trade on paper."""

import json
import os
import shlex
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path
from string import Template

import attrs

from pm_engine.adapters.disk import raise_if_disk_fault
from pm_engine.engine.errors import RefusedError

WEATHER = """# Events with any of these tags. `pm-engine markets` lists what is selected.
tags = ["highest-temperature"]
# And with any of these in the slug, such as ["london", "nyc"]. An empty list takes them all.
# slug_contains = []"""


@attrs.frozen
class Settings:
    """The parts of the settings' template that depend on the strategy."""

    params: str = "# params = {}"
    universe: str = WEATHER
    sim: str = "pm-engine sim"


def _settings_for(name: str) -> Settings:
    match name:
        case "starter":
            return Settings(params="params = { max_price = 0.40, cash = 5 }")
        case "copier":
            from pm_engine.sim import LEADERS  # here, as the simulator is slow to import

            return Settings(
                params=f"""# These are the simulator's leaders. Put in their place the addresses of Polymarket profiles.
params = {{ ratio = 0.1, leaders = {json.dumps(LEADERS)} }}""",
                universe=f"""{WEATHER}
# Leaders are copied anywhere in the universe, and in this many markets at a time outside it. The default is 0.
on_demand = 5""",
                sim="pm-engine sim --world leaders",
            )
        case "maker":
            return Settings(
                params="params = { markets = 8, max_size = 25 }",
                universe="""# It picks its markets from the whole venue, or from events with any of these tags.
tags = []
# Thinner markets would mostly be passed over, and this keeps each listing short.
min_liquidity = 1000""",
                sim="pm-engine sim --world rewards",
            )
        case "updown":
            return Settings(
                params='params = { coins = ["btc"], window = "5m", cash = 10 }',
                universe="""# One series for each coin. `pm-engine markets` lists what is selected.
series = ["btc-up-or-down-5m"]
# Windows are listed a day ahead, and the strategy needs only the next few.
max_hours_to_end = 1""",
                sim="pm-engine sim --world updown",
            )
        case _:
            return Settings()


NEXT_STEPS = {
    "pm-engine run": "trades on paper, with no key. Ctrl-C stops it",
    "pm-engine status": "from another terminal: positions, orders and profit",
    "python -m pytest": "tests the strategy, after `pip install pytest` beside pm-engine",
}


def start_project(folder: Path, built_in: str | None = None) -> None:
    """The strategy is the starter, or a copy of a built-in."""
    name = built_in or "starter"
    source = files("pm_engine") / "strategies" / f"{name}.py" if built_in else None
    settings = Template(_template("pm-engine.toml")).substitute(attrs.asdict(_settings_for(name)), name=name)
    project = {  # each file's purpose and text
        "pm-engine.toml": ("the settings", settings),
        f"{name}.py": ("a strategy", source.read_text("utf-8") if source else _template("starter.py")),
        f"test_{name}.py": ("its tests", _template(f"test_{name}.py")),
        ".gitignore": ("keeps the store and secrets out of Git", _template(".gitignore")),
    }
    taken = [file for file in project if os.path.lexists(folder / file)]
    if clashes := [file for file in taken if file != ".gitignore"]:  # a new repository often has that one already
        raise RefusedError(f"{folder} already has {', '.join(clashes)}, so nothing was written. Name a new folder.")
    _write_all_or_none(folder, {file: text for file, (_, text) in project.items() if file not in taken})

    print(f"Wrote a project in {folder.absolute()}")
    for file, (purpose, _) in project.items():
        print(f"  {file:<19}{'was there, and is unchanged: add data/ and *.env to it' if file in taken else purpose}")
    print("\nNext:")
    if not folder.samefile("."):
        print(f"  cd {shlex.quote(str(folder))}")
    for command, purpose in NEXT_STEPS.items():
        print(f"  {command:<19}# {purpose}")


def _template(file: str) -> str:
    return (files("pm_engine") / "starter" / f"{file}.template").read_text("utf-8")


def _write_all_or_none(folder: Path, texts: dict[str, str]) -> None:
    try:
        with ExitStack() as undo:
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in texts.items():
                with (folder / name).open("xb") as file:
                    undo.callback((folder / name).unlink)
                    file.write(text.encode())
            undo.pop_all()
    except OSError as error:
        raise_if_disk_fault(error, folder)
        raise RefusedError(
            f"{error.filename or folder}: {error.strerror}. Name a folder that you can write to."
        ) from None
