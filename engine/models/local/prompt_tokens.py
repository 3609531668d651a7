"""Turning a prompt, as `LocalModel` sends it to the worker, into tokens, and finding where its parts end among them."""

from datetime import datetime
from itertools import takewhile
from typing import Any

from engine.models.local.generation import Layout, Start
from engine.models.local.sequences import shared_length
from engine.models.local.template import ChatTemplate
from engine.models.local.vocabulary import Vocabulary
from engine.models.request import ChatMessage, Part

_JOINING_TOKENS = 2
"""The last tokens of a text may come out otherwise once more text follows, so a checkpoint goes before them."""
_END = Part("")


class PromptTokenizer:
    """Applies one model's chat template and tokenizer to prompts."""

    def __init__(self, vocabulary: Vocabulary, template: str) -> None:
        self._vocabulary = vocabulary
        self._template = ChatTemplate(template, vocabulary.bos_text, vocabulary.eos_text)
        self.layout = Layout(vocabulary, self._template)

    def whole(self, prompt: dict[str, Any]) -> tuple[list[int], Start]:
        """Return the tokens up to where the model begins to write, and how they end."""
        parts = self._render(prompt)
        start = self.layout.start(parts[-1].text, prompt["opening"], may_reason=prompt["reasoning"])
        return self._vocabulary.encode([*parts, Part(start.markup, trusted=True), Part(start.opening)]), start

    def messages(self, prompt: dict[str, Any]) -> list[int]:
        """Return the tokens up to the end of the last message's text."""
        return self._prefix(prompt, sum(len(message["parts"]) for message in prompt["messages"]))

    def marks(self, prompt: dict[str, Any], tokens: list[int]) -> list[int]:
        """Return where a recurrent model takes checkpoints: after the first message, the stable part and the last."""
        counts = [len(message["parts"]) for message in prompt["messages"]]
        ends = {counts[0], prompt.get("stable_parts") or sum(counts[:-1]), sum(counts)} - {0}
        return [self._end_of(prompt, end, tokens) for end in ends]

    def trusted_length(self, prompt: dict[str, Any], tokens: list[int]) -> int:
        """Return how many of the prompt's tokens come before its last message and before anybody else's words."""
        parts = [part for message in prompt["messages"][:-1] for part in message["parts"]]
        count = len(list(takewhile(lambda part: part["trusted"], parts)))
        return self._end_of(prompt, count, tokens) if count else 0

    def _end_of(self, prompt: dict[str, Any], parts: int, tokens: list[int]) -> int:
        return shared_length(self._prefix(prompt, parts)[:-_JOINING_TOKENS], tokens)

    def _prefix(self, prompt: dict[str, Any], parts: int) -> list[int]:
        """Return the prompt's tokens up to the end of that many of its messages' parts."""
        rendered = self._render(prompt, parts)
        return self._vocabulary.encode(list(takewhile(lambda part: part is not _END, rendered)))

    def _render(self, prompt: dict[str, Any], end_after: int = 0) -> list[Part]:
        """Render the messages. With `end_after`, `_END` follows that many of their parts."""
        messages = []
        for message in prompt["messages"]:
            parts = [Part(**part) for part in message["parts"]]
            if 0 < end_after <= len(parts):
                parts.insert(end_after, _END)
            end_after -= len(message["parts"])
            messages.append(ChatMessage(message["role"], tuple(parts)))
        return self._template.render(messages, datetime.fromisoformat(prompt["now"]), prompt["reasoning"])
