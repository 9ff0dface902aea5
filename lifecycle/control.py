from contextlib import suppress

import attrs
import trio

from engine.acts import perform
from engine.errors import VenueError
from engine.instructions import Instruction, Resolve
from engine.records import Act
from lifecycle.custody import Custody
from lifecycle.runtime import Runtime

ASK_VENUE_FOR = 20


@attrs.frozen
class Controls:
    """The operator's way in, for signals and the API alike."""

    runtime: Runtime
    custody: Custody

    async def act(self, instruction: Instruction, who: str) -> Act:
        if isinstance(instruction, Resolve):  # the operator's word counts only if the venue still cannot say
            with trio.move_on_after(ASK_VENUE_FOR), suppress(VenueError):
                await self.custody.reconcile()
        act = self.act_now(instruction, who)
        await self.runtime.stored()
        return act

    def act_now(self, instruction: Instruction, who: str) -> Act:
        act = perform(self.runtime.core, instruction, who, self.runtime.now())
        self.runtime.pump()
        return act
