import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.simulation.__main__ import FULL_RUN_NEEDS, FULL_RUN_SEEDS, shortfall
from tests.simulation.coverage import SECTIONS, unreached
from tests.simulation.planted import BUGS
from tests.simulation.run import run_plan, simulate

# 7 has a portfolio strategy, 9 has shards, 416 a maker and slow hooks, and the rest have operations.
SAMPLE = [0, 3, 7, 9, 416, *range(5000, 5004)]
MOST_PLANS_A_BUG = 30  # far more than it takes: the first or second plan usually exposes it


def run_module(*arguments, hash_seed="0"):
    command = [sys.executable, "-m", "tests.simulation", *map(str, arguments)]
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100, check=False)


@pytest.mark.parametrize("seed", SAMPLE)
def test_every_invariant_holds(seed):
    result = simulate(seed)
    assert not result.invariant, result
    assert result.counts["orders"]


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught(name):
    bug = BUGS[name]
    with bug.planted():
        results = (run_plan(bug.plan(seed)) for seed in range(MOST_PLANS_A_BUG))
        caught = next((result for result in results if result.invariant), None)
    assert caught, "no plan exposed it"
    assert caught.invariant in bug.breaks, caught


def test_a_seed_gives_one_run_whatever_the_hash_seed_and_whatever_ran_before():
    other = simulate(15).digest
    digest = simulate(27).digest
    replays = [run_module("--replay", 27, hash_seed=hash_seed).stdout for hash_seed in ("1", "2")]
    assert replays[0] == replays[1]
    assert "simulation: crash" in replays[0]
    assert replays[0].endswith(f"digest: {digest}\n")
    assert digest != other


def test_a_short_run_passes_and_names_what_it_never_reached():
    run = run_module("--first", 15, "--seeds", 1, "--jobs", 1)
    assert run.returncode == 0
    assert "1 of 1 seeds, 0 failed" in run.stdout
    assert "Never reached" in run.stdout


def test_a_full_run_fails_if_it_was_too_light_or_never_reached_a_fault_or_a_path():
    reached = Counter([*(name for names in SECTIONS.values() for name in names), "seeds without"])
    assert shortfall(FULL_RUN_SEEDS, reached) == ["at least 700,000 orders", "at least 20,000 crashes"]
    reached.update(FULL_RUN_NEEDS)
    assert not shortfall(FULL_RUN_SEEDS, reached)
    reached.update(["seeds with operations"])
    assert "transaction reverted" in unreached(reached)
    assert shortfall(FULL_RUN_SEEDS, reached) == ["reached every fault and recovery path"]
