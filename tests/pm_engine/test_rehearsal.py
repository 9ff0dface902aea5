from pathlib import Path

import pytest

from pm_engine import sim
from pm_engine.commands.sim import venue_table
from pm_engine.config.settings_file import read_settings

SIMULATOR = venue_table(sim.Address.on_port(31380))


@pytest.mark.parametrize(
    ("mode", "venue", "simulation"),
    [
        ("live", SIMULATOR, "rehearsal"),
        ("paper", SIMULATOR, None),
        ("live", "", None),
        ("live", '[venue]\nclob_url = "http://127.0.0.1:31380"', None),
        ("live", SIMULATOR.replace("31380/rpc", "8545"), None),
        ("live", SIMULATOR.replace("127.0.0.1", "proxy.example"), None),
    ],
    ids=["simulator", "paper", "polymarket", "tunnel", "own node", "proxy"],
)
def test_only_a_live_run_on_the_simulator_is_called_a_rehearsal(mode, venue, simulation):
    assert read_settings(Path("pm-engine.toml"), f'mode = "{mode}"\n{venue}').simulation == simulation
