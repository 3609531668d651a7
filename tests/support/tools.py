"""A scripted model that calls tools, and the real programs that tools talk to."""

import json
import shutil
import socket
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager

import pytest

from benchmarks.synapse import free_port
from tests.support.world import CONFIG


class Caller:
    """Takes over the world's model. `calls` are picked in order, and then none."""

    def __init__(self, world):
        self.world, self.calls, self.picks = world, [], []
        world.model.fallback = self._answer

    async def start(self, *tools, more=""):
        await self.world.start(CONFIG.replace("[agents.basil]", f"tools = {json.dumps(tools)}\n[agents.basil]") + more)

    def _answer(self, request):
        if not request.tools:
            return "Done."
        self.picks.append(request)
        return json.dumps(dict(zip(("name", "arguments"), self.calls.pop(0), strict=True))) if self.calls else "none"

    @property
    def offered(self):
        return [tool["function"]["name"] for tool in json.loads(self.picks[-1].tools)]

    @property
    def shown(self):
        """What the last reply's prompt had from tools."""
        return self.world.model.prompts[-1].partition("## What your tools gave")[2].partition("## Message for")[0]

    async def ask(self, text, tool, /, who="Sam", channel="hall", **arguments):
        self.calls.insert(0, (tool, arguments))
        return await self.world.say(f"Ada, {text}", who, channel)


@contextmanager
def run_searx(folder, rows):
    """Debian's, with an engine that searches these rows of title, address and text."""
    if not shutil.which("searx-run"):
        pytest.skip("searx is not installed")
    with closing(sqlite3.connect(folder / "pages.db")) as db, db:
        db.execute("CREATE TABLE pages (title, url, content)")
        db.executemany("INSERT INTO pages VALUES (?, ?, ?)", rows)
    engine = {"name": "pages", "engine": "sqlite", "shortcut": "p", "database": str(folder / "pages.db")}
    engine["query_str"] = "SELECT * FROM pages WHERE instr(lower(:query), lower(title))"
    server = {"port": (port := free_port()), "bind_address": "127.0.0.1", "secret_key": "test", "base_url": False}
    settings = {
        "general": {"debug": False, "instance_name": "test"}, "server": server, "engines": [engine], "brand": {},
        "search": {"safe_search": 0, "autocomplete": "", "default_lang": "", "ban_time_on_fail": 0},
        "ui": {"static_path": "/usr/share/python3-searx/static", "templates_path": "/usr/share/python3-searx/templates",
               "default_theme": "oscar", "default_locale": ""},
        "outgoing": {"request_timeout": 10}, "locales": {"en": "English"},
        "doi_resolvers": {"none": "http://127.0.0.1/"}, "default_doi_resolver": "none",
    }  # fmt: skip
    (folder / "settings.yml").write_text(json.dumps(settings))
    variables = {"SEARX_SETTINGS_PATH": str(folder / "settings.yml"), "PATH": "/usr/bin:/bin", "HOME": str(folder)}
    with serving(["searx-run"], port, env=variables, cwd=folder):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def serving(command, port, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.1)
            assert process.poll() is None
            yield process
        finally:
            process.kill()
