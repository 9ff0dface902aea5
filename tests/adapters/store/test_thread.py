import threading

import pytest
import trio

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
