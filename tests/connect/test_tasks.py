import asyncio

from streamtable.connect.tasks import Turn, call


async def test_a_loop_that_never_waits_still_lets_other_tasks_run():
    other, turn = asyncio.create_task(asyncio.sleep(0)), Turn()
    while not other.done():
        await turn.yield_if_over()


async def test_a_function_may_be_plain_or_async():
    assert [await call(abs, -1), await call(asyncio.sleep, 0, 2)] == [1, 2]
