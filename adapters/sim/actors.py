"""What a test uses to trade on the exchange, and to read a wallet's true state.

Arguments are in dollars and shares. What comes back is in integer millionths.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import get_args

from pm_engine.adapters.sim.backend import Backend
from pm_engine.adapters.sim.chain.calls import gas_needed
from pm_engine.adapters.sim.chain.contracts import APPROVALS, PUSD
from pm_engine.adapters.sim.chain.evm import MAX_UINT, from_hex
from pm_engine.adapters.sim.chain.state import POL, Act, Call, Holdings, IncomeKind, Payment, Redemption
from pm_engine.adapters.sim.chain.transaction import Transaction
from pm_engine.adapters.sim.clob.listing import Asset, Listing
from pm_engine.adapters.sim.clob.records import Account, Arrival, Fill, Order, OrderType, Trade, TradeStatus
from pm_engine.adapters.sim.rest import RefusalError
from pm_engine.adapters.sim.wire import ONE, SIDES, Currency, Side, digest, to_millionths

Amount = str | float


class Trader:
    """Trades at once, bypassing the API: no signature, tick, minimum size, delay, mode or rate limit."""

    def __init__(self, backend: Backend, address: str) -> None:
        self.address: str = address.lower()  # its wallet, in lower case
        self._backend = backend

    def rest(self, token_id: str, side: Side, price: Amount, shares: Amount) -> Order:
        """Place a GTC order, which first takes whatever it crosses."""
        return self._place(token_id, side, price, shares, "GTC")

    def take(self, token_id: str, side: Side, price: Amount, shares: Amount) -> Order:
        """Take up to this many shares, at this price or better."""
        return self._place(token_id, side, price, shares, "FAK")

    def cancel(self, order: Order) -> bool:
        """Cancel an order that `rest` returned. False if it was not resting."""
        self._backend.timeline.catch_up()
        return self._backend.exchange.cancel(order)

    def _place(self, token_id: str, side: Side, price: Amount, shares: Amount, kind: OrderType) -> Order:
        limit = to_millionths(price)
        size = to_millionths(shares)
        if side not in SIDES or not 0 < limit < ONE or size <= 0:
            raise ValueError(f"no order can {side} {shares} shares at {price}")
        self._backend.timeline.catch_up()
        order = self._backend.exchange.unsigned_order(self.address, self._asset(token_id), side, limit, size, kind)
        self._backend.exchange.place(order)
        return order

    def _asset(self, token_id: str) -> Asset:
        if token_id not in self._backend.chain.assets:
            raise ValueError(f"no market takes orders for token {token_id}")
        asset = self._backend.chain.assets[token_id]
        asset.listing.used_by_wallet = True
        return asset


class Wallet(Trader):
    """One wallet. Its `rest` and `take` are its owner's trades by hand, under an API key of their own."""

    @property
    def cash(self) -> int:
        """Its settled cash, which is pUSD."""
        return self._holdings.cash

    @property
    def usdce(self) -> int:
        """Its USDC.e, which cannot be traded with."""
        return self._holdings.usdce

    @property
    def gas(self) -> int:
        """Its POL, in millionths."""
        return self._holdings.gas * ONE // POL

    @property
    def shares(self) -> Counter[str]:
        """Settled shares by token id. A token that is not held reads as 0."""
        return +self._holdings.shares

    @property
    def fees(self) -> int:
        """The fees of its confirmed fills."""
        return sum(fill.fee for fill in self.fills("CONFIRMED"))

    @property
    def pending_cash(self) -> int:
        """How `cash` will change if every matched trade confirms, fees included."""
        return sum(fill.cash_change for fill in self.fills("MATCHED"))

    @property
    def pending_shares(self) -> Counter[str]:
        """How `shares` will change if every matched trade confirms."""
        changes: Counter[str] = Counter()
        for fill in self.fills("MATCHED"):
            changes[fill.order.token_id] += fill.share_change
        return changes

    @property
    def pending_fees(self) -> int:
        """The fees of its fills that are matched and not yet confirmed."""
        return sum(fill.fee for fill in self.fills("MATCHED"))

    @property
    def arrivals(self) -> list[Arrival]:
        """Every signed order that reached the venue, repeats and refusals included."""
        return list(self._account.arrivals)

    @property
    def orders(self) -> list[Order]:
        """Every order that the exchange accepted."""
        return list(self._account.orders)

    @property
    def open_orders(self) -> list[Order]:
        """The orders that can still fill: resting or delayed."""
        return list(self._account.unfinished.values())

    @property
    def trades(self) -> list[Trade]:
        """Every trade that it had a part in."""
        return list(self._account.trades)

    @property
    def approved(self) -> bool:
        """Whether it has given every approval that trading needs."""
        return all(self._holdings.allowances[approval] == MAX_UINT for approval in APPROVALS)

    @property
    def redemptions(self) -> list[Redemption]:
        """Every call that burnt some of its shares, whoever made it."""
        return list(self._holdings.redemptions)

    @property
    def acts(self) -> list[Act]:
        """Every split, merge, conversion, deposit and withdrawal that ran, whoever sent it."""
        return list(self._holdings.acts)

    @property
    def payments(self) -> list[Payment]:
        """Every payment of income to it."""
        return list(self._holdings.payments)

    @property
    def income(self) -> int:
        """All the rewards, rebates and yield that it has been paid, in either token."""
        return sum(payment.amount for payment in self.payments)

    @property
    def accrued_rewards(self) -> int:
        """The liquidity rewards that it has earned since midnight UTC."""
        self._backend.timeline.catch_up()
        return round(self._backend.rewards.accrued.get(self.address, 0))

    @property
    def nonce(self) -> int:
        """The next nonce that the chain takes from it."""
        return self._holdings.nonce

    @property
    def transactions(self) -> list[Transaction]:
        """Every transaction of its own that a node or the relayer accepted, whatever came of it."""
        self._backend.timeline.catch_up()
        return list(self._backend.miner.transactions[self.address])

    def transact(self, calls: Iterable[tuple[str, str | bytes]]) -> Transaction:
        """Send these contracts this call data in one transaction, unsigned. Its `status` follows what comes of it.

        An address that has signed anything is an EOA, and is refused if it cannot pay for gas.
        """
        batch = [Call(to.lower(), from_hex(data) if isinstance(data, str) else data) for to, data in calls]
        chain = self._backend.chain
        miner = self._backend.miner
        transaction_hash = "0x" + digest(self.address, len(self.transactions))
        signer = chain.signer_of(self.address)
        transaction = Transaction(transaction_hash, self.address, chain.type_of(self.address), signer, lambda: batch)
        try:
            if transaction.wallet_type == "eoa":
                transaction.gas_limit = gas_needed(chain, batch)
                transaction.gas_price = miner.gas_price
                transaction.fee_caps = (miner.gas_price, miner.gas_price)
                miner.submit_own(transaction)
            else:
                miner.submit(transaction)
        except ValueError as error:
            raise RefusalError(str(error)) from error
        return transaction

    def split(self, market: Listing, shares: Amount) -> None:
        """Turn cash into this many pairs, by hand.

        An act by hand is mined at once under the wallet's next nonce. It needs no gas or approval and has no faults,
        but raises `RefusalError` if the wallet lacks the cash or the shares.
        """
        self._backend.timeline.catch_up()
        self._backend.owner.split(self.address, market, _above_zero(shares))

    def merge(self, market: Listing, shares: Amount) -> None:
        """Turn this many pairs into cash, by hand."""
        self._backend.timeline.catch_up()
        self._backend.owner.merge(self.address, market, _above_zero(shares))

    def convert(self, markets: Listing | Iterable[Listing], shares: Amount) -> None:
        """Turn this much No of each of k markets into Yes of their event's others, and k - 1 dollars a share."""
        self._backend.timeline.catch_up()
        chosen = [markets] if isinstance(markets, Listing) else list(markets)
        self._backend.owner.convert(self.address, chosen, _above_zero(shares))

    def deposit(self, dollars: Amount) -> None:
        """Add cash from outside."""
        self._backend.timeline.catch_up()
        self._backend.owner.deposit(self.address, _above_zero(dollars))

    def withdraw(self, dollars: Amount) -> None:
        """Take cash out."""
        self._backend.timeline.catch_up()
        self._backend.owner.withdraw(self.address, _above_zero(dollars))

    def pay(self, kind: IncomeKind, dollars: Amount, paid_in: Currency = "pUSD") -> None:
        """Have the venue pay it income now."""
        if kind not in get_args(IncomeKind) or paid_in not in get_args(Currency):
            raise ValueError(f"income is one of {get_args(IncomeKind)}, paid in one of {get_args(Currency)}")
        self._backend.timeline.catch_up()
        self._backend.owner.pay(self.address, kind, _above_zero(dollars), paid_in)

    def redeem(self, market: Listing, paid_in: Currency = "pUSD") -> None:
        """Redeem by hand all that it holds of a resolved market. This needs no gas or approval, and has no faults."""
        self._backend.timeline.catch_up()
        self._backend.redeemer.redeem(self.address, market, paid_in)

    def auto_redeem(self, after: float = 0, *, batch: bool = False) -> None:
        """Have the venue redeem its winnings this long after each resolution, or from now for those that are past.

        With `batch`, the markets that are due together share one transaction.
        """
        self._backend.timeline.catch_up()
        self._backend.redeemer.enrol(self.address, after, batch=batch)

    def send_combo_auto_redeem(self, dollars: Amount = 25) -> None:
        """Send a `combo_auto_redeem` event on the user channel. No cash moves."""
        self._backend.timeline.catch_up()
        self._backend.redeemer.announce_combo(self.address, to_millionths(dollars))

    def watch(self, watcher: Callable[[Arrival | Order | Trade], None]) -> None:
        """Call `watcher` at once with each arrival, accepted order and stage of a trade. It must only read."""
        self._account.watchers.append(watcher)

    def fills(self, status: TradeStatus) -> list[Fill]:
        """Its fills in the trades that have this status."""
        return [fill for trade in self.trades if trade.status == status for fill in trade.fills_of(self.address)]

    def set_cash(self, dollars: Amount) -> None:
        """Set its cash, with no transaction."""
        self._holdings.cash = to_millionths(dollars)

    def set_shares(self, token_id: str, shares: Amount) -> None:
        """Set its shares of one outcome, with no transaction."""
        self._holdings.shares[self._asset(token_id).id] = to_millionths(shares)

    def set_gas(self, pol: Amount) -> None:
        """Set its POL, with which an EOA pays for gas."""
        self._holdings.gas = to_millionths(pol) * POL // ONE

    def set_approved(
        self, approved: bool = True, spender: str | None = None, *, cash: bool | None = None, shares: bool | None = None
    ) -> None:
        """Grant or revoke every trading approval, or those of one contract. `cash` and `shares` overrule `approved`."""
        for token, contract in APPROVALS:
            if spender is None or spender.lower() == contract:
                choice = cash if token == PUSD else shares
                granted = approved if choice is None else choice
                self._holdings.allowances[token, contract] = MAX_UINT if granted else 0

    def set_allowlisted(self, allowlisted: bool) -> None:
        """Let it trade as a bare EOA. Other kinds of wallet need no allowlisting."""
        if allowlisted:
            self._backend.chain.allowlist.add(self.address)
        else:
            self._backend.chain.allowlist.discard(self.address)

    def set_close_only(self, close_only: bool) -> None:
        """Have the venue let it only close positions."""
        self._account.close_only = close_only

    def set_banned(self, banned: bool) -> None:
        """Have the venue refuse its orders."""
        self._account.banned = banned

    def set_deployed(self, deployed: bool) -> None:
        """Set whether its contract exists on the chain."""
        self._holdings.deployed = deployed

    def hold_back(self, dollars: Amount) -> None:
        """Make the venue count this much cash as matched, though no trade needs it."""
        self._account.held_back = to_millionths(dollars)

    def freeze_balance_cache(self, refreshes: float = 1) -> None:
        """Hide from the venue the shares that arrive from now on, until it is told this often to refresh them."""
        self._account.cached_shares = self.shares
        self._account.stale_for = refreshes

    @property
    def _holdings(self) -> Holdings:
        self._backend.timeline.catch_up()
        return self._backend.chain[self.address]

    @property
    def _account(self) -> Account:
        self._backend.timeline.catch_up()
        return self._backend.exchange.accounts[self.address]


def _above_zero(amount: Amount) -> int:
    if (millionths := to_millionths(amount)) <= 0:
        raise ValueError(f"an amount must be above zero, but is {amount}")
    return millionths
