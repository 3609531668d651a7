"""The one interface of all back ends."""

from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from config.errors import CoterieError
from engine.work.progress import Report

Role = Literal["system", "user", "assistant"]
OnUsage = Callable[[int], None]
"""Told the tokens that a server says it has charged for."""


class ModelError(CoterieError):
    """The model gave no answer. The message is fit for a chat: it holds no key, address or prompt."""

    def __init__(self, message: str, *, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused
        """The request was never worked on, so it cost nothing."""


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


@dataclass(frozen=True)
class Request:
    messages: tuple[ChatMessage, ...]
    now: datetime
    """For chat templates that state the date."""
    cache_key: str | None = None
    """Requests with the same key are likely to begin alike."""
    opening: str = ""
    """Words to put in the model's mouth. A back end that can do so yields them first; others ask for them."""


class Model(Protocol):
    async def prepare(self, report: Report) -> None:
        """Download and convert whatever is missing. The other methods do this themselves when needed."""

    async def count(self, texts: Sequence[str]) -> list[int]:
        """The tokens in each text."""

    async def count_request(self, request: Request) -> int:
        """The tokens in a whole prompt, with those that its chat template adds."""

    def stream(self, request: Request, on_usage: OnUsage | None = None) -> AsyncGenerator[str]:
        """The reply, piece by piece. Closing this stops the model. Raises `ModelError`."""

    async def aclose(self) -> None: ...
