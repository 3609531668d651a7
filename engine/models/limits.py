"""The window and the length of a reply where the operator has set none, and the measuring of reading speed."""

from collections import deque
from statistics import median

from config.models import ModelSettings
from engine.models.counting import estimate
from engine.models.request import Request, Usage

_WINDOWS = (32_768, 16_384, 8192)
_PAID_WINDOW = 16_384
_LONGEST_REPLY = 4096
_LONGEST_PAID_REPLY = 2048
_LEAST_PROMPT = 256
_MEASUREMENTS = 9
_LEAST_MEASURED_TOKENS = 64  # with fewer, the time is mostly overhead


def is_set(settings: ModelSettings, name: str) -> bool:
    """Return True if the operator has given this setting a value."""
    return name in settings.model_fields_set


def server_window(settings: ModelSettings, reported: int | None) -> int:
    """Return the window to use on a server, which may have reported its own."""
    if is_set(settings, "context_tokens") or not (reported or settings.is_paid):
        wanted = settings.context_tokens
    else:
        wanted = _PAID_WINDOW if settings.is_paid else _WINDOWS[0]
    return min(wanted, max(reported or wanted, _LEAST_PROMPT))


def local_window(settings: ModelSettings, trained: int | None, affordable: int) -> int:
    """Return the window for a local model, given how many tokens it was trained on and there is memory for."""
    wanted = next((window for window in _WINDOWS if window <= affordable), settings.context_tokens)
    return min(wanted, trained or wanted)


def reply_tokens(settings: ModelSettings, window: int) -> int:
    """Return the most tokens that a reply may have in this window."""
    wanted = settings.reply_tokens
    if not is_set(settings, "reply_tokens"):
        wanted = max(wanted, min(window // 4, _LONGEST_PAID_REPLY if settings.is_paid else _LONGEST_REPLY))
    return wanted if window - wanted >= _LEAST_PROMPT else window // 4


def least_answer_tokens(request: Request, settings: ModelSettings) -> int:
    """Return how far a server's refusal may lower a length cap, which the window may have raised."""
    wanted = request.max_tokens or settings.reply_tokens
    return wanted if request.grammar else min(wanted, settings.reply_tokens)


class ReadingSpeed:
    """How many prompt tokens a model has lately read in a second."""

    def __init__(self) -> None:
        self._speeds = deque[float](maxlen=_MEASUREMENTS)

    @property
    def value(self) -> float | None:
        return median(self._speeds) if self._speeds else None

    def measure(self, request: Request, usage: Usage, seconds: float) -> None:
        """Note how long the model took before it began to answer."""
        if usage.cached is not None:
            read = usage.prompt - usage.cached
        else:  # it may have cached the rest without saying so
            parts = [part for message in request.messages for part in message.parts]
            changing = parts[request.stable_parts :] if request.cache_key else request.messages[-1].parts
            read = min(sum(estimate(part.text) for part in changing), usage.prompt)
        if read >= _LEAST_MEASURED_TOKENS and seconds > 0:
            self._speeds.append(read / seconds)
