import asyncio

import pytest

from engine.work.priority_lock import Interrupted, Priority, PriorityLock


async def visit(gate, priority, name, log, leave=None):
    try:
        async with gate.enter(priority):
            log.append(name)
            if leave:
                await leave.wait()
    except Interrupted:
        log.append(f"{name} interrupted")


async def started(*visits):
    tasks = [asyncio.create_task(one) for one in visits]
    await asyncio.sleep(0.01)
    return tasks


async def test_it_serves_the_urgent_first_and_survives_a_cancelled_waiter():
    gate, log = PriorityLock(), []
    async with gate.enter(Priority.REPLY):
        wanted = [
            (Priority.BACKGROUND, "later"),
            (Priority.REPLY, "gone"),
            (Priority.REPLY, "a"),
            (Priority.REPLY, "b"),
        ]
        tasks = await started(*(visit(gate, priority, name, log) for priority, name in wanted))
        assert gate.ahead == 4
        tasks[1].cancel()
    await asyncio.wait(tasks)
    assert (log, gate.ahead) == (["a", "b", "later"], 0)


@pytest.mark.parametrize(
    ("places", "one_machine", "interrupted"), [(2, True, 2), (3, True, 2), (2, False, 1), (3, False, 0)]
)
async def test_a_reply_interrupts_what_shares_its_processor_or_holds_its_place(places, one_machine, interrupted):
    gate, log, leave = PriorityLock(places, one_machine=one_machine), [], asyncio.Event()
    tasks = await started(*(visit(gate, Priority.BACKGROUND, name, log, leave) for name in "ab"))
    assert gate.ahead == 0
    tasks += await started(visit(gate, Priority.REPLY, "reply", log, leave))
    assert ("reply" in log, sum("interrupted" in entry for entry in log)) == (True, interrupted)
    tasks += await started(visit(gate, Priority.BACKGROUND, "c", log))
    assert "c" not in log
    leave.set()
    await asyncio.wait(tasks)
    assert log[-1] == "c"


async def test_a_timeout_or_cancel_of_the_work_itself_is_no_interruption():
    gate = PriorityLock()
    with pytest.raises(TimeoutError):
        async with gate.enter(Priority.BACKGROUND), asyncio.timeout(0):
            await asyncio.Future()
    [task] = await started(visit(gate, Priority.BACKGROUND, "a", [], asyncio.Event()))
    task.cancel()
    await asyncio.wait([task])
    assert (task.cancelled(), gate.count(Priority.BACKGROUND)) == (True, 0)
