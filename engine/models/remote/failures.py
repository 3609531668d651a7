"""Turning a failed request into an error that names its cause.

The host's message is not used: it may quote the prompt.
"""

import re

import httpx2
import openai

from config.models import ModelSettings
from engine.models.remote.refusals import complaint_of, named_field
from engine.models.request import ModelError

FILTERED = "The model's host would not answer this, because of its content filter."

_FLAGGED = re.compile(r"moderation|flagged|guardrail|content.?(?:filter|policy)|request blocked")
_BAD_KEY = re.compile(r"api.?key")
_NO_CREDIT = re.compile(r"insufficient.quota|credit|billing")


def never_connected(error: Exception) -> bool:
    """Return True if the request did not reach the host at all."""
    return isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)


def explain(error: Exception, key: str, settings: ModelSettings, *, has_answered: bool) -> ModelError:
    """Return the error for the chat. A host that has never answered is more likely misconfigured than restarting."""
    key = f"models.{key}"
    if isinstance(error, openai.APIStatusError):
        return _explain_status(error.status_code, complaint_of(error), key, settings)
    if never_connected(error):
        message = f"The model server cannot be reached. Check that it is running at {key}.base_url."
        return ModelError(message, refused=True, outage=True, is_transient=has_answered)
    if isinstance(error, TimeoutError | openai.APITimeoutError):
        message = f"The model server took too long. If it is just slow, raise {key}.timeout_seconds."
        return ModelError(message, outage=True)
    if isinstance(error, openai.APIConnectionError):
        return broke_off(settings, has_answered=has_answered)
    if isinstance(error, openai.APIError) and _FLAGGED.search(str(error).lower()):  # an error event in the stream
        return ModelError(FILTERED)
    return ModelError("The model server failed. The log has its reason.", outage=True)


def broke_off(settings: ModelSettings, *, has_answered: bool) -> ModelError:
    """Return the error for a stream that stopped halfway. On a paid host, each further try could be charged."""
    message = "The model server broke off before the reply was finished."
    return ModelError(message, outage=True, is_transient=has_answered and not settings.is_paid)


def _explain_status(status: int, complaint: str, key: str, settings: ModelSettings) -> ModelError:
    outage, is_transient = status not in (400, 413, 422), False
    if status in (400, 403) and _FLAGGED.search(complaint):  # this prompt caused it, and the key is good
        message, outage = FILTERED, False
    elif status == 401 or (status in (400, 403) and _BAD_KEY.search(complaint)):  # Gemini says so with a 400
        message, status, outage = f"The model server rejected the key. Check {key}.api_key or api_key_env.", 401, True
    elif status == 403:
        message = f"The model server rejected the key, or does not let it use this model. Check {key}.api_key."
    elif status == 404:
        message = f"The model server has no such model or path. Check {key}.model, and base_url (/v1)."
    elif status in (402, 429):
        message = "The model server is over its rate limit or quota."
        is_transient = status == 429 and not _NO_CREDIT.search(complaint)
    elif not outage and (field := named_field(complaint, list(settings.extra_body))):
        message = f"The model server refuses {field}. Take it out of {key}.extra_body."
    elif not outage and (status == 413 or "context" in complaint):
        message = f"The prompt is too long for the model server. Lower {key}.context_tokens."
    elif not outage and named_field(complaint, ["max_tokens", "max_completion_tokens"]):
        message = f"The model server refuses the length cap. Check {key}.reply_tokens and length_parameter."
    else:
        message = f"The model server failed (HTTP {status}). The log has its reason."
        is_transient = status == 408 or status > 501  # a 500 is usually caused by the prompt, and would recur
    return ModelError(message, refused=True, outage=outage, is_transient=is_transient, status=status)
