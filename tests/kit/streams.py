"""Streams without threads, for Trio's mock clock: `rig.engine(strategy, ports=streams_on_the_loop)`."""

from contextlib import closing

import attrs
import trio

from pm_engine.lifecycle.input_context import failure_of


@attrs.frozen
class Pause:
    """A source yields this where a real one would block. It is no value."""

    seconds: float


async def read_on_the_loop(source, put, threads):
    try:
        with closing(source()) as values:
            for value in values:
                if isinstance(value, Pause):
                    await trio.sleep(value.seconds)
                else:
                    put(value)
    except Exception as error:
        return failure_of(error)
    return ""


def streams_on_the_loop(ports):
    return attrs.evolve(ports, read_source=read_on_the_loop)
