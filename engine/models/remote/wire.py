"""A request, in the dialect of the server that it goes to."""

import json
import re
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import urlsplit

from config.errors import suggestion
from config.models import LoraSettings, ModelSettings, TrainedLora
from config.shipped import prompts
from engine.chat.markers import defuse
from engine.models.remote.survey import Server
from engine.models.request import ModelError, Request, without_system_role

_FORMATS = ("json_schema", "json_object")


@dataclass
class Quirks:
    """What a server has turned out not to take."""

    system_role: bool = True
    refused_schemas: tuple[str, ...] = ()
    """One entry for each form of `response_format` that a schema was refused in."""
    usage: bool = True

    def learn(self, refusal: str, body: dict[str, Any], request: Request) -> None:
        refusal = refusal.lower()
        if "stream_options" in body and "stream_options" in refusal:
            self.usage = False
        elif request.grammar and "response_format" in body and re.search("response_format|json|schema", refusal):
            tried = self.refused_schemas.count(request.grammar.schema)
            self.refused_schemas += (request.grammar.schema,) * (tried < len(_FORMATS))
        elif self.system_role and ("system" in refusal or "alternate" in refusal) and "role" in refusal:
            self.system_role = False


def lora_name(lora: LoraSettings, server: Server) -> str:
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


def request_body(request: Request, settings: ModelSettings, server: Server, quirks: Quirks) -> dict[str, Any]:
    at_openai = urlsplit(settings.base_url[0]).hostname == "api.openai.com"
    length = settings.length_parameter or ("max_completion_tokens" if at_openai else "max_tokens")
    body: dict[str, Any] = {
        "model": settings.model,
        "messages": _messages(request, quirks),
        length: request.max_tokens or settings.reply_tokens,
    }
    for name, value in (settings.chosen() | request.sampling.chosen()).items():
        if name in ("temperature", "top_p") or not at_openai:  # it rejects what it does not know
            body["repetition_penalty" if (name, server.kind) == ("repeat_penalty", "vLLM") else name] = value
    if quirks.usage:
        body["stream_options"] = {"include_usage": True}
    if request.tools:
        body["tools"] = json.loads(defuse(request.tools))
    if not settings.reasoning or request.grammar or request.tools:
        body |= _NO_REASONING.get(server.kind, {})
    return body | _lora(request, server) | _grammar(request, server, quirks) | settings.extra_body


_NO_REASONING: dict[str, dict[str, Any]] = {
    "llama-server": {"chat_template_kwargs": {"enable_thinking": False}},
    "vLLM": {"chat_template_kwargs": {"enable_thinking": False}},
    "Ollama": {"reasoning_effort": "none"},
}


def _messages(request: Request, quirks: Quirks) -> list[dict[str, Any]]:
    turns = (not quirks.system_role and without_system_role(request.messages)) or request.messages
    # Defused whole, since a marker could be put together from the ends of two parts.
    messages: list[dict[str, Any]] = [{"role": message.role, "content": defuse(message.text)} for message in turns]
    if request.opening and not request.grammar:  # few servers can continue a message, so it is asked for
        messages[-1]["content"] += "\n" + defuse(prompts()["opening"].format(text=request.opening))
    if request.picture:
        picture = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{request.picture}"}}
        messages[-1]["content"] = [picture, {"type": "text", "text": messages[-1]["content"]}]
    return messages


def _lora(request: Request, server: Server) -> dict[str, Any]:
    worn = {lora_name(request.lora, server): request.lora.scale} if request.lora else {}
    if server.kind == "llama-server" and server.loras:  # all are listed: unless told, it applies every one
        return {"lora": [{"id": number, "scale": worn.get(name, 0)} for name, number in server.loras.items()]}
    return {"model": next(iter(worn))} if worn else {}


def _grammar(request: Request, server: Server, quirks: Quirks) -> dict[str, Any]:
    if not (grammar := request.grammar):
        return {}
    if grammar.gbnf:
        dialects: dict[str, dict[str, Any]] = {
            "llama-server": {"grammar": grammar.gbnf},
            "vLLM": {"structured_outputs": {"grammar": grammar.gbnf}},
        }
        return dialects.get(server.kind, {})
    if not (formats := _FORMATS[quirks.refused_schemas.count(grammar.schema) :]):
        return {}
    schema = {"json_schema": {"name": "answer", "schema": json.loads(grammar.schema)}}
    return {"response_format": {"type": formats[0], **(schema if formats[0] in schema else {})}}
