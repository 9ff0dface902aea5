"""What has been mined: receipts, and the logs in them."""

from bisect import bisect_left, bisect_right
from itertools import zip_longest
from operator import attrgetter

import attrs
import msgspec

from pm_engine.adapters.sim.chain.evm import to_hex
from pm_engine.adapters.sim.chain.logs import Log, TokenMove
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import Json, digest

BLOCK_SECONDS = 2

Choice = str | list[str] | None  # one value, any of several, or anything


class LogFilter(msgspec.Struct, rename="camel"):
    from_block: str = "latest"
    to_block: str = "latest"
    address: Choice = None
    topics: list[Choice] = []

    def passes(self, log: Log) -> bool:
        pairs = zip_longest([self.address, *self.topics], [log.address, *log.topics])
        return all(value is not None and _allows(choice, value) for choice, value in pairs)


@attrs.frozen
class Receipt:
    transaction_hash: str
    block: int
    at: float
    succeeded: bool
    logs: list[Log]

    def row(self) -> Json:
        return self._place | {"status": hex(self.succeeded), "logs": self.log_rows(LogFilter())}

    def log_rows(self, wanted: LogFilter) -> list[Json]:
        return [
            self._place
            | {"address": log.address, "topics": log.topics, "data": to_hex(log.data)}
            | {"logIndex": hex(index), "removed": False}
            for index, log in enumerate(self.logs)
            if wanted.passes(log)
        ]

    @property
    def _place(self) -> Json:
        block = {"blockNumber": hex(self.block), "blockHash": _block_hash(self.block)}
        return block | {"transactionHash": self.transaction_hash, "transactionIndex": "0x0"}


class Blocks:
    """Each transaction gets a block of its own, so that a block which a client has read never gains a log."""

    def __init__(self, timeline: Timeline) -> None:
        self.receipts: dict[str, Receipt] = {}
        self._in_order: list[Receipt] = []
        self._timeline = timeline

    @property
    def height(self) -> int:
        return self.height_at(self._timeline.now)

    def height_at(self, time: float) -> int:
        return int(time) // BLOCK_SECONDS + bisect_right(self._in_order, time, key=attrgetter("at"))

    def add(self, transaction_hash: str, logs: list[Log], *, succeeded: bool = True) -> None:
        receipt = Receipt(transaction_hash, self.height + 1, self._timeline.now, succeeded, logs)
        self.receipts[transaction_hash] = receipt
        self._in_order.append(receipt)

    def between(self, first: int, last: int) -> list[Receipt]:
        return self._in_order[bisect_left(self._in_order, first, key=attrgetter("block")) : self._count_up_to(last)]

    def moves_after(self, block: int) -> list[TokenMove]:
        later = self._in_order[self._count_up_to(block) :]
        return [move for receipt in later for log in receipt.logs for move in log.moves]

    def row(self, block: int) -> Json:
        """An empty block comes every `BLOCK_SECONDS`. One with a transaction has that transaction's time."""
        count = self._count_up_to(block)
        last = self._in_order[count - 1].at if count else 0
        return {
            "number": hex(block),
            "hash": _block_hash(block),
            "timestamp": hex(max((block - count) * BLOCK_SECONDS, int(last))),
            "transactions": [receipt.transaction_hash for receipt in self.between(block, block)],
        }

    def _count_up_to(self, block: int) -> int:
        return bisect_right(self._in_order, block, key=attrgetter("block"))


def _block_hash(block: int) -> str:
    return "0x" + digest("block", block)


def _allows(choice: Choice, value: str) -> bool:
    return not choice or value in map(str.lower, [choice] if isinstance(choice, str) else choice)
