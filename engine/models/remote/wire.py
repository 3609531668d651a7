"""Building the JSON body of a request, in the dialect of the server that it goes to."""

import json
import sys
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import urlsplit

from config.errors import suggestion
from config.models import LoraSettings, ModelSettings, Sampling, TrainedLora
from config.shipped import prompts
from engine.chat.markers import defuse
from engine.models.limits import least_answer_tokens
from engine.models.remote.capabilities import Capabilities, schema_digest
from engine.models.remote.detection import Server
from engine.models.request import ModelError, Request, without_system_role

SCHEMA_FORMS = ("json_schema", "json_object")
LENGTH_PARAMETERS = ("max_tokens", "max_completion_tokens")
OPTIONAL_FIELDS = (
    *Sampling.model_fields,
    *("repetition_penalty", "frequency_penalty", "presence_penalty", "seed"),
    *("stream_options", "reasoning_effort", "chat_template_kwargs"),
)
"""The fields that may be dropped if refused. Anything else in `extra_body` may be there for privacy, and stays."""

_BEYOND_OPENAI = ("top_k", "min_p", "repeat_penalty")


def lora_name(lora: LoraSettings, server: Server) -> str:
    """Return the name by which the server knows a LoRA, or raise `ModelError` if it does not serve it."""
    if isinstance(lora, TrainedLora):
        return lora.source
    if server.kind not in ("llama-server", "vLLM"):
        raise ModelError(
            "Only llama-server and vLLM swap LoRAs. On this server, make the adapted model a model of its own.",
            refused=True,
        )
    for name in (lora.source, PureWindowsPath(lora.source).name.removesuffix(".gguf")):
        if name in server.loras:
            return name
    raise ModelError(
        f"{server.kind} was not started with a LoRA called {name}. {suggestion(name, server.loras)}", refused=True
    )


def _is_openai(settings: ModelSettings) -> bool:
    return urlsplit(settings.base_url[0]).hostname == "api.openai.com"


def ignored_fields(request: Request, settings: ModelSettings, server: Server) -> set[str]:
    """Return the sampling settings of this request that the host has no field for."""
    if server.kind != "Ollama" and not _is_openai(settings):
        return set()
    chosen = settings.chosen() | request.sampling.chosen()
    return {name for name in _BEYOND_OPENAI if name in chosen and chosen[name] != server.sampling.get(name)}


def request_body(request: Request, settings: ModelSettings, server: Server, known: Capabilities) -> dict[str, Any]:
    """Return the JSON to post, without what the host is known to refuse."""
    length = settings.length_parameter or known.length_parameter or LENGTH_PARAMETERS[_is_openai(settings)]
    answer_tokens = request.max_tokens or settings.reply_tokens
    most = max(known.most_tokens or sys.maxsize, least_answer_tokens(request, settings))
    cap = min(answer_tokens + request.reasoning_tokens, most)
    body: dict[str, Any] = {"model": settings.model, "messages": _messages(request, known), length: cap}
    for name, value in (server.sampling | settings.chosen() | request.sampling.chosen()).items():
        if name not in _BEYOND_OPENAI or not (server.kind == "Ollama" or _is_openai(settings)):
            body["repetition_penalty" if (name, server.kind) == ("repeat_penalty", "vLLM") else name] = value
    body["stream_options"] = {"include_usage": True}
    if request.tools:
        body["tools"] = json.loads(defuse(request.tools))
    if not wants_reasoning(request, settings):
        body |= _least_reasoning(server, known)
    body |= _lora(request, server) | _grammar(request, server, known) | settings.extra_body
    refused = known.refused_fields | {name for name, values in known.refused_values.items() if body.get(name) in values}
    return {name: value for name, value in body.items() if name not in refused}


def wants_reasoning(request: Request, settings: ModelSettings) -> bool:
    """Return True if the model is left to reason, and False if it is asked to do as little of that as it can."""
    return settings.reasoning and not (request.grammar or request.tools)


def _least_reasoning(server: Server, known: Capabilities) -> dict[str, Any]:
    always = bool(known.reasoning_tokens) or server.always_reasons
    if server.kind == "Ollama":
        # Told "none", Ollama applies a schema from the first token, which leaves such a model no way to its answer.
        return {"reasoning_effort": "low" if always else "none"}
    if server.kind in ("llama-server", "vLLM", "KoboldCpp"):
        return {"chat_template_kwargs": {"enable_thinking": False} | ({"reasoning_effort": "low"} if always else {})}
    return {"reasoning_effort": "low"} if always else {}


def _messages(request: Request, known: Capabilities) -> list[dict[str, Any]]:
    turns = (not known.system_role and without_system_role(request.messages)) or request.messages
    # Each message is escaped as a whole, since a marker could be put together from the ends of two parts.
    messages: list[dict[str, Any]] = [{"role": message.role, "content": defuse(message.text)} for message in turns]
    if request.opening and not request.grammar:  # few servers can continue a message, so it is asked for
        messages[-1]["content"] += "\n" + defuse(prompts()["opening"].format(text=request.opening))
    if request.picture:
        picture = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{request.picture}"}}
        messages[-1]["content"] = [picture, {"type": "text", "text": messages[-1]["content"]}]
    return messages


def _lora(request: Request, server: Server) -> dict[str, Any]:
    active = {lora_name(request.lora, server): request.lora.scale} if request.lora else {}
    if server.kind == "llama-server" and server.loras:  # all are listed: unless told, it applies every one
        return {"lora": [{"id": number, "scale": active.get(name, 0)} for name, number in server.loras.items()]}
    return {"model": next(iter(active))} if active else {}


def _grammar(request: Request, server: Server, known: Capabilities) -> dict[str, Any]:
    if not (grammar := request.grammar):
        return {}
    if grammar.gbnf:
        dialects: dict[str, dict[str, Any]] = {
            "llama-server": {"grammar": grammar.gbnf},
            "KoboldCpp": {"grammar": grammar.gbnf},
            "vLLM": {"structured_outputs": {"grammar": grammar.gbnf}},
        }
        return dialects.get(server.kind, {})
    if not (formats := SCHEMA_FORMS[known.refused_schemas.get(schema_digest(grammar.schema), 0) :]):
        return {}
    schema = {"json_schema": {"name": "answer", "schema": json.loads(grammar.schema)}}
    return {"response_format": {"type": formats[0], **(schema if formats[0] in schema else {})}}
