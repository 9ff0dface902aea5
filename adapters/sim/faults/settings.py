"""The fault switches and rules that a test sets. The venue's parts read them as they work."""

import math
from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Literal, Unpack, get_args

from pm_engine.adapters.sim.connection import ABRUPT_CLOSE_CODE, Channel, ChannelConnection
from pm_engine.adapters.sim.faults.rules import (
    EventRule,
    MessageRule,
    RequestRule,
    Selection,
    TradeRule,
    TransactionRule,
)
from pm_engine.adapters.sim.prices import Provider
from pm_engine.adapters.sim.rest import Request
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import Currency, Json

Mode = Literal["normal", "restarting", "post-only", "cancel-only", "disabled"]
EventKind = Literal[
    "*",
    "order",
    "PLACEMENT",
    "UPDATE",
    "CANCELLATION",
    "trade",
    "MATCHED",
    "CONFIRMED",
    "FAILED",
    "auto_redeem",
    "combo_auto_redeem",
]
RedeemRows = Literal["per-outcome", "combined", "missing"]
Announcement = Literal["*", "new_market", "market_resolved"]
RateTier = Literal["standard", "copper", "bronze", "silver", "gold", "platinum", "diamond", "elite"]

ORDERS_A_SECOND = dict(zip(get_args(RateTier), (40, 60, 80, 200, 400, 450, 525, 600), strict=True))

# The most requests in 10 s, by how a path begins. Those for prices and resolutions are assumptions.
IP_LIMITS = {
    "/gamma/events": 500,
    "/gamma/markets": 300,
    "/data-api/v2/trades": 300,
    "/data-api/v2/prices-history": 200,
    "/data-api/v2/resolutions": 200,
    "/archive/": 40,
}


class Faults:
    # Slots make a misspelt switch an error, not a test that silently has no fault.
    __slots__ = (
        "_connections",
        "_modes",
        "_rate_tier",
        "_timeline",
        "adapter_logs_conversions",
        "announcement_rules",
        "balance_check_lag",
        "blocked_targets",
        "cancel_rate",
        "close_only_region",
        "country",
        "data_api_caches",
        "data_api_lag",
        "data_api_page_size",
        "event_rules",
        "fill_rules",
        "gamma_pads_ids",
        "gas_price_gwei",
        "geoblocked",
        "ip_limits",
        "keys_share_wallet",
        "last_cursor",
        "mining_lag",
        "no_match_status",
        "node_has_logs",
        "node_lag",
        "node_log_blocks",
        "order_listing_lag",
        "order_rate",
        "page_size",
        "price_provider",
        "price_rules",
        "rate_headers",
        "rate_limit_enforced",
        "redeem_rows",
        "region_blocks_sells",
        "relayer_checks_nonces",
        "relayer_down",
        "relayer_nonce_lag",
        "relayer_quota",
        "request_rules",
        "revert_spends_nonce",
        "reward_min_age",
        "reward_token",
        "score_rules",
        "settlement_lag",
        "sports_keep_alive",
        "trade_listing_lag",
        "trade_rules",
        "transaction_rules",
    )

    def __init__(self, timeline: Timeline, connections: list[ChannelConnection]) -> None:
        self.settlement_lag = 2.0
        self.order_listing_lag = 0.0
        self.trade_listing_lag = 0.0
        self.data_api_lag = 0.0
        self.data_api_page_size: int | None = None  # the most rows on a page of prices, or of a market's trades
        self.ip_limits = dict(IP_LIMITS)
        self.page_size = 300
        self.order_rate = (40, 60)  # per second, and the burst
        self.cancel_rate = (80, 120)
        self.last_cursor: str | None = "LTE="  # the `next_cursor` of the CLOB's last page
        self.no_match_status: Literal[400, 500] = 400  # the answer to a FAK or FOK that finds no match
        self.gamma_pads_ids = False  # whether Gamma gives v2 condition ids with 64 hex digits instead of 62
        self.data_api_caches = True  # whether a repeated URL gets the reply that it got a moment ago
        self.redeem_rows: RedeemRows = "per-outcome"  # how the Data API's activity lists a redemption
        self.gas_price_gwei: float = 100
        self.relayer_quota: int | None = None  # submits left, or None for no limit
        self.adapter_logs_conversions = True  # whether the v1 collateral adapter logs `PositionsConverted`
        self.balance_check_lag = 1.0  # from a loss of cash or shares to the end of the orders that it uncovers
        self.mining_lag = 0.0  # from the acceptance of a transaction to its block
        self.revert_spends_nonce = False  # for a deposit wallet or a Safe. An EOA's and a proxy's always do
        self.relayer_down = False
        self.relayer_checks_nonces = True  # or else it broadcasts whatever is signed, and the chain decides
        self.relayer_nonce_lag = 0.0  # how old the nonce is that the relayer gives
        self.blocked_targets: set[str] = set()  # more contracts that the relayer will not call
        self.node_lag = 0.0  # how far the node is behind the chain
        self.node_has_logs = True
        self.node_log_blocks = math.inf  # the most blocks that one `eth_getLogs` may span
        self.reward_token: Currency = "pUSD"
        self.reward_min_age = 0.0  # the seconds that an order must rest before it scores
        self.rate_limit_enforced = True  # or else a request over the limit passes, with a warning
        self.rate_headers: Collection[str] = ("Remaining", "Reset", "Tier", "Warning")  # those that are sent
        self._rate_tier: RateTier = "standard"
        self.country: str | None = None  # where the client seems to be, or None for a country that fits the switches
        self.geoblocked = False  # every order is refused
        self.close_only_region = False  # buys are refused
        self.region_blocks_sells = False  # a close-only region refuses sells too
        self.keys_share_wallet = False  # whether an API key sees the orders that other keys placed for its wallets
        self.price_provider: Provider | None = None  # who serves new spot subscriptions, whoever was asked for
        self.sports_keep_alive: Literal["text", "protocol", "null"] = "text"  # for the sockets that open from now on
        self.request_rules: list[RequestRule] = []
        self.event_rules: list[EventRule] = []
        self.announcement_rules: list[MessageRule] = []
        self.fill_rules: list[MessageRule] = []
        self.price_rules: list[MessageRule] = []
        self.score_rules: list[MessageRule] = []
        self.trade_rules: list[TradeRule] = []
        self.transaction_rules: list[TransactionRule] = []
        self._timeline = timeline
        self._connections = connections
        self._modes: list[tuple[Mode, float]] = []  # each with its end

    @property
    def clock_offset(self) -> float:
        """How many seconds the venue's clock is ahead of the world's time."""
        return self._timeline.clock_offset

    @clock_offset.setter
    def clock_offset(self, seconds: float) -> None:
        self._timeline.clock_offset = seconds

    @property
    def rate_tier(self) -> RateTier:
        """Setting it sets `order_rate` and `cancel_rate`. A burst is 1.5 times the rate, and cancels get double."""
        return self._rate_tier

    @rate_tier.setter
    def rate_tier(self, tier: RateTier) -> None:
        if tier not in ORDERS_A_SECOND:
            raise ValueError(f"{tier!r} is no rate tier; choose from {get_args(RateTier)}")
        rate = ORDERS_A_SECOND[tier]
        self._rate_tier = tier
        self.order_rate = (rate, rate * 3 // 2)
        self.cancel_rate = (2 * rate, 3 * rate)

    def request(self, method: str = "*", path: str = "*", **selection: Unpack[Selection]) -> RequestRule:
        """A rule for HTTP requests and WebSocket handshakes. Both arguments may hold wildcards."""

        def matches(request: Request) -> bool:
            return fnmatchcase(request.method, method) and fnmatchcase(request.path, path)

        self.request_rules.append(rule := RequestRule(matches, selection, self._rule_count()))
        return rule

    def rpc(self, method: str, **selection: Unpack[Selection]) -> RequestRule:
        """A rule for the requests to the node that call this method."""
        self.request_rules.append(rule := RequestRule(partial(_calls, method), selection, self._rule_count()))
        return rule

    def submit(self, **selection: Unpack[Selection]) -> RequestRule:
        """A rule for the requests that send a transaction, to the relayer or to the node."""

        def matches(request: Request) -> bool:
            return request.path == "/relayer/submit" or _calls("eth_sendRawTransaction", request)

        self.request_rules.append(rule := RequestRule(matches, selection, self._rule_count()))
        return rule

    def time_out_orders(self, times: int = 1, *, arrives: bool = False) -> RequestRule:
        """Answer the next submits with 500 "order timed out". With `arrives`, they reach the book all the same."""
        return self.request("POST", "/order*", times=times).answer(500, {"error": "order timed out"}, handled=arrives)

    def event(self, kind: EventKind = "*", **selection: Unpack[Selection]) -> EventRule:
        """A rule for the user-channel events that someone is listening for."""
        if kind not in get_args(EventKind):
            raise ValueError(f"{kind!r} is no kind of event; choose from {get_args(EventKind)}")

        def matches(event: Json) -> bool:
            stage = event.get("type" if event["event_type"] == "order" else "status")
            return kind in ("*", event["event_type"], stage)

        self.event_rules.append(rule := EventRule(matches, selection, self._rule_count()))
        return rule

    def announcement(self, kind: Announcement = "*", **selection: Unpack[Selection]) -> MessageRule:
        """A rule for the market channel's announcements of new and resolved markets."""
        if kind not in get_args(Announcement):
            raise ValueError(f"{kind!r} is no kind of announcement; choose from {get_args(Announcement)}")
        rule = MessageRule(lambda message: kind in ("*", message["event_type"]), selection, self._rule_count())
        self.announcement_rules.append(rule)
        return rule

    def fill(self, wallet: str | None = None, **selection: Unpack[Selection]) -> MessageRule:
        """A rule for the fills that RTDS reports: one wallet's, or anyone's."""
        rule = MessageRule(lambda fill: not wallet or fill["wallet"] == wallet.lower(), selection, self._rule_count())
        self.fill_rules.append(rule)
        return rule

    def price(self, **selection: Unpack[Selection]) -> MessageRule:
        """A rule for the price socket's live points. The next frame of its channel counts those dropped."""
        self.price_rules.append(rule := MessageRule(lambda _: True, selection, self._rule_count()))
        return rule

    def score(self, **selection: Unpack[Selection]) -> MessageRule:
        """A rule for the sports socket's game frames."""
        self.score_rules.append(rule := MessageRule(lambda _: True, selection, self._rule_count()))
        return rule

    def trade(self, **selection: Unpack[Selection]) -> TradeRule:
        """A rule for the settlement of trades in which a wallet takes part."""
        self.trade_rules.append(rule := TradeRule(lambda _: True, selection, self._rule_count()))
        return rule

    def transaction(self, **selection: Unpack[Selection]) -> TransactionRule:
        """A rule for the transactions that wallets send, themselves or through the relayer."""
        self.transaction_rules.append(rule := TransactionRule(lambda _: True, selection, self._rule_count()))
        return rule

    def clear(self) -> None:
        """Drop every rule, and return to normal mode."""
        for rules in (*self._rule_lists(), self._modes):
            rules.clear()

    def set_mode(self, mode: Mode, seconds: float = math.inf) -> None:
        if mode not in get_args(Mode):
            raise ValueError(f"{mode!r} is no mode; choose from {get_args(Mode)}")
        self._timeline.catch_up()
        self._modes = [(mode, self._timeline.now + seconds)]

    def restart(self, seconds: float = 60, post_only: float = 120) -> None:
        self.set_mode("restarting", seconds)
        self._modes.append(("post-only", self._timeline.now + seconds + post_only))

    def current_mode(self) -> tuple[Mode, float]:
        """The mode, and the seconds that are left of it."""
        now = self._timeline.now
        return next(((mode, end - now) for mode, end in self._modes if now < end), ("normal", math.inf))

    def close_sockets(self, channel: Channel | None = None, code: int = ABRUPT_CLOSE_CODE, reason: str = "") -> None:
        for connection in self._open_connections(channel):
            connection.close(code, reason)

    def silence_sockets(self, channel: Channel | None = None, *, pongs: bool = True) -> None:
        """The sockets that are open now stay open, and get no more data. New ones work."""
        for connection in self._open_connections(channel):
            connection.sends_data = False
            connection.sends_pongs = pongs

    def _open_connections(self, channel: Channel | None) -> list[ChannelConnection]:
        self._timeline.catch_up()
        return [connection for connection in self._connections if channel in (None, connection.channel)]

    def _rule_count(self) -> int:
        return sum(map(len, self._rule_lists()))

    def _rule_lists(self) -> tuple[list[Any], ...]:
        messages = self.event_rules, self.announcement_rules, self.fill_rules, self.price_rules, self.score_rules
        return self.request_rules, *messages, self.trade_rules, self.transaction_rules


def _calls(method: str, request: Request) -> bool:
    return request.path.startswith("/rpc") and f'"{method}"'.encode() in request.body
