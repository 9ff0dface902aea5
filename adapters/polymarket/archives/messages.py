"""One message about a market, whichever kind of file held it."""

from collections.abc import Sequence
from typing import Any

import msgspec

from pm_engine.adapters.polymarket.frames import LevelChange
from pm_engine.engine.records.feed import BookSnapshot, PriceSample, Print, QuoteSample, Resolution, TickChange

OF_ONE_TOKEN = (BookSnapshot, Print, PriceSample, QuoteSample, TickChange)
BATCH_MESSAGES = 128  # that go through each step together, to share the cost of its calls


class Message(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """Changes of levels, or else one bulletin. Its times are in microseconds."""

    at: int  # when the history shows it
    sent: int  # by the venue's clock, or 0 if that is not known
    received: bool  # whether `at` comes from a receive time
    market_id: str  # empty if the data names none
    changes: Sequence[LevelChange] = ()
    bulletin: Any = None
    secondary: bool = False  # whether it is a price, a quote or a listed trade, which finer data would repeat
    mirrored: bool = False  # whether its file leaves out the same message about the market's other token
    old_tick: float | None = None
    transaction: str = ""  # the hash of a listed trade

    @property
    def token_ids(self) -> Sequence[str]:
        if isinstance(self.bulletin, OF_ONE_TOKEN):
            return (self.bulletin.token_id,)
        if isinstance(self.bulletin, Resolution):
            return self.bulletin.token_ids
        return [change.token_id for change in self.changes]
