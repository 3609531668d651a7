"""Finding tool calls and the end of a turn in a model's answer, and telling them from talk about such markers."""

import json
import re
from collections.abc import Iterator

from engine.chat.markers import TURN_MARKER

_CODE = r"```.*?(?:```|\Z)|~~~.*?(?:~~~|\Z)|`[^`\n]+`"
_QUOTES = ("``", "''", '""', "**", "“”", "„“", "«»", "‘’", "()", "（）", "「」")
_TURN_END = re.compile(
    r"<\|(?:im_end|eot_id|eom_id|eot|end|return|endoftext|end_of_text|END_OF_TURN_TOKEN|user|assistant|endofturn)\|>"
    r"|<end_of_turn>|<turn\|>|<eos>|<seed:eos>|<｜end▁of▁sentence｜>|<｜User｜>|\[\|endofturn\|\]|\[INST\]"
)
_TURN_START = re.compile(r"\s*(?:<\|im_start\|>|<start_of_turn>|<\|turn>|<\|start_header_id\|>|<\|start\|>)\w")
_BETWEEN_TURNS = re.compile(rf"\s*(?:{TURN_MARKER})?")
_CALL_MARKERS = {
    "<tool_call>": "</tool_call>",
    "<tool_calls>": "</tool_calls>",
    "<tool_response>": "</tool_response>",
    "<function_call>": "</function_call>",
    "<function_calls>": "</function_calls>",
    "<|tool_call>": "<tool_call|>",
    "<|tool_call_start|>": "<|tool_call_end|>",
    "<|tool_calls_section_begin|>": "<|tool_calls_section_end|>",
    "<｜tool▁calls▁begin｜>": "<｜tool▁calls▁end｜>",
    "<seed:tool_call>": "</seed:tool_call>",
    "<minimax:tool_call>": "</minimax:tool_call>",
    "<|START_ACTION|>": "<|END_ACTION|>",
    "<|python_tag|>": "\n\n",
    "[TOOL_CALLS]": "\n",
}
_CALL_START = rf"(?:^|(?<=[.!?。]))[ \t]*(?P<marker>{'|'.join(map(re.escape, _CALL_MARKERS))})"
_CALL_BODY = re.compile(r"\s*[{\[<]|\n?[A-Za-z_][\w.:-]*(?:[{\[(<\n]|\Z)")

DROPPED_CALL = "a tool call, since a reply cannot run one"


def is_mention(text: str, start: int, stop: int) -> bool:
    """Return True if the marker at that place is set off like a word in a sentence. A real one is not."""
    before, after = text[max(start - 1, 0) : start], text[stop : stop + 2]
    goes_on = not after.strip(" ") or after[0] in ",.;:?!)" or (after[0] == " " and after[1:].islower())
    return before + after[:1] in _QUOTES or (before == " " and goes_on) or (not after and before in "`'\"*“(")


def find_outside_code(pattern: str, text: str) -> Iterator[re.Match[str]]:
    """Yield the matches of `pattern` that are in no code block and no backticks."""
    matches = re.finditer(rf"(?P<code>{_CODE})|{pattern}", text, re.DOTALL | re.MULTILINE)
    return (found for found in matches if not found["code"])


def without_syntax(answer: str, *, is_final: bool) -> tuple[str, tuple[str, ...], bool]:
    """Return the answer without tool calls and what follows its turn, what was dropped, and whether the turn ended."""
    answer, dropped, has_ended = _own_turn(answer, is_final)
    kept = _without_bare_calls(_without_calls(answer, is_final), is_final)
    return kept, (*dropped, *[DROPPED_CALL] * (kept != answer)), has_ended


def _own_turn(text: str, is_final: bool) -> tuple[str, tuple[str, ...], bool]:
    """Return the text up to the end of its turn, what was dropped, and whether another turn has begun.

    Only the first marker can end the turn. Once one has been mentioned, the answer is about markers.
    """
    first = next(find_outside_code(TURN_MARKER, text), None)
    if not first or not _TURN_END.fullmatch(first[0]) or not text[: first.start()].strip():
        return text, (), False
    before, after = text[: first.start()], text[first.end() :]
    is_attached = not before[-1].isspace() and all(before[-1] != pair[0] for pair in _QUOTES[:1] + _QUOTES[4:])
    follows_words = is_attached or before.rstrip().endswith((".", "!", "?", "。", "！", "？"))
    if (follows_words or before[-1] == "\n") and _TURN_START.match(after):
        return before, (f"another speaker's turn, since it came after {first[0]}",), True
    if follows_words and not after.strip():
        return before, (f"the marker {first[0]}, since it ends the turn",), False
    if is_attached and after[0] in "\n<":
        return before, (f"another speaker's turn, since it came after {first[0]}",), True
    if not is_final and (follows_words or before[-1] == "\n"):
        return before if _BETWEEN_TURNS.fullmatch(after) else text, (), False
    return text, (), False


def _without_calls(text: str, is_final: bool) -> str:
    """Remove marked tool calls. A call begins a line or follows a sentence, and its body is data, not words."""
    kept, position = "", 0
    for start in find_outside_code(_CALL_START, text):
        body = text[start.end() :]
        if start.start() < position or not (_CALL_BODY.match(body) or not (body.strip() or is_final)):
            continue
        inside, closer, after = body.partition(_CALL_MARKERS[start["marker"]])
        if closer.strip() and (not inside.strip() or re.match(r" [a-z]", after)):  # the pair is a sentence's subject
            continue
        kept, position = kept + text[position : start.start()], len(text) - len(after)
    return kept + text[position:]


def _is_call(value: dict[str, object], *, is_followed: bool) -> bool:
    """Return True if the JSON is a tool call, and not a tool's declaration (a schema) or a GraphQL query (braces)."""
    given = value.get("arguments", value.get("parameters"))
    if value.keys() & {"name", "tool", "function"} and given is not None:
        return not (isinstance(given, dict) and given.get("type") == "object")
    return is_followed and value.keys() == {"query"} and "{" not in str(value["query"])


def _without_bare_calls(text: str, is_final: bool) -> str:
    """Remove leading tool calls that are plain JSON, as some families write them. Other JSON is kept."""
    while re.match(r'\s*\{\s*(?:"|\Z)', text):
        try:
            value, end = json.JSONDecoder().raw_decode(text.lstrip())
        except (ValueError, RecursionError):
            return text if is_final else ""
        rest = text.lstrip()[end:].lstrip()
        if not rest and not is_final:
            return ""
        if not _is_call(value, is_followed=bool(rest)) or rest[:1].islower():
            return text
        text = rest
    return text
