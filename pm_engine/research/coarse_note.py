"""The note with which a backtest says that its data was coarse."""

from collections import Counter
from collections.abc import Mapping

from pm_engine.engine.records.coarse import CoarseRules, Detail
from pm_engine.formatting.display import counted

COARSE_NOTE_OPENING = "Coarse data: "
WORDS = {
    Detail.PRICES: "prices",
    Detail.TRADES: "trades",
    Detail.QUOTES: "best quotes",
    Detail.CHANGES: "partial books",
}


def coarse_notes(details: Mapping[str, Detail], rules: CoarseRules) -> list[str]:
    """One note, or none. `details` has the coarsest data that each market's books were made from."""
    if not details:
        return []
    counts = sorted(Counter(details.values()).items())
    kinds = ", ".join(f"{WORDS[detail]} for {counted(count, 'market')}" for detail, count in counts)
    depth = f"{rules.depth:,g} shares"
    if min(details.values()) <= Detail.TRADES:
        assumed = f"a spread of at least ${rules.spread:g} (paper.spread) and {depth} a side each hour (paper.depth)"
    else:
        assumed = f"the data's own best prices, and {depth} where it gives no size (paper.depth)"
    return [f"{COARSE_NOTE_OPENING}{kinds}, in place of whole books. Fills are estimates, which assume {assumed}."]
