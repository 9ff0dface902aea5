"""The commands by which an operator intervenes."""

from pathlib import Path

import click

from pm_engine.cli.common import startup_signals, with_config, with_yes

section = click.Group("Stepping in")


@section.command()
@with_config
def drain(config: Path) -> None:
    """Stop buying, and cancel resting buys. Sells and stops go on."""
    from pm_engine.commands.acts import set_halt

    set_halt(config, "Drain")


@section.command()
@with_config
def halt(config: Path) -> None:
    """Stop every new order, even a stop's. `resume LifecycleHalt` lifts it."""
    from pm_engine.commands.acts import set_halt

    set_halt(config, "LifecycleHalt")


@section.command()
@click.argument("strategy")
@with_config
def pause(strategy: str, config: Path) -> int:
    """Stop one strategy from buying, and cancel its resting buys.

    Its sells and stops go on. The pause lasts, also through a restart, until `resume --strategy STRATEGY`.
    """
    from pm_engine.commands.acts import pause_strategy

    return 0 if pause_strategy(config, strategy) else 1


@section.command()
@click.argument("halt", required=False)
@click.option(
    "--strategy", metavar="NAME", help="Let this strategy buy again after a pause or an error. No halt is lifted."
)
@with_config
def resume(halt: str | None, strategy: str | None, config: Path) -> int:
    """Lift a halt, or resume one strategy.

    HALT is a name that `status` shows, by default Drain. Resuming from Drain also lets strategies buy again in events
    where they raised an error, and in outcomes that you have exited.
    """
    from pm_engine.commands.acts import lift_halt, resume_strategy

    if strategy is None:
        return 0 if lift_halt(config, "Drain" if halt is None else halt) else 1
    if halt:
        raise click.UsageError("name a halt or give --strategy, not both.")
    return 0 if resume_strategy(config, strategy) else 1


@section.command()
@click.argument("position", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Adopt all shares in the wallet that are not yet the engine's.")
@click.option("--strategy", metavar="NAME", help="The strategy that gets the shares, if there are several.")
@click.option("--price", type=float, help="What a share cost with fees, in place of the venue's figure.")
@with_config
@with_yes
def adopt(
    position: tuple[str, ...], everything: bool, strategy: str | None, price: float | None, config: Path, yes: bool
) -> int:
    """Give shares in the wallet to a strategy.

    They then count against the limits, at what they really cost, and are managed like any position.
    POSITION is a token id, its start, or words of the outcome's name.
    """
    from pm_engine.commands import adopt

    name = " ".join(position)
    return 0 if adopt.adopt(config, name, everything, strategy, price, lambda ask: yes or click.confirm(ask)) else 1


@section.command()
@click.argument("order_id")
@click.argument("outcome")
@with_config
def resolve(order_id: str, outcome: str, config: Path) -> int:
    """Say what became of an unknown order, if the venue cannot.

    Look it up on Polymarket first. OUTCOME is `live` if it rests there, and `gone` if it neither rests nor filled.
    If it filled, leave it: the fill is booked once the venue lists the trade.

    0x and the first six digits of ORDER_ID will do.

    With the id of a stuck split, merge, convert or redemption, which begins with op-, `gone` gives it up.
    """
    from pm_engine.commands.acts import resolve_order

    return 0 if resolve_order(config, order_id, outcome) else 1


@section.command()
@with_config
@click.option(
    "--with-outside", is_flag=True, help="Also redeem shares of those markets that were bought outside the engine."
)
@click.option("--write-off", is_flag=True, help="Book as a loss each payout that an alert says is missing.")
def redeem(config: Path, with_outside: bool, write_off: bool) -> int:
    """Redeem resolved positions now.

    A running engine does so by itself.
    """
    with startup_signals():
        from pm_engine.commands import redeem

        return redeem.redeem(config, with_outside=with_outside, write_off=write_off)
