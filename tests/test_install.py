"""Installing as a user does, into clean environments outside the checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.command_line import ROOT


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_wheel(source):
    run(sys.executable, "-m", "build", "--outdir", source / "dist", source)
    return next((source / "dist").glob("*.whl"))


def from_git(source):
    run("git", "init", "-q", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-qm", "Test", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [from_wheel, from_git])
def test_the_base_install_holds_a_chat_without_torch_or_a_compiler(package, tmp_path, model_server):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "dist", "__pycache__"))
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "env" / "bin" / "python"]
    run(*pip, "install", "--no-compile", package(source))
    shutil.rmtree(source)
    installed = {entry["name"].lower().replace("_", "-") for entry in json.loads(run(*pip, "list", "--format=json"))}
    assert installed.isdisjoint({"torch", "llama-cpp-python"})
    # Whatever pip compiles here is tagged for this machine alone; published wheels never are.
    wheels = list((tmp_path / "env").glob("lib/*/site-packages/*.dist-info/WHEEL"))
    assert wheels
    assert not [wheel.parent.name for wheel in wheels if "-linux_" in wheel.read_text()]

    coterie = [tmp_path / "env" / "bin" / "coterie", "--home", tmp_path / "home", "chat"]
    (tmp_path / "config").mkdir()
    (tmp_path / "config" / "__init__.py").write_text("raise SystemExit('the working directory was imported')")
    first = subprocess.run(coterie, input="", capture_output=True, text=True, cwd=tmp_path)
    assert 'set backend = "openai"' in first.stderr
    (tmp_path / "home" / "coterie.toml").write_text(model_server.config())
    chat = subprocess.run(coterie, input="Hello\n", capture_output=True, text=True, cwd=tmp_path)
    assert chat.stdout == "Ada: Noted.\n"
    assert "keywords alone" not in chat.stderr
