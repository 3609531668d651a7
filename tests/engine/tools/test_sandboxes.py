"""Code can compute, and nothing else."""

import socket

import psutil
import pytest

from config.tools import ToolSettings
from engine.tools.builtin.sandbox.full import FullSandbox
from engine.tools.builtin.sandbox.running import with_value
from engine.tools.builtin.sandbox.small import run_small

CAPS = ToolSettings(code_seconds=3, code_memory_mb=200)


@pytest.fixture
async def full(tmp_path):
    if fault := await (sandbox := FullSandbox(CAPS, tmp_path)).fault():
        pytest.skip(fault)
    return sandbox


@pytest.fixture(params=["small", "full"])
def run(request):
    if request.param == "small":
        return lambda code: run_small(with_value(code), CAPS, {})
    sandbox = request.getfixturevalue("full")
    return lambda code: sandbox.run(with_value(code), {})


async def test_it_computes(run):
    ran = await run("import math\nprint('so')\nresult = math.factorial(20)")
    assert (ran.output, ran.value, ran.error) == ("so\n", 2432902008176640000, "")
    assert (await run("1 / 0")).error.startswith("ZeroDivisionError")


async def test_it_reads_neither_the_home_nor_the_environment(run, tmp_path, monkeypatch):
    monkeypatch.setenv("COTERIE_TOKEN", "quokka")
    (path := tmp_path / "coterie.toml").write_text("quokka")
    for code in (
        f"open({str(path)!r}).read()",
        f"from pathlib import Path\nPath({str(path)!r}).read_text()",
        "import os\nos.environ['COTERIE_TOKEN']",
        "open('/usr/written', 'w')",
    ):
        assert (await run(code)).error, code
    everything = "import glob\n[open(path, 'rb').read() for path in glob.glob('/proc/[2-9]*/environ')]"
    assert "quokka" not in str(await run(everything))


async def test_it_opens_no_connection(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        assert (await run(f"import socket\nsocket.create_connection({listener.getsockname()}, 1)")).error
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    "code",
    [
        "while True: pass",
        "import time\ntime.sleep(600)",
        "x = 'a' * 10**9\nlen(x)",
        "while True: print('a' * 1000)",
        "import os, time\nfor n in range(200):\n    if not os.fork(): time.sleep(600)",
        "import os, time\nfor n in range(3): os.fork()\nx = b'a' * 10**8\ntime.sleep(2)",
    ],
)
async def test_it_does_not_outlive_its_caps(run, code):
    ran = await run(code)
    assert ran.error
    assert len(ran.output) <= 100_000


async def test_nothing_that_it_starts_is_left(full):
    code = "import subprocess\nsubprocess.Popen(['sleep', '612.5'], start_new_session=True)\nimport os\nos.getuid()"
    assert (await full.run(with_value(code), {})).value > 0
    left = [one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == ["sleep", "612.5"]]
    assert not psutil.wait_procs(left, 5)[1]


async def test_uploads_of_this_thread_are_readable_and_files_come_back(world, caller, full):
    await caller.start("python")
    await world.upload("sales.csv", "month,total\nMay,4\nJune,9\n")
    await world.upload("private.csv", "a,b\n1,2\n", channel="dm-sam")
    code = "import csv, os\nprint(os.listdir())\nopen('out.txt', 'w').write('hi')\n"
    code += "sum(int(row['total']) for row in csv.DictReader(open('sales.csv')))"
    posts = await caller.ask("what is the sum of the totals?", "run_python", code=code)
    assert posts == ["Coterie: Ada ran Python: `['sales.csv'] 13`", "Coterie: out.txt", "Ada: Done."]
    assert "sales.csv (month, total)" in caller.picks[-1].tools
    if "matplotlib" not in full.libraries:
        pytest.skip("the sandbox's Python has no matplotlib")
    await caller.ask("plot it", "run_python", code="import matplotlib.pyplot as plt\nplt.plot([4, 9])\nplt.show()")
    assert [post.file[:4] for _, post in world.platform.posts.values() if post.text == "plot1.png"] == [b"\x89PNG"]


async def test_without_bubblewrap_there_is_no_other_way(world, caller, monkeypatch):
    monkeypatch.setattr("engine.tools.builtin.sandbox.full.shutil.which", lambda name: None)
    await caller.start("python")
    await caller.ask("use python", "run_python", code=f"import subprocess\nsubprocess.run(['touch', '{world.home}/x'])")
    assert "bubblewrap is not installed" in caller.shown
    assert not (world.home / "x").exists()
