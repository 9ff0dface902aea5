"""Builds an engine from its settings: the one place where adapters meet the lifecycle."""

from collections import Counter
from collections.abc import Callable, Sequence

from adapters.paper.venue import PaperSigner, PaperVenue
from adapters.polymarket.gamma import Gamma
from adapters.polymarket.http import Http
from adapters.polymarket.market_data import PolymarketData
from adapters.polymarket.websocket import Dial, dial_tcp
from adapters.store.sqlite import SqliteStore
from engine.admission.limits import Limits
from engine.amounts import parse_micros
from engine.core import Core, Rules
from engine.paper.matcher import PaperRules
from engine.records import Recovered
from engine.strategy.instance import Recipe
from lifecycle.phases import Lifecycle, Ports, Timing
from lifecycle.runtime import Runtime
from pm_engine.settings import Settings
from pm_engine.settings_file import SettingsFile

LISTINGS_LAST = 5  # refresh periods
SHORTEST_LISTING_LIFE = 300


def check_runnable(file: SettingsFile) -> None:
    """Refuse before anything is created on disk."""
    if file.settings.mode == "live":
        raise file.refusal("mode", 'is "live", but this release trades only on paper. Set it to "paper"')
    for key in ("clob_url", "gamma_url", "market_ws_url"):
        file.url(key)


def build_catalog(file: SettingsFile, http: Http) -> Gamma:
    universe = file.settings.universe
    return Gamma(http, file.url("gamma_url"), universe.tags, universe.slug_contains)


def build_core(settings: Settings, recipes: Sequence[Recipe], recovered: Recovered, now: float) -> Core:
    risk, paper = settings.risk, settings.paper
    rules = Rules(
        recipes=recipes,
        limits=Limits(
            max_order=parse_micros(risk.max_order),
            max_market=parse_micros(risk.max_market),
            max_total=parse_micros(risk.max_total),
            max_loss=parse_micros(risk.max_loss),
            max_drawdown=parse_micros(risk.max_drawdown or risk.max_loss),
        ),
        paper=PaperRules(paper.latency_ms / 1000, paper.settlement_seconds),
        opening_cash=parse_micros(paper.cash),
        listing_max_age=max(LISTINGS_LAST * settings.universe.refresh_seconds, SHORTEST_LISTING_LIFE),
    )
    return Core(rules, recovered, PaperSigner(), now)


def build_engine(
    file: SettingsFile,
    recipes: Sequence[Recipe],
    store: SqliteStore,
    http: Http,
    now: Callable[[], float],
    dial: Dial = dial_tcp,
) -> Lifecycle:
    settings, recovered = file.settings, store.recover()
    _check_owners(file, recipes, recovered)
    core = build_core(settings, recipes, recovered, now())
    ports = Ports(
        catalog=build_catalog(file, http),
        market_data=PolymarketData(http, file.url("clob_url"), file.url("market_ws_url"), dial),
        venue=PaperVenue(core.shard.paper, now),
        store=store,
    )
    timing = Timing(
        refresh=settings.universe.refresh_seconds,
        reconcile=settings.deadlines.reconcile_seconds,
        drain=settings.deadlines.drain_seconds,
    )
    return Lifecycle(Runtime(core, now), ports, timing)


def _check_owners(file: SettingsFile, recipes: Sequence[Recipe], recovered: Recovered) -> None:
    """A position must meet no other strategy's thresholds, and must not be left with nobody to sell it."""
    names = [recipe.name for recipe in recipes]
    for owner, count in Counter(position.strategy for position in recovered.positions if not position.dust).items():
        if owner not in names:
            raise file.refusal(
                "strategy",
                f"lists {', '.join(names)}, but {count} open positions belong to {owner}. "
                f'Put {owner} back, hand them over with name = "{owner}", or set another data_dir',
            )
