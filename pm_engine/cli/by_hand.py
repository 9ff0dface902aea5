"""The commands by which an operator trades."""

from pathlib import Path
from typing import Any

import click

from pm_engine.cli.common import with_config, with_yes

section = click.Group("Trading by hand")

with_price = click.option(
    "--price",
    type=float,
    metavar="PRICE",
    help="The limit price. What does not fill at once rests there. By default, the best price now.",
)
with_immediate = click.option(
    "--immediate", is_flag=True, help="Cancel what does not fill at once, even if --price is given."
)
with_force = click.option("--force-price", is_flag=True, help="Allow a price that is far from the market.")
with_id = click.option(
    "--id",
    "request_id",
    metavar="TEXT",
    help="An id of your own. A second request with the same id is not carried out, so a retry is safe.",
)


@section.command()
@click.argument("outcome", nargs=-1)
@click.option("--shares", type=float, metavar="N", help="How many shares to buy.")
@click.option("--cash", type=float, metavar="DOLLARS", help="How much to spend, in place of --shares.")
@with_price
@with_immediate
@with_force
@click.option(
    "--strategy",
    metavar="NAME",
    help="The strategy that gets the shares. By default, the one that already trades the outcome, if any.",
)
@with_id
@with_config
@with_yes
def buy(outcome: tuple[str, ...], config: Path, yes: bool, **terms: Any) -> int:
    """Buy an outcome, within the limits and halts.

    OUTCOME is words of its name and question, such as `no london 20`; or its name and its market's slug or address; or
    its token id. With no price, what does not fill at once is cancelled.
    """
    from pm_engine.commands.orders import place_order

    return 0 if place_order(config, "buy", " ".join(outcome), None if yes else click.confirm, **terms) else 1


@section.command()
@click.argument("position", nargs=-1)
@click.option(
    "--shares",
    type=float,
    metavar="N",
    help="How many shares to sell. By default, all that are settled and not on offer.",
)
@with_price
@with_immediate
@with_force
@with_id
@with_config
@with_yes
def sell(position: tuple[str, ...], config: Path, yes: bool, **terms: Any) -> int:
    """Sell shares with one order.

    Their strategy may buy them again. With no price, what does not fill at once is cancelled.

    POSITION is its id or token id, the start of either, or words of its name.
    """
    from pm_engine.commands.orders import place_order

    return 0 if place_order(config, "sell", " ".join(position), None if yes else click.confirm, **terms) else 1


@section.command()
@click.argument("order", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Cancel every order of the engine's.")
@with_config
@with_yes
def cancel(order: tuple[str, ...], everything: bool, config: Path, yes: bool) -> int:
    """Cancel one of the engine's orders, or all.

    A strategy may place it again at once, unless a halt is set.

    ORDER is its id, the start of that, or words of its outcome.
    """
    from pm_engine.commands.orders import cancel_orders

    return 0 if cancel_orders(config, " ".join(order), everything, None if yes else click.confirm) else 1


@section.command("exit")
@click.argument("position", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Stop buying (set Drain), merge pairs and sell the rest.")
@click.option("--shares", type=float, metavar="N", help="Sell only this many shares.")
@click.option(
    "--min-price",
    type=float,
    metavar="PRICE",
    help="Sell for no less than this. "
    "The shares wait on offer, and the strategy's stop is set aside unless --shares keeps some.",
)
@click.option("--take-back", is_flag=True, help="End an exit of yours that is still waiting.")
@with_id
@with_config
@with_yes
def exit_(position: tuple[str, ...], everything: bool, take_back: bool, config: Path, yes: bool, **terms: Any) -> int:
    """Sell a position now, as a stop would.

    No strategy buys it again until `resume`.

    POSITION is its id or token id, the start of either, or words of its name.
    """
    from pm_engine.commands.orders import exit_positions, take_back_exit

    name = " ".join(position)
    if not take_back:
        return 0 if exit_positions(config, name, everything, None if yes else click.confirm, **terms) else 1
    if any(value is not None for value in terms.values()):
        raise click.UsageError("--take-back goes with none of --shares, --min-price and --id.")
    return 0 if take_back_exit(config, name, everything) else 1
