"""What one search gave."""

from collections.abc import Sequence

import attrs

from pm_engine.research.sweep.parts import PartResult
from pm_engine.research.sweep.space import Params
from pm_engine.research.sweep.split import Fold


@attrs.frozen
class Try:
    """One combination of choices. It has a result for each scenario, which is a combination of assumptions."""

    params: Params
    score: float  # on the fitted events
    fitted: Sequence[PartResult]
    held_out: Sequence[PartResult] = ()


@attrs.frozen
class Step:
    """A sweep has one, unless it walks forward. Then all but the last keep only their winner."""

    fold: Fold
    tries: Sequence[Try]  # best first

    @property
    def winner(self) -> Try:
        return self.tries[0]
