"""A scripted model that reflects: it gives the notes that a test has tied to words of the chat."""

import json
import re

from bot.cli.memory_requests import Reflect
from bot.requests import perform

DAY = 86400


def fact(text, topic="other", **more):
    """A note with more than its text."""
    return {"text": text, "field": topic, **more}


def task_of(request):
    """What a sub-context asks, without the examples before it or a request to repair the answer after it."""
    asked = [message.text for message in request.messages if message.role == "user"]
    return next(text for text in reversed(asked) if not text.startswith("That answer cannot be used"))


def _fields(request):
    return json.loads(request.grammar.schema)["properties"]


class NoteTaker:
    def __init__(self, world):
        self.world = world
        self.notes = {}
        """By words that the task must hold: the answer's fields, its whole text, or an exception."""
        self.verdicts = {}
        """By words of an earlier fact and of a later one: "no longer" or "confirmed"."""
        self.reply = "Noted."
        world.model.fallback = self._answer

    @property
    def tasks(self):
        """What reflection has asked, but for the agents' growth."""
        asked = [task_of(request) for request in self.world.model.requests if request.grammar]
        return [text for text in asked if not text.startswith("Character:")]

    @property
    def readings(self):
        """Those of the tasks in which the model was to read messages."""
        requests = [request for request in self.world.model.requests if request.grammar]
        return [task_of(request) for request in requests if {"profile", "messages"} & _fields(request).keys()]

    def _reading(self, said):
        found = {words: notes for words, notes in self.notes.items() if words in said}
        facts = [
            {"quote": words} | (one if isinstance(one, dict) else fact(one))
            for words, notes in found.items()
            for one in notes.get("facts", ())
        ]
        kinds = [notes["kind"] for notes in found.values() if "kind" in notes]
        return {"profile": facts, "kind": kinds[0] if kinds else "statement"}

    def _verdict(self, task):
        later, earlier = task.splitlines()
        return next(
            (found for (one, other), found in self.verdicts.items() if one in earlier and other in later), "unaffected"
        )

    def _answer(self, request):
        if not request.grammar:
            return self.reply
        fields, task = _fields(request), task_of(request)
        found = [notes for words, notes in self.notes.items() if words in task]
        if odd := [notes for notes in found if not isinstance(notes, dict)]:
            return odd[0]
        said = re.sub(r"\ABefore: .*\n(  .*\n)*", "", task)
        if "profile" in fields:
            return json.dumps(self._reading(said))
        if "messages" in fields:
            lines = enumerate(re.split(r"(?m)^\d+\. ", said)[1:], 1)
            return json.dumps({"messages": [{"line": number} | self._reading(line) for number, line in lines]})
        if "fact" in fields:
            return json.dumps({"fact": self._verdict(task)})
        answer = {name: {"array": [], "integer": 0}.get(field["type"], "") for name, field in fields.items()}
        for notes in found:
            answer |= {name: answer[name] + value for name, value in notes.items() if name in answer}
        return json.dumps(answer | ({"step": "none"} if answer.get("step") == "" else {}))

    async def tell(self, text, *facts, name="Sam", channel="hall", then=DAY, kind=None, **details):
        """One conversation, of which the model will note those facts."""
        self.notes.setdefault(text, {}).update({"facts": list(facts)} | ({"kind": kind} if kind else {}))
        await self.world.say(text, name, channel, **details)
        self.world.pass_time(then)

    async def reflect(self):
        async for _ in perform(self.world.app, Reflect()):
            pass

    async def kept(self, kind="fact"):
        await self.reflect()
        return await self.stored(kind)

    async def stored(self, kind="fact"):
        rows = await self.world.app.db.all("SELECT text FROM memories WHERE kind = ? ORDER BY id", (kind,))
        return [row[0] for row in rows]

    async def id_of(self, text):
        """The id of the fact with this text, as commands take it."""
        sql = "SELECT id FROM memories WHERE text = ? AND layer = 'fact' ORDER BY id DESC"
        return f"m{await self.world.app.db.value(sql, (text,))}"

    async def prompt_for(self, question, name="Sam", channel="hall"):
        await self.world.indexed()
        await self.world.say(f"Ada, {question}", name, channel)
        return self.world.model.prompts[-1]
