"""Reading gpt-oss's output: a series of messages, each with a channel and perhaps a tool as its recipient."""

import json
import re

from engine.models.output.syntax import DROPPED_CALL
from engine.models.request import Output

_BEGINNINGS = ("<|channel|>", "<|start|>assistant", "to=")
_HEADER = re.compile(
    r"\s*(?:<\|start\|>\s*assistant\s*)?(?P<fields>(?:to=\S+?\s*)?<\|channel\|>\s*(?P<channel>\w+)[^\n]{0,200}?)"
    r"<\|message\|>"
)
_TERMINATOR = r"<\|(?:end|return|call)\|>"
_MESSAGE_END = re.compile(
    rf"{_TERMINATOR}(?=\s*(?:<\|start\|>|<\|channel\|>|\Z))|(?=<\|start\|>assistant<\|channel\|>)"
)
_UNFINISHED_HEADER = re.compile(
    r"(?:<\|start\|>assistant)?(?: ?to=\S*\s?)?(?:<\|channel\|>(?:\w[^\n]{0,200})?)?[<|a-z]*"
)


def could_begin(raw: str) -> bool:
    """Return True if `raw` is the start of a first header that has not been completed yet."""
    raw = raw.lstrip()
    is_in_header = raw.startswith(_BEGINNINGS) and _UNFINISHED_HEADER.fullmatch(raw)
    return bool(is_in_header) or any(beginning.startswith(raw) for beginning in _BEGINNINGS)


def parse(raw: str, *, keep_calls: bool) -> Output | None:
    """Return the messages in `raw` as reasoning and an answer, or None if it does not begin with a header."""
    reasoning, dropped, position = list[str](), list[str](), 0
    while header := _HEADER.match(raw, position):
        if header["channel"] == "final" and "to=" not in header["fields"]:
            answer = raw[header.end() :]
            answer = re.sub(rf"(?<![ `'\"]){_TERMINATOR}\s*\Z", "", answer)
            return Output(answer, "\n".join(reasoning), dropped=tuple(dropped))
        end = _MESSAGE_END.search(raw, header.end())
        body = raw[header.end() : end.start() if end else None]
        if not (recipient := re.search(r"to=(?:functions\.)?([^\s<]+)", header["fields"])):
            reasoning.append(body)
        elif keep_calls:
            return Output(f'{{"name": {json.dumps(recipient[1])}, "arguments": {body}}}', "\n".join(reasoning))
        else:
            dropped.append(DROPPED_CALL)
        position = end.end() if end else len(raw)
    return Output("", "\n".join(reasoning), dropped=tuple(dropped), is_reasoning=True) if position else None
