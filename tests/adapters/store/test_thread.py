import threading

import pytest
import trio
import trio.lowlevel

from pm_engine.adapters.store.thread import StoreThread


@pytest.mark.parametrize("meanwhile", [None, lambda: None])
async def test_the_loop_goes_on_while_the_disk_hangs_and_a_cancel_waits_for_the_work(meanwhile):
    disk_answers, results = threading.Event(), []

    async def commit():
        results.append(await StoreThread()(lambda: disk_answers.wait(60), meanwhile))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(commit)
        await trio.sleep(0.02)
        nursery.cancel_scope.cancel()
        disk_answers.set()
    assert results == [True]


async def test_what_is_done_meanwhile_runs_during_the_work_and_an_error_comes_back():
    prepared, thread = threading.Event(), StoreThread()
    assert await thread(lambda: prepared.wait(60), prepared.set)
    with pytest.raises(ZeroDivisionError):
        await thread(lambda: 1 / 0, prepared.set)


async def test_commits_that_follow_each_other_leave_other_tasks_their_turns(nursery):
    thread, turns = StoreThread(), []

    async def take_turns():
        while True:
            turns.append(None)
            await trio.lowlevel.checkpoint()

    nursery.start_soon(take_turns)
    seen = [await thread(lambda: len(turns), lambda: None) for _ in range(60)]
    assert len(set(seen)) >= 12
