"""Judges the market channel's books against themselves, each other and REST."""

from collections.abc import Sequence

from pm_engine.engine.amounts import MICRO, micros
from pm_engine.engine.records.feed import BestQuotes, BookSnapshot, Unreadable
from pm_engine.formatting.display import counted
from pm_engine.probe.book_history import BookHistory, TimedFact, rebuild_books, size_at
from pm_engine.probe.context import Probe
from pm_engine.probe.findings import Conclusion, ProbeFinding, by_count, confirmed, contradicted, not_seen
from pm_engine.probe.listening import SOCKET_LAG_SECONDS, Watch
from pm_engine.probe.recording import RecordedFrame

LONGEST_DISAGREEMENT_SECONDS = 1  # with the stated best prices; the next change usually ends it within milliseconds
SNAPSHOT_TOLERANCE = 0.02  # of the books
UNREADABLE_TOLERANCE = 0.01  # of the frames


def check_books(probe: Probe, watch: Watch, facts: Sequence[TimedFact]) -> None:
    histories = rebuild_books(watch.markets, facts)
    # A book that missed an unreadable frame is wrong for that reason, and says nothing about the other assumptions.
    intact = {token_id: each for token_id, each in histories.items() if each.first and not each.missed_a_frame}
    rest, silence = _judge_rest(watch, intact)
    probe.note(
        _judge_frames(probe.market_frames, facts, watch),
        _judge_snapshots(watch, histories),
        _judge_changes(watch, intact),
        _judge_mirrors(watch, intact),
        rest,
        silence,
    )
    changed = any(each.changed_at for each in histories.values())
    if not any(each.first or each.missed_a_frame for each in histories.values()):
        probe.note_problem("market_ws_url", "The market channel sent no book, so the engine would see no prices.")
    elif silence.verdict is Conclusion.CONFIRMED and not changed:
        probe.note_problem("market_ws_url", "The market channel sent no change while REST showed the books moving.")


def _judge_frames(frames: Sequence[RecordedFrame], facts: Sequence[TimedFact], watch: Watch) -> ProbeFinding:
    name = "market-frames"
    unreadable = [fact for _, fact in facts if isinstance(fact, Unreadable)]
    if malformed := [fact for fact in unreadable if fact.token_ids or "event_type" not in fact.cause]:
        observed = f"The engine cannot read {counted(len(malformed), 'message')}: {malformed[0].cause}."
        if len(malformed) > UNREADABLE_TOLERANCE * len(frames):
            return contradicted(name, observed)
        consequence = "They are rare. At each, the engine drops the book concerned and takes a new snapshot."
        return contradicted(name, observed, matters=False, consequence=consequence)
    if frames and watch.lasted and not _answered_pings(frames):
        consequence = "The engine takes a quiet socket for a dead one, and keeps reconnecting."
        return contradicted(name, "No ping was answered with PONG.", consequence=consequence)
    if unreadable:
        observed = f"The engine does not know {counted(len(unreadable), 'message')}, such as {unreadable[0].excerpt}"
        consequence = "The engine skips them, and may miss whatever they tell."
        return contradicted(name, observed, matters=False, consequence=consequence)
    if not (facts and _answered_pings(frames)):
        return not_seen(name, "The market channel sent too little.")
    return confirmed(name, f"The engine read all {counted(len(frames), 'frame')}.")


def _answered_pings(frames: Sequence[RecordedFrame]) -> bool:
    return any(frame.payload.strip() == b"PONG" for frame in frames)


def _judge_snapshots(watch: Watch, histories: dict[str, BookHistory]) -> ProbeFinding:
    """A token that REST has no book for is owed no snapshot."""
    name = "socket-snapshots"
    received = {token_id for token_id, each in histories.items() if each.first or each.missed_a_frame}
    on_rest = {book.token_id for reading in watch.readings for book in reading.books} & histories.keys()
    if len(received) < len(histories) and not (watch.lasted and on_rest):
        return not_seen(name, f"{len(received)} of {len(histories)} came, and REST cannot say if more were owed.")
    owed = len(received | on_rest)
    observed = f"{len(received)} of {counted(owed, 'book')} came."
    return by_count(name, owed - len(received), owed, observed, SNAPSHOT_TOLERANCE)


def _judge_changes(watch: Watch, histories: dict[str, BookHistory]) -> ProbeFinding:
    name = "price-changes"
    changed = [each for each in histories.values() if each.changed_at]
    if not changed:
        return not_seen(name, "No watched book changed.")
    changes = sum(len(each.changed_at) for each in changed)
    without_best = sum(each.without_best for each in changed)
    at_odds = sum(each.longest_distrust(watch.heard_until) > LONGEST_DISAGREEMENT_SECONDS for each in changed)
    wrong = sum(each.sizes_wrong for each in changed)
    # REST cannot refute a size, which may have changed again. Where it shows the same one, that is no chance.
    compared = sum(each.sizes_compared for each in changed) or _sizes_on_rest(watch, histories)
    parts = [
        by_count(name, without_best, changes, f"{without_best:,} of {changes:,} changes state no best prices."),
        by_count(
            name, at_odds, len(changed), f"{at_odds} of {len(changed)} books stayed at odds with the stated best."
        ),
        by_count(name, wrong, compared, f"{wrong:,} of {compared:,} stated sizes differ from the next snapshot's."),
    ]
    for verdict in (Conclusion.CONTRADICTED, Conclusion.NOT_SEEN):
        for part in parts:
            if part.verdict is verdict:
                return part
    return confirmed(
        name,
        f"{len(changed) - at_odds} of {len(changed)} books kept to the stated best prices over {changes:,} changes. "
        f"Later snapshots bore out {compared - wrong:,} of {counted(compared, 'size')}.",
    )


def _sizes_on_rest(watch: Watch, histories: dict[str, BookHistory]) -> int:
    """How many of the sizes that changes stated were also seen over REST."""
    books = [book for reading in watch.readings for book in reading.books if book.token_id in histories]
    seen = {
        (book.token_id, level, size)
        for book in books
        for level, size in histories[book.token_id].stated_sizes
        if size and size == size_at(book, level)
    }
    return len(seen)


def _judge_mirrors(watch: Watch, histories: dict[str, BookHistory]) -> ProbeFinding:
    pairs = []
    for market in watch.markets:
        yes, no = (histories[token_id].first if token_id in histories else None for token_id in market.token_ids)
        if yes and no and (yes.bids or yes.asks or no.bids or no.asks):
            pairs.append((yes, no))
    if not pairs:
        return not_seen("mirrored-books", "No market had orders and both its books.")
    wrong = sum(not (_mirrors(yes.bids, no.asks) and _mirrors(yes.asks, no.bids)) for yes, no in pairs)
    observed = f"{len(pairs) - wrong} of {counted(len(pairs), 'market')} mirrored at every level."
    return by_count("mirrored-books", wrong, len(pairs), observed)


def _mirrors(levels: dict[float, float], others: dict[float, float]) -> bool:
    mirrored = {MICRO - micros(price): size for price, size in others.items()}
    return mirrored == {micros(price): size for price, size in levels.items()}


def _judge_rest(watch: Watch, histories: dict[str, BookHistory]) -> tuple[ProbeFinding, ProbeFinding]:
    """REST must show a top that the socket showed at about that time.

    If the two once agreed, and only REST has moved since, the socket has gone silent for that token.
    """
    agreed_at: dict[str, float] = {}
    compared = 0
    differing = 0
    silent = set()
    for reading in watch.readings:
        start = reading.sent_at - SOCKET_LAG_SECONDS
        end = reading.received_at + SOCKET_LAG_SECONDS
        for book in reading.books:
            history = histories.get(book.token_id)
            if not history or reading.received_at > watch.heard_until:
                continue
            quotes = history.quotes_between(start, end)
            if _quote_of(book) in quotes:
                agreed_at[book.token_id] = end
                compared += bool(book.bids or book.asks)
            elif max(history.changed_at, default=0) < agreed_at.get(book.token_id, 0):
                silent.add(book.token_id)
            elif quotes:
                compared += 1
                differing += 1
    if compared:
        observed = f"They agreed in {compared - differing:,} of {counted(compared, 'comparison')}."
        rest = by_count("rest-books", differing, compared, observed)
    else:
        rest = not_seen("rest-books", "No book with orders came both ways.")
    if silent:
        return rest, confirmed(
            "silent-sockets", f"{counted(len(silent), 'book')} moved on REST, and not on the socket."
        )
    return rest, not_seen("silent-sockets", "It did not happen this time.")


def _quote_of(book: BookSnapshot) -> BestQuotes:
    bid = max(book.bids, default=None)
    ask = min(book.asks, default=None)
    return bid, ask, bid and book.bids[bid], ask and book.asks[ask]
