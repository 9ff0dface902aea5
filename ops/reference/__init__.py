"""Makes the pages in docs/reference/ from the code, so that they cannot drift from it. `make reference` writes them."""

from pathlib import Path

from ops.reference import api, codes, commands, settings
from ops.reference.page import Page

FOLDER = Path(__file__).parents[2] / "docs/reference"


def pages() -> dict[str, Page]:
    return {
        "strategy.md": api.strategy_page(),
        "testing.md": api.testing_page(),
        "research.md": api.research_page(),
        "history.md": api.history_page(),
        "sim.md": api.sim_page(),
        "settings.md": settings.keys_page(),
        "built-ins.md": settings.built_ins_page(),
        "commands.md": commands.commands_page(),
        "refusals.md": codes.refusals_page(),
        "order-states.md": codes.order_states_page(),
        "alerts.md": codes.alerts_page(),
        "metrics.md": codes.metrics_page(),
    }
