"""Getting an environment ready: llama.cpp in one lane, and the libraries and then the model in the other."""

import hashlib
import json
import signal
import sqlite3
import sys
import tomllib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from bot.cli.install import llama
from bot.cli.install.display import Display, say
from bot.cli.install.needs import Needs
from bot.cli.install.packages import Installer, make_environment, make_installer
from bot.cli.install.places import ROOT, bytecode_variables, cache_folder, environment_folder, program
from bot.cli.install.programs import Failed, Programs
from bot.cli.setup.offer import offer_served_model
from engine.work.progress import Progress

_LANE = "coterie"
_INSTALLING = "Installing the libraries"


def _llama_extra() -> tuple[str, list[str]]:
    """Return the requirement for the binding, and the extra's other requirements."""
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]["llama"]
    binding = next(name for name in extra if name.startswith("llama-cpp-python"))
    return binding, [name for name in extra if name != binding]


def _project(needs: Needs) -> str:
    return f"{ROOT}[{','.join(needs.extras)}]" if needs.extras else str(ROOT)


def _libraries(needs: Needs) -> str:
    return f"{_project(needs)}\n{hashlib.sha256((ROOT / 'pyproject.toml').read_bytes()).hexdigest()}"


def _says(stamp: Path, wanted: object) -> bool:
    return stamp.exists() and stamp.read_text("utf-8") == str(wanted)


def set_up(name: str, needs: Needs) -> Path:
    """Return an environment that runs this checkout, installing only when something has changed, or exit."""
    if _is_ready(environment := environment_folder(name), needs):
        return environment
    if needs.is_first_chat and (server := offer_served_model()):
        needs = replace(needs, server=server, llama=False, models_for=None)
    try:
        _prepare(environment, needs)
    except (Failed, OSError) as error:
        output, newline, advice = str(error).rpartition("\n")
        sys.exit(f"{output}{newline}[setup] {advice}")
    return environment


def _is_ready(environment: Path, needs: Needs) -> bool:
    return _says(environment / "installed", _libraries(needs)) and (
        not needs.llama or _says(environment / "installed-llama", llama.kept_wheel(_llama_extra()[0]))
    )


def _prepare(environment: Path, needs: Needs) -> None:
    """Install what the environment lacks and get the models, side by side. Raises `Failed`."""
    programs, display = Programs(), Display()
    display.later = "the model" if needs.models_for else ""
    with _alone(), _ended_like_ctrl_c(), display.showing(), ThreadPoolExecutor(4) as pool:
        try:
            display.say(f"Setting up {environment}. If you stop this, the next run goes on from there.")
            installer = pool.submit(make_installer, programs)
            wheel = pool.submit(_wheel, installer, needs, display)
            rest = pool.submit(_install_and_fetch, programs, installer, environment, needs, display)
            lanes: list[Future[Any]] = [wheel, rest]
            for lane in as_completed(lanes):  # so that either one's failure ends the other
                lane.result()
            if built := wheel.result():
                pool.submit(_finish, installer.result(), environment, built, needs, rest.result(), display).result()
        finally:
            programs.stop()


def _wheel(installer: Future[Installer], needs: Needs, display: Display) -> Path | None:
    if not needs.llama:
        return None
    try:
        wheel = llama.get_wheel(installer.result(), _llama_extra()[0], display)
    except Failed as error:
        if not needs.can_lack_llama:
            raise
        display.say(f"{error}\nGoing on without local models.")
        return None
    display.finish(llama.LANE)
    return wheel


def _install_and_fetch(
    programs: Programs, installer: Future[Installer], environment: Path, needs: Needs, display: Display
) -> bool:
    """Return True if the models have been fetched."""

    def report(done: int, total: int) -> None:
        display.report(_LANE, Progress(_INSTALLING, done, total, "B"))

    if not _says(stamp := environment / "installed", _libraries(needs)):
        report(0, 0)
        make_environment(programs, environment)
        # The llama extra's other libraries are small, and converting needs them before llama.cpp is there.
        installer.result().install(environment, ["-e", _project(needs), *_llama_extra()[1]], report)
        stamp.write_text(_libraries(needs), "utf-8")
        display.finish(_LANE)
    return _get_models(programs, environment, needs, display, "--ahead")


def _finish(
    installer: Installer, environment: Path, wheel: Path, needs: Needs, fetched: bool, display: Display
) -> None:
    if not _says(stamp := environment / "installed-llama", wheel):
        stamp.unlink(missing_ok=True)
        # Forced, because a build with other CMAKE_ARGS has the same version. Then come the libraries that it needs.
        installer.install(environment, ["--force-reinstall", "--no-deps", str(wheel)])
        installer.install(environment, [str(wheel)])
        stamp.write_text(str(wheel), "utf-8")
    if fetched and display.later:
        _get_models(installer.programs, environment, needs, display)


def _get_models(programs: Programs, environment: Path, needs: Needs, display: Display, *options: str) -> bool:
    """Have the installed Coterie write a first config and get its models, and return True if it did."""
    if not (needs.models_for or needs.server):
        return False

    def follow(line: str) -> None:
        if not line.startswith('{"task"'):  # a library's warning
            return
        fields = json.loads(line)
        display.later = fields.pop("later")
        if (progress := Progress(**fields)).total:
            display.report(_LANE, progress)
        elif progress.task:
            display.say(progress.task)

    command = [program(environment, "python"), "-P", "-m", "bot.cli.setup.ahead", needs.models_for or "chat", *options]
    command += [f"--home={needs.home}"] if needs.home else []
    command += ["--server", *needs.server] if needs.server else []
    try:
        programs.run(command, "", follow=follow, variables=bytecode_variables())
    except Failed:
        if needs.server:
            raise
        # The command itself tries again, and says what is wrong.
        display.later = ""
        display.finish(_LANE, succeeded=False)
        return False
    display.finish(_LANE)
    return True


@contextmanager
def _alone() -> Iterator[None]:
    """Wait for any other set-up in this cache. SQLite's is the only file lock that every Python has."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(cache_folder() / "setup.lock", timeout=0.5, isolation_level=None)) as lock:
        has_waited = False
        while True:
            try:
                lock.execute("BEGIN EXCLUSIVE")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise Failed(f"{cache_folder()} cannot be used ({error}). Set COTERIE_CACHE to another.") from None
                if not has_waited:
                    say("Waiting for another bootstrap.py that is setting up.")
                has_waited = True
        yield


@contextmanager
def _ended_like_ctrl_c() -> Iterator[None]:
    """Make a kill or a closed terminal stop the programs too, which are in process groups of their own."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]  # nohup ignores one
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
