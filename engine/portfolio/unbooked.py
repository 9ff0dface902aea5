"""The wallet's transactions that the venue's index lists, and that wait to be booked as operations by hand."""

from collections.abc import Iterable, Mapping

from pm_engine.engine.records.chain import WalletMoves

PATIENCE_SECONDS = 180  # for which one waits for balances that leave no doubt
HOLD_SECONDS = 2 * PATIENCE_SECONDS  # for which the shares that it moved are not booked as gone in any other way


class UnbookedTransactions:
    """It is not stored, so a restart begins each wait anew."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[WalletMoves, float]] = {}  # by hash, each with since when
        self._parts: dict[str, tuple[Mapping[str, int], float]] = {}  # the engine's part of each, likewise

    def listed(self, receipts: Iterable[WalletMoves], now: float) -> None:
        for receipt in receipts:
            self._seen.setdefault(receipt.transaction, (receipt, now))

    def wait_afresh(self, receipt: WalletMoves, now: float) -> None:
        self._seen[receipt.transaction] = receipt, now

    def remove(self, transaction: str) -> None:
        self._seen.pop(transaction, None)
        self._parts.pop(transaction, None)

    def waited(self, transaction: str, now: float) -> float:
        return abs(now - self._seen[transaction][1]) if transaction in self._seen else 0

    def unchanged_for(self, transaction: str, own: Mapping[str, int], now: float) -> float:
        """The seconds for which the balances have made `own` the engine's part of the shares that it took."""
        if transaction not in self._parts or self._parts[transaction][0] != own:
            self._parts[transaction] = dict(own), now
        return abs(now - self._parts[transaction][1])

    def may_explain(self, token_id: str, now: float) -> bool:
        """Whether one that will soon be booked has moved this token."""
        return any(token_id in receipt.shares and abs(now - at) < HOLD_SECONDS for receipt, at in self._seen.values())
