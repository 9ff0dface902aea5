"""Sends the outbox's alerts to one destination. Its queue is a file beside the store, and so survives a crash."""

import math
import time
from collections.abc import Callable, Sequence

import attrs
import trio
from loguru import logger

from pm_engine.adapters.alerts.codes import DEFAULT_RULE, RULES
from pm_engine.adapters.alerts.message import AlertMessage, MarketRef, Severity
from pm_engine.adapters.alerts.outage import Outage
from pm_engine.adapters.alerts.posting import BadRequestError, DeliveryError, Destination, Poster, SetupError
from pm_engine.adapters.alerts.queue import AlertQueue, first_batch
from pm_engine.adapters.alerts.queue_file import QUEUE
from pm_engine.adapters.polymarket.connections import open_transport
from pm_engine.adapters.store import notifications
from pm_engine.adapters.store.outbox import Outbox
from pm_engine.adapters.threads import in_thread
from pm_engine.commands.status import status_of
from pm_engine.config.settings_file import SettingsFile
from pm_engine.engine.amounts import MICRO, dollars, parse_micros
from pm_engine.engine.events import DeliveryTried
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.measures import Count
from pm_engine.formatting.display import counted

DAY_SECONDS = 86_400
# A backlog is read in pieces, which leaves the interpreter to trading.
ROWS_A_READ = 2000
CATCH_UP_PAUSE_SECONDS = 0.01
MOST_IN_A_BATCH = 25  # each has two styled parts, and Telegram drops the styles past 100
SHORT_WAIT_SECONDS = 2  # a pause this short is waited out, so that the last try at shutdown is still made
REJECTED_TEXT = "The text of this alert was rejected. If it does not follow, see pm-engine status or the log."


@attrs.frozen
class Reporting:
    """How the running engine is told that its alerts do not arrive."""

    alert: Callable[[AlertCode, str, str], None]  # takes a code, a text and a subject
    count: Callable[[Count], None]
    tried: Callable[[DeliveryTried], None]


class AlertDispatcher:
    def __init__(self, file: SettingsFile, destination: Destination, began: float, reporting: Reporting) -> None:
        """Loads the queue with blocking I/O, so call it in a thread."""
        self._file = file
        self._destination = destination
        self._poster = Poster(open_transport)
        self._outbox = Outbox(file.data_dir)
        self._path = file.data_dir / f"alerts-{destination.key}.json"
        self._kinds = ["alert", "halt"]
        if file.settings.alerts.fills:
            self._kinds += ["fill", "disposal"]
        self._queue = self._resume(began)
        self._saved = b""
        self._can_save = True
        self._suspects = 0  # how many messages to send singly, to find the one that was rejected
        self._reporting = reporting
        self._outage: Outage | None = None

    async def deliver(self) -> bool:
        """Sends one batch. It returns False, which asks for the usual pause: the destination has a rate limit.

        Throughout an outage it raises DeliveryError, also when it is too soon to make another request.
        """
        while await in_thread(self._gather):
            await trio.sleep(CATCH_UP_PAUSE_SECONDS)
        if not self._queue.waiting:
            return False
        retry_at = self._outage.retry_at if self._outage else -math.inf
        if retry_at - trio.current_time() <= SHORT_WAIT_SECONDS:
            await trio.sleep_until(retry_at)
            await self._try_batch()
        if self._outage:
            self._report(self._outage)
            raise DeliveryError(self._outage.cause)
        return False

    async def _try_batch(self) -> None:
        try:
            done = await self._send_batch()
        except DeliveryError as error:
            self._outage = self._outage or Outage(trio.current_time())
            self._outage.failed(error, trio.current_time())
        else:
            self._outage = None
            self._suspects = max(self._suspects - 1, 0)
            del self._queue.waiting[:done]
            await in_thread(self._save)
        self._reporting.tried(DeliveryTried(self._destination.key, delivered=self._outage is None))

    async def _send_batch(self) -> int:
        """Sends the first messages of the queue, and returns how many of them need no further try."""
        batch = await in_thread(self._next_batch)
        try:
            await self._destination.send(self._poster, batch)
        except BadRequestError:
            await trio.sleep(self._destination.pause)
            if len(batch) > 1:
                self._suspects = len(batch)
                return await self._send_batch()
            await self._send_rejected(batch[0])
        return len(batch)

    async def _send_rejected(self, message: AlertMessage) -> None:
        """Finds out whether the message or the destination is at fault, which a 400 does not say.

        The same alert goes with a plain text. If that is rejected too, the destination is at fault, and all waits.
        If it is taken, the message gets one more try, since the destination may have recovered in between.
        """
        try:
            await self._destination.send(self._poster, [attrs.evolve(message, text=REJECTED_TEXT, market=None)])
        except BadRequestError as error:
            raise SetupError(f"{error}, even for a plain text. Check its channel, and any proxy on the way") from None
        await trio.sleep(self._destination.pause)
        try:
            await self._destination.send(self._poster, [message])
        except BadRequestError as error:
            name = self._destination.name
            logger.error("The alert {} was sent without its text, which {} rejected ({})", message.code, name, error)

    def _report(self, outage: Outage) -> None:
        self._reporting.count(Count.ALERTS_UNDELIVERED)
        if outage.take_alert(trio.current_time()):
            text = f"Alerts wait, since they do not reach {self._destination.name}: {outage.cause}."
            self._reporting.alert(AlertCode.ALERTS_UNDELIVERED, text, self._destination.key)

    def _is_own_outage(self, notification: notifications.Notification) -> bool:
        """Whether it reports this destination's own outage, which would be over by the time that it arrived."""
        if not isinstance(notification, Alert):
            return False
        return notification.code == AlertCode.ALERTS_UNDELIVERED and notification.subject == self._destination.key

    def _resume(self, began: float) -> AlertQueue:
        """The saved queue, or a new one. If the last row that it read is gone, as after a restore, it goes by time."""
        now = int(began * MICRO)
        queue = self._load() or AlertQueue((0, now), summarised_at=began)
        if not self._outbox.first_held([queue.read_to]):
            with self._outbox.snapshot() as store:
                queue.read_to = notifications.latest_until(store, min(queue.read_to[1], now))
        return queue

    def _load(self) -> AlertQueue | None:
        try:
            return QUEUE.from_json(self._path.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValueError):
            logger.warning("{} cannot be read, so earlier alerts are not sent. The log has them", self._path)
            return None

    def _gather(self) -> bool:
        """Moves new outbox events into the queue, and returns whether the outbox may hold more."""
        queue = self._queue
        before = self._queue.read_to
        now = time.time()
        with self._outbox.snapshot() as store:
            halts = notifications.halts(store)
            unread, queue.read_to = notifications.notifications_after(store, before, self._kinds, ROWS_A_READ)
        for notification in unread:
            if not self._is_own_outage(notification):
                queue.add(notification)
        behind = queue.read_to[0] - before[0] >= ROWS_A_READ
        if not behind:
            queue.sync_halts(halts)
        if (at := self._file.settings.alerts.daily_summary) and queue.summarised_at < _last_time(at, now):
            queue.waiting.append(AlertMessage(Severity.INFO, "summary", self._summary(now), now))
            queue.summarised_at = now
        queue.prioritize(now)
        self._save()
        return behind

    def _save(self) -> None:
        """Writes the queue if it has changed. A failure is only logged, since a full disk must not silence alerts."""
        if (content := QUEUE.to_json(self._queue).encode()) == self._saved:
            return
        try:
            (draft := self._path.with_suffix(".new")).touch(0o600)
            draft.write_bytes(content)
            draft.replace(self._path)
        except OSError as error:
            if self._can_save:
                logger.warning(
                    "{} cannot be written ({}). A restart may repeat or miss alerts", self._path, error.strerror
                )
            self._can_save = False
        else:
            self._saved = content
            self._can_save = True

    def _next_batch(self) -> Sequence[AlertMessage]:
        messages = self._queue.waiting[: 1 if self._suspects else MOST_IN_A_BATCH]
        return first_batch([self._with_market(message) for message in messages], self._destination.fits)

    def _with_market(self, message: AlertMessage) -> AlertMessage:
        """The message with the market that it is about, if the store knows one."""
        about = "market" if message.code in ("fill", "settled") else RULES.get(message.code, DEFAULT_RULE).about
        with self._outbox.snapshot() as store:
            if not (found := about and notifications.market_of(store, about, message.subject)):
                return message
        event, market_id = found
        market = MarketRef(market_id=market_id, slug=event.slug, title=event.title, rank=event.ranks().get(market_id))
        return attrs.evolve(message, market=market)

    def _summary(self, now: float) -> str:
        with self._outbox.snapshot() as store:
            day = notifications.period_since(store, now - DAY_SECONDS)
        status = status_of(self._file)
        money = {key: dollars(parse_micros(status[key])) for key in ("cash", "realized_pnl", "unrealized_pnl")}
        beside = ""
        if income := parse_micros(status["income"]):
            beside = f"Income besides: {dollars(day.income)} in those hours, and {dollars(income)} in all. "
        elif estimate := parse_micros(status["estimated_rewards"] or 0):
            beside = f"Rewards besides, as an estimate: {dollars(estimate)} in all. "
        return (
            f"The last 24 hours: {dollars(day.realized)} realized, {counted(day.fills, 'fill')}. "
            f"In all: {money['realized_pnl']} realized, and {money['unrealized_pnl']} open "
            f"on {counted(len(status['positions']), 'position')}. {beside}Cash {money['cash']}. "
            f"Halts: {', '.join(status['halts']) or 'none'}."
        )


def _last_time(time_of_day: str, now: float) -> float:
    hours, minutes = map(int, time_of_day.split(":"))
    offset = hours * 3600 + minutes * 60
    return (now - offset) // DAY_SECONDS * DAY_SECONDS + offset
