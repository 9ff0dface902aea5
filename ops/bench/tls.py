"""Times pm-engine's orders and cancels over TLS and a long network, when busy and after minutes of quiet.

Each time includes one round trip: the cue's way to the engine, and the request's way back. A request that had to wait
for a new connection takes two more, and is counted. The server closes any connection that has been idle for a minute.
"""

import argparse
import http.client
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from comparison.contenders import Ours
from comparison.jobs import Shape
from comparison.session import BUSY_FRAMES_A_SECOND, CUE_GAP_SECONDS, Action, Reaction, Session, live_session
from kit.network import Network
from kit.servers import HOST
from kit.stand_in import StandIn, urls_at
from kit.tables import print_table, rounded
from kit.traffic import make_markets

SHAPE = Shape(100, 42, "busy")
BURST = 20
Row = tuple[str, str, list[Reaction]]  # the state that the engine was in, and the title of the case


class Case(NamedTuple):
    title: str
    action: Action
    count: int
    gap: float  # seconds between cues


SINGLES = [
    Case("One order", "order", 1, CUE_GAP_SECONDS),
    Case("One cancel", "cancel", 1, CUE_GAP_SECONDS),
]
BURSTS = [
    Case(f"{BURST} cancels at once", "cancel", BURST, 0),
    Case(f"{BURST} cancels, 1 ms apart", "cancel", BURST, 0.001),
    Case(f"{BURST} orders, 1 ms apart", "order", BURST, 0.001),
]


@contextmanager
def distant_session(args: argparse.Namespace, network: Network, heartbeat: bool) -> Iterator[Session]:
    rng = random.Random(1)
    with (
        tempfile.TemporaryDirectory(dir=args.scratch) as name,
        StandIn(make_markets(SHAPE.markets, SHAPE.depth, rng)).serving() as venue,
        network.relaying(venue.http_port, venue.socket_port) as (http_port, socket_port),
    ):
        folder = Path(name).absolute()
        network.write_authority(folder / "authority.pem")
        trust = {"SSL_CERT_FILE": str(folder / "authority.pem")}
        urls = urls_at(f"https://{HOST}:{http_port}", f"wss://{HOST}:{socket_port}")
        with live_session(Ours(heartbeat=heartbeat), venue, urls, folder, SHAPE.mix, rng, variables=trust) as session:
            yield session


def prepare(session: Session, case: Case) -> None:
    """Place the orders that the case will cancel."""
    if case.action == "cancel":
        play(session, case._replace(action="order", gap=CUE_GAP_SECONDS))


def play(session: Session, case: Case, rate: float = 0) -> list[Reaction]:
    return session.play(case.action, session.venue.markets[: case.count], case.gap, rate)


def when_busy(args: argparse.Namespace, network: Network) -> Iterator[Row]:
    """Each burst has an engine of its own, so that none finds the connections that another has opened."""
    with distant_session(args, network, heartbeat=True) as session:
        reactions = session.under_load(args.orders)
    for case in SINGLES:
        yield "Busy", case.title, reactions[case.action]
    for case in BURSTS:
        with distant_session(args, network, heartbeat=True) as session:
            session.under_load(BURST)
            prepare(session, case)
            yield "Busy", case.title, play(session, case, BUSY_FRAMES_A_SECOND)


def after_quiet(args: argparse.Namespace, network: Network) -> Iterator[Row]:
    """Each case has an engine of its own, so that all share one wait and none warms a connection for the next."""
    with ExitStack() as stack:
        waiting = []
        for state, heartbeat in ("Quiet", True), ("Quiet, no heartbeat", False):
            for case in SINGLES + BURSTS:
                session = stack.enter_context(distant_session(args, network, heartbeat))
                prepare(session, case)
                waiting.append((state, case, session))
        time.sleep(args.quiet)
        for state, case, session in waiting:
            yield state, case.title, play(session, case)


def bare_milliseconds(network: Network) -> tuple[float, float]:
    """With no engine: a request that opens its connection, and the median of those that follow it."""
    times = []
    with (
        StandIn([]).serving() as venue,
        network.relaying(venue.http_port) as (port,),
        closing(http.client.HTTPSConnection(HOST, port, context=network.client_context())) as connection,
    ):
        for _ in range(20):
            began = time.monotonic()
            connection.request("GET", "/time")
            connection.getresponse().read()
            times.append((time.monotonic() - began) * 1000)
    return times[0], statistics.median(times[1:])


def cells(state: str, title: str, reactions: list[Reaction], round_trip: float) -> list[str]:
    times = [reaction.milliseconds for reaction in reactions]
    # The engine hears a cue half a round trip after it is sent, and the stand-in hears of a handshake's end as late.
    waited = sum(reaction.request.connected_at > reaction.cued_at + round_trip for reaction in reactions)
    return [state, title, rounded(statistics.median(times)), rounded(max(times)), f"{waited} of {len(reactions)}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--round-trip", type=float, default=20, help="in milliseconds")
    parser.add_argument("--quiet", type=float, default=180, help="seconds with no frame and no order")
    parser.add_argument("--longest-idle", type=float, default=60, help="seconds until the server closes a connection")
    parser.add_argument("--orders", type=int, default=100, help="to time when busy, with as many cancels")
    parser.add_argument("--scratch", type=Path, default=Path("build"), help="a folder on the disk that is to be timed")
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    round_trip = args.round_trip / 1000
    network = Network(round_trip, args.longest_idle)
    print_table(
        [f"Round trip of {args.round_trip:g} ms", "Trigger to", "Median, ms", "Slowest, ms", "Waited for a handshake"],
        (cells(*row, round_trip) for rows in (when_busy, after_quiet) for row in rows(args, network)),
    )
    cold, warm = map(rounded, bare_milliseconds(network))
    print(f"\nWith no engine, a request takes {warm} ms, or {cold} ms with its handshakes.")
    print(f"The server closed {network.idle_drops} idle connections.")


if __name__ == "__main__":
    main()
