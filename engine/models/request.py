"""The interface that all model back ends share, and its requests, outputs and errors."""

from collections.abc import AsyncGenerator, Callable, Collection, Sequence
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
        self, message: str, *, refused: bool = False, outage: bool = False, is_transient: bool = False, status: int = 0
    ) -> None:
        super().__init__(message)
        self.is_transient = is_transient
        """True if the outage is of a kind that ends by itself, such as a restart or a rate limit."""
        self.status = status
        """A server's HTTP status, if it gave one."""
        self.refused = refused
        """True if the request was never processed, so it cost nothing."""
        self.outage = outage
        """True if the server or process is at fault rather than the request, so another may do better."""


class ToolsRefused(ModelError):
    """The server does not support native tool calls for this model."""


@dataclass(frozen=True)
class Usage:
    """The token counts of one request."""

    prompt: int
    cached: int | None = None
    """The number of prompt tokens that came from the cache, if the model reports it."""
    written: int | None = None


OnUsage = Callable[[Usage], None]


@dataclass(frozen=True)
class Output:
    """All that a model has written so far for one request."""

    text: str = ""
    """The answer, without reasoning or markers."""
    reasoning: str = ""
    is_reasoning: bool = False
    """True if the answer has not begun, because the reasoning has not ended."""
    cut_off: bool = False
    """True if the model was stopped before it had finished."""
    has_ended: bool = False
    """True if the model has gone on past the end of its turn, so that generation can stop."""
    dropped: tuple[str, ...] = ()
    """Each kind of thing that was left out, other than reasoning, and why, for the log."""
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
    """A piece of a message's text."""

    text: str
    trusted: bool = False
    """True only for Coterie's own wording. In other text, a control token or template switch is plain text."""


@dataclass(frozen=True)
class ChatMessage:
    """One message of a prompt."""

    role: Role
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)


def without_system_role(messages: Sequence[ChatMessage]) -> tuple[ChatMessage, ...] | None:
    """Merge the system message into the first user message, for templates that have no system role.

    Return None if the messages do not begin with those two.
    """
    if [message.role for message in messages[:2]] != ["system", "user"]:
        return None
    system, first, *rest = messages
    return ChatMessage("user", (*system.parts, Part("\n\n", trusted=True), *first.parts)), *rest


@dataclass(frozen=True)
class Request:
    """A prompt, and the settings for generating its answer."""

    messages: tuple[ChatMessage, ...]
    now: datetime
    """The current time, for chat templates that state the date."""
    cache_key: str | None = None
    """The conversation that it continues. None for a sub-context, which evicts no conversation from the cache."""
    opening: str = ""
    """The words that the answer must begin with. A local model continues from them, and a server is asked to."""
    speaker: str = ""
    """The agent whose reply this is. Models often begin with that name, as the transcript's lines do."""
    grammar: Grammar | None = None
    max_tokens: int | None = None
    """The most tokens for the answer, if that is below the model's `reply_tokens`."""
    reasoning_tokens: int = 0
    """The most tokens for reasoning, in addition to `max_tokens`."""
    priority: Priority = Priority.REPLY
    lora: LoraSettings | None = None
    sampling: Sampling = field(default_factory=Sampling)
    """Sampling settings that override the model's own."""
    stable_parts: int = 0
    """How many of the messages' parts, from the start, the conversation's next request is likely to have too."""
    sources: frozenset[int] = frozenset()
    """The ids of the memories that it shows. A conversation without them is not cached on disk."""
    picture: str = ""
    """A JPEG in base 64, which goes with the last message. Only for a model that has `vision`."""
    tools: str = ""
    """The `tools` list for a server, as JSON. A call then comes back as JSON text, with `name` and `arguments`."""


class LoadPolicy(Enum):
    """What the loading of a model may do to get the memory that it needs."""

    SPARE = auto()
    """It may use only memory that is free."""
    EVICT = auto()
    """It may unload idle models."""
    WAIT = auto()
    """It may also wait for busy models. Never use this while holding another model, which could deadlock."""


class Model(Protocol):
    """A language model, local or on a server. Its methods raise `ModelError`."""

    async def prepare(self, report: Report, lora: LoraSettings | None = None) -> None:
        """Download, convert and check what is missing, without loading it. Other methods do so when needed."""

    def loaded(self, claim: LoadPolicy = LoadPolicy.WAIT) -> AbstractAsyncContextManager[int]:
        """Return a context manager that keeps the model loaded, and gives its usable context window in tokens."""

    async def count(self, texts: Sequence[str]) -> list[int]:
        """Return the number of tokens in each text."""

    async def count_request(self, request: Request) -> int:
        """Return the number of tokens in a whole prompt, including those that its chat template adds."""

    async def prefill(self, request: Request, on_usage: OnUsage | None = None) -> float:
        """Prefill up to the end of the last message, if possible. Return the share of the cache that this takes."""

    def reasoning_tokens(self, request: Request) -> int:
        """Return the tokens to allow for reasoning in this request. This rises when an answer needed more."""

    def stream(self, request: Request, on_usage: OnUsage | None = None) -> AsyncGenerator[Output]:
        """Yield the output so far, as it grows. The last one is the result. Closing this stops the model."""

    def capabilities(self) -> list[str]:
        """Return what has been learned about the model and its host, as phrases for `doctor` and `/status`."""

    def relearn(self) -> None:
        """Drop what has been learned about the host, which may have changed since."""

    async def forget(self, texts: Sequence[str] | None, memory_ids: Collection[int] = ()) -> None:
        """Remove these memories' texts from the cached prompts, or with None, all. This never loads the model."""

    async def aclose(self) -> None:
        """Release the model's process or connection."""
