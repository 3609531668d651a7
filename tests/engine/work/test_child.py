from contextlib import aclosing

import pytest

from engine.work.child import Caps, Child, ChildError
from tests.support.command_line import ROOT


@pytest.fixture
async def child(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    caps = Caps(call_seconds=4, cancel_seconds=1, memory_bytes=2**30)
    async with aclosing(Child("The worker", "tests.support.workers:Worker", caps=caps)) as child:
        yield child


@pytest.mark.parametrize(
    ("method", "arguments", "message", "restarts"),
    [
        ("crash", {}, "The worker stopped unexpectedly", True),
        ("wait", {"obey": False}, "took more than 4 seconds", True),
        ("refuse", {}, "^No, and here is why.$", False),
        ("bug", {}, "^The worker failed unexpectedly. The log has the details.$", False),
        ("hoard", {}, "not enough memory", False),
    ],
)
async def test_a_failure_costs_one_call(child, method, arguments, message, restarts):
    before = await child.call("pid")
    with pytest.raises(ChildError, match=message):
        await child.call(method, **arguments)
    assert (await child.call("pid") != before) == restarts


@pytest.mark.parametrize("obey", [True, False])
async def test_a_cancel_is_obeyed_or_enforced(child, obey):
    async with aclosing(child.stream("wait", obey=obey)) as items:
        assert await anext(items) == "started"
        before = await child.call("pid")
    assert (await child.call("pid") == before) == obey


async def test_a_library_or_program_that_reads_standard_input_finds_it_empty_and_does_not_wait(child):
    assert await child.call("read_input") == ["", "", 0]
