"""Rendering a model's own chat template without letting it see users' text.

Templates act on what they find in a message: SmolLM3's obeys /think and /system_override, and Qwen3's
splits on </think>. So untrusted parts go in as numbered placeholders and are put back afterwards.
"""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from config.errors import CoterieError
from engine.models.request import ChatMessage, Part, without_system_role

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant{{ '\\n' }}"  # Jinja drops a newline that ends a template
)

_PLACEHOLDER = re.compile("\ue000(\\d+)\ue001")


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


class ChatTemplate:
    def __init__(self, source: str, bos: str, eos: str) -> None:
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

    def _render(self, turns: list[dict[str, str]], now: datetime, reasoning: bool) -> str:
        return self._template.render(
            messages=turns, add_generation_prompt=True, enable_thinking=reasoning, strftime_now=now.strftime
        )
