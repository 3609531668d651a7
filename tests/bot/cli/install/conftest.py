import sys
from pathlib import Path

import pytest

from bot.cli.install.packages import Installer
from bot.cli.install.programs import Programs


@pytest.fixture(autouse=True)
def a_newcomer(monkeypatch, tmp_path):
    for name in ("CMAKE_ARGS", "COTERIE_EXTRAS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("COTERIE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("COTERIE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("COTERIE_LLAMA_WHEELS", "")
    monkeypatch.setenv("COTERIE_MODEL_SERVERS", "")


@pytest.fixture
def installer():
    return Installer(Programs(), Path(sys.prefix), {})
