from engine.ports import Store
from lifecycle.narration import narrate
from lifecycle.runtime import Runtime


async def write(runtime: Runtime, store: Store) -> None:
    """The one writer. Whatever gathers during a commit goes into the next; a failed commit ends the process."""
    core = runtime.core
    while True:
        await runtime.to_write.until(lambda: core.journal.pending.rows)
        batch = core.journal.take(runtime.now())
        await store.commit(batch)
        core.committed(batch, runtime.now())
        for news in batch.news:
            narrate(news)
        runtime.pump()
        runtime.written.ring()
