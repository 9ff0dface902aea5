"""Marks which hook is running, in memory that outlives the process, so that a crash or hang names its strategy.

The mark is written before each call, because a process that is stuck in C code or has been killed cannot be asked. Its
first byte numbers the hook. The rest is the strategy's fingerprint, its name and the event, separated by zero bytes.
"""

from pm_engine.engine.records.deaths import RunningHook

MARK_BYTES = 256
CONSTRUCTOR = "its constructor"
SELECT = "select"
# Indexed by a mark's first byte; 0 means that nothing is running. The next run reads the mark, so names are only added.
_HOOK_NAMES = (
    "", CONSTRUCTOR, "on_position", "on_order", "on_closure", "on_tick", "on_trade", "on_market", "on_timer",
    "on_input", SELECT, "on_operation",
)  # fmt: skip
HOOK_NUMBERS = {name: number for number, name in enumerate(_HOOK_NAMES)}


def blank_mark() -> memoryview:
    return memoryview(bytearray(MARK_BYTES))


def mark_of(fingerprint: str, strategy: str, event: str) -> bytes:
    """All of an instance's mark but the first byte, which it sets for each call."""
    mark = f"\0{fingerprint}\0{strategy}\0{event}".encode(errors="replace")
    return mark[:MARK_BYTES].ljust(MARK_BYTES, b"\0")


def read_mark(mark: bytes) -> RunningHook | None:
    if not 0 < mark[0] < len(_HOOK_NAMES):
        return None
    fields = mark[1:].decode(errors="ignore").split("\0")
    fingerprint, strategy, event = [*fields, "", ""][:3]  # a long name may have cut off the fields after it
    return RunningHook(_HOOK_NAMES[mark[0]], fingerprint, strategy, event)
