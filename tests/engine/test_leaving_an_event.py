from pm_engine import Buy, Stop, Strategy
from pm_engine.engine.events import EventListed
from pm_engine.engine.records.stops import StopRule
from pm_engine.testing import Sandbox


class Picky(Strategy):
    def __init__(self):
        self.wants = True

    def __deepcopy__(self, memo):
        return self

    def select(self, events):
        return events if self.wants else []

    def on_market(self, ctx):
        yes = ctx.outcomes[0]
        if self.wants and yes.ask and not yes.held and not yes.orders:
            yield Buy(yes, price=yes.ask, shares=10)
            yield Stop(yes, below=0.30)


def test_a_stop_ends_when_its_strategy_leaves_before_it_is_shown_that_the_position_has_gone():
    box = Sandbox({"picky": (picky := Picky()), "stays": Strategy()})
    box.quote(box.yes(), 0.39, 0.40)
    box.wait(5)
    picky.wants = False
    box.wait(5)

    ledger = box.core._state.ledger
    [position] = ledger.positions.values()
    ledger.dispose(position, position.shares, 0, "sold outside the engine", box.now.timestamp())
    box.core.receive(EventListed(box.event), box.now.timestamp())  # before the commit
    box.wait(3)

    assert [rule.active for rule in box.published if isinstance(rule, StopRule)] == [True, False]
