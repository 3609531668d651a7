"""Installing as a user does, into clean environments outside the checkout."""

import shutil
import subprocess
import sys
from zipfile import ZipFile

import pytest

from benchmarks.synapse import free_port
from bot.cli.install.packages import make_installer
from bot.cli.install.programs import Programs
from config.shipped import starter_config
from tests.support.command_line import ROOT
from tests.support.dashboard import client_at

PACKAGES = "bot/", "commands/", "config/", "engine/"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def packaged(paths):
    return {path for path in paths if path.startswith(PACKAGES)}


@pytest.fixture
def source(tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "dist", "__pycache__"))
    run("git", "init", "-q", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-qm", "Test", cwd=source)
    return source


def test_a_wheel_built_from_the_source_archive_has_every_file_of_the_packages(source):
    files = packaged(run("git", "ls-files", cwd=source).splitlines())
    run(sys.executable, "-m", "build", "--outdir", source / "dist", source)
    with ZipFile(next((source / "dist").glob("*.whl"))) as wheel:
        assert packaged(wheel.namelist()) == files
    assert "config/agents/ada.toml" in files


@pytest.mark.long
async def test_the_base_install_holds_a_chat_and_serves_the_dashboard_without_torch_or_a_compiler(
    source, tmp_path, model_server, monkeypatch
):
    monkeypatch.setenv("COTERIE_MODEL_SERVERS", model_server.url)
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    make_installer(Programs()).install(tmp_path / "env", [f"git+{source.as_uri()}"])
    shutil.rmtree(source)
    wheels = list((tmp_path / "env").glob("lib/*/site-packages/*.dist-info/WHEEL"))
    installed = {wheel.parent.name.partition("-")[0].lower() for wheel in wheels}
    assert installed & {"coterie", "torch", "llama_cpp_python"} == {"coterie"}
    # Whatever is compiled here is tagged for this machine alone; published wheels never are.
    assert not [wheel.parent.name for wheel in wheels if "-linux_" in wheel.read_text()]

    coterie = [tmp_path / "env" / "bin" / "coterie", "--home", tmp_path / "home", "chat"]
    (tmp_path / "config").mkdir()
    (tmp_path / "config" / "__init__.py").write_text("raise SystemExit('the working directory was imported')")
    first = subprocess.run(coterie, input="", capture_output=True, text=True, cwd=tmp_path)
    assert 'set backend = "openai"' in first.stderr
    assert "already has scripted" in first.stderr
    (tmp_path / "home" / "coterie.toml").write_text(model_server.config())
    chat = subprocess.run(coterie, input="Hello\n", capture_output=True, text=True, cwd=tmp_path)
    assert chat.stdout == "Ada: Noted.\n"
    assert "keywords alone" not in chat.stderr

    (home := tmp_path / "new").mkdir()
    (home / "coterie.toml").write_text(f"{starter_config()}\n[dashboard]\nport = {free_port()}\n")
    model_server.pages["/v1/models"] = {"data": [{"id": "scripted"}]}
    with subprocess.Popen([coterie[0], "--home", home, "web"], stdout=subprocess.PIPE, text=True, cwd=tmp_path) as web:
        try:
            async with client_at([web.stdout.readline() for _ in range(2)][1].strip()) as client:
                assert (await client.get("/static/chat.js"))[0] == 200
                assert (await client.post("/setup/model", {"choice": f"{model_server.url} scripted"}))[0] == 200
                async with client.session.get("/chat/1/events") as events:
                    await client.post("/chat/1", {"message": "Hello"})
                    await events.content.readuntil(b'"kind": "post"')
                assert ["Noted." in (await client.get("/chat/1"))[1], "Tokens a day" in (await client.get("/"))[1]] == [
                    True
                ] * 2
        finally:
            web.terminate()
