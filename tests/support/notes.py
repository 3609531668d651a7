"""A scripted model that reflects: it gives the notes that a test has tied to words of the chat."""

import json

from bot.cli.memory_requests import Reflect
from bot.requests import perform

DAY = 86400


class NoteTaker:
    def __init__(self, world):
        self.world = world
        self.notes = {}
        """By words that the task must hold: the answer's fields, its whole text, or an exception."""
        self.reply = "Noted."
        world.model.fallback = self._answer

    @property
    def tasks(self):
        """What reflection has asked, but for the agents' growth."""
        asked = [request.messages[1].text for request in self.world.model.requests if request.grammar]
        return [text for text in asked if not text.startswith("Character:")]

    def _answer(self, request):
        if not request.grammar:
            return self.reply
        fields = json.loads(request.grammar.schema)["properties"]
        empty = {name: [] if field["type"] == "array" else "" for name, field in fields.items()}
        found = [notes for words, notes in self.notes.items() if words in request.messages[1].text]
        if odd := [notes for notes in found if not isinstance(notes, dict)]:
            return odd[0]
        for notes in (notes for notes in found if notes.keys() <= empty.keys()):
            empty |= {name: empty[name] + value for name, value in notes.items()}
        return json.dumps(empty)

    async def tell(self, text, *facts, name="Sam", channel="hall", then=DAY, **details):
        """One conversation, of which the model will note those facts."""
        self.notes.setdefault(text, {})["facts"] = list(facts)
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

    async def prompt_for(self, question, name="Sam", channel="hall"):
        await self.world.indexed()
        await self.world.say(f"Ada, {question}", name, channel)
        return self.world.model.prompts[-1]
