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
DEFAULT_TAGS = ("highest-temperature",)
PAPER_LIMITS = {"max_order": 25, "max_market": 50, "max_total": 500, "max_loss": 100}


class SettingsTable(Struct, kw_only=True):
    pass


class VenueTable(SettingsTable):
    clob_url: HttpUrl | None = None
    gamma_url: HttpUrl | None = None
    market_ws_url: SocketUrl | None = None
    user_ws_url: SocketUrl | None = None
    rtds_url: SocketUrl | None = None
    price_ws_url: SocketUrl | None = None
    sports_ws_url: SocketUrl | None = None
    data_url: HttpUrl | None = None
    rpc_url: HttpUrl | None = None
    relayer_url: HttpUrl | None = None
    geoblock_url: HttpUrl | None = None
    archive_url: HttpUrl | None = None

    def url(self, key: str) -> str | None:
        """The URL that is set, or else Polymarket's. With another CLOB there is no default, so no test reaches it."""
        if given := getattr(self, key):
            return str(given).rstrip("/")
        overridden = self.clob_url and self.clob_url.rstrip("/") != PRODUCTION["clob_url"]
        return None if overridden else PRODUCTION[key]


class WalletTable(SettingsTable):
    type: Annotated[WalletType, Meta(description='"eoa", "proxy", "safe" or "deposit"')] | None = None
    funder: Annotated[str, Meta(pattern=r"^0x[0-9a-fA-F]{40}\Z", description="0x and 40 hex digits")] | None = None
    heartbeat: Annotated[bool, Meta(description="true or false")] = True
    transactions_per_day: Annotated[int, Meta(ge=4, le=100_000, description="a whole number from 4 to 100000")] = 2000


class UniverseTable(SettingsTable):
    tags: Tags | None = None
    slug_contains: SlugParts = []
    series: Series = []
    min_hours_to_end: Hours | None = None
    max_hours_to_end: Hours | None = None
    min_volume_24h: Volume = 0
    min_liquidity: Volume = 0
    on_demand: Annotated[int, Meta(ge=0, le=1000, description="a whole number of markets from 0 to 1000")] = 0
    refresh_seconds: Seconds = 60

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
    max_order: Dollars | None = None
    max_market: Dollars | None = None
    max_total: Dollars | None = None
    max_loss: Dollars | None = None
    max_drawdown: Dollars | None = None
    max_daily_loss: Dollars | None = None


class PaperTable(SettingsTable):
    cash: Dollars = 10_000
    latency_ms: Annotated[float, Meta(ge=0, le=10_000, description="milliseconds from 0 to 10000")] = 150
    queue: Annotated[float, Meta(ge=0, le=1, description="a share from 0, the front, to 1, the back")] = 1
    settlement_seconds: Annotated[float, Meta(ge=0, le=600, description="seconds from 0 to 600")] = 2
    chain_seconds: Annotated[float, Meta(ge=0.1, le=3600, description="seconds from 0.1 to 3600")] = 5
    rate_tier: Literal["standard", "copper", "bronze", "silver", "gold", "platinum", "diamond", "elite"] = "standard"
    spread: Annotated[float, Meta(ge=0, le=0.5, description="dollars from 0 to 0.5")] = DEFAULT_RULES.spread
    depth: Annotated[float, Meta(ge=1, le=1e9, description="a number of shares, 1 or more")] = DEFAULT_RULES.depth


class DeadlinesTable(SettingsTable):
    reconcile_seconds: Seconds = 60
    holdings_seconds: Seconds = 300
    drain_seconds: Seconds = 20
    stall_seconds: Seconds = 30


class WorkTable(SettingsTable):
    rows_per_cycle: Annotated[int, Meta(ge=100, le=100_000, description="a whole number from 100 to 100000")] = 500


class RetentionTable(SettingsTable):
    days: Annotated[float, Meta(ge=1, le=36_500, description="a number of days, at least 1")] | None = None


class HistoryTable(SettingsTable):
    record: Annotated[bool, Meta(description="true or false")] = False
    dir: Annotated[str, Meta(pattern=r"^[^\x00]+\Z", description='a folder such as "history"')] = "history"
    keep_days: Annotated[float, Meta(ge=1, le=36_500, description="a number of days, at least 1")] | None = None


class AnalyticsTable(SettingsTable):
    clickhouse_url: HttpUrl | None = None
    table: Annotated[
        str, Meta(pattern=r"^[A-Za-z_]\w{0,99}(\.[A-Za-z_]\w{0,99})?\Z", description='a name such as "trading.events"')
    ] = "pm_engine_events"


class AlertsTable(SettingsTable):
    telegram_chat: Chat | None = None
    telegram_url: HttpUrl = "https://api.telegram.org"
    telegram_users: TelegramUsers = []
    webhook: Annotated[bool, Meta(description="true or false. The URL is a secret, for ALERT_WEBHOOK_URL")] = False
    fills: Annotated[bool, Meta(description="true or false")] = False
    daily_summary: TimeOfDay | None = None


class OperatorTable(SettingsTable):
    listen: Listen = "127.0.0.1:31342"
    metrics_listen: Listen = "127.0.0.1:31340"
    hosts: Annotated[list[Slug], Meta(description='a list of host names, such as ["trader.example.com"]')] = []
    trust_link: Annotated[bool, Meta(description="true or false")] = False


class StrategyTable(SettingsTable):
    use: Annotated[str, Meta(min_length=1, description='a file and class such as "dip.py:BuyTheDip", or a built-in')]
    name: Annotated[str, Meta(pattern=r"^[\w.-]{1,60}\Z", description="letters, digits, dots and dashes")] | None = None
    tags: Tags = []
    slug_contains: SlugParts = []
    budget: Dollars | None = None
    params: Annotated[dict[str, Any], Meta(description="a table such as { limit = 0.25 }")] = {}


class Settings(SettingsTable):
    mode: Annotated[Literal["paper", "live"], Meta(description='"paper" or "live"')] = "paper"
    data_dir: Annotated[str, Meta(pattern=r"^[^\x00]+\Z", description='a folder such as "data"')] = "data"
    shards: Annotated[int, Meta(ge=1, le=64, description="a whole number from 1 to 64")] = 1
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
