"""The price socket, which the venue calls PolyBolt: signing in, subscriptions, snapshots and a point a second."""

import math
from collections import Counter, deque
from functools import partial

import attrs

from pm_engine.adapters.sim.connection import ChannelConnection, Pings
from pm_engine.adapters.sim.faults.rules import catching
from pm_engine.adapters.sim.price_requests import SPOT, TWAP, Item, PriceError, Request, Subscription
from pm_engine.adapters.sim.prices import TWAP_SECONDS, UNIT, Provider
from pm_engine.adapters.sim.rest import decode
from pm_engine.adapters.sim.wire import Json, encode
from pm_engine.adapters.sim.world import World

SLOW_READER = 4002
POLICY_VIOLATION = 4008
CLOSING_ERRORS = ("sub_limit", "rate_limited", "auth_attempts")

MOST_SUBSCRIPTIONS = 64
MOST_REQUESTS_A_SECOND = 20  # to subscribe or unsubscribe
MOST_AUTH_FRAMES = 8
MOST_FRAME_BYTES = 64 * 1024
SIGN_IN_SECONDS = 120
SNAPSHOT_SECONDS = 120
RELAY_SECONDS = 0.2  # from a point's timestamp to its frame
BEHIND_FRAMES = 256  # with this many frames waiting for a client, further points are dropped
MOST_DROPPED = 1024  # in a row, before the client is closed
WITHOUT_PYTH = ("hypeusd", "zecusd")


@attrs.define
class Stream:
    provider: Provider  # the one served
    newest: int  # the second of the last point sent


class PriceConnection(ChannelConnection):
    channel = "price"
    idle_seconds = math.inf
    answers_ping = False

    def __init__(self, world: World) -> None:
        super().__init__()
        self.pings = Pings(seconds=25, close_code=SLOW_READER)
        self._world = world
        self._timeline = world.backend.timeline
        self._signed_in = False
        self._has_chainlink_key = False
        self._auth_frames = 0
        self._request_times: deque[float] = deque(maxlen=MOST_REQUESTS_A_SECOND)
        self._streams: dict[Subscription, Stream] = {}
        self._seq: Counter[str] = Counter()  # by channel, as is the next
        self._dropped: Counter[str] = Counter()
        self._timeline.after(SIGN_IN_SECONDS, self._require_sign_in)
        self._schedule(self._newest_second + 1)

    def _handle(self, text: str | bytes) -> None:
        if len(text) > MOST_FRAME_BYTES:
            self.close(POLICY_VIOLATION, "frame too large")
            return
        if not (request := decode(text, Request)):
            self._acknowledge("error", None, code="bad_op")
            return
        try:
            if request.op == "auth":
                self._sign_in(request)
            elif request.op == "ping":
                self._acknowledge("pong", request.rid)
            else:
                self._change_subscriptions(request)
        except PriceError as error:
            self._refuse(error, request.rid)

    def _sign_in(self, request: Request) -> None:
        """The Chainlink key counts only in the frame that first signs the connection in."""
        self._auth_frames += 1
        if self._auth_frames > MOST_AUTH_FRAMES:
            raise PriceError("auth_attempts")
        credentials = request.credentials()
        if not self._signed_in:
            if not self._world.backend.keys.with_credentials(credentials):
                raise PriceError("auth_invalid")
            key = request.chainlink_key()
            valid_keys = self._world.chainlink_keys
            self._has_chainlink_key = key is not None and (valid_keys is None or key in valid_keys)
            self._signed_in = True
        self._acknowledge("authed", request.rid)

    def _require_sign_in(self) -> None:
        if not self._signed_in:
            self.close(POLICY_VIOLATION, "unengaged")

    def _change_subscriptions(self, request: Request) -> None:
        now = self._timeline.now
        if len(self._request_times) == MOST_REQUESTS_A_SECOND and now - self._request_times[0] < 1:
            raise PriceError("rate_limited")
        self._request_times.append(now)
        if not request.subscriptions and not request.channel:
            raise PriceError("bad_op")
        items: list[Item] = request.subscriptions or [request]
        for item in items:
            try:
                if request.op == "subscribe":
                    self._subscribe(item.subscription(), request.rid)
                else:
                    self._streams.pop(item.subscription(), None)
                    self._acknowledge("unsubscribed", request.rid, channel=item.channel)
            except PriceError as error:
                self._refuse(error, request.rid, channel=item.channel)

    def _subscribe(self, subscription: Subscription, rid: str | None) -> None:
        if not self._signed_in:
            raise PriceError("auth_required")
        if stream := self._streams.get(subscription):
            self._acknowledge("subscribed", rid, channel=subscription.channel, provider=stream.provider)
            return
        provider = self._provider_for(subscription)
        if provider == "chainlink" and not self._has_chainlink_key:
            raise PriceError("chainlink_key_required")
        if len(self._streams) >= MOST_SUBSCRIPTIONS:
            raise PriceError("sub_limit")
        newest = self._newest_second
        self._streams[subscription] = Stream(provider, newest)
        self._acknowledge("subscribed", rid, channel=subscription.channel, provider=provider)
        seconds = range(newest - SNAPSHOT_SECONDS + 1, newest + 1)
        points = [point for second in seconds if (point := self._point(subscription, provider, second))]
        payload = _subject(subscription, provider) | {"data": points}
        self._send_envelope(subscription.channel, newest, payload, snapshot=True)

    def _provider_for(self, subscription: Subscription) -> Provider:
        """A provider that lacks the price gives way to Chainlink, the default."""
        provider = self._world.faults.price_provider or subscription.provider
        if subscription.window_seconds or (provider == "pyth" and subscription.symbol in WITHOUT_PYTH):
            return "chainlink"
        return provider

    def _schedule(self, second: int) -> None:
        self._timeline.at(second + RELAY_SECONDS, partial(self._send_points, second))

    def _send_points(self, second: int) -> None:
        if self.closing:
            return
        for subscription, stream in self._streams.items():
            if second > stream.newest and (point := self._point(subscription, stream.provider, second)):
                stream.newest = second
                self._send_point(subscription.channel, second, _subject(subscription, stream.provider) | point)
        self._schedule(second + 1)

    def _send_point(self, channel: str, second: int, payload: Json) -> None:
        rules = catching(self._world.faults.price_rules, payload)
        copies = math.prod(rule.copies for rule in rules)
        if not copies or len(self.outbox) >= BEHIND_FRAMES:
            self._dropped[channel] += 1
            if self._dropped[channel] > MOST_DROPPED:
                self.close(SLOW_READER, "slow consumer")
            return
        for _ in range(copies):
            send = partial(self._send_envelope, channel, second, payload)
            self._timeline.now_or_after(sum(rule.seconds for rule in rules), send)

    def _point(self, subscription: Subscription, provider: Provider, second: int) -> Json | None:
        series = self._world.prices.series.get(subscription.symbol)
        if series and subscription.channel == SPOT:
            price = series.spot(second, provider)
        elif series and subscription.channel == TWAP and subscription.window_seconds == TWAP_SECONDS:
            price = series.twap(second)
        else:
            return None
        exact = f"{price // UNIT}.{price % UNIT:08d}"
        return {"timestamp": second * 1000, "value": price / UNIT, "full_accuracy_value": exact}

    def _send_envelope(self, channel: str, second: int, payload: Json, **flags: bool) -> None:
        self._seq[channel] += 1
        envelope = {"v": 1, "channel": channel, "seq": self._seq[channel], "ts": second * 1000, **flags}
        if dropped := self._dropped.pop(channel, 0):
            envelope["dropped"] = dropped
        self.send(encode(envelope | {"payload": payload}))

    def _acknowledge(self, op: str, rid: str | None, **fields: object) -> None:
        self.send(encode({"op": op, **fields} | ({} if rid is None else {"rid": rid})))

    def _refuse(self, error: PriceError, rid: str | None, **fields: object) -> None:
        self._acknowledge("error", rid, **error.fields, **fields)
        if str(error) in CLOSING_ERRORS:
            self.close(POLICY_VIOLATION, str(error))

    @property
    def _newest_second(self) -> int:
        """That of the latest point to have reached the venue."""
        second = int(self._timeline.now)
        return second if self._timeline.now >= second + RELAY_SECONDS else second - 1


def _subject(subscription: Subscription, provider: Provider) -> Json:
    subject: Json = {"symbol": subscription.symbol, "source": provider}
    return subject | {"window_seconds": subscription.window_seconds} if subscription.window_seconds else subject
