"""Asks a model to read messages.

A small model reads one burst at a time and sees nobody else's words but the question that it answers, so it cannot mix
people up. A capable one reads many at once, which costs far fewer calls.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from config.shipped import reading_prompt
from engine.chat.threads import Thread
from engine.context.prompt import wording
from engine.context.subcontext import Parts
from engine.memory.layers.claims import IMPORTANCE
from engine.models.counting import estimate
from engine.models.request import Part
from engine.reflection.context import ReflectionContext
from engine.reflection.extraction.bursts import Burst
from engine.reflection.extraction.notes import ManyMessages, OneMessage, Reading
from engine.reflection.transcript import labels

ANSWER_TOKENS = 400
BURST_TOKENS = 250
"""The most that a small model reads at once. A longer message is read in parts."""
_MANY_ANSWER_TOKENS = 3000
_MOST_BURSTS = 24


def _task(before: str, said: str) -> str:
    return f"Before: {before}\n{said}" if before else said


@cache
def instructions(window: int, *, many: bool = False) -> Parts:
    """Return the system prompt, with as many of its examples as a context window of that size has room for."""
    prompt = reading_prompt()
    fields = prompt["fields"].format(topics=", ".join(IMPORTANCE))
    text = "\n".join([prompt["many"], fields, prompt["many_fields"]] if many else [prompt["one"], fields])
    room = window // 3 if many else window - ANSWER_TOKENS - BURST_TOKENS
    for example in prompt["examples"]:
        answer = json.dumps({"kind": example["kind"], "notes": example.get("notes", [])}, ensure_ascii=False)
        longer = f"{text}\n\n{_task(example.get('before', ''), example['said'])}\n{answer}"
        if estimate(longer) > room:
            break
        text = longer
    return (Part(text, trusted=True),)


async def read_one(context: ReflectionContext, thread: Thread, burst: Burst) -> Reading:
    """Have the thread's model read one burst."""
    answered = burst.answered
    speakers = labels([*burst.said, *filter(None, [answered])])
    before = speakers.line(answered.memory, answered.text) if answered else ""
    task = (Part(_task(before, speakers.line(burst.first.memory, burst.text))),)
    window = context.model_settings(thread).context_tokens
    return (await context.ask(thread, instructions(window), task, OneMessage, ANSWER_TOKENS)).reading()


def fitting(context: ReflectionContext, thread: Thread, waiting: Sequence[Burst]) -> list[Burst]:
    """Return as many of the first bursts as a capable model is given at once."""
    room, chosen = min(context.model_settings(thread).context_tokens // 5, context.chunk_tokens(thread)), []
    for burst in waiting[:_MOST_BURSTS]:
        if (room := room - estimate(_shown(burst)) - 6) < 0 and chosen:
            break
        chosen.append(burst)
    return chosen


def _shown(burst: Burst) -> str:
    return burst.text if burst.is_worth_reading else burst.first.gist


async def read_many(context: ReflectionContext, thread: Thread, chosen: Sequence[Burst]) -> list[Reading]:
    """Have the thread's model read these bursts in one call, and return a reading for each."""
    answered = chosen[0].answered
    speakers = labels([*(said for burst in chosen for said in burst.said), *filter(None, [answered])])
    lines = [f"{number}. {speakers.line(one.first.memory, _shown(one))}" for number, one in enumerate(chosen, 1)]
    before = speakers.line(answered.memory, answered.text) if answered else ""
    task = wording("digest_task", text=_task(before, "\n".join(lines)))
    window = context.model_settings(thread).context_tokens
    role, most = instructions(window, many=True), min(window * 2 // 5, _MANY_ANSWER_TOKENS)
    return (await context.ask(thread, role, task, ManyMessages, most)).readings(len(chosen))


def with_acts(chosen: Sequence[Burst], readings: Sequence[Reading]) -> list[Burst]:
    """Return the bursts, with each one's previous message marked as the model has just found it to be."""
    acts = {said.memory.id: one.act for burst, one in zip(chosen, readings, strict=True) for said in burst.said}
    return [
        replace(burst, previous=replace(before, act=acts[before.memory.id]))
        if (before := burst.previous) and before.memory.id in acts
        else burst
        for burst in chosen
    ]
