"""Trading by hand: `buy`, `sell`, `cancel` and `exit`. The running engine checks and places every order."""

import getpass
import re
import secrets
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs

from pm_engine.adapters.operator.client import UNSURE, NoAnswerError, ask_for_outcomes, ask_for_preview
from pm_engine.adapters.store.folder import engine_runs_in, reading
from pm_engine.adapters.store.lineage import LineageReader, StoredRow
from pm_engine.commands.acts import perform
from pm_engine.commands.naming import all_named, one_named, several_match
from pm_engine.commands.status import status_of
from pm_engine.config.settings_file import SettingsFile, read_settings
from pm_engine.engine.amounts import dollars, parse_micros, plain
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.instructions import CancelOrders, ExitPosition, OrderPreview, PlaceOrder, TakeBackExit
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.refusals import Reason
from pm_engine.formatting.display import counted, printable, sellable

Agrees = Callable[[str], bool]
DRAIN_FIRST = "Run `pm-engine drain` so that it will buy nothing, start it, and run this command again."


def place_order(
    config: Path,
    side: str,
    name: str,
    agrees: Agrees | None,
    *,
    shares: float | None,
    price: float | None,
    immediate: bool,
    force_price: bool,
    request_id: str | None,
    cash: float | None = None,
    strategy: str | None = None,
) -> bool:
    """Whether the order filled, at least in part, or rests. With no `agrees`, it is sent unasked."""
    if not (name := name.strip()):
        raise RefusedError(f"name the outcome, as in `pm-engine {side} no london 20 --shares 10`.")
    if side == "buy" and (shares is None) == (cash is None):
        raise RefusedError("give either --shares or --cash.")
    asked = PlaceOrder(
        side=Side(side.upper()),
        token_id="",
        shares=_size("--shares", shares),
        cash=_size("--cash", cash),
        price=_price("--price", price),
        immediate=immediate,
        force_price=force_price,
        strategy=strategy,
        request_id=_request_id(request_id),
    )
    file = _running(config, side, "Start it first.")
    earlier = None if agrees else _position_of_first_try(file, request_id, name)
    token_id = earlier["token_id"] if earlier else _token_named(file, name, held=side == "sell")
    asked = attrs.evolve(asked, token_id=token_id)
    if agrees:
        preview = ask_for_preview(file.data_dir, asked, getpass.getuser())
        print(*map(printable, _describe(preview)), sep="\n")
        if preview.refusal or not agrees(f"Place it{', live' if file.settings.mode == 'live' else ' on paper'}?"):
            return _unchanged()
        asked = _as_shown(asked, preview)
    options = {"--shares": asked.shares, "--cash": asked.cash, "--price": asked.price, "--strategy": asked.strategy}
    flags = {"--immediate": asked.immediate, "--force-price": asked.force_price}
    return _perform_once(config, asked, [side, asked.token_id, *_words_for(options | flags)])


def cancel_orders(config: Path, name: str, everything: bool, agrees: Agrees | None) -> bool:
    """Whether all that were named have ended."""
    if bool(name := name.strip()) == everything:
        raise RefusedError("name one order, or give --all. `pm-engine status` lists them.")
    file = _running(config, "cancel", "Start it first, or cancel on Polymarket.")
    orders = [order for order in status_of(file)["orders"] if order["open"]]
    if everything:
        question, order_id = f"Cancel {counted(len(orders), 'open order')}?", None
    else:
        one = one_named(orders, name, "open order")
        terms = f"{one['side'].lower()} {one['shares']} at {one['price']}"
        question, order_id = printable(f"Cancel the order to {terms}: {one['label']}?"), one["id"]
    if agrees and not agrees(question):
        return _unchanged()
    return perform(config, CancelOrders(order_id))


def exit_positions(
    config: Path,
    name: str,
    everything: bool,
    agrees: Agrees | None,
    *,
    shares: float | None,
    min_price: float | None,
    request_id: str | None,
) -> bool:
    name = _position_name(name, everything)
    asked = ExitPosition(None, _size("--shares", shares), _price("--min-price", min_price), _request_id(request_id))
    if everything and (asked.shares or asked.min_price):
        raise RefusedError("--shares and --min-price are for one position. Name it, in place of --all.")
    file = _running(config, "sell", DRAIN_FIRST)
    held = sellable(status_of(file)["positions"])
    if everything:
        question = f"Set Drain and sell {counted(len(held), 'position')}?"
    elif not agrees and (earlier := _position_of_first_try(file, request_id, name)):
        return perform(config, attrs.evolve(asked, position=earlier["id"]))
    elif request_id and not agrees and not all_named(held, name):
        return perform(config, attrs.evolve(asked, position=name))  # the first try may have sold it all
    else:
        one = one_named(held, name, "open position")
        asked = attrs.evolve(asked, position=one["id"])
        part = f"{plain(asked.shares)} of " if asked.shares else ""
        least = f", for {plain(asked.min_price)} or more" if asked.min_price else ""
        question = f"Sell {part}{one['shares']} {printable(one['label'])}, last marked at {one['mark']}{least}?"
    if agrees and not agrees(question):
        return _unchanged()
    terms = _words_for({"--shares": asked.shares, "--min-price": asked.min_price})
    return _perform_once(config, asked, ["exit", asked.position or "--all", *terms])


def take_back_exit(config: Path, name: str, everything: bool) -> bool:
    if not (name := _position_name(name, everything)):
        return perform(config, TakeBackExit(None))
    held = sellable(status_of(read_settings(config))["positions"])
    return perform(config, TakeBackExit(one_named(held, name, "open position")["id"]))


def _position_name(name: str, everything: bool) -> str:
    if bool(name := name.strip()) == everything:
        raise RefusedError("name one position, or give --all. `pm-engine status` lists them.")
    return name


def _size(option: str, given: float | None) -> int | None:
    if given is not None and not 0.01 <= given <= 1e9:
        raise RefusedError(f"{option} must be a number from 0.01 to 1,000,000,000.")
    return None if given is None else parse_micros(given)


def _price(option: str, given: float | None) -> int | None:
    if given is not None and not 0.0001 <= given <= 0.9999:
        raise RefusedError(f"{option} must be above 0 and below 1: 35 cents is 0.35.")
    return None if given is None else parse_micros(given)


def _request_id(given: str | None) -> str:
    if given is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", given):
        raise RefusedError("--id must be 1 to 64 letters, digits, dashes and underscores.")
    return given or secrets.token_hex(8)


def _running(config: Path, verb: str, advice: str) -> SettingsFile:
    if not engine_runs_in((file := read_settings(config)).data_dir):
        raise RefusedError(f"the engine is not running, and only a running engine can {verb}. {advice}")
    return file


def _position_of_first_try(file: SettingsFile, request_id: str | None, name: str) -> StoredRow | None:
    """The position that this name meant when the request was first made. By now it may be sold, or not the only fit."""
    if request_id is None:
        return None
    with reading(file.data_dir) as connection:
        positions = LineageReader(connection).positions_of_request(request_id) if connection else []
    if positions and not all_named(positions, name):  # it may be a slug, which only the engine can look up
        named = {each.token_id for each in ask_for_outcomes(file.data_dir, name, held=False)}
        return next((each for each in positions if each["token_id"] in named), None)
    return next(iter(all_named(positions, name)), None)


def _token_named(file: SettingsFile, name: str, *, held: bool) -> str:
    found = ask_for_outcomes(file.data_dir, name, held=held)
    if len(found) > 1:
        raise several_match(name, "outcome", ("market", "outcome"), [(each.slug, each.label) for each in found])
    if not found and held:
        raise RefusedError(f"no open position matches {name!r}. `pm-engine status` lists them.")
    if not found:
        raise RefusedError(
            f"no open outcome matches {name!r}. Outside the universe, give it with its market's slug or address."
        )
    return found[0].token_id


def _describe(preview: OrderPreview) -> Iterator[str]:
    bid, ask = ("none" if price is None else f"{price:g}" for price in preview.quote[:2])
    yield preview.label
    yield f"Bid {bid}, ask {ask}. The engine holds {plain(preview.held)} shares."
    if refusal := preview.refusal:
        far = refusal.reason is Reason.BAD_PRICE and preview.price
        yield f"Refused ({refusal.reason}): {refusal.detail}.{' The option is --force-price.' if far else ''}"
        return
    bound = "up to" if preview.side is Side.BUY else "at least"
    fee = f", with about {dollars(preview.fee)} in fees" if preview.fee else ""
    terms = f"{plain(preview.shares)} at {plain(preview.price)} or better"
    yield f"{preview.side.capitalize()} {terms}, for {bound} {dollars(preview.cash)}{fee}."
    yield from preview.notes


def _as_shown(asked: PlaceOrder, preview: OrderPreview) -> PlaceOrder:
    """So that a move of the market while the question waits changes neither price, size nor owner."""
    return attrs.evolve(
        asked,
        price=preview.price,
        shares=None if asked.cash else preview.shares,
        immediate=not preview.order_type.rests,
        strategy=preview.strategy if asked.side is Side.BUY else None,
    )


def _words_for(options: dict[str, int | str | None]) -> Iterator[str]:
    """The options that are set, as they would be typed. A number is in millionths."""
    for option, value in options.items():
        if value:
            yield option
        if value and value is not True:
            yield value if isinstance(value, str) else plain(value)


def _perform_once(config: Path, asked: PlaceOrder | ExitPosition, words: list[str]) -> bool:
    """`words` are those of the command that asks for the same, which is safe to run again with the request's id."""
    try:
        return perform(config, asked)
    except (NoAnswerError, KeyboardInterrupt) as error:
        cause = str(error) or f"interrupted while waiting for the engine's answer. {UNSURE}"
        again = shlex.join(["pm-engine", *words, "--id", asked.request_id, "--yes", "-c", str(config)])
        advice = "This command is safe to run: it says how the request went, and does it only if it was not done."
        raise NoAnswerError(f"{cause}\n{advice}\n  {again}") from None


def _unchanged() -> bool:
    print("Nothing changed.")
    return False
