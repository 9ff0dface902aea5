"""The settings of the paper venue."""

import attrs


@attrs.frozen
class PaperRules:
    latency: float  # seconds from a decision to its arrival at the venue
    settlement: float  # seconds from a match to its confirmation
    in_use: bool = True  # False in live trading, where our orders are in the real books
