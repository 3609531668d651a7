"""Working out from a host's error which part of a request it does not accept."""

import re
from typing import Any

import openai

from config.models import ModelSettings
from engine.models.limits import least_answer_tokens
from engine.models.remote.capabilities import Capabilities, schema_digest
from engine.models.remote.wire import LENGTH_PARAMETERS, OPTIONAL_FIELDS, SCHEMA_FORMS
from engine.models.request import Request

_OTHER_NAMES = {
    "reasoning_effort": r"|\bthink\b|support thinking|thinking.?level",  # Ollama's and Gemini's words for it
    "stream_options": "|include_usage",
    "chat_template_kwargs": "|enable_thinking",
}
_ADDED = ("reasoning_effort", "chat_template_kwargs", "stream_options")
_UNKNOWN = re.compile(r"unsupported|not supported|unknown|unrecogni[sz]ed|not permitted|not allowed|unexpected|instead")
_OUT_OF_RANGE = re.compile(r"range|between|less than|greater than|at most|at least|above|below|maximum|minimum|[<>]")


def complaint_of(error: openai.APIStatusError) -> str:
    """Return the host's complaint in lower case, without the copy of the request that some hosts add."""

    def words(value: Any) -> list[str]:
        if isinstance(value, dict):
            return [
                word for key, own in value.items() if key not in ("input", "body", "request") for word in words(own)
            ]
        return [word for own in value for word in words(own)] if isinstance(value, list) else [str(value or "")]

    return " ".join(words(error.body) if error.body else [error.message]).lower()


def named_field(complaint: str, fields: list[str]) -> str | None:
    """Return the field that the complaint names first, in any spelling. Later ones are usually what it would take."""
    patterns = {field: rf"(?<![a-z]){field.replace('_', '[-_ ]?')}(?![a-z])" for field in fields}
    found = {field: re.search(pattern + _OTHER_NAMES.get(field, ""), complaint) for field, pattern in patterns.items()}
    return min(((at.start(), field) for field, at in found.items() if at), default=(0, None))[1]


def adapt(
    known: Capabilities, status: int, complaint: str, body: dict[str, Any], request: Request, settings: ModelSettings
) -> Capabilities:
    """Return the capabilities under which the request would avoid this complaint, or the same ones if none would."""
    if status not in (400, 422, 500):
        return known
    known = known.model_copy(deep=True)
    length = next(name for name in LENGTH_PARAMETERS if name in body)
    # A 500 may be a template's complaint, but a field that it names is not at fault: "inf with temperature".
    fields = [name for name in body if name in (*OPTIONAL_FIELDS, length, "response_format") and status != 500]
    field = named_field(complaint, fields)
    least = least_answer_tokens(request, settings)
    if field == length and _UNKNOWN.search(complaint) and not known.length_parameter:
        known.length_parameter = next(name for name in LENGTH_PARAMETERS if name != length)
    elif (field == length or "context" in complaint) and body[length] > least:
        known.most_tokens = max(body[length] // 2, least)
    elif field == "temperature" and "top_p" in body and "both" in complaint and named_field(complaint, ["top_p"]):
        known.refused_fields.add("top_p")  # Anthropic takes either one
    elif field in OPTIONAL_FIELDS and isinstance(body[field], int | float) and _OUT_OF_RANGE.search(complaint):
        known.refused_values.setdefault(field, set()).add(body[field])
    elif field in OPTIONAL_FIELDS:
        known.refused_fields.add(field)
    elif request.grammar and "response_format" in body and re.search("response_format|json|schema", complaint):
        digest = schema_digest(request.grammar.schema)
        known.refused_schemas[digest] = min(known.refused_schemas.get(digest, 0) + 1, len(SCHEMA_FORMS))
    elif re.search("system|developer|alternate", complaint) and re.search("role|instruction", complaint):
        known.system_role = False
    elif status != 500 and not re.search("context|tool|key", complaint):  # no field named: drop one that Coterie added
        known.refused_fields.update([name for name in _ADDED if name in body and name not in settings.extra_body][:1])
    return known
