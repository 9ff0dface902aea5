"""A strategy that only listens to its feeds, and what a test needs to see of their sockets and alerts."""

from pm_engine import Strategy


class Listener(Strategy):
    def __init__(self, **inputs):
        self.inputs = inputs
        self.heard = {name: [] for name in inputs}
        self.readings = {}

    def __deepcopy__(self, memo):
        return self

    def on_input(self, ctx, name, value):
        self.heard[name].append(value)
        self.readings[name] = ctx.inputs[name]


def sockets(rig, channel):
    return [each for each in rig.world.backend.connections if each.channel == channel]


def feed_alerts(rig):
    """The code and the text of the latest alert about each feed."""
    fields = ", ".join(f"json_extract(body, '$.{name}')" for name in ("subject", "code", "text"))
    rows = rig.query(f"select {fields} from outbox where kind = 'alert'")
    return {subject: (code, text) for subject, code, text in rows if code.startswith("feed_")}


def submitted(rig, kind):
    """A list that gains each event of this kind which reaches the core from now on."""
    events = []
    driver = rig.controls.driver
    hand_over = driver._hand_over

    def note(event, now):
        if isinstance(event, kind):
            events.append(event)
        hand_over(event, now)

    driver._hand_over = note
    return events


def refuse_dials(rig, part):
    """Dials of the URLs with this in their path fail, for as long as the returned list holds anything."""
    refusing = [True]
    dial = rig.venue.dial

    async def dial_unless_refused(uri):
        if refusing and part in uri.path:
            raise ConnectionRefusedError
        return await dial(uri)

    rig.venue.dial = dial_unless_refused
    return refusing
