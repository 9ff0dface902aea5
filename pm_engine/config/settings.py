"""What the settings file may hold. Each type's description is shown as the fix for a wrong value."""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from pm_engine.engine.records.coarse import DEFAULT_RULES
from pm_engine.engine.records.universe import UniverseFilter

PORT = r"[1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]"  # the resolver would wrap a larger one round

Dollars = Annotated[float, Meta(ge=0.01, le=1e9, description="a number of dollars above zero, such as 25")]
Seconds = Annotated[float, Meta(ge=1, le=86_400, description="a number of seconds from 1 to 86400")]
HttpUrl = Annotated[str, Meta(pattern=r"^https?://\S+\Z", description='a URL such as "https://example.com"')]
SocketUrl = Annotated[str, Meta(pattern=r"^wss?://\S+\Z", description='a URL such as "wss://example.com/ws"')]
Listen = Annotated[str, Meta(pattern=rf"^\S+:({PORT})\Z", description='a host and port such as "127.0.0.1:31342"')]
Slug = Annotated[str, Meta(pattern=r"^\S+\Z")]
Tags = Annotated[list[Slug], Meta(description='a list of tag slugs, such as ["highest-temperature"]')]
SlugParts = Annotated[list[Slug], Meta(description='a list of parts of slugs, such as ["london"]')]
Series = Annotated[list[Slug], Meta(description='a list of series slugs, such as ["btc-up-or-down-5m"]')]
Hours = Annotated[float, Meta(ge=-1e5, le=1e5, description="a number of hours, such as 0.5")]
Volume = Annotated[float, Meta(ge=0, le=1e12, description="a number of dollars, such as 1000")]
WalletType = Literal["eoa", "proxy", "safe", "deposit"]
TimeOfDay = Annotated[str, Meta(pattern=r"^([01]?\d|2[0-3]):[0-5]\d\Z", description='a UTC time such as "08:00"')]
Chat = Annotated[
    int | Annotated[str, Meta(pattern=r"^(-?\d{1,20}|@\w{4,32})\Z")],
    Meta(description='the number of the chat, such as 123456789, or a "@channel"'),
]
TelegramUsers = Annotated[
    list[Annotated[int, Meta(ge=1)]], Meta(description="a list of users' numbers, not names, such as [123456789]")
]

PRODUCTION = {
    "clob_url": "https://clob.polymarket.com",
    "gamma_url": "https://gamma-api.polymarket.com",
    "market_ws_url": "wss://ws-subscriptions-clob.polymarket.com/ws/market",
    "user_ws_url": "wss://ws-subscriptions-clob.polymarket.com/ws/user",
    "rtds_url": "wss://ws-live-data.polymarket.com",
    "price_ws_url": "wss://ws-live-v2.polymarket.com/ws",
    "sports_ws_url": "wss://sports-api.polymarket.com/ws",
    "data_url": "https://data-api.polymarket.com",
    "rpc_url": "https://polygon.drpc.org",
    "relayer_url": "https://relayer-v2.polymarket.com",
    "geoblock_url": "https://polymarket.com/api/geoblock",
    "archive_url": "https://dl.pendulumflow.com",
}
MOST_ON_DEMAND = 1000
DEFAULT_TAGS = ("highest-temperature",)
PAPER_LIMITS = {"max_order": 25, "max_market": 50, "max_total": 500, "max_loss": 100}


class SettingsTable(Struct, kw_only=True):
    pass


class VenueTable(SettingsTable):
    """Where the venue is. Once `clob_url` points elsewhere, the other keys have no default, so that a test cannot reach
    Polymarket by oversight.
    """

    clob_url: HttpUrl | None = None
    """The exchange, which takes orders."""

    gamma_url: HttpUrl | None = None
    """The listings of events and markets."""

    market_ws_url: SocketUrl | None = None
    """The socket for order books."""

    user_ws_url: SocketUrl | None = None
    """The socket for the wallet's own orders and fills."""

    rtds_url: SocketUrl | None = None
    """The socket for everyone's trades. Stops read it, and `feeds.wallets` gets prompt fills from it."""

    price_ws_url: SocketUrl | None = None
    """The socket that `feeds.price` needs."""

    sports_ws_url: SocketUrl | None = None
    """The socket that `feeds.scores` needs."""

    data_url: HttpUrl | None = None
    """The Data API. `feeds.wallets` gets missed fills from it, and is refused with neither this nor `rtds_url`."""

    rpc_url: HttpUrl | None = None
    """A node of the Polygon chain."""

    relayer_url: HttpUrl | None = None
    """The relayer, which sends the transactions of any wallet but an EOA."""

    geoblock_url: HttpUrl | None = None
    """Tells whether the venue allows trading from this machine's address."""

    archive_url: HttpUrl | None = None
    """The public archive of books that `download` reads."""

    def url(self, key: str) -> str | None:
        """The URL that is set, or else Polymarket's. With another CLOB there is no default, so no test reaches it."""
        if given := getattr(self, key):
            return str(given).rstrip("/")
        overridden = self.clob_url and self.clob_url.rstrip("/") != PRODUCTION["clob_url"]
        return None if overridden else PRODUCTION[key]


class WalletTable(SettingsTable):
    """The wallet that live trading uses. The engine works out `type` and `funder` if it can: see docs/live.md."""

    type: Annotated[WalletType, Meta(description='"eoa", "proxy", "safe" or "deposit"')] | None = None
    """The kind of wallet. Any but `"eoa"` needs a `funder`."""

    funder: Annotated[str, Meta(pattern=r"^0x[0-9a-fA-F]{40}\Z", description="0x and 40 hex digits")] | None = None
    """The address that holds the money."""

    heartbeat: Annotated[bool, Meta(description="true or false")] = True
    """Has the venue cancel the engine's orders if the engine falls silent. With `false`, sells stay open after a
    shutdown, and every order stays open after a crash.
    """

    transactions_per_day: Annotated[int, Meta(ge=4, le=100_000, description="a whole number from 4 to 100000")] = 2000
    """Paces splits, merges and converts, so that a strategy in a loop cannot use up gas or the relayer's quota. See
    docs/settlement.md#quota-and-gas.
    """


class UniverseTable(SettingsTable):
    """Which events the engine follows. An event must pass every filter that is set."""

    tags: Tags | None = None
    """The event has one of these Gamma tags. `[]` is the whole venue, and is the default if `series` is set."""

    slug_contains: SlugParts = []
    """Its slug, or that of one of its markets, contains one of these."""

    series: Series = []
    """It is in one of these series, by slug or id, such as `"btc-up-or-down-5m"`. A slug that Gamma does not know makes
    every listing fail, with an alert.
    """

    min_hours_to_end: Hours | None = None
    """It has a market that ends at least this many hours from now. Below zero, it takes markets past their listed end.
    If `max_hours_to_end` is set, the default is 0.
    """

    max_hours_to_end: Hours | None = None
    """That market also ends within this many hours."""

    min_volume_24h: Volume = 0
    """At least this many dollars were traded in its markets in the last day."""

    min_liquidity: Volume = 0
    """Its markets have at least this many dollars of liquidity, as Gamma counts it."""

    on_demand: Annotated[int, Meta(ge=0, le=MOST_ON_DEMAND, description="a whole number of markets from 0 to 1000")] = 0
    """The most markets outside the universe that `feeds.wallets` may make the engine follow. A leader could lure a
    copier into any thin market, so keep it small.
    """

    refresh_seconds: Seconds = 60
    """The time between full readings of the listings, which update ranks. A market that the venue announces is found
    without one, usually within 2 s. Under `Drain`, announcements are ignored and readings are ten times as far apart.
    """

    def __post_init__(self) -> None:
        if (universe := self.filter).min_seconds_to_end > universe.max_seconds_to_end:
            raise ValueError(
                "universe.max_hours_to_end is below min_hours_to_end, which is 0 unless it is set, "
                "so no event could pass. Raise the first, or lower the second."
            )

    @property
    def filter(self) -> UniverseFilter:
        """The filters, with their defaults: weather unless a series is named, and with a latest end, no past one."""
        default_tags = () if self.series else DEFAULT_TAGS
        earliest = -math.inf if self.max_hours_to_end is None else 0
        return UniverseFilter(
            tags=default_tags if self.tags is None else tuple(self.tags),
            slug_parts=tuple(self.slug_contains),
            series=tuple(self.series),
            min_seconds_to_end=earliest if self.min_hours_to_end is None else self.min_hours_to_end * 3600,
            max_seconds_to_end=math.inf if self.max_hours_to_end is None else self.max_hours_to_end * 3600,
            min_volume_24h=self.min_volume_24h,
            min_liquidity=self.min_liquidity,
        )


class RiskTable(SettingsTable):
    """Limits, in dollars. They never hold up a sale. Live trading has no defaults for the first four.

    What is *at stake* is the cost of positions plus what open and unknown buys reserve, with fees. For how losses are
    counted, see docs/risk.md.
    """

    max_order: Dollars | None = None
    """The largest buy, before its fee."""

    max_market: Dollars | None = None
    """The most at stake in one market. A buy that only makes pairs may pass it: see docs/risk.md#pairs."""

    max_total: Dollars | None = None
    """The most at stake in all."""

    max_loss: Dollars | None = None
    """The loss, open positions included, that sets the kill switch. See docs/operating.md#halts."""

    max_drawdown: Dollars | None = None
    """The fall of equity from its peak that sets `Drain`. By default it equals `max_loss`."""

    max_daily_loss: Dollars | None = None
    """The loss since midnight UTC that sets `Drain` until the next midnight."""


class PaperTable(SettingsTable):
    """How paper trading and backtests simulate the venue. See docs/paper.md."""

    cash: Dollars = 10_000
    """The dollars to start with. A later change counts as a deposit or a withdrawal."""

    latency_ms: Annotated[float, Meta(ge=0, le=10_000, description="milliseconds from 0 to 10000")] = 150
    """The time from a decision to its arrival at the venue."""

    queue: Annotated[float, Meta(ge=0, le=1, description="a share from 0, the front, to 1, the back")] = 1
    """The share of the real orders at its price that a resting order waits behind: 1 is the back, and 0 the front."""

    settlement_seconds: Annotated[float, Meta(ge=0, le=600, description="seconds from 0 to 600")] = 2
    """The time from a fill until its shares can be sold."""

    chain_seconds: Annotated[float, Meta(ge=0.1, le=3600, description="seconds from 0.1 to 3600")] = 5
    """The time that a split, merge or convert takes once it is admitted."""

    rate_tier: Literal["standard", "copper", "bronze", "silver", "gold", "platinum", "diamond", "elite"] = "standard"
    """The rate limit that orders and cancels keep to. Live trading reads the wallet's own. See
    docs/market-making.md#the-rate-limit.
    """

    spread: Annotated[float, Meta(ge=0, le=0.5, description="dollars from 0 to 0.5")] = DEFAULT_RULES.spread
    """The dollars between the bid and the ask of a book that a backtest makes up. See docs/coarse-data.md."""

    depth: Annotated[float, Meta(ge=1, le=1e9, description="a number of shares, 1 or more")] = DEFAULT_RULES.depth
    """The shares that can be had from each side of such a book in an hour."""


class DeadlinesTable(SettingsTable):
    """How long the engine waits for each of these before it gives up."""

    reconcile_seconds: Seconds = 60
    """Each try at reading the wallet's orders and trades at a start."""

    holdings_seconds: Seconds = 300
    """Each check of the wallet's shares. One that takes longer raises `holdings_unchecked`, and is tried again."""

    drain_seconds: Seconds = 20
    """The ending of open orders at a shutdown."""

    stall_seconds: Seconds = 30
    """One call of a hook. The process then exits, and the next does not run that strategy. See
    docs/strategies.md#when-a-hook-hangs.
    """


class WorkTable(SettingsTable):
    """How much background work may run between trading decisions."""

    rows_per_cycle: Annotated[int, Meta(ge=100, le=100_000, description="a whole number from 100 to 100000")] = 500
    """The rows that each background job may work through in a second. See docs/settlement.md#bounded-steps."""


class RetentionTable(SettingsTable):
    """How long the store keeps what is not a record of money. By default it keeps everything."""

    days: Annotated[float, Meta(ge=1, le=36_500, description="a number of days, at least 1")] | None = None
    """Deletes refusals, unfilled orders, notes and alerts that are older than this."""


class HistoryTable(SettingsTable):
    """The recording of market data, for backtests."""

    record: Annotated[bool, Meta(description="true or false")] = False
    """Has `run` record the market as it trades."""

    dir: Annotated[str, Meta(pattern=r"^[^\x00]+\Z", description='a folder such as "history"')] = "history"
    """The folder that `run` and `record` write to, and the default of `--history`."""

    keep_days: Annotated[float, Meta(ge=1, le=36_500, description="a number of days, at least 1")] | None = None
    """Deletes recordings that are older than this. Imports stay."""


class AnalyticsTable(SettingsTable):
    """Sends the engine's events to ClickHouse. See docs/analytics.md."""

    clickhouse_url: HttpUrl | None = None
    """The HTTP address of the server. Setting it turns the sending on."""

    table: Annotated[
        str, Meta(pattern=r"^[A-Za-z_]\w{0,99}(\.[A-Za-z_]\w{0,99})?\Z", description='a name such as "trading.events"')
    ] = "pm_engine_events"
    """The table to write to."""


class AlertsTable(SettingsTable):
    """Where alerts are sent, besides the log. See docs/monitoring.md#alerts."""

    telegram_chat: Chat | None = None
    """The number of the Telegram chat that gets alerts, or a `"@channel"`."""

    telegram_url: HttpUrl = "https://api.telegram.org"
    """Change it to use a Bot API server of your own."""

    telegram_users: TelegramUsers = []
    """The numbers of the users who may give commands by Telegram. It needs `telegram_chat`."""

    webhook: Annotated[bool, Meta(description="true or false. The URL is a secret, for ALERT_WEBHOOK_URL")] = False
    """Posts alerts to the URL in the variable `ALERT_WEBHOOK_URL`."""

    fills: Annotated[bool, Meta(description="true or false")] = False
    """Also sends each fill and payout."""

    daily_summary: TimeOfDay | None = None
    """The UTC time, such as `"08:00"`, at which a summary is sent each day."""


class OperatorTable(SettingsTable):
    """How commands, the dashboard and Prometheus reach a running engine."""

    listen: Listen = "127.0.0.1:31342"
    """The host and port for commands and the dashboard. Port 0 takes any free one."""

    metrics_listen: Listen = "127.0.0.1:31340"
    """The host and port for metrics and health checks. Port 0 takes any free one."""

    hosts: Annotated[list[Slug], Meta(description='a list of host names, such as ["trader.example.com"]')] = []
    """Further host names by which the dashboard may be reached."""

    trust_link: Annotated[bool, Meta(description="true or false")] = False
    """Lets whoever has the dashboard's link buy and change the settings. See docs/dashboard.md#what-a-link-may-do."""


class StrategyTable(SettingsTable):
    """One table for each strategy to run. At least one is required."""

    use: Annotated[str, Meta(min_length=1, description='a file and class such as "dip.py:BuyTheDip", or a built-in')]
    """A built-in's name, a file with one strategy, or `"file.py:Class"`."""

    name: Annotated[str, Meta(pattern=r"^[\w.-]{1,60}\Z", description="letters, digits, dots and dashes")] | None = None
    """The name that owns its positions and state; by default the built-in's or the file's. Keep it when you rename the
    file.
    """

    tags: Tags = []
    """If any are given, it gets only the universe's events that have one of these tags."""

    slug_contains: SlugParts = []
    """If any are given, it gets only the universe's events that have one of these in a slug."""

    budget: Dollars | None = None
    """The most dollars that it may have at stake."""

    params: Annotated[dict[str, Any], Meta(description="a table such as { limit = 0.25 }")] = {}
    """Values for the fields of its class, such as `{ cash = 5 }`."""


class Settings(SettingsTable):
    mode: Annotated[Literal["paper", "live"], Meta(description='"paper" or "live"')] = "paper"
    """Whether orders are simulated or real. A store keeps the mode that it was made in, so give each its own
    `data_dir`.
    """

    data_dir: Annotated[str, Meta(pattern=r"^[^\x00]+\Z", description='a folder such as "data"')] = "data"
    """The folder of the store. See docs/operating.md#the-store."""

    shards: Annotated[int, Meta(ge=1, le=64, description="a whole number from 1 to 64")] = 1
    """Above 1, this many worker processes share the events. See docs/operating.md#shards."""

    venue: VenueTable = field(default_factory=VenueTable)
    wallet: WalletTable = field(default_factory=WalletTable)
    universe: UniverseTable = field(default_factory=UniverseTable)
    risk: RiskTable = field(default_factory=RiskTable)
    paper: PaperTable = field(default_factory=PaperTable)
    deadlines: DeadlinesTable = field(default_factory=DeadlinesTable)
    work: WorkTable = field(default_factory=WorkTable)
    retention: RetentionTable = field(default_factory=RetentionTable)
    history: HistoryTable = field(default_factory=HistoryTable)
    analytics: AnalyticsTable = field(default_factory=AnalyticsTable)
    alerts: AlertsTable = field(default_factory=AlertsTable)
    operator: OperatorTable = field(default_factory=OperatorTable)
    strategy: list[StrategyTable] = []
