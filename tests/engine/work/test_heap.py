import asyncio
import platform

import psutil
import pytest

from engine.work.heap import keep_trimming
from engine.work.tasks import running


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is trimmed")
async def test_memory_freed_between_living_blocks_goes_back_to_the_system():
    blocks = [b"x" * 100_000 for _ in range(2000)]
    del blocks[::2]
    process = psutil.Process()
    held = process.memory_info().rss
    async with running(keep_trimming(0.01)):
        for _ in range(500):
            if (given_back := held - process.memory_info().rss) > 70e6:
                break
            await asyncio.sleep(0.01)
    assert given_back > 70e6
