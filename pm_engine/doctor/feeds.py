"""The checks of the built-in feeds that the strategies declare."""

from collections.abc import Mapping
from functools import partial

import attrs
import trio

from pm_engine.app.feed_wiring import check_feeds, declared_by
from pm_engine.app.wiring import Network, build_feeds
from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import SettingsFile
from pm_engine.doctor.checklist import Checklist, Diagnosis
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.events import PricesRead
from pm_engine.engine.ports import FillIndex, PriceRefused, PriceStream, ScoreStream, TradeStream
from pm_engine.engine.records.feeds import PriceSeries
from pm_engine.engine.strategy import PriceFeed, ScoreFeed, WalletFeed
from pm_engine.formatting.display import counted
from pm_engine.lifecycle.declared_feeds import feeds_of

LISTEN_SECONDS = 10
SPORTS_LISTEN_SECONDS = 20  # with no game on, it shows life every 15
RECENT_SECONDS = 7 * 86_400
MOST_WALLETS_CHECKED = 10


async def check_declared_feeds(
    checklist: Checklist, file: SettingsFile, environment: Mapping[str, str], network: Network
) -> None:
    try:
        specs = load_strategies(file)
    except RefusedError:  # the check of the settings has said why
        return
    declared = declared_by(specs)
    if not any(feeds_of(kind, declared) for kind in (PriceFeed, WalletFeed, ScoreFeed)):
        return
    try:
        check_feeds(file, specs, environment)
        feeds = build_feeds(file, attrs.evolve(network, environment=environment), None)
    except RefusedError as error:
        checklist.add("feeds", Diagnosis("FAIL", str(error)))
        return
    if feeds.prices and (wanted := {feed.series for feed in feeds_of(PriceFeed, declared).values()}):
        await checklist.check("prices", partial(_check_prices, feeds.prices, wanted), "Check price_ws_url.")
    if wallets := sorted({address for feed in feeds_of(WalletFeed, declared).values() for address in feed.addresses}):
        await checklist.check("trade feed", partial(_check_trades, feeds.trades), "Check rtds_url.")
        since = network.now() - RECENT_SECONDS
        await checklist.check(
            "wallets", partial(_check_wallets, feeds.wallets.index, wallets, since), "Check data_url."
        )
    if feeds.scores and feeds_of(ScoreFeed, declared):
        await checklist.check("scores", partial(_check_scores, feeds.scores), "Check sports_ws_url.")


async def _hear_prices(stream: PriceStream, wanted: set[PriceSeries]) -> dict[PriceSeries, PricesRead | PriceRefused]:
    """The first news of each series. One that has none within `LISTEN_SECONDS` is left out."""
    heard: dict[PriceSeries, PricesRead | PriceRefused] = {}
    async with stream.connect(wanted) as socket:
        with trio.move_on_after(LISTEN_SECONDS):
            while heard.keys() != wanted:
                for news in await socket.receive():
                    if isinstance(news, PricesRead | PriceRefused):
                        heard.setdefault(news.series, news)
    return heard


async def _shows_life(stream: ScoreStream, seconds: float) -> bool:
    async with stream.connect() as socket:
        opened_at = trio.current_time()
        while socket.heard_at < opened_at and trio.current_time() - opened_at < seconds:
            with trio.move_on_after(0.2):  # a protocol ping ends no `receive`
                await socket.receive()
        return socket.heard_at >= opened_at


async def _check_prices(stream: PriceStream, wanted: set[PriceSeries]) -> Diagnosis:
    heard = await _hear_prices(stream, wanted)
    prices = []
    for series in sorted(wanted):
        if (news := heard.get(series)) is None:
            return Diagnosis("FAIL", f"no price of {series} came. Check that the venue has this coin.")
        if isinstance(news, PriceRefused):
            return Diagnosis("FAIL", f"{series} is not available: {news.problem}.")
        prices.append(f"{series} is {news.points[-1].price:,.8g}")
    return Diagnosis("ok", "; ".join(prices))


async def _check_trades(stream: TradeStream | None) -> Diagnosis:
    if not stream:
        return Diagnosis("warn", "rtds_url is not set, so followed wallets' fills come seconds late.")
    async with stream.connect() as socket:
        with trio.move_on_after(LISTEN_SECONDS):
            while not (await socket.receive()).prints:
                pass
            return Diagnosis("ok", "RTDS sends trades")
    return Diagnosis("warn", f"RTDS sent no trade in {LISTEN_SECONDS} s. While it is silent, fills come seconds late.")


async def _check_wallets(index: FillIndex | None, wallets: list[str], since: float) -> Diagnosis:
    if not index:
        return Diagnosis("warn", "data_url is not set, so a fill that RTDS misses, or that downtime hides, is lost.")
    checked = wallets[:MOST_WALLETS_CHECKED]
    for wallet in checked:
        if not (await index.fills(wallet, since)).fills:
            return Diagnosis("warn", f"{wallet} has not traded for a week. Is it the address in its profile's link?")
    return Diagnosis("ok", f"{counted(len(checked), 'wallet')} checked, each with a fill in the last week")


async def _check_scores(stream: ScoreStream) -> Diagnosis:
    if await _shows_life(stream, SPORTS_LISTEN_SECONDS):
        return Diagnosis("ok", "the sports socket answers")
    return Diagnosis("FAIL", f"the sports socket sent nothing in {SPORTS_LISTEN_SECONDS} s. Check sports_ws_url.")
