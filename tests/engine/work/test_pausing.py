import asyncio
from types import SimpleNamespace

import pytest

from engine.work.pausing import pause_when_busy
from engine.work.tasks import running


@pytest.mark.parametrize("most_seconds", [None, 0.05], ids=["the replies end", "they never end"])
async def test_a_child_is_held_until_the_replies_end_or_its_turn_comes(most_seconds):
    told, replies = asyncio.Queue(), ["one"]
    child = SimpleNamespace(pid=1, call=lambda method, held: told.put(held))
    async with asyncio.timeout(10), running(pause_when_busy(child, lambda: bool(replies), most_seconds)):
        assert await told.get() is True
        if not most_seconds:
            replies.clear()
        assert await told.get() is False
