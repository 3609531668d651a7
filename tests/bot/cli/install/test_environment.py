"""What `bootstrap.py` installs for a command, with which tool, and in which order."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from bot.cli.install import environment, llama
from bot.cli.install.needs import Needs, needs_of
from bot.cli.install.packages import Installer, follow_uv, pip_settings, uv_variables
from bot.cli.install.places import ROOT, usual_home
from bot.cli.install.programs import Failed, Programs, Stopped
from config.paths import default_home
from config.shipped import starter_config

ON_OLLAMA = '[models.main]\n# backend = "llama.cpp"\nbackend = "openai"\n'


@pytest.mark.parametrize(
    ("arguments", "config", "wants_llama", "models_for"),
    [
        ("chat", None, True, "chat"),
        ("chat --as Sam", starter_config().encode("utf-16"), True, "chat"),
        ("chat --help", None, True, None),
        ("chat", ON_OLLAMA.encode(), False, None),
        ("recall --json", starter_config().encode(), True, None),
        ("run", None, True, None),
        ("run", starter_config().encode(), True, "run"),
        ("web", None, True, None),
        ("init", ON_OLLAMA.encode(), False, None),
        ("init --force", ON_OLLAMA.encode(), True, None),
        ("init --base-url=http://server/v1", None, False, None),
    ],
    ids=lambda value: "config" if isinstance(value, bytes) else None,
)
def test_a_command_gets_only_what_it_and_its_config_need(tmp_path, arguments, config, wants_llama, models_for):
    if config:
        (tmp_path / "coterie.toml").write_bytes(config)
    for home in (["--home", str(tmp_path)], [f"--home={tmp_path}"]):
        needs = needs_of([*home, *arguments.split()])
        assert (needs.llama, needs.models_for, needs.home) == (wants_llama, models_for, tmp_path)
        assert needs.is_first_chat == (arguments == "chat" and not config)


def test_the_default_home_is_the_one_that_coterie_uses(monkeypatch, tmp_path):
    assert usual_home() == default_home()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert usual_home() == default_home()


def test_the_set_up_needs_only_the_standard_library():
    code = "import bot.cli.install.checks, bot.cli.install.environment"
    assert subprocess.run([sys.executable, "-S", "-E", "-B", "-c", code], cwd=ROOT).returncode == 0


def test_uv_is_told_pips_settings_or_is_not_used(tmp_path):
    settings = pip_settings(
        f":env:.cert='/own.pem'\n:env:.find-links='{tmp_path} /not/there'\nglobal.cert='/old.pem'\nlist.format='json'\n"
        "install.extra-index-url='\\nhttp://one/simple\\nhttp://two/simple'\nglobal.index-url='http://own/simple'\n"
    )
    assert {
        "SSL_CERT_FILE": "/own.pem",
        "UV_INDEX_URL": "http://own/simple",
        "UV_EXTRA_INDEX_URL": "http://one/simple http://two/simple",
        "UV_FIND_LINKS": str(tmp_path),
    }.items() <= uv_variables(settings).items()
    assert uv_variables(settings | {"require-hashes": "true"}) is None


def test_a_small_download_that_ends_shows_how_far_a_large_one_has_come():
    reports = []
    follow = follow_uv(lambda done, total: reports.append((done // 2**20, total // 2**20)))
    for line in ("Resolved 2", "Downloading big (1.0GiB)", "Downloading a (24.0MiB)", "Downloaded a", "Downloaded big"):
        follow(line)
    assert reports == [(0, 1024), (0, 1048), (48, 1048), (1048, 1048)]


def test_pip_installs_what_uv_cannot(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "has-uv").touch()
    scripts = {
        "uv": "echo 'Downloading a (2.0MiB)'; echo ' Downloaded a'; exit 2",
        "python": f'echo "$@" > {tmp_path}/ran',
    }
    for name, script in scripts.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o700)
    reports = []
    Installer(Programs(), tmp_path, {}).install(tmp_path, ["a"], lambda *counts: reports.append(counts))
    assert reports == [(0, 2**21), (2**21, 2**21)]
    assert (tmp_path / "ran").read_text().startswith("-m pip install")


def test_stopping_ends_a_program_with_its_children():
    programs = Programs()
    with ThreadPoolExecutor() as pool, pytest.raises(Stopped):
        # The child holds the pipe open, so this returns only when it too has ended.
        pool.submit(
            programs.run, ["sh", "-c", "sleep 600 & echo up; wait"], "", follow=lambda _: programs.stop()
        ).result(60)
    with pytest.raises(Stopped):
        programs.run(["true"], "")


@pytest.fixture
def steps(monkeypatch, tmp_path):
    """The steps that a set-up takes. Its llama.cpp is ready only once the models have been fetched."""
    taken, fetched, wheel = [], threading.Event(), tmp_path / "llama.whl"

    class Noting:
        programs = None

        def install(self, folder, arguments, report=None):
            taken.extend({"-e": ["libraries"], str(wheel): ["wheel"]}.get(arguments[0], []))

    def get_wheel(*_):
        assert fetched.wait(60)
        wheel.touch()
        return wheel

    def get_models(programs, folder, needs, display, *options):
        taken.append(needs.server or ("fetch" if options else "convert"))
        fetched.set()
        return True

    monkeypatch.setattr(environment, "make_installer", lambda programs: Noting())
    monkeypatch.setattr(environment, "make_environment", lambda _, folder: folder.mkdir(parents=True, exist_ok=True))
    monkeypatch.setattr(environment, "_get_models", get_models)
    monkeypatch.setattr(llama, "get_wheel", get_wheel)
    monkeypatch.setattr(llama, "kept_wheel", lambda _: wheel if wheel.exists() else None)
    return taken


def test_the_model_is_fetched_while_llama_cpp_compiles_and_a_second_run_does_nothing(steps):
    for _ in range(2):
        environment.set_up("chat", needs_of(["chat"]))
    assert steps == ["libraries", "fetch", "wheel", "convert"]


def test_choosing_a_served_model_skips_llama_cpp_until_a_config_names_it(steps, monkeypatch):
    monkeypatch.setattr(environment, "offer_served_model", lambda: ("http://server/v1", "big"))
    environment.set_up("chat", needs_of(["chat"]))
    assert steps == ["libraries", ("http://server/v1", "big")]
    environment.set_up("chat", Needs(models_for="chat"))
    assert steps[2:] == ["fetch", "wheel", "convert"]


def test_without_llama_cpp_a_chat_stops_and_init_goes_on(steps, monkeypatch, capsys):
    def fail(*_):
        raise Failed("error: no such header\nIt did not compile.")

    monkeypatch.setattr(llama, "get_wheel", fail)
    with pytest.raises(SystemExit, match=r"no such header\n\[setup\] It did not compile"):
        environment.set_up("chat", replace(needs_of(["chat"]), is_first_chat=False))
    environment.set_up("chat", needs_of(["init"]))
    assert "Going on without local models" in capsys.readouterr().err
