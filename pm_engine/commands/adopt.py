"""Gives outside shares to a strategy. A running engine is asked to; otherwise one is run, with no strategy."""

import getpass
import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import attrs
import trio

from pm_engine.adapters.operator.client import ask_engine, ask_for_offers
from pm_engine.adapters.store.folder import engine_runs_in
from pm_engine.commands.naming import one_named
from pm_engine.commands.status import status_of
from pm_engine.config.settings_file import SettingsFile, read_settings
from pm_engine.engine.amounts import dollars, parse_micros, plain, worth
from pm_engine.engine.errors import RefusedError, VenueError
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import Act, Adopt, AdoptionOffer, fingerprint
from pm_engine.formatting.display import counted, printable, table
from pm_engine.lifecycle.control import OperatorControl

T = TypeVar("T")


def adopt(
    config: Path, name: str, everything: bool, strategy: str | None, price: float | None, agrees: Callable[[str], bool]
) -> bool:
    """False if the operator declined, or if any of what was asked for is still outside."""
    if bool(name := name.strip()) == everything:
        raise RefusedError("name one holding, or give --all. `pm-engine status` lists what is not the engine's.")
    if everything and price is not None:
        raise RefusedError("--price is for one holding. Name it, in place of --all.")
    if price is not None and not 0 <= price <= 1:
        raise RefusedError("--price is what one share cost, in dollars from 0 to 1.")
    if (file := read_settings(config)).settings.mode != "live":
        raise RefusedError("paper trading has no wallet to adopt shares from.")
    who, asked = getpass.getuser(), Adopt(None, strategy)
    offers = _offers(file, asked, who)
    if name:
        held = [{"id": o.token_id, "token_id": o.token_id, "shares": plain(o.shares), "label": o.label} for o in offers]
        token_id = one_named(held, name, "outside holding")["token_id"]
        asked = Adopt(token_id, strategy, None if price is None else parse_micros(price))
        offers = [offer for offer in offers if offer.token_id == token_id]
        if strategy or price is not None:  # these change the terms
            offers = _offers(file, asked, who)
    ready = [offer for offer in offers if not offer.obstacle]
    for line in _describe(offers):
        print(line)
    if ready:
        question = f"Adopt {counted(len(ready), 'holding')}, at a cost of {dollars(sum(o.cost for o in ready))}?"
    elif not offers and HaltKind.DRAIN in status_of(file)["halts"]:
        question = (
            "There is nothing to adopt. "
            "Accept any trades that another store has made with this wallet, so that they no longer stop buying?"
        )
    else:
        print("Nothing changed." if offers else "The wallet has no outside shares to adopt.")
        return not offers
    if not agrees(question):
        print("Nothing changed.")
        return False
    act = _act(file, attrs.evolve(asked, agreed=fingerprint(offers)), who)
    print(*map(printable, act.result.split("\n")), sep="\n")
    return act.done


def _describe(offers: Sequence[AdoptionOffer]) -> Iterator[str]:
    ready = [offer for offer in offers if not offer.obstacle]
    for basis in dict.fromkeys(offer.basis for offer in ready):
        yield f"At {basis}, fees included"
        rows = (
            (o.strategy, plain(o.shares), dollars(o.cost), dollars(worth(o.shares, o.mark)), o.label)
            for o in ready
            if o.basis == basis
        )
        yield from table(("strategy", "shares", "cost", "worth about", "outcome"), rows)
    for offer in offers:
        if offer.obstacle:
            yield printable(f"Cannot adopt {offer.label}: {offer.obstacle}.")
    if ready:
        yield "The strategy may sell them at once. The loss limits count only what they gain or lose from now on."


def _offers(file: SettingsFile, asked: Adopt, who: str) -> list[AdoptionOffer]:
    if engine_runs_in(file.data_dir):
        return ask_for_offers(file.data_dir, asked, who)
    return _with_an_engine(file, lambda controls: controls.offers(asked))


def _act(file: SettingsFile, asked: Adopt, who: str) -> Act:
    if engine_runs_in(file.data_dir):
        return ask_engine(file.data_dir, asked, who)
    return _with_an_engine(file, lambda controls: controls.act(asked, who))


def _with_an_engine(file: SettingsFile, ask: Callable[[OperatorControl], Awaitable[T]]) -> T:
    """Start an engine that places no order, put one request to it, and stop it."""
    from pm_engine.app.run import trade
    from pm_engine.app.wiring import check_runnable
    from pm_engine.config.loader import load_strategies
    from pm_engine.config.secrets import read_secrets
    from pm_engine.config.settings import AlertsTable

    check_runnable(file)
    names = [spec.name for spec in load_strategies(file)]
    quiet = read_settings(file.path)
    quiet.settings.strategy, quiet.settings.history.record = [], False
    quiet.settings.alerts = AlertsTable()  # they are shown here, and the next run sends them
    answers: list[T] = []
    failure = VenueError("the engine stopped before it had an answer. See `pm-engine status`.")

    async def task(controls: OperatorControl) -> None:
        nonlocal failure
        try:
            answers.append(await ask(attrs.evolve(controls, idle_strategies=names)))
        except VenueError as error:
            failure = error

    trio.run(trade, quiet, [], read_secrets(quiet, os.environ), task, False)
    if not answers:
        raise failure
    return answers[0]
