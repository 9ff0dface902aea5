"""The commands that set a project up and check it."""

from pathlib import Path
from typing import Literal

import click

from pm_engine.cli.common import (
    PATH,
    startup_signals,
    with_config,
    with_for,
    with_json,
    with_json_logs,
    with_yes,
)

section = click.Group("Getting started")
with_seed = click.option("--seed", default=1, help="Chooses the simulated markets and their moves.")
BUILT_IN = click.Choice(
    ["basket", "copier", "dip", "harvester", "maker", "patient", "quoter", "updown"], case_sensitive=False
)


@section.command()
@click.option(
    "--strategy",
    type=BUILT_IN,
    default="harvester",
    help="The built-in strategy to run, on simulated markets that suit it.",
)
@with_for
@with_seed
@click.option(
    "--history", type=PATH, metavar="DIR", help="Record the simulated markets in this folder, for a backtest."
)
@with_json_logs
def demo(strategy: str, seconds: float | None, seed: int, history: Path | None, json_logs: bool) -> int:
    """Trade a simulated venue, with no account, key or network."""
    with startup_signals():
        from pm_engine.commands.demo import run_demo

        return run_demo(strategy, seconds, seed, history, json_logs)


@section.command()
@click.argument("folder", type=PATH, default=".", metavar="[DIR]")
@click.option("--strategy", type=BUILT_IN, help="Start from a copy of this built-in strategy.")
def init(folder: Path, strategy: str | None) -> None:
    """Write settings, a starter strategy and its tests.

    They go here, or in DIR, which is made if need be.
    """
    from pm_engine.commands.init import start_project

    start_project(folder, strategy)


@section.command()
@click.argument("files", type=PATH, nargs=-1)
@click.option("--port", type=click.IntRange(0, 65535), default=31380, help="The port to listen on. 0 picks a free one.")
@with_seed
@click.option(
    "--world",
    type=click.Choice(["weather", "updown", "leaders", "sports", "rewards"]),
    default="weather",
    help="Which markets to generate.",
)
@click.option("--events", type=click.IntRange(1, 2000), default=4, help="How many weather events to generate.")
@click.option("--days", type=click.IntRange(0, 1000), default=30, help="How many days of past the weather world has.")
@click.option("--cities", type=click.IntRange(1, 12), default=4, help="How many events each day of the past has.")
@click.option("--speed", type=click.FloatRange(0.001), default=1, help="How many times faster to replay captures.")
@click.option("--drill", type=click.Choice(["unapproved", "restart", "unknown-order"]), help="A trouble to rehearse.")
@click.option(
    "--wallet",
    type=click.Choice(["eoa", "proxy", "safe", "deposit"]),
    default="deposit",
    help="Which of a key's wallets holds its money.",
)
def sim(
    files: tuple[Path, ...],
    port: int,
    seed: int,
    world: str,
    events: int,
    days: int,
    cities: int,
    speed: float,
    drill: str | None,
    wallet: Literal["eoa", "proxy", "safe", "deposit"],
) -> None:
    """Serve a simulated Polymarket on this machine.

    FILES are captures to serve in place of generated markets.
    """
    from pm_engine.commands.sim import run_simulator

    run_simulator(list(files), port, seed, events, speed, drill, wallet, world, days, cities)


@section.command()
@with_config
@with_json
def markets(config: Path, as_json: bool) -> None:
    """List the markets that the settings select."""
    from pm_engine.commands.markets import list_markets

    list_markets(config, as_json)


@section.command()
@with_config
def doctor(config: Path) -> int:
    """Check the set-up and say how to fix it.

    It places no order.
    """
    from pm_engine.commands.doctor import examine

    return examine(config)


@section.command()
@with_config
@click.option("--trade", is_flag=True, help="Also place and cancel one tiny order, after asking.")
@with_yes
@click.option("--save", type=PATH, metavar="FILE", help="Keep what was seen, for a bug report. `sim FILE` replays it.")
@click.option(
    "--for", "seconds", type=click.IntRange(1, 600), default=40, metavar="SECONDS", help="How long to watch the feeds."
)
@with_json
def probe(config: Path, trade: bool, yes: bool, save: Path | None, seconds: int, as_json: bool) -> int:
    """Test what the engine assumes about Polymarket, in about a minute.

    It needs no settings and no key. With POLYMARKET_PRIVATE_KEY set, it also reads the account.
    """
    from pm_engine.commands.probe import probe_venue

    return probe_venue(config, trade=trade, yes=yes, save=save, seconds=seconds, as_json=as_json)


@section.command()
@with_config
@with_yes
def approve(config: Path, yes: bool) -> int:
    """Give the token approvals that trading needs, after showing them."""
    from pm_engine.commands import approve

    return approve.approve(config, lambda question: yes or click.confirm(question))
