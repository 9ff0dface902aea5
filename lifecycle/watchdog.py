import faulthandler
import sys

import trio


async def watch(stall: float) -> None:
    """End the process, showing where it is stuck, if the loop stands still for about `stall` seconds.

    faulthandler's thread needs no interpreter lock, so not even a hook that spins in C can stop it.
    """
    try:
        while True:
            faulthandler.dump_traceback_later(stall, exit=True, file=sys.__stderr__ or 2)
            await trio.sleep(stall / 10)
    finally:
        faulthandler.cancel_dump_traceback_later()
