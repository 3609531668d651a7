"""Splitting a model's raw text into reasoning and answer.

A marker counts only where a format puts it. Reasoning comes before the answer, so a tag in the middle of a sentence is
part of that sentence. The whole text so far is parsed each time, so the result cannot depend on how it was streamed.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from engine.models.output import harmony
from engine.models.output.formats import HARMONY, KNOWN_FORMATS, OutputFormat
from engine.models.output.syntax import find_outside_code, is_mention, without_syntax
from engine.models.request import Output

Ending = Literal["unfinished", "complete", "cut off"]

# A server that hides special tokens and knows no reasoning leaves only the names of gpt-oss's channels.
_BARE_CHANNELS = OutputFormat("analysis", "assistantfinal")
_BARE_START = re.compile(r"analysis(?=[^\sa-z\W])")
_UNFINISHED_MARKER = re.compile(r"(?:<[^<>\s]{0,40}|\[[/A-Z_]{0,14}|◁/?\w{0,5})\Z")


def parse_output(
    raw: str,
    ending: Ending,
    *,
    formats: Sequence[OutputFormat] = KNOWN_FORMATS,
    opened: OutputFormat | None = None,
    may_be_opened: bool = False,
    keep_calls: bool = False,
) -> Output:
    """Return the reasoning and the answer in `raw`. While it is unfinished, what may become a marker is held back.

    `opened` is the format whose reasoning the prompt has opened. With `may_be_opened`, the prompt is out of sight, and
    an end marker that has no start shows that it did. `keep_calls` is for a request that asks for a tool call.
    """
    output = _split(raw, ending, formats, opened, may_be_opened, keep_calls)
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
        if (end := _end_of_reasoning(body, found, ending)) is None:
            if ending == "complete" and not opened and (found is _BARE_CHANNELS or _goes_on_as_a_sentence(body)):
                break
            return Output("", "\n".join([*reasoning, body]).strip(), is_reasoning=True)
        reasoning.append(body[:end])
        rest, opened, used = body[end + len(found.reasoning_end) :].lstrip(), None, found
    if may_be_opened and not used and (unmatched := _unmatched_end(rest, formats, ending)):
        end, used = unmatched
        answer = _answer(rest[end + len(used.reasoning_end) :].lstrip(), formats, ending)
        return Output(answer, rest[:end].strip(), prompt_opened=used)
    return Output(_answer(rest, formats, ending), "\n".join(reasoning).strip())


def _starting(text: str, formats: Sequence[OutputFormat]) -> OutputFormat | None:
    text = text.lstrip()
    if HARMONY in formats and _BARE_START.match(text):
        return _BARE_CHANNELS
    return next((one for one in formats if text.startswith(one.reasoning_start)), None)


def _goes_on_as_a_sentence(after_marker: str) -> bool:
    return not after_marker or after_marker[0] in " ,.:;"


def _end_of_reasoning(body: str, found: OutputFormat, ending: Ending) -> int | None:
    """Reasoning about markers mentions them, and its real end comes later."""
    marker = re.escape(found.reasoning_end)
    # Reasoning may hold an unclosed code block. But where the start reads as a word, so may a block's whole example.
    ends = [*(find_outside_code(marker, body) if _goes_on_as_a_sentence(body) else re.finditer(marker, body))]
    real = next((end.start() for end in ends if not is_mention(body, *end.span())), None)
    if real is None and ending == "complete":
        return next((end.start() for end in reversed(ends) if _is_between_sentences(body, *end.span())), None)
    return real


def _is_between_sentences(text: str, start: int, stop: int) -> bool:
    """Return True for the end marker in "<think> So. </think> Hello", which has spaces on both sides too."""
    is_mid_sentence = re.search(r"[.!?。]\s[^.!?。]*\w[^.!?。]*\Z", text[:start])
    return not is_mid_sentence and text[stop:].lstrip()[:1].isalnum() and not text[stop:].lstrip()[0].islower()


def _unmatched_end(text: str, formats: Sequence[OutputFormat], ending: Ending) -> tuple[int, OutputFormat] | None:
    for one in formats:
        found = one.reasoning_end in text and find_outside_code(re.escape(one.reasoning_end), text)
        for end in found or ():
            after = text[end.end() :]
            is_followed = after.strip() and not _goes_on_as_a_sentence(after)
            is_introduced = text[: end.start()].rstrip().endswith((":", "："))
            is_matched = one.reasoning_start in text[: end.start()]
            if is_followed and not (is_introduced or is_matched or is_mention(text, *end.span())):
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
