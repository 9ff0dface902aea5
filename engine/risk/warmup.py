"""Holds entries back until the engine has seen enough of the market. Exits never wait."""

from pm_engine.engine.journal import Journal

COVERAGE = 0.9  # the share of the followed books that must be trusted
FALLBACK_SECONDS = 30  # after which entries pass whatever the coverage


class WarmUp:
    def __init__(self, journal: Journal, now: float) -> None:
        self._journal = journal
        self.arm(now)

    def arm(self, now: float) -> None:
        """Begin a warm-up. Called at the start, and whenever the last halt is lifted."""
        self.ready = False
        self.discovered = False  # whether a full discovery pass has ended since
        self._armed_at = now
        # Strategies hear of a change, such as an adoption that lifts the halt, only once it is stored.
        self._commits_needed = self._journal.commits_needed

    def observe(self, trusted: int, followed: int, now: float, *, wants_books: bool) -> None:
        """`followed` lags behind `wants_books` while workers have yet to answer."""
        if self._journal.commits < self._commits_needed:
            return
        covered = self.discovered and (followed > 0 or not wants_books) and trusted >= COVERAGE * followed
        self.ready = self.ready or covered or now - self._armed_at >= FALLBACK_SECONDS
