"""Builds the adapters of the built-in feeds, and refuses a strategy whose feed could never come."""

import functools
from collections.abc import Callable, Mapping, Sequence
from random import Random

from pm_engine.adapters.polymarket.http import Http
from pm_engine.adapters.polymarket.polybolt import unavailable
from pm_engine.adapters.polymarket.session import Session
from pm_engine.adapters.polymarket.signing import Identity
from pm_engine.config.secret_names import CHAINLINK_KEY
from pm_engine.config.secrets import read_api_credentials, read_chainlink_key
from pm_engine.config.settings_file import SettingsFile
from pm_engine.engine.errors import RefusedError, VenueError
from pm_engine.engine.strategy import PriceFeed, ScoreFeed, StrategySpec, WalletFeed
from pm_engine.lifecycle.declared_feeds import Declared, feeds_of

DEMO_ENVIRONMENT = {CHAINLINK_KEY: "made-up-for-the-demo"}  # so that no real key goes to a simulator


def declared_by(specs: Sequence[StrategySpec]) -> Declared:
    return {spec.name: spec.inputs for spec in specs}


def check_feeds(file: SettingsFile, specs: Sequence[StrategySpec], environment: Mapping[str, str]) -> None:
    declared = declared_by(specs)
    if prices := feeds_of(PriceFeed, declared):
        file.url("price_ws_url")
        read_api_credentials(environment)
        has_key = bool(read_chainlink_key(environment))
        problems = unavailable({feed.series for feed in prices.values()}, has_chainlink_key=has_key)
        for (strategy, _), feed in prices.items():
            if feed.series in problems:
                raise RefusedError(f"{strategy} needs the price of {feed.series}, but {problems[feed.series]}.")
    if feeds_of(ScoreFeed, declared):
        file.url("sports_ws_url")
    for strategy, _ in feeds_of(WalletFeed, declared):
        if not (file.settings.venue.url("rtds_url") or file.settings.venue.url("data_url")):
            raise file.refusal("venue.rtds_url", f"and data_url are missing, and {strategy} follows wallets. Set both")


def keyless_session(
    file: SettingsFile, environment: Mapping[str, str], http: Http, now: Callable[[], float], random: Random
) -> Callable[[], Session]:
    """Gives the session with which a paper run signs in for prices, made at the first call.

    It has the API key of the environment, or else derives one for a private key that is made up and never kept.
    """

    @functools.cache
    def session() -> Session:
        try:
            credentials = read_api_credentials(environment)
        except RefusedError as error:  # only after a reload, as a start would have been refused
            raise VenueError(str(error).removesuffix(".")) from None
        return Session(http, file.url("clob_url"), Identity(random.randbytes(32)), credentials, now)

    return session
