"""Runs one task in a short prompt of its own, which leaves every conversation's prompt unchanged."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from config.shipped import gbnf
from engine.chat.agents import ModelChoice
from engine.chat.threads import Thread
from engine.context.prompt import NEW_LINE, wording
from engine.models.grammar import Grammar
from engine.models.pool import Lease
from engine.models.request import ChatMessage, ModelError, Output, Part, Request, no_answer
from engine.models.usage import Meter
from engine.work.priority_lock import Priority

T = TypeVar("T")
Data = TypeVar("Data", bound=BaseModel)
Parts = tuple[Part, ...]
Examples = tuple[tuple[str, str], ...]
"""Pairs of a task and its answer, in Coterie's own words."""

CUT_MARK = " […]"
_CUT_TWICE = "The model's answer was cut off twice at its length limit."
_WRONG_TWICE = "The model twice wrote nothing in the form that was asked for."


def sub_context_request(role: Parts, examples: Examples, task: Parts, now: datetime) -> Request:
    """Return the request for a task, which follows the examples as a further turn."""
    messages = [ChatMessage("system", role)]
    for asked, answer in examples:
        messages.append(ChatMessage("user", (Part(asked, trusted=True),)))
        messages.append(ChatMessage("assistant", (Part(answer, trusted=True),)))
    return Request((*messages, ChatMessage("user", task)), now)


class Unusable(ModelError):
    """The model is working, but gave no usable answer to this task."""


@dataclass(frozen=True)
class SubContext:
    """Asks a model to do one task, outside any conversation.

    Its methods raise `ModelError`. At background priority they yield to replies, and resume afterwards.
    """

    meter: Meter
    choice: ModelChoice
    thread: Thread
    """The thread whose server is charged for the tokens."""
    role: Parts
    priority: Priority
    lease: Lease | None = None
    """The caller's lease, if it already holds the model. Asking the pool again would deadlock."""
    examples: Examples = ()
    """They are shown as earlier turns, which a small model follows better than examples in the system prompt."""

    async def text(self, task: Parts, *, opening: str = "", max_tokens: int | None = None, picture: str = "") -> str:
        """Return the model's free text. If it was cut off, it ends in a mark that shows this."""

        def written(output: Output) -> str:
            if not (text := output.text.strip()):
                raise ValueError("It was empty.")
            return text + CUT_MARK * output.cut_off

        return await self._ask(
            replace(self._request(task), opening=opening, max_tokens=max_tokens, picture=picture), written
        )

    async def matching(self, task: Parts, grammar_name: str) -> str:
        """Return text that matches the named grammar in config/grammars."""
        grammar = Grammar(gbnf=gbnf(grammar_name))

        def allowed(output: Output) -> str:
            text = "" if output.cut_off else output.text.strip()
            # A server without grammar support may add a label, quotes, bold and full stops.
            for candidate in (text, text.rpartition(":")[2].strip("\"'“”*`. ")):
                if grammar.allows(candidate):
                    return candidate
            raise ValueError(f"It must follow this grammar:\n{grammar.gbnf}")

        return await self._ask(replace(self._request(task), grammar=grammar), allowed)

    async def data(self, task: Parts, shape: type[Data], *, shown: bool = False, max_tokens: int | None = None) -> Data:
        """Return the model's answer, parsed as `shape`.

        Pass `shown` if the system prompt already shows the format. The schema is then left out of the task, where it
        would never be cached. A `least_certainty` of the shape's class goes to the `Grammar`.
        """
        schema = json.dumps(shape.model_json_schema())
        request = self._request(task if shown else (*task, NEW_LINE, *wording("json", schema=schema)))
        grammar = Grammar(schema=schema, least_certainty=getattr(shape, "least_certainty", Grammar.least_certainty))
        request = replace(request, grammar=grammar, max_tokens=max_tokens)
        return await self._ask(request, lambda output: parse(output.text, shape))

    def _request(self, task: Parts) -> Request:
        return sub_context_request(self.role, self.examples, task, self.meter.now())

    async def _ask(self, request: Request, accept: Callable[[Output], T]) -> T:
        """Send the request, and return what `accept` makes of the output.

        If `accept` raises `ValueError`, the model is told what was wrong and gets one more attempt.
        """
        repairing = False

        async def work(lease: Lease) -> T:
            nonlocal request, repairing  # so that an interrupted second attempt resumes as the second
            if request.grammar and request.max_tokens:  # truncated data is useless, so ignore the reply limit
                lease = replace(lease, settings=lease.settings.model_copy(update={"reply_tokens": request.max_tokens}))
            while True:
                room = lease.settings.context_tokens - (request.max_tokens or lease.settings.reply_tokens)
                if await lease.model.count_request(request) > room:
                    raise ModelError(f"The task is too long for the window of models.{lease.route.key}.")
                output = await self.meter.complete(lease, self.thread, request)
                if output.cut_off and not output.text.strip():
                    raise Unusable(no_answer(lease.route.key, output))
                try:
                    return accept(output)
                except ValueError as fault:
                    if repairing:
                        raise Unusable(_CUT_TWICE if output.cut_off else _WRONG_TWICE) from None
                    attempt = ChatMessage("assistant", (Part(output.text.strip() or "…"),))
                    why = "It was too long, and was cut off. Keep it shorter." if output.cut_off else str(fault)
                    repair = ChatMessage("user", wording("repair", fault=why))
                    request, repairing = replace(request, messages=(*request.messages, attempt, repair)), True

        return await (work(self.lease) if self.lease else self.meter.pool.use(self.choice, self.priority, work))


def parse(text: str, shape: type[Data]) -> Data:
    """Parse the first JSON object in the text, which models often wrap in prose or a code fence."""
    for start in re.finditer(r"\{", text):
        with suppress(json.JSONDecodeError, RecursionError):
            _, end = json.JSONDecoder().raw_decode(text, start.start())
            break
        # An object nested in a truncated one must not be mistaken for the whole answer.
        if re.match(r'\{\s*"', text[start.start() :]):
            raise ValueError("Its JSON is broken or unfinished.")
    else:
        raise ValueError("It holds no JSON object.")
    try:
        return shape.model_validate_json(text[start.start() : end])
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}." for fault in error.errors()[:5])
        raise ValueError(" ".join(faults)) from None
