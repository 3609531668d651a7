"""Builds a prompt from sections, within the model's context window.

Sections are called in order of importance, and each is told how many tokens are left. Their blocks are then laid out
from stable to volatile, because only an unchanged prefix can be cached.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import IntEnum, auto
from itertools import groupby, takewhile
from string import Formatter
from typing import Literal

from config.models import ModelSettings
from config.shipped import prompts
from engine.chat.agents import Agent
from engine.chat.macros import fill_macros
from engine.chat.messages import Message
from engine.chat.people import Person
from engine.chat.threads import Thread
from engine.context.budgets import Budgets
from engine.context.speakers import Speakers
from engine.memory.memories import Memory, SourceRole
from engine.memory.scope import Scope
from engine.models.request import ChatMessage, Model, ModelError, Part, Request, Role
from engine.retrieval.lookup import Lookup
from engine.retrieval.needs_memory import Concern

NEW_LINE = Part("\n", trusted=True)

Task = Literal[
    "answer", "speak", "continue", "open", "object", "illustrate", "propose", "summarise", "follow_up", "check_in"
]


class Slot(IntEnum):
    """A block's position in the prompt. Earlier slots change less often."""

    BEFORE_CHARACTER = auto()
    CHARACTER = auto()
    STANDING = auto()
    SELF = auto()
    PROFILE = auto()
    SUMMARY = auto()
    TRANSCRIPT = auto()
    LORE = auto()
    NOTE = auto()
    AFTER_NOTE = auto()
    VIEW = auto()
    TIME = auto()
    """This precedes recall because it can be prefilled before the message arrives."""
    RECALL = auto()
    ON_ITS_MIND = auto()
    DOCUMENTS = auto()
    RESULTS = auto()
    REPLIED_TO = auto()
    CUE = auto()
    QUESTION = auto()
    ANSWER = auto()
    THOUGHT = auto()
    TO_READ = auto()
    """Recalled lines that the model reads in a sub-context. They are not in the request, but `ANSWER` is."""


@dataclass(frozen=True)
class Block:
    """One piece of a prompt, with its position, its role and the memories that it shows."""

    slot: Slot
    role: Role
    parts: tuple[Part, ...]
    sources: tuple[tuple[SourceRole, int], ...] = ()
    citation: str = ""
    """The source to cite if the reply uses this block."""
    is_sure: bool = False
    """True if this is clearly what was asked for, so that even a bare "yes" cites it."""
    notice: str = ""
    """A line to post under the reply, whether or not the reply uses this block."""
    depth: int = 0
    """If set, it goes this many messages before the transcript's end, whatever its slot."""
    timer: str = ""
    """The key of a lore entry's timer, which a reply to this prompt starts."""

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)


@dataclass(frozen=True)
class TurnContext:
    """Everything that the prompt for one agent's turn is built from."""

    agent: Agent
    others: Sequence[Agent]
    thread: Thread
    scope: Scope
    asker: Person
    task: Task
    trigger: Message | None
    """The message to answer, if that is the task."""
    query: str
    """The text to search memory with: what was asked, or the discussion's topic."""
    now: datetime
    speakers: Speakers
    model: Model
    limits: ModelSettings
    budgets: Budgets
    adapter_id: int | None = None
    """The id of the memory that represents the active adapter, if there is one."""
    lookups: tuple[Lookup, ...] = ()
    """The searches of its memory that the agent has asked for in this turn."""

    @property
    def is_prefill(self) -> bool:
        """Return True if no message has arrived yet, and the prompt is being built only for prefill."""
        return self.task == "answer" and self.trigger is None

    def fill(self, text: str) -> str:
        """Return the text with character card macros, such as {{char}} and {{user}}, filled in."""
        return fill_macros(text, self.agent, self.asker.name, self.now, seed=self.thread.id)

    def answers(self, said: Memory) -> bool:
        """Return True if this turn answers the given message."""
        return self.task == "answer" and self.trigger is not None and said.message_id == self.trigger.id


@dataclass
class Gathered:
    """The blocks that the sections have produced so far, and the room that remains."""

    room: int
    """The number of tokens left."""
    blocks: list[Block] = field(default_factory=list)
    need: Concern = Concern.NONE
    """How likely it is that only memory can answer the message, once recall has read it."""
    language: str | None = None
    """The code of a question's language, unless that is English or unclear."""
    other_person: str = ""
    """Who said what best matches the message, if the message asks about somebody else."""

    @property
    def sources(self) -> list[tuple[SourceRole, int]]:
        return [source for block in self.blocks for source in block.sources]


Section = Callable[[TurnContext, Gathered], Awaitable[list[Block]]]


@dataclass(frozen=True)
class Prompt:
    """A finished request to the model, with its blocks and the memories that it shows."""

    request: Request
    sources: list[tuple[SourceRole, int]]
    blocks: Sequence[Block]
    need: Concern = Concern.NONE

    def with_blocks(self, context: TurnContext, blocks: Sequence[Block]) -> "Prompt":
        """Return the prompt with further blocks, which add no sources."""
        return replace(self, request=_request(context, [*self.blocks, *blocks]), blocks=[*self.blocks, *blocks])

    def ending_in(self, context: TurnContext, parts: tuple[Part, ...]) -> Request:
        """Return the request with `parts` appended. Everything before them is unchanged, so it stays cached."""
        return _request(context, [*self.blocks, Block(Slot.THOUGHT, "user", parts)])


def wording(key: str, /, **values: str) -> tuple[Part, ...]:
    """Return a shipped prompt with its values filled in. Its own text is marked as trusted, and the values are not."""
    parts = []
    for literal, name, _, _ in Formatter().parse(prompts()[key]):
        parts += [Part(literal, trusted=True), *([Part(values[name])] if name else [])]
    return tuple(part for part in parts if part.text)


async def clip(model: Model, text: str, tokens: int) -> str:
    """Shorten the text to `tokens` by cutting out the middle, because a long paste has its question at one end."""
    keep, clipped = len(text), text
    while keep and (used := (await model.count([clipped]))[0]) > tokens:
        keep = max(int(keep * tokens / used * 0.95), 0)
        clipped = text[: keep - keep // 3] + prompts()["cut"] + text[len(text) - keep // 3 :]
    return clipped


async def build_prompt(context: TurnContext, sections: Sequence[Section]) -> Prompt:
    """Call each section and return the prompt. Raise `ModelError` if it cannot be made to fit the context window."""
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
        # Count the whole request again, because only the chat template knows what it adds around each message.
        excess = await model.count_request(request) - budget
        if excess <= 0:
            adapter_id: list[tuple[SourceRole, int]] = [("recalled", context.adapter_id)] if context.adapter_id else []
            return Prompt(request, [*gathered.sources, *adapter_id], gathered.blocks, gathered.need)
        room -= excess + max(gathered.room, 0)
    raise no_room_error(context)


def no_room_error(context: TurnContext) -> ModelError:
    """Return the error for a persona that leaves no room for the conversation."""
    return ModelError(
        f"{context.agent.name}'s character leaves no room for the conversation. Shorten the persona, "
        f"or raise models.{context.agent.model}.context_tokens."
    )


def _in_order(blocks: Sequence[Block]) -> list[Block]:
    """Return the blocks by slot, and those that have a depth among the transcript's messages."""
    ordered = sorted((block for block in blocks if not block.depth), key=lambda block: block.slot)
    for block in (block for block in blocks if block.depth):
        said = [n for n, one in enumerate(ordered) if one.slot in (Slot.TRANSCRIPT, Slot.QUESTION) and one.sources]
        ordered.insert(said[max(len(said) - block.depth, 0)] if said else len(ordered), block)
    return ordered


def _messages(blocks: Sequence[Block]) -> tuple[ChatMessage, ...]:
    # Neighbours of one role become one message, since many templates insist that roles alternate.
    return tuple(
        ChatMessage(role, tuple(part for block in group for part in (NEW_LINE, *block.parts))[1:])
        for role, group in groupby(blocks, key=lambda block: block.role)
    )


def _request(context: TurnContext, blocks: Sequence[Block]) -> Request:
    sources = _sources(context, blocks)
    blocks = _in_order([block for block in blocks if block.slot != Slot.TO_READ])
    stable = [*takewhile(lambda block: block.slot <= Slot.TRANSCRIPT, blocks)]
    stable_parts = sum(len(message.parts) for message in _messages(stable))
    return Request(
        _messages(blocks), context.now, cache_key(context.thread, context.agent),
        speaker=context.agent.name, stable_parts=stable_parts, sources=sources,
    )  # fmt: skip


def _sources(context: TurnContext, blocks: Sequence[Block]) -> frozenset[int]:
    """Return the memories that the blocks show, or none if forgetting could miss this prompt."""
    sources = [source for block in blocks for source in block.sources]
    has_unknown_quote = any(block.slot == Slot.QUESTION and not block.sources for block in blocks)
    if has_unknown_quote or not any(role == "transcript" for role, _ in sources):
        return frozenset()
    return frozenset(id for _, id in sources) | {*filter(None, [context.adapter_id])}


def cache_key(thread: Thread, agent: Agent) -> str:
    """Return the key under which a model caches this agent's prompt in this thread."""
    return f"{thread.id}:{agent.id}"
