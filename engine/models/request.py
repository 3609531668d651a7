"""The one interface of all back ends."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import Literal, Protocol

from config.errors import CoterieError
from config.models import LoraSettings, Sampling
from engine.models.grammar import Grammar
from engine.models.output.formats import OutputFormat
from engine.work.priority_lock import Priority
from engine.work.progress import Report

Role = Literal["system", "user", "assistant"]


class ModelError(CoterieError):
    """The model gave no answer. The message is fit for a chat: it holds no key, address or prompt."""

    def __init__(
        self, message: str, *, refused: bool = False, outage: bool = False, may_pass: bool = False, status: int = 0
    ) -> None:
        super().__init__(message)
        self.may_pass = may_pass
        """It is the kind of outage that ends by itself, such as a restart or a rate limit."""
        self.status = status
        """A server's HTTP status, if it gave one."""
        self.refused = refused
        """The request was never worked on, so it cost nothing."""
        self.outage = outage
        """The server or process is at fault rather than the request, so another may do better."""


class ToolsRefused(ModelError):
    """The server has no tool calls of its own for this model."""


@dataclass(frozen=True)
class Usage:
    prompt: int
    cached: int | None = None
    """Those of the prompt's tokens that did not have to be read, if the model says."""
    written: int | None = None


OnUsage = Callable[[Usage], None]


@dataclass(frozen=True)
class Output:
    """All that a model has written so far for one request."""

    text: str = ""
    """The answer, without reasoning or markers."""
    reasoning: str = ""
    is_reasoning: bool = False
    """The answer has not begun, because the reasoning has not ended."""
    cut_off: bool = False
    """The model was stopped before it had finished."""
    has_ended: bool = False
    """The model has gone on past the end of its turn, so there is no point in reading more."""
    dropped: tuple[str, ...] = ()
    """For the log: each kind of thing that was left out, other than reasoning, and why."""
    prompt_opened: OutputFormat | None = None
    """The format of reasoning that ended without having begun, so the server's template must have begun it."""


def no_answer(key: str, output: Output) -> str:
    """Return why an output has no answer in it, with the setting that would help."""
    if output.cut_off:
        return (
            f"The model was cut off before it began its answer. Raise models.{key}.reasoning_tokens, and the window "
            "if that is small."
        )
    return f"The model wrote {'only reasoning' if output.reasoning else 'an empty answer'}."


@dataclass(frozen=True)
class Part:
    text: str
    trusted: bool = False
    """Only Coterie's own wording is. In anything else, a control token or template switch stays text."""


@dataclass(frozen=True)
class ChatMessage:
    role: Role
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)


def without_system_role(messages: Sequence[ChatMessage]) -> tuple[ChatMessage, ...] | None:
    """For templates that have none: the character opens the first message. None if there is nothing to change."""
    if [message.role for message in messages[:2]] != ["system", "user"]:
        return None
    system, first, *rest = messages
    return ChatMessage("user", (*system.parts, Part("\n\n", trusted=True), *first.parts)), *rest


@dataclass(frozen=True)
class Request:
    messages: tuple[ChatMessage, ...]
    now: datetime
    """For chat templates that state the date."""
    cache_key: str | None = None
    """The conversation that it continues. None for a sub-context, which evicts no conversation from the cache."""
    opening: str = ""
    """Words to put in the model's mouth. A back end that can do so yields them first; others ask for them."""
    speaker: str = ""
    """The agent whose reply this is. Models often begin with that name, as the transcript's lines do."""
    grammar: Grammar | None = None
    max_tokens: int | None = None
    """For the answer, below the model's `reply_tokens`."""
    reasoning_tokens: int = 0
    """What the model may spend on reasoning, besides `max_tokens`."""
    priority: Priority = Priority.REPLY
    lora: LoraSettings | None = None
    sampling: Sampling = field(default_factory=Sampling)
    """Over the model's own."""
    stable_parts: int = 0
    """How many of the messages' parts, from the start, the conversation's next request is likely to have too."""
    picture: str = ""
    """A JPEG in base 64, which goes with the last message. Only for a model that has `vision`."""
    tools: str = ""
    """For a server: its `tools` list, as JSON. A call then comes back as JSON text, with `name` and `arguments`."""


class Claim(Enum):
    """How far loading a model may go to get the memory."""

    SPARE = auto()
    """Only what is free."""
    EVICT = auto()
    """It may unload idle models."""
    WAIT = auto()
    """It may also wait for busy ones. Never while holding another: that may be the one it would wait for."""


class Model(Protocol):
    """Its methods raise `ModelError`."""

    async def prepare(self, report: Report, lora: LoraSettings | None = None) -> None:
        """Download, convert and check what is missing, without loading it. Other methods do so when needed."""

    def loaded(self, claim: Claim = Claim.WAIT) -> AbstractAsyncContextManager[int]:
        """Keeps the model loaded for the length of a block, and gives the window that it really has."""

    async def count(self, texts: Sequence[str]) -> list[int]:
        """The tokens in each text."""

    async def count_request(self, request: Request) -> int:
        """The tokens in a whole prompt, with those that its chat template adds."""

    async def read_ahead(self, request: Request, on_usage: OnUsage | None = None) -> float:
        """Read up to the end of the last message, if that can be kept. Returns the share of the cache it takes."""

    def reasoning_tokens(self, request: Request) -> int:
        """The tokens to allow for reasoning in this request. It rises when an answer shows that more are needed."""

    def stream(self, request: Request, on_usage: OnUsage | None = None) -> AsyncGenerator[Output]:
        """Yield the output so far, as it grows. The last one is the result. Closing this stops the model."""

    def capabilities(self) -> list[str]:
        """What has been learned about the model and its host, in phrases for `doctor` and `/status`."""

    def relearn(self) -> None:
        """Drop what has been learned about the host, which may have changed since."""

    async def forget(self, texts: Sequence[str] | None) -> None:
        """Drop these from whatever is kept of earlier prompts, or with None, drop it all. Loads nothing."""

    async def aclose(self) -> None: ...
