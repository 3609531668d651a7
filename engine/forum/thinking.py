"""Lets an agent think privately before it replies.

This costs one short generation, and is skipped for models that reason by themselves.
"""

from dataclasses import replace

from engine.context.prompt import Prompt, TurnContext, clip, wording
from engine.language.en.dilemmas import is_weighty
from engine.language.terms import may_be_english, word_count
from engine.models.pool import Lease
from engine.models.request import Request
from engine.models.usage import Meter

_THOUGHT_TOKENS = 80
_KEPT_CHARACTERS = 1500
_WEIGHTY_WORDS = 12


def needs_thought(text: str) -> bool:
    """Return True if the text seems weighty. Outside English, where no hint can tell, its length decides."""
    return is_weighty(text) or (word_count(text) >= _WEIGHTY_WORDS and not may_be_english(text))


async def think(meter: Meter, lease: Lease, context: TurnContext, prompt: Prompt) -> tuple[Request, str]:
    """Return the request for the reply, and the thought that was added to it ("" if there was none)."""
    agent, limits = context.agent, lease.settings
    if context.task == "continue":
        return prompt.request, ""
    if agent.think == "off" or limits.reasoning or (agent.think == "auto" and not needs_thought(context.query)):
        return prompt.request, ""
    asking = replace(prompt.ending_in(context, wording("think", name=agent.name)), max_tokens=_THOUGHT_TOKENS)
    if await lease.model.count_request(asking) + _THOUGHT_TOKENS > limits.context_tokens - limits.reply_tokens:
        return prompt.request, ""
    output = await meter.complete(lease, context.thread, asking)
    thought = " ".join((output.text.strip() or output.reasoning).split()).removeprefix(f"{agent.name}: ")
    if not (thought := await clip(lease.model, thought, _THOUGHT_TOKENS - 10)):
        return prompt.request, ""
    asker = context.trigger.speaker if context.trigger else context.asker.name
    return prompt.ending_in(context, wording("thought", text=thought, asker=asker)), thought


def as_thought(reasoning: str) -> str:
    """Return the end of a model's own reasoning, where it comes to its conclusion."""
    return " ".join(reasoning.split())[-_KEPT_CHARACTERS:]
