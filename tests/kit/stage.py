"""A sandbox whose strategy does as the test says."""

from pm_engine import Strategy
from pm_engine.engine.records.ledger import Fill
from pm_engine.testing import Sandbox, make_event


class Puppet(Strategy):
    def __init__(self):
        self.todo, self.heard, self.ended = [], [], []

    def __deepcopy__(self, memo):
        return self

    def on_trade(self, ctx):
        todo, self.todo = self.todo, []
        yield from todo

    def on_order(self, ctx, order):
        self.heard.append(order)

    def on_operation(self, ctx, operation):
        self.ended.append(operation)


class Stage(Sandbox):
    """Starts with Yes at 0.40 / 0.42, a thousand shares a side, and limits that are out of the way."""

    def __init__(self, event=None, names=("puppet",), risk=None, fee_rate=0, **settings):
        self.puppets = {name: Puppet() for name in names}
        self.heard = self.puppets[names[0]].heard
        self.ended = self.puppets[names[0]].ended
        wide = {"max_order": 1000, "max_market": 1000, "max_total": 5000, "max_loss": 5000}
        super().__init__(self.puppets, event or make_event(fee_rate=fee_rate), risk=wide | (risk or {}), **settings)
        for market in range(len(self.event.markets)):
            self.quote(self.yes(market), 0.40, 0.42)

    def ask(self, *intents, by="puppet"):
        """Yield these from one hook, with no time passing."""
        self.puppets[by].todo += intents
        self.trade(self.yes(), "BUY", 0.5, 0)

    def do(self, *intents, by="puppet"):
        """Yield these, and wait until they have arrived and any fill has settled."""
        self.ask(*intents, by=by)
        self.wait(3)

    def act(self, instruction):
        """As the operator."""
        act = self.core.perform(instruction, "a test", self._now)
        self.wait(0)
        return act

    @property
    def sales(self):
        """The price and shares of each fill of a sell."""
        fills = {(n.order_id, n.trade_id): n for n in self.published if isinstance(n, Fill) and n.side == "SELL"}
        return [(fill.price / 1e6, fill.shares / 1e6) for fill in fills.values()]

    def skip(self, seconds):
        """Restart after so much downtime, which is much quicker than to `wait`."""
        self._now += seconds
        self.restart()

    @property
    def state(self):
        """The core's insides, for what a test must stage or see that its boundary does not offer."""
        return self.core._state

    @property
    def last(self):
        return self.heard[-1]

    @property
    def now(self):
        return self.state.shard.state.now


def skips(box):
    """The reasons that a sandbox's strategies gave for passing."""
    return {
        name.removeprefix("skipped: ") for name in box.core.snapshot.counters().funnel if name.startswith("skipped")
    }
