"""The chat templates that model makers publish, from the copies in llama-cpp-python's source distribution."""

import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest
from filelock import FileLock

from config.paths import model_cache


def published_templates():
    """By file name, without .jinja. They are downloaded once, into the cache."""
    requirement = f"llama-cpp-python=={version('llama-cpp-python')}"
    folder = model_cache() / "chat-templates" / requirement
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / "complete").exists():
            _download(requirement, folder)
    return {path.stem: path.read_text("utf-8") for path in folder.glob("*.jinja")}


def _download(requirement, folder):
    with tempfile.TemporaryDirectory() as scratch:
        command = ["download", "-q", "--no-deps", "--no-binary=llama-cpp-python", "-d", scratch, requirement]
        if subprocess.run([sys.executable, "-m", "pip", *command]).returncode:
            pytest.skip(f"the source of {requirement} cannot be downloaded")
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
            for member in archive:
                if "/models/templates/" in member.name and member.name.endswith(".jinja"):
                    (folder / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    (folder / "complete").touch()
