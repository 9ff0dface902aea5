"""Drives a core through its boundary, with no tasks and no waiting: for backtests, recorded paper runs and tests."""

from pm_engine.engine.replay.driver import SyncDriver
from pm_engine.engine.replay.player import HistoryPlayer
from pm_engine.engine.replay.spare_books import SpareBooks

__all__ = ["HistoryPlayer", "SpareBooks", "SyncDriver"]
