"""Ends the process if its loop stands still, and leaves a traceback for the next one to read."""

import faulthandler
import itertools
import sys
import threading
import traceback

import trio
from loguru import logger

BEATS = 10  # in the time for which the loop may stand still
FRAMES_SHOWN = 5


async def watch(stall: float, record: int) -> None:
    """The process ends with code 1 after about `stall` seconds. `record` is the descriptor of its crash record.

    faulthandler's thread needs no interpreter lock, so not even a hook that spins in C can stop it. It must not write
    to standard error, where a full pipe would block it for good.
    """
    beat, over = threading.Event(), threading.Event()
    arguments = threading.get_ident(), stall, beat, over
    threading.Thread(target=_warn_halfway, args=arguments, name="watchdog", daemon=True).start()
    faulthandler.enable(record)
    try:
        while True:
            faulthandler.dump_traceback_later(stall, exit=True, file=record)
            beat.set()
            await trio.sleep(stall / BEATS)
    finally:
        over.set()
        faulthandler.cancel_dump_traceback_later()
        faulthandler.disable()


def _warn_halfway(loop_thread: int, stall: float, beat: threading.Event, over: threading.Event) -> None:
    """Logs where the loop is stuck, while there is still time for the line to be written."""
    missed = 0
    while not over.wait(stall / BEATS):
        missed = 0 if beat.is_set() else missed + 1
        beat.clear()
        if missed == BEATS // 2:
            frames = itertools.islice(traceback.walk_stack(sys._current_frames()[loop_thread]), FRAMES_SHOWN)
            places = [f'"{each.f_code.co_filename}", line {line} in {each.f_code.co_name}' for each, line in frames]
            where = ", called from ".join(places)
            logger.critical(
                "The process is stuck, and will be ended once that has lasted {:g} s. It is stuck at {}", stall, where
            )
