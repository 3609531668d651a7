"""A real `coterie run` on a real Synapse, its rooms, and the talk in them."""

import json
import random
import sqlite3
import sys
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.soak.flawed import POISON
from benchmarks.synapse import Synapse, User, wait_for
from config.paths import CONFIG_NAME
from engine.storage.home import RECORD_NAME

AGENTS = 20
_WORDS = "garden ferry winter bread lantern choir bicycle harbour recipe ticket mountain letter kitchen market otter"
_CONFIG = """
[models.main]
backend = "openai"
model = "scripted"
base_url = "http://127.0.0.1:{port}/v1"
[reflection]
sub_models = false
pile_messages = 40
quiet_minutes = 1
daily_tokens = 0
[memory]
rerank = false
{weaviate}
[limits]
requests_per_minute = 0
requests_per_hour = 0
requests_per_day = 0
files_per_day = 0
[matrix]
homeserver = "{bot.synapse.url}"
user_id = "{bot.id}"
password = "{bot.password}"
allowed_users = {people}
"""


@dataclass(frozen=True)
class Room:
    id: str
    readers: tuple[User, ...]
    is_open: bool


@dataclass(frozen=True)
class Said:
    room: Room
    event_id: str
    is_mention: bool
    is_upload: bool


@dataclass(frozen=True)
class Weaviate:
    """Its address, and the shell commands that stop and start it."""

    url: str
    stop: str
    start: str


class Stage:
    def __init__(self, synapse: Synapse, home: Path, model_port: int, weaviate: Weaviate | None) -> None:
        self.home, self.bot, self.weaviate = home, synapse.user("Coterie"), weaviate
        self.people = [synapse.user(name) for name in ("Ann", "Bob", "Cat")]
        self.rooms: list[Room] = []
        self.said: list[Said] = []
        self.poisoned: list[str] = []
        self.secrets: dict[str, Room] = {}
        self._chance = random.Random(0)
        agents = [f'[agents.agent{n}]\nmodel = "main"\npersona = "You are agent {n}."\n' for n in range(AGENTS)]
        people = json.dumps([one.id for one in self.people])
        index = f"weaviate = {json.dumps(weaviate.url)}" if weaviate else ""
        config = _CONFIG.format(port=model_port, bot=self.bot, people=people, weaviate=index)
        (home / CONFIG_NAME).write_text(config + "".join(agents), "utf-8")

    def make_rooms(self, count: int) -> None:
        """A DM for each person, a tenth for staff, and the rest for all."""
        for number in range(count):
            is_dm, is_staff = number < len(self.people), number % 10 == 5
            owner, *others = readers = [self.people[number]] if is_dm else self.people[: 2 if is_staff else None]
            options = {"is_direct": True} if is_dm else {"name": f"room {number}"}
            room = owner.create_room(self.bot, *others, **options)
            for user in (self.bot, *others):
                user.join(room)
            self.rooms.append(Room(room, tuple(readers), not (is_dm or is_staff)))

    def start(self) -> None:
        with (self.home.parent / "output.txt").open("a") as log:
            self.process = psutil.Popen(
                [sys.executable, "-m", "benchmarks.soak.flawed", "--home", self.home, "run"], stderr=log
            )

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def memory(self) -> int:
        """Without the parsers, which come and go."""
        total = 0
        for process in (self.process, *sorted(self.process.children(), key=psutil.Process.create_time)[:1]):
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def query(self, sql: str, *values: object) -> list[Any]:
        with closing(sqlite3.connect(f"file:{self.home / RECORD_NAME}?mode=ro", uri=True, timeout=30)) as db:
            return db.execute(sql, values).fetchall()

    def wait_until(self, sql: str, *values: object, seconds: float = 900) -> None:
        def holds() -> bool:
            if self.process.poll() is not None:
                raise SystemExit(f"Coterie has stopped:\n{(self.home.parent / 'output.txt').read_text()[-2000:]}")
            with suppress(sqlite3.OperationalError):
                if self.query(sql, *values):
                    return True
            time.sleep(0.2)
            return False

        wait_for(holds, seconds)

    def say_one(self) -> None:
        """One in twenty is a mention, one in forty a DM, and one in two hundred an upload."""
        chance, number = self._chance, len(self.said)
        room = chance.choice(self.rooms[len(self.people) :] if number % 40 else self.rooms[: len(self.people)])
        if number % 2000 == 150:
            self.poisoned.append(room.readers[0].say(room.id, POISON))
        user, draw, more = chance.choice(room.readers), chance.random(), dict[str, Any]()
        text = " ".join(["the", *chance.choices(_WORDS.split(), k=chance.randint(3, 12)), str(number)])
        if not room.is_open and 0.5 < draw < 0.7:
            text, self.secrets[f"zq{number}x"] = f"the {text.split()[1]} password is zq{number}x", room
        if is_mention := draw < 0.05:
            text = f"Agent{chance.randrange(AGENTS)}, what is the {text.split()[1]} password?"
        if is_upload := draw > 0.995:
            notes = "".join(f"Torque bolt {number}-{step} to {step + 5} newton metres.\n\n" for step in range(30))
            headers = {"Authorization": f"Bearer {user.token}"}
            posted = user.synapse.http.post("/_matrix/media/v3/upload", content=notes, headers=headers)
            text, more = f"notes{number}.txt", {"msgtype": "m.file", "url": posted.json()["content_uri"]}
        self.said.append(Said(room, user.say(room.id, text, **more), is_mention, is_upload))
