"""Watches closed markets on the chain, and redeems what has won."""

import trio

from engine.errors import VenueError
from engine.markets.listing import Market
from engine.ports import Redeemer, Wallet
from engine.records import HaltKind
from lifecycle.runtime import Runtime

CYCLE = 1
TRANSACTION_DEADLINE = 240


async def keep_redeeming(runtime: Runtime, wallet: Wallet, redeemer: Redeemer) -> None:
    while True:
        await trio.sleep(CYCLE)
        for market in runtime.core.settlement.due(runtime.now()):  # one at a time, as a wallet's transactions are
            try:
                await _visit(runtime, wallet, redeemer, market)
            except VenueError as error:
                runtime.trouble("settlement_unread", "Could not check on a closed market", error)
            runtime.pump()


async def _visit(runtime: Runtime, wallet: Wallet, redeemer: Redeemer, listed: Market) -> None:
    core, settlement = runtime.core, runtime.core.settlement
    if (payouts := await wallet.payouts(listed)) is None:
        return
    if not (market := core.resolved(listed.id, payouts, runtime.now())):
        return
    if not settlement.write_off(market, runtime.now()):
        return
    balances = await wallet.chain_balances(market.token_ids)
    if settlement.shares_gone(market, balances):
        record = settlement.redemptions.get(market.id)
        if settlement.book(
            market, await redeemer.received(market, record.transactions if record else ()), runtime.now()
        ):
            runtime.pump()
            core.desk.ledger.set_cash(await wallet.venue_balance(None))  # it may have been taken for a deposit
        return
    obstacle = "LifecycleHalt is set" if HaltKind.LIFECYCLE in core.desk.gate.halts else await redeemer.obstacle(market)
    if shares := settlement.plan(market, balances, obstacle, runtime.now()):
        await runtime.stored()
        transaction, problem = None, f"no result came within {TRANSACTION_DEADLINE} s"
        with trio.move_on_after(TRANSACTION_DEADLINE):
            try:
                transaction, problem = await redeemer.redeem(market, shares), ""
            except VenueError as error:
                problem = str(error)
        settlement.sent(market, transaction, problem, runtime.now())
