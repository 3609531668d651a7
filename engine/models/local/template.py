"""Rendering a model's own chat template without letting it see users' text.

Templates act on what they find in a message: SmolLM3's obeys /think and /system_override, and Qwen3's
splits on </think>. So untrusted parts go in as numbered placeholders and are put back afterwards.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from config.errors import CoterieError
from engine.models.output.formats import KNOWN_FORMATS, OutputFormat, format_from_samples
from engine.models.request import ChatMessage, Part, without_system_role

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant{{ '\\n' }}"  # Jinja drops a newline that ends a template
)

_QUESTION, _REASONING, _ANSWER = "\ue002", "\ue003", "\ue004"
_PLACEHOLDER = re.compile("\ue000(\\d+)\ue001")


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


class ChatTemplate:
    """A model's Jinja chat template, which runs in a sandbox."""

    def __init__(self, source: str, bos: str, eos: str) -> None:
        self._source = source
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False} | options)
        # transformers' {% generation %} only marks a span for training.
        source = re.sub(r"({%-?\s*)generation(\s*-?%})", r"\1if true\2", source)
        source = re.sub(r"({%-?\s*)endgeneration(\s*-?%})", r"\1endif\2", source)
        try:
            self._template = environment.from_string(
                source, globals={"bos_token": bos, "eos_token": eos, "raise_exception": _refuse}
            )
        except TemplateError as error:
            raise CoterieError(
                f"The chat template cannot be read ({error}). Set chat_template to one that can."
            ) from None

    def render(self, messages: Sequence[ChatMessage], now: datetime, reasoning: bool) -> list[Part]:
        """Return the prompt as trusted and untrusted parts.

        If the template fails on a system message, that is merged into the first user message.
        """
        hidden: list[Part] = []

        def shown(part: Part) -> str:
            if part.trusted:
                return part.text
            hidden.append(part)
            return f"\ue000{len(hidden) - 1}\ue001"

        turns = [{"role": message.role, "content": "".join(map(shown, message.parts))} for message in messages]
        try:
            text = self._render(turns, now, reasoning)
            if len(set(_PLACEHOLDER.findall(text))) < len(hidden):
                _refuse("it leaves out part of the prompt")
        except Exception as error:  # a template can raise whatever an expression can
            if not (merged := without_system_role(messages)):
                raise CoterieError(f"The chat template refused the prompt ({error}). Set chat_template.") from None
            return self.render(merged, now, reasoning)
        return [
            hidden[int(piece)] if number % 2 else Part(piece, trusted=True)
            for number, piece in enumerate(_PLACEHOLDER.split(text))
        ]

    def _render(self, turns: list[dict[str, str]], now: datetime, reasoning: bool, *, is_prompt: bool = True) -> str:
        dates: list[str] = []

        def date(pattern: str) -> str:
            dates.append(now.strftime(pattern))
            return dates[-1]

        text = self._template.render(
            messages=turns, add_generation_prompt=is_prompt, enable_thinking=reasoning, strftime_now=date
        )
        # A line such as "Today Date: ..." at the top would empty every cache at midnight. Prompts give the date later.
        for stated in dates:
            text = re.sub(rf"(?im)^[\w' ]*date: {re.escape(stated)}\.?\n", "", text, count=1)
        return text

    def output_format(self, is_token: Callable[[str], bool]) -> OutputFormat | None:
        """Return how this model marks its reasoning, going by the template and by which markers are special tokens."""
        for is_used in (self._source.__contains__, is_token):
            for known in KNOWN_FORMATS:
                # A template may name only the end, where it takes the reasoning out of earlier turns.
                if is_used(known.reasoning_end) and (not known.answer_start or is_used(known.answer_start)):
                    return known
            if derived := self._derived_format():
                return derived
        return None

    def _derived_format(self) -> OutputFormat | None:
        answer = {"role": "assistant", "content": _ANSWER}
        reasoned = answer | dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _REASONING)
        before, found, rest = self._after_a_question([reasoned]).partition(_REASONING)
        between, _, after = rest.partition(_ANSWER)
        without = self._after_a_question([answer]).partition(_ANSWER)[0]
        return format_from_samples(self._after_a_question([]), (before, between, after), without) if found else None

    def turn_boundary(self) -> str:
        """Return the text that the template puts between an answer and the next question."""
        turns = [{"role": "assistant", "content": _ANSWER}, {"role": "user", "content": _REASONING}]
        return self._after_a_question(turns).partition(_ANSWER)[2].partition(_REASONING)[0]

    def _after_a_question(self, turns: list[dict[str, str]]) -> str:
        with suppress(Exception):  # a template can raise whatever an expression can
            sample = [{"role": "user", "content": _QUESTION}, *turns]
            return self._render(sample, datetime.now(UTC), True, is_prompt=not turns).partition(_QUESTION)[2]
        return ""
