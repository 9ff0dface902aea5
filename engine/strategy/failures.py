"""Words for an error in a strategy's own code."""

import re
import traceback

from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.strategy.intents import storable
from pm_engine.engine.strategy.spec import StrategySpec
from pm_engine.engine.strategy.state import StateError
from pm_engine.engine.util.hiding import without

# A URL may hold a key in any part but its host. urllib3's errors quote only the path, after "url: ".
URL = re.compile(r"""(?:(?P<scheme>://)(?:[^\s/]*@)?(?P<host>[^\s/?#'"]*)|(?<=url: )(?=/))[^\s'"]*""")


def failure_alert(spec: StrategySpec, where: str, error: BaseException, advice: str, now: float) -> Alert:
    fault = f"{spec.name} failed in {_fault(where, error)}"
    return Alert(AlertCode.STRATEGY_FAILED, f"{fault}: {_text_of(spec, error)}. {advice}", now, subject=fault)


def describe_error(spec: StrategySpec, where: str, error: BaseException) -> str:
    return f"In {_fault(where, error)}: {_text_of(spec, error)}"


def _text_of(spec: StrategySpec, error: BaseException) -> str:
    """With no secret, and only the host of a URL, since the text is stored, shown on the dashboard and sent out."""
    return storable(without(spec.secrets, URL.sub(r"\g<scheme>\g<host>/…", str(error))))


def _fault(where: str, error: BaseException) -> str:
    place = error.place if isinstance(error, StateError) and error.place else place_of(error)
    return f"{where}{place}: {type(error).__name__}"


def place_of(error: BaseException) -> str:
    """Where an error arose, as " at FILE, line N": the deepest line in the file of the user's code that was called.

    It is empty if the error arose where it was caught, and not in the user's code.
    """
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames[1:] if frame.filename == frames[1].filename != frames[0].filename]
    return f" at {own[-1].filename}, line {own[-1].lineno}" if own else ""
