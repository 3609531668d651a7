"""Coterie as people start it: a process of its own."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from benchmarks.synapse import wait_for
from tests.support.launch import launch

ROOT = Path(__file__).parents[2]
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def command(home, *arguments):
    return [sys.executable, "-m", "bot", "--home", str(home), *map(str, arguments)]


def coterie(home, *arguments, input="", **variables):
    done = subprocess.run(
        command(home, *arguments),
        input=input,
        capture_output=True,
        encoding="utf-8",
        cwd=ROOT,
        env=os.environ | variables,
        timeout=600,
    )
    assert "Traceback" not in done.stdout + done.stderr
    return done


def query(home, sql, *parameters):
    with closing(sqlite3.connect(home / "coterie.db", isolation_level=None)) as db:
        return db.execute(sql, parameters).fetchall()


class Server:
    """`coterie run`, on one Matrix account if it is given one."""

    def __init__(self, home, account, discord_url=None):
        self.home = home
        self.account = account
        self.id = account and account.id
        self.process = None
        self.patience = 60
        self._discord_url = discord_url

    def write_config(self, config):
        (self.home / "coterie.toml").write_text(f"{config}\n[forum]\nburst_seconds = 0\n")

    def configure(self, config, allowed, extra=""):
        users = ", ".join(f'"{user.id}"' for user in allowed)
        self.write_config(
            f'{config}\n[matrix]\nhomeserver = "{self.account.synapse.url}"\nuser_id = "{self.id}"\n'
            f'password = "{self.account.password}"\nallowed_users = [{users}]\n{extra}\n'
        )

    @property
    def output(self):
        return (self.home / "output.txt").read_text()

    def start(self, wait=True):
        self.process = launch(self.home, self.home / "output.txt", self._discord_url)

        def connected():
            assert self.process.is_alive(), self.output
            return "Connected to" in self.output

        if wait:
            wait_for(connected, 600 if "llama.cpp" in (self.home / "coterie.toml").read_text() else 120)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.join()

    def exit_code(self):
        self.process.join(60)
        return self.process.exitcode

    def room_with(self, owner, *others, **options):
        room = owner.create_room(self, *others, **options)
        for user in others:
            user.join(room)
        wait_for(lambda: owner.membership(room, self) == "join")
        return room

    def caught_up(self, event_id):
        """Wait until that event has been handled and no work is left."""
        wait_for(lambda: query(self.home, "SELECT 1 FROM seen WHERE platform_id = ?", event_id))
        wait_for(
            lambda: not query(self.home, "SELECT 1 FROM jobs WHERE NOT set_aside AND kind != 'scrub'"), self.patience
        )
