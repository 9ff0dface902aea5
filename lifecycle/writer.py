from engine.ports import Store
from lifecycle.narration import narrate
from lifecycle.runtime import Runtime


async def write(runtime: Runtime, store: Store) -> None:
    """The one writer. Whatever gathers during a commit goes into the next; a failed commit ends the process."""
    while True:
        await store.commit(batch := await runtime.next_batch())
        runtime.batch_stored(batch)
        for news in batch.news:
            narrate(news)
        runtime.pump()
        runtime.written.ring()
