"""Full Python under bubblewrap: no network, no home, none of Coterie's environment, and not as root."""

import asyncio
import base64
import json
import os
import shutil
import subprocess
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil

from config.tools import ToolSettings
from engine.chat.gateway import File
from engine.documents.uploads import plain_file_name
from engine.tools.builtin.sandbox.running import OUTPUT_BYTES, RunResult
from engine.tools.tool import FILE_BYTES
from engine.work.tasks import running

_NOBODY = 65534
_PROCESSES = 32
_FILES = 4
_DISK_BYTES = 50 * 10**6
_AT_ONCE = 2
_SYSTEM = "/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/fonts", "/etc/matplotlibrc", "/etc/ld.so.cache"
_ENVIRONMENT = {
    "PATH": "/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8", "MPLBACKEND": "Agg", "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore",
}  # fmt: skip
_LIBRARIES = "[name for name in ('numpy', 'pandas', 'matplotlib', 'scipy', 'sympy') if find_spec(name)]"


def _install_folders(python: str) -> list[str]:
    """Return the folders that an interpreter is installed in: its `sys.prefix` and `sys.base_prefix`."""
    asked = [python, "-I", "-c", "import sys; print(sys.prefix, sys.base_prefix, sep='\\n')"]
    return subprocess.run(asked, capture_output=True, text=True, check=True, timeout=20).stdout.splitlines()


class FullSandbox:
    """Runs code in a real Python interpreter under bubblewrap."""

    def __init__(self, settings: ToolSettings, home: Path) -> None:
        self._settings, self._home = settings, home.resolve()
        self._python, self._folders = "", list[str]()
        self._fault: str | None = None
        self.libraries: list[str] = []
        self._probing, self._places = asyncio.Lock(), asyncio.Semaphore(_AT_ONCE)

    async def fault(self) -> str:
        """Return why this sandbox cannot be used, or an empty string if it can. The first call tries it out."""
        async with self._probing:
            if self._fault is None:
                self._fault = await self._probe()
        return self._fault

    async def _probe(self) -> str:
        if sys.platform != "linux" or not shutil.which("bwrap"):
            return "bubblewrap is not installed"
        chosen = self._settings.python
        for python in [str(self._home / chosen)] if chosen else [sys.executable, "/usr/bin/python3"]:
            with suppress(OSError, subprocess.SubprocessError):
                self._python, self._folders = python, await asyncio.to_thread(_install_folders, python)
                ran = await self.run(f"from importlib.util import find_spec\n_value = {_LIBRARIES}", {}, 20)
                if isinstance(ran.value, list):
                    self.libraries = ran.value
                    return ""
        return "bubblewrap cannot start Python here: it needs version 0.8, user namespaces, and a readable tools.python"

    def _command(self, uploads: Mapping[str, int]) -> list[str]:
        command = ["bwrap", "--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent", "--new-session"]
        command += ["--cap-drop", "ALL", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
        for folder in ("/tmp", "/data"):
            command += ["--size", str(_DISK_BYTES), "--tmpfs", folder]
        for folder in dict.fromkeys([*_SYSTEM, *self._folders]):
            command += ["--ro-bind-try", folder, folder]
            with suppress(ValueError):  # a home inside it
                inside = str(folder / self._home.relative_to(Path(folder).resolve()))
                command += ["--tmpfs", inside, "--remount-ro", inside]
        for name, descriptor in uploads.items():
            command += ["--ro-bind-data", str(descriptor), f"/data/{name}"]
        program = Path(__file__).with_name("inside.py").read_text("utf-8")
        return [*command, "--remount-ro", "/", "--remount-ro", "/dev", "--chdir", "/data", self._python, "-c", program]

    async def run(self, code: str, uploads: Mapping[str, Path], seconds: float | None = None) -> RunResult:
        """Run code with the uploads as read-only files in its folder, within the time and memory limits."""
        seconds, memory = seconds or self._settings.code_seconds, self._settings.code_memory_mb * 10**6
        limits = {"RLIMIT_AS": memory, "RLIMIT_NPROC": _PROCESSES, "RLIMIT_FSIZE": FILE_BYTES, "RLIMIT_NOFILE": 64}
        order = {
            "code": code,
            "limits": limits,
            "files": _FILES,
            "file_bytes": FILE_BYTES,
            "output_bytes": OUTPUT_BYTES,
        }
        user: dict[str, Any] = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        async with self._places:
            with ExitStack() as stack:
                opened = {name: stack.enter_context(path.open("rb")).fileno() for name, path in uploads.items()}
                program, *arguments = self._command(opened)
                process = await asyncio.create_subprocess_exec(
                    shutil.which(program) or program, *arguments, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, cwd="/",
                    env=_ENVIRONMENT, pass_fds=[*opened.values()], start_new_session=True, **user,
                )  # fmt: skip
            try:
                async with asyncio.timeout(seconds), running(_watch_memory(process, memory)):
                    return _parse_report(await _exchange(process, json.dumps(order).encode()))
            except TimeoutError:
                return RunResult("", error=f"It took more than {seconds:g} seconds, and was stopped.")
            finally:
                with suppress(ProcessLookupError):
                    process.kill()  # and with it, all in its namespace
                await process.communicate()


async def _exchange(process: Process, order: bytes) -> bytes:
    assert process.stdin
    assert process.stdout
    process.stdin.write(order)
    process.stdin.close()
    data = bytearray()
    while len(data) < 2 * FILE_BYTES and (chunk := await process.stdout.read(2**16)):
        data += chunk
    return bytes(data)


async def _watch_memory(process: Process, most: int) -> None:
    """Kill the sandbox if its processes together use too much memory. The kernel limits each only separately."""
    while True:
        await asyncio.sleep(0.1)
        with suppress(psutil.Error, ProcessLookupError):
            if sum(child.memory_info().rss for child in psutil.Process(process.pid).children(recursive=True)) > most:
                process.kill()


def _parse_report(data: bytes) -> RunResult:
    """Parse the sandbox's report. It is untrusted, since the code itself may have written it."""
    try:
        told = json.loads(data)
        files = [
            File(plain_file_name(name).replace("/", "_").replace("@", "_"), base64.b64decode(packed))
            for name, packed in [*told["files"].items()][:_FILES]
        ]
        return RunResult(str(told["output"]), told["value"], str(told["error"]), [file for file in files if file.data])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return RunResult("", error="It crashed, or passed its memory limit.")
