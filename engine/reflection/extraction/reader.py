"""Asks a model to read messages.

A small model reads one burst at a time and sees nobody else's words but the question that it answers, so it cannot mix
people up. A capable one reads many at once, which costs far fewer calls.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, get_args

from config.shipped import reading_prompt
from engine.chat.threads import Thread
from engine.language.identify import language_name
from engine.models.counting import estimate
from engine.models.request import Part
from engine.reflection.context import Instructions, ReflectionContext
from engine.reflection.extraction.bursts import Burst
from engine.reflection.extraction.notes import TOPICS, Act, ManyMessages, OneMessage, Reading
from engine.reflection.transcript import labels

ANSWER_TOKENS = 400
BURST_TOKENS = 250
"""The most that a small model reads at once. A longer message is read in parts."""
_MANY_ANSWER_TOKENS = 3000
_MOST_BURSTS = 24
_MARKUP_TOKENS = 15
"""About what a chat template adds to one example."""


def _line(language: str, said: str) -> str:
    return f"[{language}] {said}" if language else said


def _task(before: str, said: str) -> str:
    return f"Before: {before}\n{said}" if before else said


def _json(answer: object) -> str:
    return json.dumps(answer, ensure_ascii=False)


def _single(example: Mapping[str, Any]) -> tuple[str, str]:
    # Asked for links too, a small model writes worse facts, and takes twice as long.
    facts = [{key: value for key, value in fact.items() if key != "link"} for fact in example.get("facts", [])]
    task = _task(example.get("before", ""), _line(example["language"], example["said"]))
    return task, _json({"kind": example["kind"], "facts": facts})


def _together(examples: Sequence[Mapping[str, Any]]) -> tuple[str, str]:
    lines, answers = [], []
    for example in examples:
        lines += [*filter(None, [example.get("before")]), _line(example["language"], example["said"])]
        if example["kind"] != "chat":
            answers.append({"line": len(lines), "kind": example["kind"], "facts": example.get("facts", [])})
    return "\n".join(f"{number}. {line}" for number, line in enumerate(lines, 1)), _json({"messages": answers})


@cache
def instructions(window: int, *, many: bool = False) -> Instructions:
    """Return the instructions for reading, with as many examples as a context window of that size has room for."""
    prompt = reading_prompt()
    text = prompt["task"].format(acts=", ".join(get_args(Act)), topics=", ".join(TOPICS)) + f"\n{prompt['many']}" * many
    room, examples = (window * 2 // 5 if many else window - ANSWER_TOKENS - BURST_TOKENS) - estimate(text), []
    for example in prompt["examples"]:
        if (room := room - estimate(" ".join(_single(example))) - _MARKUP_TOKENS) > 0:
            examples.append(example)
    shown = [_together(examples)] * bool(examples) if many else map(_single, examples)
    return Instructions((Part(text, trusted=True),), tuple(shown))


def _language(burst: Burst) -> str:
    return language_name(burst.language) if burst.language else ""


async def read_one(context: ReflectionContext, thread: Thread, burst: Burst) -> Reading:
    """Have the thread's model read one burst."""
    answered = burst.answered
    speakers = labels([*burst.said, *filter(None, [answered])])
    before = speakers.line(answered.memory, answered.text) if answered else ""
    task = (Part(_task(before, _line(_language(burst), speakers.line(burst.first.memory, burst.text)))),)
    window = context.model_settings(thread).context_tokens
    return (await context.ask(thread, instructions(window), task, OneMessage, ANSWER_TOKENS)).reading()


def fitting(context: ReflectionContext, thread: Thread, waiting: Sequence[Burst]) -> list[Burst]:
    """Return as many of the first bursts as a capable model is given at once."""
    room, chosen = min(context.model_settings(thread).context_tokens // 6, context.chunk_tokens(thread)), list[Burst]()
    for burst in waiting[:_MOST_BURSTS]:
        if (room := room - estimate(_shown(burst)) - 10) < 0 and chosen:
            break
        chosen.append(burst)
    return chosen


def _shown(burst: Burst) -> str:
    return burst.text if burst.is_worth_reading else burst.first.gist


async def read_many(context: ReflectionContext, thread: Thread, chosen: Sequence[Burst]) -> list[Reading]:
    """Have the thread's model read these bursts in one call, and return a reading for each."""
    answered = chosen[0].answered
    speakers = labels([*(said for burst in chosen for said in burst.said), *filter(None, [answered])])
    lines = [_line(_language(burst), speakers.line(burst.first.memory, _shown(burst))) for burst in chosen]
    before = speakers.line(answered.memory, answered.text) if answered else ""
    task = (Part(_task(before, "\n".join(f"{number}. {line}" for number, line in enumerate(lines, 1)))),)
    window = context.model_settings(thread).context_tokens
    most = min(window * 2 // 5, _MANY_ANSWER_TOKENS)
    return (await context.ask(thread, instructions(window, many=True), task, ManyMessages, most)).readings(len(chosen))


def with_acts(chosen: Sequence[Burst], readings: Sequence[Reading]) -> list[Burst]:
    """Return the bursts, with each one's previous message marked as the model has just found it to be."""
    acts = {said.memory.id: one.act for burst, one in zip(chosen, readings, strict=True) for said in burst.said}
    return [
        replace(burst, previous=replace(before, act=acts[before.memory.id]))
        if (before := burst.previous) and before.memory.id in acts
        else burst
        for burst in chosen
    ]
