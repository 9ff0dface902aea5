"""What each address holds, has approved and has done, and the markets that the contracts know."""

from bisect import bisect_right
from collections import Counter, defaultdict
from typing import Literal

import attrs

from pm_engine.adapters.sim.chain.contracts import APPROVALS, POSITION_MANAGER, WalletType, wallets_of
from pm_engine.adapters.sim.chain.evm import MAX_UINT, RevertError
from pm_engine.adapters.sim.chain.ids import id_text
from pm_engine.adapters.sim.chain.neg_risk import NegRiskEvent
from pm_engine.adapters.sim.clob.listing import Asset, Listing
from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.wire import ONE, Currency

ActKind = Literal["split", "merge", "convert", "horizontal_split", "horizontal_merge", "deposit", "withdrawal"]
IncomeKind = Literal["REWARD", "MAKER_REBATE", "TAKER_REBATE", "YIELD"]

WALLET_TYPES: tuple[WalletType, ...] = ("eoa", "proxy", "safe", "deposit", "deposit")  # in the order of `Wallets.all`
POL = 10**18  # in wei
STARTING_CASH_MICROS = 10_000 * ONE
STARTING_GAS_WEI = 10 * POL


@attrs.frozen
class Redemption:
    """One call that redeemed a wallet's shares."""

    market: Listing  # the market that they were in
    shares: Counter[str]  # those that were burnt, by token id
    cash: int  # what they paid
    at: float  # when it ran
    transaction_hash: str  # of the transaction that it was in


@attrs.frozen
class Act:
    """One call that ran and moved a wallet's cash or shares, other than a trade or a redemption."""

    kind: ActKind  # what it was
    subject_id: str  # the id of the market, or of the neg-risk event. Empty for a deposit or a withdrawal
    amount: int  # the shares or dollars that the call named
    cash: int  # the change in the wallet's cash
    shares: dict[str, int]  # the change in its shares, by token id
    by_hand: bool  # whether the test made it, and not a client
    at: float  # when it ran
    transaction_hash: str  # of the transaction that it was in


@attrs.frozen
class Payment:
    """Income that the venue paid to a wallet."""

    kind: IncomeKind  # what it was for
    amount: int  # the dollars that were paid
    paid_in: Currency  # the token that they were paid in
    at: float  # when they were paid
    transaction_hash: str  # of the transfer


@attrs.define
class Holdings:
    cash: int = 0
    usdce: int = 0
    gas: int = 0
    shares: Counter[str] = attrs.Factory(Counter)
    allowances: Counter[tuple[str, str]] = attrs.Factory(Counter)
    deployed: bool = False
    nonce_blocks: list[int] = attrs.Factory(list)  # the block in which each nonce was spent
    redemptions: list[Redemption] = attrs.Factory(list)
    acts: list[Act] = attrs.Factory(list)
    payments: list[Payment] = attrs.Factory(list)

    @property
    def nonce(self) -> int:
        return len(self.nonce_blocks)

    def nonce_at(self, block: int) -> int:
        return bisect_right(self.nonce_blocks, block)


@attrs.frozen
class Call:
    to: str  # in lower case
    data: bytes


class Chain:
    def __init__(self, faults: Faults) -> None:
        self.faults = faults
        self.markets: dict[str, Listing] = {}  # by condition id. These two hold each synthetic Other too
        self.assets: dict[str, Asset] = {}
        self.events: dict[int, NegRiskEvent] = {}
        self.approves_newcomers = True
        self.new_wallet_type: WalletType = "deposit"  # the wallet in which a new account has its money
        self.allowlist: set[str] = set()  # the EOAs whose orders the exchange takes
        self._holdings: defaultdict[str, Holdings] = defaultdict(Holdings)
        self._funded: set[str] = set()
        self._known: set[str] = set()  # addresses that have been seen, and the wallets that derive from them
        self._signers: set[str] = set()
        self._owners: dict[str, tuple[str, WalletType]] = {}  # the key and type of each wallet whose key is known

    def __getitem__(self, address: str) -> Holdings:
        """An unknown address is taken for a key's own, since a wallet's address does not reveal its owner."""
        if (address := address.lower()) not in self._known:
            self._open_account(address)
        return self._holdings[address]

    def fund(self, address: str) -> None:
        """Deploy a wallet and give it cash, gas and every approval, unless that has been done before."""
        if address in self._funded:
            return
        self._funded.add(address)
        self._known.update(wallets_of(address).all())
        holdings = self._holdings[address]
        holdings.cash = STARTING_CASH_MICROS
        holdings.gas = STARTING_GAS_WEI
        holdings.deployed = True
        if self.approves_newcomers:
            holdings.allowances = Counter(dict.fromkeys(APPROVALS, MAX_UINT))

    def meet(self, signer: str) -> None:
        """Note that an address signs, and so is no contract."""
        self._signers.add(signer)
        self._open_account(signer)

    def is_signer(self, address: str) -> bool:
        return address.lower() in self._signers

    def has_code(self, address: str) -> bool:
        return not self.is_signer(address) and self[address].deployed

    def wallet_for(self, signer: str, signature_type: int) -> str:
        wallets = wallets_of(signer)
        if signature_type == 3 and self.has_code(wallets.old_deposit):
            return wallets.old_deposit
        return wallets.of_type(signature_type)[0]

    def type_of(self, wallet: str) -> WalletType:
        """A wallet whose key has yet to be seen counts as a deposit wallet."""
        if self.is_signer(wallet):
            return "eoa"
        return self._owners[wallet][1] if wallet in self._owners else "deposit"

    def signer_of(self, wallet: str) -> str:
        return self._owners[wallet][0] if wallet in self._owners else wallet

    def add_market(self, market: Listing) -> None:
        self._prepare(market)
        if market.neg_risk_id is None or market.question_index is None:
            return
        fee_bips = 0 if market.is_v2 else int(market.event.get("negRiskFeeBips") or 0)
        event = self.events.setdefault(market.neg_risk_id, NegRiskEvent(market.neg_risk_id, fee_bips))
        event.add(market.question_index, market)
        if event.other:
            self._prepare(event.other)

    def remove_market(self, market: Listing) -> None:
        del self.markets[market.condition_id], self.assets[market.yes], self.assets[market.no]
        if event := self.event_of(market):
            del self.events[event.id]
            if event.other:
                self.remove_market(event.other)

    def market(self, ledger: str, condition: int) -> Listing | None:
        market = self.markets.get(id_text(condition))
        return market if market and market.assets[0].ledger == ledger else None

    def event_of(self, market: Listing) -> NegRiskEvent | None:
        return None if market.neg_risk_id is None else self.events.get(market.neg_risk_id)

    def v1_event(self, event_id: int) -> NegRiskEvent | None:
        event = self.events.get(event_id)
        return event if event and not any(market.is_v2 for market in event.markets.values()) else None

    def resolved_market(self, ledger: str, condition: int) -> Listing:
        if not (market := self.market(ledger, condition)) or not market.payouts:
            raise RevertError("result for condition not received yet")
        return market

    def resolved_position(self, condition: int, outcome: int) -> Asset:
        if outcome > 1:
            raise RevertError("invalid outcome index")
        return self.resolved_market(POSITION_MANAGER, condition).assets[outcome]

    def _open_account(self, signer: str) -> None:
        """Fund one wallet of a key that has none, as for a new Polymarket account."""
        wallets = wallets_of(signer)
        self._known.update(wallets.all())
        for wallet, wallet_type in zip(wallets.all()[1:], WALLET_TYPES[1:], strict=True):
            self._owners[wallet] = wallets.eoa, wallet_type
        if self._funded.isdisjoint(wallets.all()):
            self.fund(getattr(wallets, self.new_wallet_type))
            if self.new_wallet_type == "eoa":
                self._signers.add(signer)
                self.allowlist.add(signer)

    def _prepare(self, market: Listing) -> None:
        self.markets[market.condition_id] = market
        self.assets |= {asset.id: asset for asset in market.assets}
