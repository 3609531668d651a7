"""Putting a prompt together from sections, within the model's window.

Sections are asked in order of need, each told how much room is left. Their blocks are then laid out
from stable to volatile, because only an unchanged beginning can be cached.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum, auto
from itertools import groupby
from string import Formatter
from typing import Literal

from config.models import ModelSettings
from config.shipped import prompts
from engine.chat.agents import Agent
from engine.chat.macros import fill_macros
from engine.chat.messages import Message
from engine.chat.people import Person
from engine.chat.threads import Thread
from engine.context.speakers import Speakers
from engine.memory.memories import Memory, SourceRole
from engine.memory.scope import Scope
from engine.models.request import ChatMessage, Model, ModelError, Part, Request, Role

NEW_LINE = Part("\n", trusted=True)

Task = Literal["answer", "speak", "open", "object", "illustrate", "propose", "summarise", "follow_up", "check_in"]


class Slot(IntEnum):
    CHARACTER = auto()
    STANDING = auto()
    SELF = auto()
    SUMMARY = auto()
    TRANSCRIPT = auto()
    LORE = auto()
    VIEW = auto()
    TIME = auto()
    """Before recall, since it can be known, and read, before the message comes."""
    RECALL = auto()
    ON_ITS_MIND = auto()
    DOCUMENTS = auto()
    RESULTS = auto()
    REPLIED_TO = auto()
    CUE = auto()
    QUESTION = auto()
    THOUGHT = auto()


@dataclass(frozen=True)
class Block:
    slot: Slot
    role: Role
    parts: tuple[Part, ...]
    sources: tuple[tuple[SourceRole, int], ...] = ()
    citation: str = ""
    """What a reply that draws on it names as its source."""
    is_sure: bool = False
    """It is plainly what was asked for, so it is cited even by a bare "yes"."""
    notice: str = ""
    """What is said under the reply in any case."""

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)


@dataclass(frozen=True)
class TurnContext:
    """One agent, about to take a turn."""

    agent: Agent
    others: Sequence[Agent]
    thread: Thread
    scope: Scope
    asker: Person
    task: Task
    trigger: Message | None
    """The message to answer, if that is the task."""
    query: str
    """What to recall by: what was asked, or the topic."""
    now: datetime
    speakers: Speakers
    model: Model
    limits: ModelSettings
    worn: int | None = None
    """The memory that stands for the trained LoRA that it wears."""

    @property
    def is_guess(self) -> bool:
        """No message has come yet, and the prompt is only built in order to be read ahead."""
        return self.task == "answer" and self.trigger is None

    def fill(self, text: str) -> str:
        return fill_macros(text, self.agent, self.asker.name, self.now, seed=self.thread.id)

    def answers(self, said: Memory) -> bool:
        return self.task == "answer" and self.trigger is not None and said.message_id == self.trigger.id


@dataclass
class Gathered:
    room: int
    """Tokens left."""
    blocks: list[Block] = field(default_factory=list)

    @property
    def sources(self) -> list[tuple[SourceRole, int]]:
        return [source for block in self.blocks for source in block.sources]


Section = Callable[[TurnContext, Gathered], Awaitable[list[Block]]]


@dataclass(frozen=True)
class Prompt:
    request: Request
    sources: list[tuple[SourceRole, int]]
    blocks: Sequence[Block]

    def ending_in(self, context: TurnContext, parts: tuple[Part, ...]) -> Request:
        """All before that stays as it was, and so stays cached."""
        return _request(context, [*self.blocks, Block(Slot.THOUGHT, "user", parts)])


def wording(key: str, /, **values: str) -> tuple[Part, ...]:
    """One of the shipped prompts. Its own words are trusted, and the values put into it are not."""
    parts = []
    for literal, name, _, _ in Formatter().parse(prompts()[key]):
        parts += [Part(literal, trusted=True), *([Part(values[name])] if name else [])]
    return tuple(part for part in parts if part.text)


async def clip(model: Model, text: str, tokens: int) -> str:
    """`text` within `tokens`, cut in the middle: a long paste has its question at one end or the other."""
    keep, clipped = len(text), text
    while keep and (used := (await model.count([clipped]))[0]) > tokens:
        keep = max(int(keep * tokens / used * 0.95), 0)
        clipped = text[: keep - keep // 3] + prompts()["cut"] + text[len(text) - keep // 3 :]
    return clipped


async def build_prompt(context: TurnContext, sections: Sequence[Section]) -> Prompt:
    model, limits = context.model, context.limits
    budget = limits.context_tokens - limits.reply_tokens
    bare = [Block(Slot.CHARACTER, "system", (Part("."),)), Block(Slot.CUE, "user", (Part("."),))]
    room = budget - await model.count_request(_request(context, bare))
    for _ in range(4):
        gathered = Gathered(room)
        for section in sections:
            blocks = await section(context, gathered)
            gathered.blocks += blocks
            gathered.room -= sum(await model.count([block.text for block in blocks])) + len(blocks)
        request = _request(context, gathered.blocks)
        # Counted again as a whole: only the template knows what it adds around each message.
        excess = await model.count_request(request) - budget
        if excess <= 0:
            worn: list[tuple[SourceRole, int]] = [("recalled", context.worn)] if context.worn else []
            return Prompt(request, [*gathered.sources, *worn], gathered.blocks)
        room -= excess + max(gathered.room, 0)
    raise no_room(context)


def no_room(context: TurnContext) -> ModelError:
    return ModelError(
        f"{context.agent.name}'s character leaves no room for the conversation. Shorten the persona, "
        f"or raise models.{context.agent.model}.context_tokens."
    )


def _messages(blocks: Sequence[Block]) -> tuple[ChatMessage, ...]:
    # Neighbours of one role become one message, since many templates insist that roles alternate.
    return tuple(
        ChatMessage(role, tuple(part for block in group for part in (NEW_LINE, *block.parts))[1:])
        for role, group in groupby(sorted(blocks, key=lambda block: block.slot), key=lambda block: block.role)
    )


def _request(context: TurnContext, blocks: Sequence[Block]) -> Request:
    stable = [block for block in blocks if block.slot <= Slot.TRANSCRIPT]
    stable_parts = sum(len(message.parts) for message in _messages(stable))
    key = cache_key(context.thread, context.agent)
    return Request(_messages(blocks), context.now, key, speaker=context.agent.name, stable_parts=stable_parts)


def cache_key(thread: Thread, agent: Agent) -> str:
    return f"{thread.id}:{agent.id}"
