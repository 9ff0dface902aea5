"""The wallet's splits, merges, converts and redemptions: what stands in their way, and their transactions."""

from collections import Counter
from collections.abc import Sequence

import attrs

from pm_engine.adapters.polymarket import contracts as at
from pm_engine.adapters.polymarket.approvals import is_approved
from pm_engine.adapters.polymarket.chain import Chain, NodeRefusalError, RevertedError
from pm_engine.adapters.polymarket.contract_calls import asset_of, encode, is_v2, no_op, question_index, target_of
from pm_engine.adapters.polymarket.neg_risk_ids import MICROS_A_BIP
from pm_engine.adapters.polymarket.sending.sender import Sender
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.chain import Activity, ChainCall, Fate, SignedTransaction, WalletMoves
from pm_engine.engine.records.markets import Event, Market


@attrs.frozen
class PolymarketTransactions:
    sender: Sender

    @property
    def batches(self) -> bool:
        return self.sender.batches

    async def obstacle(self, calls: Sequence[ChainCall]) -> str:
        return (
            await self.sender.obstacle(gas=0)
            or await self._wrong_ids(calls)
            or await self._missing_approval(calls)
            or await self._failed_trial(calls)
        )

    async def sign(self, calls: Sequence[ChainCall], earlier: Sequence[SignedTransaction]) -> SignedTransaction:
        if wrong := await self._wrong_ids(calls):
            raise VenueError(wrong)
        return await self.sender.sign([encode(call) for call in calls] or [no_op(self._funder)], earlier)

    async def send(self, signed: SignedTransaction) -> str:
        return await self.sender.send(signed)

    async def fate(self, signed: Sequence[SignedTransaction], references: Sequence[str]) -> Fate:
        return await self.sender.fate(signed, references)

    async def moves(self, transaction: str) -> WalletMoves | None:
        receipt = await self._chain.receipt(transaction)
        return await self._chain.moves(self._funder, transaction, receipt) if receipt else None

    async def activity(self, since: float) -> Sequence[Activity]:
        wallet = self.sender.wallet
        return await wallet.data_api.activity(self._funder, since, wallet.session.venue_time)

    async def _wrong_ids(self, calls: Sequence[ChainCall]) -> str:
        for call in calls:
            try:
                encode(call)
            except ValueError as error:
                return f"the {_name(call)} cannot be encoded: {error}"
            is_v1_convert = call.kind == "convert" and not is_v2(call)
            if is_v1_convert and (wrong := await v1_convert_mismatch(self._chain, call.event, call.markets)):
                return wrong
        return ""

    async def _missing_approval(self, calls: Sequence[ChainCall]) -> str:
        amounts: Counter[tuple[str, str]] = Counter()
        for call in calls:
            amounts[asset_of(call), target_of(call)] += call.shares
        for (asset, spender), amount in amounts.items():
            if not await is_approved(self._chain, self._funder, asset, spender, amount):
                return "an approval is missing. Run `pm-engine approve`"
        return ""

    async def _failed_trial(self, calls: Sequence[ChainCall]) -> str:
        """Has the node try each call, so that one that is sure to revert costs no gas and no quota.

        Each is tried by itself. So one is left out if it may need the shares that an earlier one makes.
        """
        gas = 0
        making_shares: set[str] = set()
        for call in calls:
            if call.event.id not in making_shares:
                try:
                    gas += await self._chain.estimate_gas(self._funder, *encode(call))
                except RevertedError:
                    return f"the {_name(call)} would be reverted. The wallet may lack the cash or the shares for it"
                except NodeRefusalError:
                    if not self.batches:  # only an EOA needs the estimate. A node may decline to try a contract's call
                        raise
            if call.kind in ("split", "convert"):
                making_shares.add(call.event.id)
        return await self.sender.obstacle(gas)

    @property
    def _chain(self) -> Chain:
        return self.sender.wallet.chain

    @property
    def _funder(self) -> str:
        return self.sender.wallet.session.identity.funder


async def v1_convert_mismatch(chain: Chain, event: Event, markets: Sequence[Market]) -> str:
    """Where the chain contradicts the listing. Empty if it does not.

    A v1 convert names its markets by index, so a wrong listing would burn other shares. In v2 the index is read from
    the token's own id.
    """
    event_id = int(event.neg_risk_id, 16)
    for market in markets:
        question = at.words(event_id | question_index(market))
        no = await chain.read_number(at.NEG_RISK_ADAPTER, "getPositionId(bytes32,bool)", question, False)
        if str(no) != market.token_ids[1]:
            return f"the chain has other shares than the listing at the index of {market.question!r}"
    bips = await chain.read_number(at.NEG_RISK_ADAPTER, "getFeeBips(bytes32)", at.words(event_id))
    if bips * MICROS_A_BIP != event.convert_fee:
        return f"the chain's fee for a convert, of {bips} basis points, is not the one that is listed"
    return ""


def _name(call: ChainCall) -> str:
    return {"merge_set": "merge of a set", "redeem": "redemption"}.get(call.kind, call.kind)
