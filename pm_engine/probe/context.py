"""What the checks of one probe share: the way to the venue, all that was received, and the findings so far."""

from collections.abc import Iterator
from contextlib import contextmanager

import attrs
import trio

from pm_engine.app.wiring import Network
from pm_engine.config.secrets import KEY
from pm_engine.config.settings_file import SettingsFile
from pm_engine.engine.errors import RefusedError, VenueError
from pm_engine.probe.assumptions import ASSUMPTIONS, Needs
from pm_engine.probe.findings import Conclusion, ProbeFinding, Problem, contradicted, not_seen
from pm_engine.probe.recording import RecordedFrame, RecordingHttp

CHECK_DEADLINE_SECONDS = 15
SERVICES = {
    "gamma_url": "Gamma",
    "clob_url": "The CLOB",
    "market_ws_url": "The market channel",
    "user_ws_url": "The user channel",
    "rtds_url": "RTDS",
    "data_url": "The Data API",
    "rpc_url": "The Polygon node",
}
OPTIONAL_SERVICES = ("rtds_url",)  # the engine trades without these

# Why an assumption was not tested at all
BEYOND_A_PROBE = "A probe cannot test this: it takes a fill, a payout, a fault at the venue or a long wait."
NEEDS_FEED = "`pm-engine doctor` tries this, for a strategy that declares the feed."
NEEDS_KEY = f"Set {KEY} to test this."
NEEDS_TRADE = "Add --trade to test this."
DECLINED = "The order was declined."
NOT_REACHED = "The probe did not get this far."


@attrs.define
class Probe:
    file: SettingsFile
    network: Network
    listen_seconds: float
    has_key: bool = False
    may_trade: bool = False
    declined: bool = False  # the user said no to the order
    clock_offset: float | None = None  # the venue's time less ours, once it has been read
    subscribed_at: float | None = None  # to the market channel
    market_frames: list[RecordedFrame] = attrs.Factory(list)
    trade_frames: list[RecordedFrame] = attrs.Factory(list)
    public_reads: list[RecordingHttp] = attrs.Factory(list)
    order_requests: RecordingHttp | None = None
    private_texts: set[str] = attrs.Factory(set)  # secrets, addresses and ids that no saved file may hold
    order_outcome: str = ""  # what became of the order of --trade
    interrupted: bool = False  # by a signal, while that order might rest
    _findings: dict[str, ProbeFinding] = attrs.field(init=False, factory=dict)
    _problems: dict[str, Problem] = attrs.field(init=False, factory=dict)

    @property
    def findings(self) -> list[ProbeFinding]:
        """One finding for each assumption."""
        return [self._findings.get(name) or not_seen(name, self._why_untested(name)) for name in ASSUMPTIONS]

    @property
    def problems(self) -> list[Problem]:
        return list(self._problems.values())

    @property
    def passed(self) -> bool:
        findings = self.findings
        saw_something = any(finding.verdict is Conclusion.CONFIRMED for finding in findings)
        trouble = any(each.matters for each in findings) or any(each.matters for each in self.problems)
        return saw_something and not trouble

    def has_confirmed(self, name: str) -> bool:
        return name in self._findings and self._findings[name].verdict is Conclusion.CONFIRMED

    def note(self, *findings: ProbeFinding) -> None:
        for finding in findings:
            earlier = self._findings.get(finding.name)
            if earlier is None or finding.weight > earlier.weight:
                self._findings[finding.name] = finding

    def note_problem(self, subject: str, text: str, *, matters: bool = True) -> None:
        """Only the first problem of each subject is kept."""
        self._problems.setdefault(subject, Problem(text, matters))

    def recorder(self, *, public: bool = True) -> RecordingHttp:
        """A new `RecordingHttp` for one check. If it is `public`, its requests and replies go into a saved file."""
        http = RecordingHttp(self.network.reads, self.network.now)
        if public:
            self.public_reads.append(http)
        return http

    @contextmanager
    def checking(
        self, name: str, url_key: str, http: RecordingHttp | None = None, seconds: float = CHECK_DEADLINE_SECONDS
    ) -> Iterator[None]:
        """Run a check of assumption `name` at the service of `url_key`, under a deadline. A failure ends the block.

        If an adapter fails on a real answer, received through `http`, that contradicts the assumption. Any other
        failure is the service's, and shows nothing.
        """
        try:
            with trio.fail_after(seconds):
                yield
        except trio.TooSlowError:
            self.note_failure(name, url_key, f"no answer within {seconds:g} s")
        except RefusedError as error:  # its URL is missing or malformed
            self.note_problem(url_key, str(error), matters=url_key not in OPTIONAL_SERVICES)
            self.note(not_seen(name, f"venue.{url_key} cannot be used."))
        except VenueError as error:
            if http and http.was_answered:
                self.note(contradicted(name, f"The engine cannot use the answer: {error}."))
            else:
                self.note_failure(name, url_key, str(error))

    def note_failure(self, name: str, url_key: str, cause: str) -> None:
        service = SERVICES[url_key]
        text = f"{service} failed or could not be reached ({cause}). Check the network and venue.{url_key}."
        self.note_problem(url_key, text, matters=url_key not in OPTIONAL_SERVICES)
        self.note(not_seen(name, f"{service} failed or could not be reached."))

    def _why_untested(self, name: str) -> str:
        needs = ASSUMPTIONS[name].needs
        if needs is Needs.MORE:
            return BEYOND_A_PROBE
        if needs is Needs.FEED:
            return NEEDS_FEED
        if needs is Needs.KEY and not self.has_key:
            return NEEDS_KEY
        if needs is Needs.TRADE and not self.may_trade:
            return NEEDS_TRADE
        if needs is Needs.TRADE and self.declined:
            return DECLINED
        return NOT_REACHED
