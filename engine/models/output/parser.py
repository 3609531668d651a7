"""Splitting a model's raw text into reasoning and answer.

A marker counts only where a format puts it. Reasoning comes before the answer, so a tag in the middle of a sentence is
part of that sentence. The whole text so far is parsed each time, so the result cannot depend on how it was streamed.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import regex

from engine.models.output import harmony
from engine.models.output.formats import HARMONY, KNOWN_FORMATS, OutputFormat
from engine.models.output.syntax import find_outside_code, is_mention, without_syntax
from engine.models.request import Output

Ending = Literal["unfinished", "complete", "cut off"]

# A server that hides special tokens and knows no reasoning leaves only the names of gpt-oss's channels.
_BARE_CHANNELS = OutputFormat("analysis", "assistantfinal")
_BARE_START = re.compile(r"analysis(?=[^\sa-z\W])")
_GOES_ON_AS_A_SENTENCE = regex.compile(r" \p{Ll}|[-,.:;…]| ?\Z")
_UNFINISHED_MARKER = re.compile(r"(?:<[^<>\s]{0,40}|\[[/A-Z_]{0,14}|◁/?\w{0,5})\Z")


def parse_output(
    raw: str,
    ending: Ending,
    *,
    formats: Sequence[OutputFormat] = KNOWN_FORMATS,
    opened: OutputFormat | None = None,
    may_be_opened: bool = False,
    keep_calls: bool = False,
    lead: str = "",
) -> Output:
    """Return the reasoning and the answer in `raw`. While it is unfinished, what may become a marker is held back.

    `opened` is the format whose reasoning the prompt has opened. With `may_be_opened`, the prompt is unknown, and
    an end marker that has no start shows that it did. `keep_calls` is for a request that asks for a tool call.
    `lead` is what the model may write even before its reasoning: its name, or words that it was asked to begin with.
    """
    led = re.match(rf"\s*(?:\*\*)?{re.escape(lead)}(?:\*\*)?\s*", raw) if lead and not opened else None
    output = _split(raw[led.end() :] if led else raw, ending, formats, opened, may_be_opened, keep_calls)
    if led and not output.is_reasoning:
        output = replace(output, text=led[0] + output.text)
    if keep_calls:
        return replace(output, cut_off=ending == "cut off")
    text = _UNFINISHED_MARKER.sub("", output.text) if ending == "unfinished" else output.text
    text, dropped, has_ended = without_syntax(text, is_final=ending != "unfinished")
    cut_off = ending == "cut off" and not has_ended
    return replace(output, text=text, dropped=output.dropped + dropped, has_ended=has_ended, cut_off=cut_off)


def _split(
    raw: str,
    ending: Ending,
    formats: Sequence[OutputFormat],
    opened: OutputFormat | None,
    may_be_opened: bool,
    keep_calls: bool,
) -> Output:
    if HARMONY in formats and (messages := harmony.parse(raw, keep_calls=keep_calls)):
        return messages
    if ending != "complete" and HARMONY in formats and harmony.could_begin(raw):
        return Output(is_reasoning=bool(raw.strip()))
    reasoning, rest, used = list[str](), raw, None
    while found := opened or _starting(rest, formats):
        body = rest.lstrip().removeprefix(found.reasoning_start)
        is_word = not opened and bool(_GOES_ON_AS_A_SENTENCE.match(body))
        if (end := _end_of_reasoning(body, found, ending, may_be_talk=is_word)) is None:
            if ending == "complete" and (is_word or found is _BARE_CHANNELS):
                break
            return Output("", "\n".join([*reasoning, body]).strip(), is_reasoning=True)
        reasoning.append(body[:end])
        rest, opened, used = body[end + len(found.reasoning_end) :].lstrip(), None, found
    if may_be_opened and not used and (unmatched := _unmatched_end(rest, formats)):
        end, used = unmatched
        answer = _answer(rest[end + len(used.reasoning_end) :].lstrip(), formats, ending)
        return Output(answer, rest[:end].strip(), prompt_opened=used)
    return Output(_answer(rest, formats, ending), "\n".join(reasoning).strip())


def _starting(text: str, formats: Sequence[OutputFormat]) -> OutputFormat | None:
    text = text.lstrip()
    if HARMONY in formats and _BARE_START.match(text):
        return _BARE_CHANNELS
    return next((one for one in formats if text.startswith(one.reasoning_start)), None)


def _end_of_reasoning(body: str, found: OutputFormat, ending: Ending, *, may_be_talk: bool) -> int | None:
    """Return where the reasoning ends. With `may_be_talk`, its start marker may be a word in a sentence."""
    marker = re.escape(found.reasoning_end)
    if may_be_talk:
        return next((end.start() for end in find_outside_code(marker, body) if _is_boundary(body, *end.span())), None)
    # Reasoning about markers mentions them, and its real end comes later. If none does, the last is the end.
    ends = [end.span() for end in re.finditer(marker, body)]
    last = ends[-1][0] if ends and ending == "complete" else None
    return next((start for start, stop in ends if not is_mention(body, start, stop)), last)


def _is_boundary(text: str, start: int, stop: int) -> bool:
    """Return True if one text plainly ends before the marker at that place, and another begins after it."""
    before, after = text[:start], text[stop:]
    if not after.strip() or is_mention(text, start, stop):
        return False
    if before.endswith("\n") and after.startswith("\n\n"):  # as most families write it
        return True
    if regex.search(r"\w[.!?。！？][\"”*)]?\s*\Z", before):
        return not _GOES_ON_AS_A_SENTENCE.match(after) or before[-1].isspace()
    is_one_phrase = not regex.search(r"[.!?。！？:：\n]", before)
    return bool(
        regex.match(r"\p{Lu}", after.lstrip(" ") if is_one_phrase else after) and regex.search(r"\w ?\Z", before)
    )


def _unmatched_end(text: str, formats: Sequence[OutputFormat]) -> tuple[int, OutputFormat] | None:
    for one in formats:
        for end in find_outside_code(re.escape(one.reasoning_end), text) if one.reasoning_end in text else ():
            before = text[: end.start()]
            is_word = before.endswith(" ") and before[-2:-1].isalnum()
            if one.reasoning_start not in before and not is_word and _is_boundary(text, *end.span()):
                return end.start(), one
    return None


def _answer(text: str, formats: Sequence[OutputFormat], ending: Ending) -> str:
    bare = text.lstrip()
    starts = [marker for one in formats for marker in (one.reasoning_start, one.answer_start.strip())]
    if HARMONY in formats:
        starts.append(_BARE_CHANNELS.reasoning_start)
    if ending == "unfinished" and any(marker.startswith(bare) for marker in starts):
        return ""
    for one in formats:
        if one.answer_start and bare.startswith(one.answer_start.strip()):
            return bare.removeprefix(one.answer_start.strip()).rstrip().removesuffix(one.answer_end)
    return text
