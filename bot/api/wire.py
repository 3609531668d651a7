"""The shapes of OpenAI's chat completions."""

import base64
import binascii
import json
import mimetypes
import secrets
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, Field, FiniteFloat, ValidationError

from config.text import storable
from engine.chat.gateway import File
from engine.chat.messages import MAX_MESSAGE_CHARACTERS
from engine.chat.threads import ReplyOptions
from engine.models.counting import estimate

_MOST_MESSAGES = 5000
_MOST_STOPS, _LONGEST_STOP = 100, 200
_RANGES = {"temperature": (0, 2), "top_p": (0.01, 1), "top_k": (1, 1000), "min_p": (0, 1), "repeat_penalty": (1, 2)}
_TYPES = {401: "authentication_error", 429: "rate_limit_error"}


class ApiError(Exception):
    """A failed request, with its HTTP status and a body in OpenAI's format."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
        self.status, self.body = status, {"error": {"message": message, "type": kind, "param": None, "code": code}}


class Message(BaseModel):
    """One message of a request. Its content is a text or a list of parts."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[dict[str, Any]] | None = None

    @property
    def _parts(self) -> list[dict[str, Any]]:
        return self.content if isinstance(self.content, list) else [{"type": "text", "text": self.content or ""}]

    @property
    def text(self) -> str:
        """Return the message's text parts, joined."""
        return storable("\n".join(str(one.get("text", "")) for one in self._parts if one.get("type") == "text")).strip()

    def files(self) -> list[File]:
        """Return the message's pictures and files. Raises `ApiError` if one is not a base64 data URL."""
        found = []
        for part in (one for one in self._parts if one.get("type") != "text"):
            try:
                own = part[part["type"]]
                kind, _, packed = (own.get("url") or own["file_data"]).removeprefix("data:").rpartition(";base64,")
                name = own.get("filename") or f"image{mimetypes.guess_extension(kind, strict=False) or '.png'}"
                found.append(File(storable(str(name)), base64.b64decode(packed, validate=True)))
            except (LookupError, TypeError, AttributeError, binascii.Error, ValueError):
                raise ApiError(
                    400, "Send a picture or a file as a base64 data URL. For an address, use /read."
                ) from None
        return found


class Completion(BaseModel):
    """A request for a chat completion. Tools are the agent's own, so such fields are ignored."""

    model: str
    messages: list[Message] = Field(min_length=1, max_length=_MOST_MESSAGES)
    stream: bool | None = False
    stream_options: dict[str, Any] | None = None
    n: Literal[1] | None = None
    user: Any = None
    safety_identifier: Any = None
    """OpenAI's newer name for `user`."""
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    stop: str | list[str] | None = None
    temperature: FiniteFloat | None = None
    top_p: FiniteFloat | None = None
    top_k: int | None = None
    min_p: FiniteFloat | None = None
    repeat_penalty: FiniteFloat | None = Field(
        default=None, validation_alias=AliasChoices("repeat_penalty", "repetition_penalty")
    )

    @cached_property
    def conversation(self) -> list[Message]:
        """The user's and the assistant's messages. An empty one at the end only asks for the assistant's turn."""
        talk = [one for one in self.messages if one.role in ("user", "assistant")]
        return talk[:-1] if talk and talk[-1].role == "assistant" and not talk[-1].text else talk

    @property
    def continues(self) -> bool:
        """Whether it asks for the rest of the assistant's last message."""
        return self.conversation[-1].role == "assistant"

    @property
    def scene(self) -> str:
        """The system messages. One that follows a message to be continued only says so, and is left out."""
        end = max(n for n, one in enumerate(self.messages) if one is self.conversation[-1]) if self.continues else None
        return "\n".join(one.text for one in self.messages[:end] if one.role in ("system", "developer"))

    @cached_property
    def options(self) -> ReplyOptions:
        """Its sampling, length and stop sequences. Clients send 0 or -1 for no limit, and each has its own ranges."""
        given = {name: value for name in _RANGES if (value := getattr(self, name)) is not None}
        sampling = {
            name: min(max(value, _RANGES[name][0]), _RANGES[name][1])
            for name, value in given.items()
            if name != "top_k" or value > 0
        }
        stops = [self.stop] if isinstance(self.stop, str) else self.stop or []
        most = max(self.max_completion_tokens or self.max_tokens or 0, 0) or None
        return ReplyOptions(sampling=sampling, max_tokens=most, stop=tuple(map(storable, filter(None, stops))))


def parse(data: bytes) -> Completion:
    """Return the request in a body. Raises `ApiError` if it is invalid or has nothing to answer."""
    try:
        asked = Completion.model_validate(json.loads(data))
    except ValidationError as error:
        fault = error.errors()[0]
        raise ApiError(400, f"{'.'.join(map(str, fault['loc'])) or 'The body'}: {fault['msg']}.") from None
    except (ValueError, RecursionError):
        raise ApiError(400, "The body is not valid JSON.") from None
    talk = [one for one in asked.messages if one.role not in ("system", "developer")]
    last = asked.conversation[-1] if asked.conversation else None
    if not last or talk[-1].role not in ("user", "assistant") or not (last.text or last.files()):
        raise ApiError(400, "The last message must be the user's or the assistant's, and not empty.")
    if len(asked.options.stop) > _MOST_STOPS or any(len(stop) > _LONGEST_STOP for stop in asked.options.stop):
        raise ApiError(400, f"stop: it can have {_MOST_STOPS} sequences of {_LONGEST_STOP} characters.")
    if any(len(one.text) > MAX_MESSAGE_CHARACTERS for one in asked.messages if one is last or one.role != "assistant"):
        raise ApiError(400, f"A message can have {MAX_MESSAGE_CHARACTERS:,} characters.", "context_length_exceeded")
    return asked


@dataclass
class Answer:
    """Builds the response bodies for one request."""

    asked: Completion
    created: int
    id: str = field(default_factory=lambda: f"chatcmpl-{secrets.token_hex(12)}")
    is_cut_off: bool = False

    @property
    def _finish(self) -> str:
        return "length" if self.is_cut_off else "stop"

    def _body(self, kind: str, choices: list[dict[str, Any]]) -> dict[str, Any]:
        return {"id": self.id, "object": kind, "created": self.created, "model": self.asked.model, "choices": choices}

    def usage(self, text: str) -> dict[str, Any]:
        """Return an estimate of the tokens that the client has sent and been sent."""
        read, written = sum(estimate(one.text) for one in self.asked.messages), estimate(text)
        return {"usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}}

    def whole(self, text: str) -> dict[str, Any]:
        """Return the body of a response that is not streamed."""
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": self._finish}
        return self._body("chat.completion", [choice]) | self.usage(text)

    def chunk(self, finish: str | None = None, **delta: str) -> dict[str, Any]:
        """Return one event of a streamed response."""
        return self._body("chat.completion.chunk", [{"index": 0, "delta": delta, "finish_reason": finish}])

    def ending(self, text: str) -> list[dict[str, Any]]:
        """Return the last events of a stream: why it ended, and the usage if the client asked for that."""
        counted = self._body("chat.completion.chunk", []) | self.usage(text)
        return [self.chunk(self._finish), *[counted] * bool((self.asked.stream_options or {}).get("include_usage"))]
