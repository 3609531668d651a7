"""What is taken out of a model's text before anyone sees it or it is stored."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass

from config.shipped import headings
from engine.chat.markers import BREAK, REASONING_TAG, TOOL_TAG, TURN_MARKER
from engine.chat.people import fold
from engine.chat.splitting import fence_after

SILENCE = "NO_REPLY"

_HIDDEN = rf"{REASONING_TAG}|{TOOL_TAG}"
# One pass from the left, so that a tag inside code stays, and so does nothing inside a thought.
_SPAN = re.compile(
    r"(?P<code>```.*?(?:```|\Z)|`[^`\n]+`)"
    rf"|<(?P<tag>{_HIDDEN})>.*?(?:</(?P=tag)>|\Z)|\[THINK\].*?(?:\[/THINK\]|\Z)|\[TOOL_CALLS\][^\n]*"
    rf"|(?P<thought_end></(?:{REASONING_TAG})>)|</(?:{TOOL_TAG})>|(?P<turn_end>{TURN_MARKER})",
    re.DOTALL | re.IGNORECASE,
)
_LABEL = re.compile(r"[ \t]*(?P<bold>\*\*|__)?(?P<name>[^:：\n]{1,60}?)(?:\*\*|__)?[:：](?(bold)(?:\*\*|__)?)[ \t]*")
_MASS_PING = re.compile(r"@(?=(?:everyone|here|room)\b)|(?<=<)@(?=&\d)", re.IGNORECASE)
_CONTROLS = re.compile(rf"[\x00-\x08\x0b-\x1f\x7f-\x9f{BREAK}]")
_UNFINISHED = re.compile(r"(?:<[^<>\s]{0,30}|\[[/A-Z_]{0,14}|`[^`\n]*<[^`\n]*)\Z")


@dataclass(frozen=True)
class Cleaned:
    text: str
    ended: bool
    """The model has gone on to someone else's turn, so there is no point in reading more."""
    silent: bool = False
    """It chose to say nothing, as opposed to failing to."""


def block_pings(text: str) -> str:
    return _MASS_PING.sub("@" + BREAK, text)


def clean(raw: str, speaker: str, others: Collection[str], *, final: bool = True) -> Cleaned:
    """Only the speaker's own words. Unless `final`, an ending that may yet become a marker is held back."""
    text, turn_ended = without_markup(_CONTROLS.sub("", raw))
    if not final and not turn_ended:
        text = _settled(text, [speaker, *others])
    text, overran = _own_lines(_without_bare_call(text.strip(), final), speaker, others)
    if text.strip("*`.\"' ") == SILENCE:
        return Cleaned("", ended=False, silent=True)
    return Cleaned(block_pings(text.removesuffix("\n" + SILENCE).strip()), turn_ended or overran)


def without_markup(raw: str) -> tuple[str, bool]:
    """The text less its thoughts and tool calls, and whether it ran into the end of a turn."""
    kept, position = "", 0
    for span in _SPAN.finditer(raw):
        kept += raw[position : span.start()]
        position = span.end()
        if span["code"]:
            kept += span["code"]
        elif span["thought_end"]:  # the template opened the thought, so all before this was one
            kept = ""
        elif span["turn_end"] and kept.strip():
            return kept, True
    return kept + raw[position:], False


def reasoning_in(raw: str) -> str:
    """What `without_markup` drops as a thought."""
    raw = _CONTROLS.sub("", raw)
    for span in _SPAN.finditer(raw):
        if span["thought_end"]:
            return raw[: span.start()]
        if re.fullmatch(REASONING_TAG, span["tag"] or "", re.IGNORECASE) or span[0].upper().startswith("[THINK]"):
            return re.sub(rf"(?i)</?(?:{REASONING_TAG})>|\[/?THINK\]", "", span[0])
    return ""


def _settled(text: str, names: Collection[str]) -> str:
    text = _UNFINISHED.sub("", text)
    head, newline, last = text.rpartition("\n")
    start = fold(last.strip(" *_:"))
    openings = [*names, SILENCE, *headings()]
    return head + newline if any(fold(opening).startswith(start) for opening in openings) else text


def _without_bare_call(text: str, final: bool) -> str:
    """Drop JSON objects that stand before the answer. One that is the whole answer was asked for."""
    while re.match(r'\{\s*(?:"|\Z)', text):
        try:
            value, end = json.JSONDecoder().raw_decode(text)
        except (ValueError, RecursionError):
            return text if final else ""
        rest = text[end:].lstrip()
        is_call = "name" in value and not value.keys().isdisjoint({"arguments", "parameters"})
        if final and not rest and not is_call:
            return text
        text = rest
    return text


def _own_lines(text: str, speaker: str, others: Collection[str]) -> tuple[str, bool]:
    me, them = fold(speaker), {fold(name) for name in others} | {"user"}
    kept: list[str] = []
    fence, mine = None, True
    for line in text.split("\n"):
        label = None if fence else _LABEL.match(line)
        name = fold(label["name"].strip()) if label else None
        if label and name in (me, "assistant"):
            mine, line = True, line[label.end() :]
        elif name in them and mine and _opens_a_list(kept):  # "Scores:", then "Sam: 3"
            line = f"- {line.lstrip()}"
        elif name in them or (not fence and line.startswith(headings())):
            if any(part.strip() for part in kept):
                return "\n".join(kept).strip(), True
            mine = name not in them
            continue
        fence = fence_after(line, fence)
        if mine:
            kept.append(line)
    return "\n".join(kept).strip(), False


def _opens_a_list(lines: list[str]) -> bool:
    """Whether the lines end in an introduction, perhaps followed by labelled items."""
    rest = [line.rstrip("* ") for line in lines]
    if rest[-1:] == [""]:
        return bool(rest[:-1]) and rest[-2].endswith(":")
    while rest and not rest[-1].endswith(":") and _LABEL.match(rest[-1]):
        rest.pop()
    return "\n".join(rest).rstrip().endswith(":")
