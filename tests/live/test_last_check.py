"""An order that cannot be written at once is checked again once it can."""

import attrs
import pytest
import trio

from pm_engine import Buy


class Delayed:
    """A venue before whose first submit something happens, after the core has given the order out."""

    def __init__(self, meanwhile):
        self.meanwhile = [meanwhile]

    def __call__(self, ports):
        self.venue = ports.venue
        return attrs.evolve(ports, venue=self)

    def send(self, *request):
        return self._after_meanwhile(self.venue.send(*request))

    async def _after_meanwhile(self, answer):
        while self.meanwhile:
            self.meanwhile.pop()()
        return await answer


@pytest.mark.parametrize(("trouble", "cause"), [("halt", "Drain is set"), ("slow hook", "waited too long")])
async def test_an_order_with_no_connection_yet_passes_no_halt_and_is_never_late(autojump_clock, rig, trouble, cause):
    meanwhile = rig.drain if trouble == "halt" else lambda: autojump_clock.jump(40)
    async with rig.running(ports=Delayed(meanwhile)):
        await rig.do(Buy(rig.yes, price=0.39, shares=10))
        await trio.sleep(1)
        assert (rig.arrivals, rig.last.state) == ([], "REJECTED")
        assert cause in rig.last.reason
        rig.assert_agrees()
