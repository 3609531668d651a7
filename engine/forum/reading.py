"""Has a small model work out the answer to a question from what it has recalled, before it speaks as the agent.

Among a persona, a transcript and profiles, such a model mixes people up. Given the lines alone, after examples, it
does so less. The lines are then left out of the agent's own prompt, so they are read only once.
"""

import logging
from dataclasses import replace
from datetime import datetime

from config.models import Sampling
from config.shipped import answering_prompt
from engine.chat.agents import ModelChoice
from engine.context.evidence import quotable
from engine.context.prompt import NEW_LINE, Block, Prompt, Slot, TurnContext, wording
from engine.context.subcontext import Examples, Parts, SubContext, Unusable, sub_context_request
from engine.language.terms import words
from engine.models.pool import Lease
from engine.models.request import Part, Request
from engine.models.usage import Meter
from engine.retrieval.needs_memory import Concern

log = logging.getLogger(__name__)

_ANSWER_TOKENS = 80


def _instructions() -> tuple[Parts, Examples]:
    told = answering_prompt()
    return (Part(told["task"], trusted=True),), tuple((one["task"], one["answer"]) for one in told["examples"])


def reading_prefix(now: datetime) -> Request:
    """Return what every such sub-context begins with, so that it can be prefilled."""
    return sub_context_request(*_instructions(), (Part("-"),), now)


async def read_first(meter: Meter, lease: Lease, context: TurnContext, prompt: Prompt) -> Prompt:
    """Return the prompt with the answer that its `Slot.TO_READ` lines give, or unchanged if it has no such lines.

    If the model finds that the question asks how to do something, the prompt gets the lines themselves.
    """
    lines = [block for block in prompt.blocks if block.slot == Slot.TO_READ]
    if not lines or not context.trigger:
        return prompt
    asker, (role, examples) = context.speakers.label(context.trigger), _instructions()
    plain = replace(lease, lora=None, sampling=Sampling(temperature=0))
    reader = SubContext(meter, ModelChoice(lease.route.key), context.thread, role, lease.priority, plain, examples)
    task = tuple(part for line in lines for part in (*line.parts, NEW_LINE))
    is_sure = prompt.need == Concern.SURELY
    task += wording("asks", asker=asker, text=quotable(" ".join(context.query.split())))
    try:
        answer = " ".join((await reader.text(task, max_tokens=_ANSWER_TOKENS)).split())
    except Unusable as error:
        log.info("%s is shown its memories as they are: %s", context.agent.name, error)
        answer = ""
    if not answer or words(answer)[:2] == words(answering_prompt()["how_to"]):
        shown = [wording("recalled"), *(line.parts for line in lines)]
        shown += [wording("from_memory", asker=asker)] * is_sure
        return prompt.with_blocks(context, [Block(Slot.RECALL, "user", parts) for parts in shown])
    parts = wording("read", text=answer, asker=asker) + (() if is_sure else wording("or_general"))
    return prompt.with_blocks(context, [Block(Slot.ANSWER, "user", parts)])
