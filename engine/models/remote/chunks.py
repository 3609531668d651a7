"""Collecting the chunks of one streamed answer, whichever fields the host puts it in."""

import json
from dataclasses import dataclass, replace
from typing import Any

from engine.models.output.formats import OutputFormat
from engine.models.output.parser import Ending, parse_output
from engine.models.output.syntax import DROPPED_CALL
from engine.models.request import Output, Request, Usage

_CUT_OFF = ("length", "max_tokens", "model_length", "content_filter", "safety", "recitation")
_FILTERED = _CUT_OFF[3:]


@dataclass
class Streamed:
    """One answer, as far as it has arrived."""

    request: Request
    prompt_opens: OutputFormat | None
    content: str = ""
    reasoning: str = ""
    """The reasoning that the host has sent in a separate field."""
    finish_reason: str = ""
    usage: Usage | None = None
    hidden_reasoning_tokens: int = 0
    _call_name: str = ""
    _call_arguments: str = ""
    _has_further_calls: bool = False

    def add(self, chunk: Any) -> None:
        """Take in the next chunk."""
        if (usage := chunk.usage) and usage.total_tokens:
            prompt, cached = usage.prompt_tokens or 0, getattr(usage.prompt_tokens_details, "cached_tokens", None)
            self.usage = Usage(prompt, cached, usage.total_tokens - prompt)
            # Gemini counts its reasoning in the total alone.
            uncounted = usage.total_tokens - prompt - (usage.completion_tokens or usage.total_tokens)
            stated = getattr(usage.completion_tokens_details, "reasoning_tokens", None)
            self.hidden_reasoning_tokens = stated or max(uncounted, 0)
        for choice in chunk.choices or ():
            self.finish_reason = str(choice.finish_reason or self.finish_reason).lower()
            if delta := choice.delta:
                self._add_text(delta)
                self._add_calls(delta.tool_calls or ())

    def _add_text(self, delta: Any) -> None:
        own = getattr(delta, "reasoning_content", None) or getattr(delta, "reasoning", None)
        self.reasoning += own if isinstance(own, str) else ""
        if isinstance(delta.content, list):  # Mistral's reasoning models send parts
            parts = [part for part in delta.content if isinstance(part, dict)]
            self.reasoning += "".join(_text(part.get("thinking")) for part in parts)
        self.content += _text(delta.content) or _text(delta.refusal)

    def _add_calls(self, pieces: Any) -> None:
        """Collect the first tool call. Any others are ignored, and the model can make them in its next step."""
        for piece in pieces:
            name, given = getattr(piece.function, "name", None), getattr(piece.function, "arguments", None) or ""
            self._has_further_calls |= bool(piece.index or (name and self._call_name and piece.id))
            if not self._has_further_calls:
                self._call_name = name or self._call_name
                self._call_arguments += given if isinstance(given, str) else json.dumps(given)

    @property
    def broke_off(self) -> bool:
        """Whether the stream ended with no reason, for which the client raises nothing, or with a failure."""
        return self.finish_reason in ("", "error", "abort", "aborted", "cancelled", "insufficient_system_resource")

    @property
    def was_filtered(self) -> bool:
        """Whether the host's content filter stopped the answer."""
        return self.finish_reason in _FILTERED

    @property
    def is_json_in_reasoning(self) -> bool:
        """Whether a schema was applied to the reasoning field and not to the content, as LM Studio does."""
        if not (self.request.grammar and self.request.grammar.schema) or self.content.strip():
            return False
        try:
            return isinstance(json.loads(self.reasoning), dict)
        except (ValueError, RecursionError):
            return False

    def so_far(self) -> Output:
        """Return the part of the answer that is certain."""
        return self._parse("unfinished", self.prompt_opens)

    def result(self) -> Output:
        """Return the whole answer, once the stream has ended."""
        is_cut = self.finish_reason in _CUT_OFF
        if self.is_json_in_reasoning:
            return Output(self.reasoning)
        output = self._parse("cut off" if is_cut else "complete", self.prompt_opens)
        if self.prompt_opens and output.is_reasoning and not is_cut:  # it never ended, so this time there was none
            output = self._parse("complete", None)
        if self._call_name and self.request.tools:
            call = f'{{"name": {json.dumps(self._call_name)}, "arguments": {self._call_arguments.strip() or "{}"}}}'
            return replace(output, text=call)
        dropped = (DROPPED_CALL,) * bool(self._call_name)
        return replace(output, dropped=output.dropped + dropped)

    def _parse(self, ending: Ending, opened: OutputFormat | None) -> Output:
        is_inline = not self.reasoning
        wants_data = bool(self.request.grammar or self.request.tools)
        if wants_data and self.content.lstrip().startswith("{"):  # a marker in one of its strings is only text
            return Output(self.content, self.reasoning, cut_off=ending == "cut off")
        lead = self.request.opening or f"{self.request.speaker}:" * bool(self.request.speaker)
        opened = opened if is_inline else None
        output = parse_output(
            self.content, ending, opened=opened, may_be_opened=is_inline, keep_calls=wants_data, lead=lead
        )
        return replace(output, reasoning=self.reasoning or output.reasoning)


def _text(content: object) -> str:
    if isinstance(content, list):
        return "".join(_text(part.get("text")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""
