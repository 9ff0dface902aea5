"""Test a strategy against the real admission, ledger and paper venue, with no Trio, network or files."""

from pm_engine.testing.events import START, make_event, make_game, make_window
from pm_engine.testing.sandbox import Sandbox

__all__ = ["START", "Sandbox", "make_event", "make_game", "make_window"]
