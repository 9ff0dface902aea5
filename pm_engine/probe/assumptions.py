"""The assumptions of docs/venue.md, under the names and in the order that they have there."""

from enum import StrEnum

import attrs


class Needs(StrEnum):
    """What it takes to test an assumption."""

    NOTHING = "nothing"
    KEY = "key"
    TRADE = "trade"
    FEED = "feed"  # a strategy that declares it, which `doctor` has and a probe has not
    MORE = "more"  # than a probe does: a fill, a payout, a fault at the venue, or a long wait


@attrs.frozen
class Assumption:
    name: str
    claim: str
    needs: Needs = Needs.MORE
    consequence: str = ""  # what a contradiction means for trading
    matters: bool = True  # False where the engine trades safely either way


_MARKETS_AND_DATA = (
    Assumption(
        "gamma-paging",
        "Gamma pages events by cursor, with their markets inside",
        Needs.NOTHING,
        "The engine finds no market, or misses those past the first page.",
    ),
    Assumption(
        "gamma-versions",
        "Gamma lists protocol v1 alone unless it is asked for both versions",
        Needs.NOTHING,
        "The engine does not find the markets of one version.",
    ),
    Assumption(
        "gamma-closed",
        "Gamma leaves out closed markets unless asked, but not closed events",
        Needs.NOTHING,
        "The engine may not learn that a market has closed, and would hold its positions unredeemed.",
    ),
    Assumption(
        "gamma-rows",
        "Gamma's rows have the fields that the engine reads",
        Needs.NOTHING,
        "The engine skips each market that it cannot read, and cannot rank the others of that event.",
    ),
    Assumption(
        "weather-day",
        "A weather market's day begins at gameStartTime, and endDate is noon UTC",
        Needs.NOTHING,
        "A strategy that times its entries by the day acts at the wrong hour, or never.",
    ),
    Assumption(
        "condition-ids",
        "A v2 condition id has 62 or 64 hex digits in Gamma, and 64 elsewhere",
        Needs.NOTHING,
        "The engine cannot match news of a market to the market, and may never book its payout.",
    ),
    Assumption(
        "v2-proposals",
        "Proposals and disputes of v2 markets show only in /v2/resolutions",
        Needs.NOTHING,
        "You may get no alert when the outcome of a market that you hold is proposed or disputed.",
        matters=False,
    ),
    Assumption(
        "market-frames",
        "The market channel sends frames that the engine reads, and answers pings",
        Needs.NOTHING,
        "The engine keeps dropping the books concerned, so strategies and stops see no prices there.",
    ),
    Assumption(
        "socket-snapshots",
        "A socket with up to 200 tokens gets a snapshot of each",
        Needs.NOTHING,
        "Strategies and stops see no prices for the books that are left out.",
    ),
    Assumption(
        "price-changes",
        "A price change states the level's new size, and the best prices after it",
        Needs.NOTHING,
        "The engine's books are wrong or distrusted, so strategies act on false prices or not at all.",
    ),
    Assumption(
        "mirrored-books",
        "Yes and No books mirror each other",
        Needs.NOTHING,
        "Paper fills, backtests and stops misjudge what the other outcome offers.",
    ),
    Assumption(
        "book-seq",
        "Books and their changes carry an epoch and a seq",
        Needs.NOTHING,
        "The engine trades on, but notices a missed update only by the stated best prices and by REST.",
        matters=False,
    ),
    Assumption(
        "rest-books",
        "REST shows the same best prices and sizes as the socket",
        Needs.NOTHING,
        "The engine takes quiet books for frozen ones, and keeps dropping them.",
    ),
    Assumption("silent-sockets", "A socket can answer pings and send nothing, for one token or all", Needs.NOTHING),
    Assumption(
        "trade-feed",
        "RTDS reports the whole venue's trades on its activity topic",
        Needs.NOTHING,
        "Stops still work, on the trades of the market channel alone.",
        matters=False,
    ),
    Assumption(
        "trade-feed-lag",
        "RTDS reports a trade within 10 s",
        Needs.NOTHING,
        "A stop may take old trades for new ones, and so fire sooner or later than it should.",
        matters=False,
    ),
    Assumption(
        "wallet-fills",
        "RTDS and the Data API divide a wallet's trade into the same rows",
        Needs.NOTHING,
        "Only with feeds.wallets: after a restart, a trade of the last minutes could be told twice.",
        matters=False,
    ),
    Assumption("price-feed", "The price socket takes any API key, and names the source of each price", Needs.FEED),
    Assumption("sports-feed", "The sports socket needs no key, and shows life at least every 15 s", Needs.FEED),
    Assumption(
        "data-api",
        "The Data API's v2 routes answer in the form that the engine reads",
        Needs.NOTHING,
        "The engine cannot find your wallet, or explain shares that were sold or redeemed without it.",
    ),
    Assumption("position-dust", "Asked to, the Data API also lists holdings under 0.1 share", Needs.KEY),
    Assumption(
        "chain-reads",
        "The contracts answer for cash, shares and payouts as the engine asks",
        Needs.NOTHING,
        "The engine cannot check its holdings, and books a payout wrongly or never.",
    ),
    Assumption(
        "venue-time",
        "The CLOB's /time gives the venue's clock",
        Needs.NOTHING,
        "The engine cannot sign a request, so it cannot trade live.",
    ),
)

_ORDERS_AND_MONEY = (
    Assumption(
        "api-keys",
        "Deriving an API key gives the one that exists. Only a missing one needs creating",
        Needs.KEY,
        "The engine gets no API key, or a new one at each start, which may not see its earlier orders.",
    ),
    Assumption(
        "account-reads",
        "Signed requests read the account's orders, trades and cash",
        Needs.KEY,
        "The engine cannot reconcile with the venue, so it does not trade, or misjudges its cash.",
    ),
    Assumption(
        "user-channel",
        "The user channel takes the API key, and sends frames that the engine reads",
        Needs.KEY,
        "The engine hears of fills late, and makes no entries while the channel is down.",
    ),
    Assumption(
        "order-events",
        "The user channel reports an order's placement and its cancellation",
        Needs.TRADE,
        "The engine learns of its orders only by polling, and so reacts late.",
    ),
    Assumption("eoa-allowlist", "A bare EOA's orders are refused unless Polymarket has allowlisted it", Needs.TRADE),
    Assumption(
        "order-hash",
        "An order's id is the EIP-712 hash that was signed",
        Needs.TRADE,
        "The engine's orders are refused, or rest under ids by which it can neither track nor cancel them.",
    ),
    Assumption(
        "order-amounts",
        "Amounts are rounded by tick and order type",
        Needs.TRADE,
        "The engine's orders are refused, or it misreads their price or size.",
    ),
    Assumption(
        "duplicates",
        "The same signed order, sent again, is refused as a duplicate",
        Needs.TRADE,
        "When the engine repeats a sell that got no answer, it may place two.",
    ),
    Assumption(
        "cancels",
        "A cancel's reply names the order, which then leaves the open orders",
        Needs.TRADE,
        "The engine cannot tell that an order is gone, and keeps its cash reserved.",
    ),
    Assumption("batch-size", "A batch holds up to 15 orders, each answered by itself"),
    Assumption("batch-errors", "A batch's entries can name post-only mode, or a failure at the venue"),
    Assumption("neg-risk-approvals", "A v1 neg-risk order needs approvals for the old neg-risk adapter"),
    Assumption(
        "gtd-expiry",
        "A GTD order must expire 180 s ahead or more, and ends 60 s sooner",
        Needs.TRADE,
        "The venue refuses the engine's orders that have a short life.",
    ),
    Assumption("heartbeat", "With no heartbeat for about 10 s, an API key's orders are cancelled"),
    Assumption("refusal-statuses", "425, 429 and a 503 that names a mode mean that no order was taken"),
    Assumption("settlement", "Bought shares cannot be sold until the trade is confirmed"),
    Assumption("maker-fills", "A maker's fill may be on the complement of the trade's token"),
    Assumption("cancel-batch", "One cancel takes 100 ids"),
    Assumption("rate-budget", "38 orders and 76 cancels a second are within the rate limits"),
    Assumption("redemption-proof", "Only a receipt proves that a redemption paid"),
    Assumption("buy-decimals", "An immediate buy's shares may have as many decimals as the SDKs send"),
    Assumption("fee-rounding", "Fees are rounded down to 5 decimals"),
    Assumption("auto-redeem", "Auto-redeem may run at any time, or never"),
)

_TRANSACTIONS = (
    Assumption(
        "convert-ids",
        "Gamma gives a v1 neg-risk event's id, each market's index and the fee of a convert as the chain has them",
        Needs.NOTHING,
        "The engine checks each v1 convert against the chain, and makes none in such an event.",
        matters=False,
    ),
    Assumption("convert-results", "A split, merge and convert move what the contracts' published source says"),
    Assumption(
        "wallet-nonce",
        "The node gives the wallet's nonce as of a final block",
        Needs.KEY,
        "The engine cannot split, merge, convert or redeem. Orders are not affected. Try another node.",
        matters=False,
    ),
    Assumption("nonce-logs", "A transaction that uses a contract wallet's nonce leaves a log that says so"),
    Assumption("relayer-requests", "The relayer takes the requests that the SDK would send, converts among them"),
    Assumption(
        "own-activity", "The Data API lists the wallet's splits, merges, converts, income and transfers, with hashes"
    ),
)

_UNCONFIRMED = (
    Assumption(
        "seq-step",
        "Each token's seq rises by 1 with each change",
        Needs.NOTHING,
        "The engine drops its books for a few seconds each hour, alerts, and otherwise trades on without seq.",
        matters=False,
    ),
    Assumption("error-texts", "The matching engine's error texts are those that the engine knows"),
    Assumption("unmatched-orders", "An order that is answered `unmatched` may or may not rest"),
    Assumption(
        "missing-order",
        "A request for a finished order does not show it as open",
        Needs.TRADE,
        "None, as the engine judges by the listings of orders and trades.",
        matters=False,
    ),
    Assumption("duplicate-memory", "A duplicate is remembered for 20 s or more"),
    Assumption("failed-trades", "A failed trade confirms within an hour, if ever"),
    Assumption(
        "order-minimums",
        "A resting order needs the minimum size, but need not be worth $1",
        Needs.TRADE,
        "The venue refuses the engine's smallest resting orders. Larger ones are not affected.",
        matters=False,
    ),
    Assumption("clock-tolerance", "A request that is stamped with the venue's time is accepted", Needs.KEY),
    Assumption(
        "clob-v2-markets",
        "The CLOB's /markets/{id} serves v2 markets",
        Needs.NOTHING,
        "After an order that got no answer, the engine waits by Gamma's figure for the market's delay.",
        matters=False,
    ),
    Assumption("reverted-nonce", "A transaction that fails may or may not spend its nonce"),
    Assumption("resent-transaction", "The relayer may refuse a transaction that is sent again, or send it again"),
    Assumption("relayer-quota", "A spent quota is answered with 429, and the seconds until it is renewed"),
    Assumption("sdk-version", "What polymarket-client 0.14.0 sends is still what the venue takes"),
)

ASSUMPTIONS = {each.name: each for each in (*_MARKETS_AND_DATA, *_ORDERS_AND_MONEY, *_TRANSACTIONS, *_UNCONFIRMED)}
