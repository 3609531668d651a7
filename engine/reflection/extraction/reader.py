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
from engine.reflection.extraction.notes import TOPICS, Act, ManyMessages, Reading, one_message_in
from engine.reflection.transcript import labels

ANSWER_TOKENS = 400
BURST_TOKENS = 250
"""The most that a small model reads at once. A longer message is read in parts."""
_MANY_ANSWER_TOKENS = 3000
_MOST_BURSTS = 24
_MARKUP_TOKENS = 15
"""About what a chat template adds to one example."""


def _task(before: str, said: str) -> str:
    return f"Before: {before}\n{said}" if before else said


def _json(answer: object) -> str:
    return json.dumps(answer, ensure_ascii=False)


def _single(example: Mapping[str, Any]) -> tuple[str, str]:
    # Asked for quotes and links too, a small model finds fewer facts, and takes twice as long.
    keys = {"field": "field", "text": example["language"], "about": "about", "when": "when"}
    profile = [{keys[key]: note[key] for key in keys if key in note} for note in example.get("profile", [])]
    answer = {"profile": profile, "kind": example.get("kind", "statement")}
    return _task(example.get("before", ""), example["said"]), _json(answer)


def _together(examples: Sequence[Mapping[str, Any]]) -> tuple[str, str]:
    lines, answers = list[str](), []
    for example in examples:
        lines += [f"Ada: {example['before']}"] if "before" in example else []
        lines.append(example["said"])
        if example.keys() & {"profile", "kind"}:
            answers.append(
                {"line": len(lines), "profile": example.get("profile", []), "kind": example.get("kind", "statement")}
            )
    return _numbered(lines), _json({"messages": answers})


def _numbered(lines: Sequence[str]) -> str:
    return "\n".join(f"{number}. {line}" for number, line in enumerate(lines, 1))


@cache
def instructions(window: int, *, many: bool = False) -> Instructions:
    """Return the instructions for reading, with as many examples as a context window of that size has room for."""
    prompt, examples = reading_prompt(), list[Any]()
    text = prompt["task"].format(acts=", ".join(get_args(Act)), topics=", ".join(TOPICS)) + f"\n{prompt['many']}" * many
    room = (window * 2 // 5 if many else window - ANSWER_TOKENS - BURST_TOKENS) - estimate(text)
    for example in reversed(prompt["examples"]):
        if (room := room - estimate(" ".join(_single(example))) - _MARKUP_TOKENS) > 0:
            examples.insert(0, example)
    shown = [_together(examples)] * bool(examples) if many else map(_single, examples)
    return Instructions((Part(text, trusted=True),), tuple(shown))


def _before(burst: Burst) -> str:
    """Return what the burst answers, without its speaker, whom a small model would take for the one who is meant."""
    return " ".join(burst.answered.text.split()) if burst.answered else ""


async def read_one(context: ReflectionContext, thread: Thread, burst: Burst) -> Reading:
    """Have the thread's model read one burst."""
    task = (Part(_task(_before(burst), labels(burst.said).line(burst.first.memory, burst.text))),)
    shape = one_message_in(language_name(burst.language) if burst.language else "")
    window = context.model_settings(thread).context_tokens
    return (await context.ask(thread, instructions(window), task, shape, ANSWER_TOKENS)).reading()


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
    speakers = labels([said for burst in chosen for said in burst.said])
    lines = [speakers.line(burst.first.memory, _shown(burst)) for burst in chosen]
    task = (Part(_task(_before(chosen[0]), _numbered(lines))),)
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
