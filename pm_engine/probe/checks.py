"""Runs the checks of a probe, as many at once as their inputs allow."""

from collections.abc import Callable, Mapping

import attrs
import trio

from pm_engine.adapters.polymarket.market_data import PolymarketData
from pm_engine.config.secrets import KEY, read_secret
from pm_engine.probe import service_checks
from pm_engine.probe.account_checks import ProbeAccount, check_account
from pm_engine.probe.book_checks import check_books
from pm_engine.probe.book_history import facts_of
from pm_engine.probe.catalog import CatalogSample, read_catalog
from pm_engine.probe.context import Probe
from pm_engine.probe.gamma_checks import GammaChecks
from pm_engine.probe.id_checks import check_id_lookup, judge_ids
from pm_engine.probe.listening import Watch, hear_trades, watch_books
from pm_engine.probe.order_plan import choose_order, is_far_from
from pm_engine.probe.order_trial import OrderTrial
from pm_engine.probe.sequence_checks import judge_sequence
from pm_engine.probe.trade_feed_checks import check_trade_feed
from pm_engine.probe.wallet_fill_checks import check_wallet_fills

NO_MARKETS_SECONDS = 3  # for which to hear RTDS when there is no book to watch, as the probe has failed anyway


@attrs.frozen
class Dialogue:
    """How --trade speaks with the user."""

    tell: Callable[[str], None]
    confirm: Callable[[str], bool]


async def run_checks(probe: Probe, environment: Mapping[str, str], trade: Dialogue | None = None) -> None:
    """The findings are left in `probe`. An order is placed only if `trade` is given, and confirms."""
    account = None
    probe.has_key = bool(read_secret(environment, KEY))
    probe.may_trade = trade is not None

    async def check_clock_and_account() -> None:
        nonlocal account
        await service_checks.check_clock(probe)
        if probe.has_key and probe.clock_offset is not None:
            account = await check_account(probe, environment)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(check_clock_and_account)
        catalog = await read_catalog(probe)
        watch = Watch(catalog.to_watch(), probe.recorder())
        nursery.start_soon(_check_gamma_and_chain, probe, catalog, watch)
        nursery.start_soon(service_checks.check_data_api, probe, watch.markets)
        if watch.markets:
            nursery.start_soon(watch_books, probe, watch)
            nursery.start_soon(service_checks.check_proposals, probe, catalog)
            nursery.start_soon(service_checks.check_clob_markets, probe, watch.markets)
            nursery.start_soon(check_id_lookup, probe, watch)
        trades_read = await hear_trades(probe, probe.listen_seconds if watch.markets else NO_MARKETS_SECONDS)

    if trades_read is not None:
        check_trade_feed(probe, trades_read)
        await check_wallet_fills(probe)
    if watch.markets:
        probe.note(judge_ids(probe, catalog, watch))
    if probe.subscribed_at is not None:
        facts = facts_of(probe.market_frames)
        check_books(probe, watch, facts)
        probe.note(*judge_sequence(watch.markets, facts))
    if trade:
        await _try_an_order(probe, account, watch, trade)


async def _check_gamma_and_chain(probe: Probe, catalog: CatalogSample, watch: Watch) -> None:
    gamma = GammaChecks(probe, catalog)
    async with trio.open_nursery() as nursery:
        if catalog.pages:
            nursery.start_soon(gamma.check_paging)
            nursery.start_soon(gamma.check_versions)
            await gamma.check_closed()
        await service_checks.check_chain(probe, watch.markets, gamma.resolved)
        if probe.has_confirmed("chain-reads"):
            await service_checks.check_convert_ids(probe, catalog)


async def _try_an_order(probe: Probe, account: ProbeAccount | None, watch: Watch, dialogue: Dialogue) -> None:
    probe.order_outcome = "No order was placed."
    if account is None:
        probe.note_problem("order", "No order was tried, as the probe could not sign in.")
        return
    plan = choose_order(watch.markets, watch.readings[-1].books if watch.readings else [])
    if plan is None:
        probe.note_problem(
            "order", "No order was tried, as no watched book has its best bid far above the lowest tick."
        )
        return
    dialogue.tell(plan.describe(account.session.identity))
    if not dialogue.confirm("Place it?"):
        probe.declined = True
        return

    still_far = False
    with probe.checking("order-hash", "clob_url"):  # the answer may have taken minutes
        data = PolymarketData(probe.network.reads, probe.file.url("clob_url"), probe.file.url("market_ws_url"))
        books = await data.books([plan.token_id])
        still_far = any(book.token_id == plan.token_id and is_far_from(plan.terms.price, book) for book in books)
    if still_far:
        await OrderTrial(probe, account, plan).run()
    else:
        probe.note_problem("order", "No order was tried, as its book has moved or could not be read. Try again.")
