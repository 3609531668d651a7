"""What the channels hold at the start, and who then says what to which agent, where and when."""

import json
import random
import tomllib
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import product
from typing import NamedTuple

from benchmarks.answers.cases import own_chats
from benchmarks.understanding.cases import Line, chats
from config.shipped import starter_config

REPLY_TOKENS = 48
_NOTES = ("I am allergic to hazelnuts.", "I prefer short answers.", "I live near the coast.", "I never drink coffee.")
_MEAN_PAUSE_SECONDS = 45


class Said(NamedTuple):
    person: str
    channel: str
    text: str
    pause: float = 0
    """The seconds since the last reply."""


class Script(NamedTuple):
    history: list[Line]
    warm_up: list[Said]
    """Notes for the profiles, and a word to each agent in each channel, so that every side starts with full caches."""
    turns: list[Said]
    now: float


def make_script(half: str, turns: int, seed: int) -> Script:
    """Return a script from that half's English chats. Half its turns ask about the past, and the others are talk."""
    chance, agents = random.Random(seed), [key.title() for key in tomllib.loads(starter_config())["agents"]]
    [asked] = [chat for chat in own_chats(half) if chat.name == "en"]
    history, talk = list(asked.lines), list[Line]()
    for case in (case for case in chats(half) if case.language == "en"):
        shift, kept = asked.asked_at - 3600 - case.lines[-1].time, len(case.lines) // 2
        history += [Line(one.id, case.name, one.author, one.time + shift, one.text) for one in case.lines[:kept]]
        talk += case.lines[kept:]
    channels = list(dict.fromkeys(line.channel for line in history))
    messages = [(one.asker, one.text) for one in chance.sample(list(asked.questions), turns // 2)]
    messages += [(one.author, one.text) for one in chance.sample(talk, turns - turns // 2)]
    chance.shuffle(messages)
    people = sorted({person for person, _ in messages})
    warm_up = [Said(person, channels[0], f"/remember {chance.choice(_NOTES)}") for person in people]
    warm_up += [Said(chance.choice(people), where, f"{agent}, hello") for where, agent in product(channels, agents)]
    said = [
        Said(
            person, chance.choice(channels), f"{chance.choice(agents)}, {text}",
            chance.expovariate(1 / _MEAN_PAUSE_SECONDS),
        )
        for person, text in messages
    ]  # fmt: skip
    return Script(history, warm_up, said, asked.asked_at)


def as_import(lines: Sequence[Line]) -> str:
    """Return the lines as a file for `coterie import`."""
    return "\n".join(
        json.dumps(vars(line) | {"time": datetime.fromtimestamp(line.time, UTC).isoformat()}) for line in lines
    )
