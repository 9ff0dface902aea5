"""What the task of a fetch and the task of a stream have in common."""

import json
from typing import Any

import attrs

from pm_engine.engine.events import InputFailed
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.markets import Event
from pm_engine.engine.strategy import place_of, storable
from pm_engine.lifecycle.driver import Driver
from pm_engine.lifecycle.input_threads import InputThreads

POLL_SECONDS = 0.5  # between looks at which events the strategy follows
MOST_CHARACTERS = 5_000_000  # of one value's JSON


@attrs.frozen
class InputContext:
    """One input of one strategy."""

    driver: Driver
    strategy: str
    name: str
    threads: InputThreads

    @property
    def subject(self) -> str:
        return f"Input {self.name} of {self.strategy}"

    def events(self, *, per_event: bool) -> dict[str | None, Event | None]:
        """The events to read it for, by their ids. None stands for all of them."""
        if not per_event:
            return {None: None}
        return {event.id: event for event in self.driver.snapshot.events_of(self.strategy)}

    def report(self, code: AlertCode, event_id: str | None, what: str) -> None:
        """`what` is the rest of a sentence about the input."""
        text = storable(f"{self.subject} {what}.")
        self.driver.submit(InputFailed(self.strategy, self.name, event_id, code, text, self.subject))


def failure_of(error: BaseException) -> str:
    """The error's own text is left out: a URL in it may hold a key."""
    return f"failed with {type(error).__name__}{place_of(error)}"


def json_or_problem(value: Any, verb: str) -> tuple[str, str]:
    """The value as JSON, or what is wrong with it. The other is empty."""
    try:
        text = json.dumps(value)
    except (TypeError, ValueError, RecursionError) as error:
        return "", f"{verb} what JSON cannot hold: {error}"
    if len(text) > MOST_CHARACTERS:
        return "", f"{verb} more than {MOST_CHARACTERS:,} characters of JSON"
    return text, ""
