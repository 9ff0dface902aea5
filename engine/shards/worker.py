"""The worker's end of the pipe: it applies requests to its shard, and gathers the replies."""

from collections.abc import Mapping

import attrs

from pm_engine.engine.events import Counted, MarketEvent, SocketRead
from pm_engine.engine.records.feed import NO_QUOTE, BestQuotes
from pm_engine.engine.shard_messages import RestateBooks, ShardReply, ShardRequest, ShardStatus
from pm_engine.engine.shards.shard import Shard


class ShardWorker:
    def __init__(self, shard: Shard, *, recording: bool) -> None:
        self.shard, self.recording = shard, recording
        self.status_due = False  # the next reply also carries the status, and the quotes that have changed
        self._market_events: list[MarketEvent] = []
        self._answered = 0
        self._last_status: ShardStatus | None = None
        self._sent_quotes: dict[str, BestQuotes] = {}
        self._sent_bids: dict[str, Mapping[float, float]] = {}

    @property
    def reply_due(self) -> bool:
        return bool(self.shard.output or self._market_events or self.status_due) or self.shard.asked_books is not None

    @property
    def due(self) -> float:
        return self.shard.due

    def step(self, now: float) -> bool:
        return self.shard.step(now)

    def serve(self, now: float) -> None:
        self.shard.serve(now)

    def pause(self, now: float) -> None:
        """Its output waits for the next reply."""

    def note_slow_step(self, seconds: float, now: float) -> None:
        self.shard.note_slow_step(seconds, now)

    def has_urgent_work(self, now: float) -> bool:
        return bool(self.shard.output) or self.shard.selling

    def receive(self, event: MarketEvent | Counted, now: float) -> None:
        """Take what the worker's own sockets have brought."""
        if self.recording and not isinstance(event, Counted):
            # The frames of a read say all that its facts do.
            self._market_events.append(
                SocketRead(event.frames, (), event.payloads) if isinstance(event, SocketRead) else event
            )
        self.shard.receive(event, now)

    def apply(self, request: ShardRequest, now: float) -> None:
        for message in request.messages:
            if isinstance(message, RestateBooks):
                self._market_events += self.shard.books.restate()
            else:
                self.shard.receive(message, now)
        self._answered += len(request.messages)

    def take_reply(self) -> ShardReply | None:
        """None if there is nothing new to say."""
        shard, last_status = self.shard, self._last_status
        reply = ShardReply(shard.output.copy(), self._market_events, self._answered, asked_books=shard.asked_books)
        if self.status_due:
            self._last_status = shard.status()
            reply = attrs.evolve(
                reply, status=self._last_status, quotes=self._changed_quotes(), bids=self._changed_bids()
            )
        shard.output.clear()
        shard.asked_books = None
        self._market_events, self._answered, self.status_due = [], 0, False
        has_news = reply.output or reply.market_events or reply.answered or reply.quotes or reply.bids
        return reply if has_news or self._last_status != last_status else None

    def _changed_quotes(self) -> dict[str, BestQuotes]:
        """A book that is no longer followed is sent once as having no quote."""
        books, sent = self.shard.books.by_token, self._sent_quotes
        changed = {token_id: book.quote for token_id, book in books.items() if book.quote is not sent.get(token_id)}
        sent |= changed
        if len(sent) > len(books):
            for token_id in sent.keys() - books.keys():
                changed[token_id] = NO_QUOTE
                del sent[token_id]
        return changed

    def _changed_bids(self) -> dict[str, Mapping[float, float]]:
        held, sent = self.shard.held_bids(), self._sent_bids
        changed: dict[str, Mapping[float, float]] = {token_id: {} for token_id in sent.keys() - held.keys()}
        changed |= {token_id: dict(bids) for token_id, bids in held.items() if bids != sent.get(token_id)}
        self._sent_bids = {token_id: changed.get(token_id, sent.get(token_id, {})) for token_id in held}
        return changed
