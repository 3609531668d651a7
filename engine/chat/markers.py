"""The control markers that chat models treat as structure rather than as text, and how to escape them."""

import re

BREAK = "\u200b"
"""A zero-width space: invisible to a reader, and enough to stop a marker or a ping from matching."""

TURN_MARKER = (
    r"<[|｜][^<>\s]{1,60}>|<[a-z_\"]{1,30}\|>|</?(?:start|end)_of_(?:turn|image)>|<(?:seed:)?[be]os>|<</?SYS>>"
    r"|\[/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_RESULTS)\]|\[\|\w{1,20}\|\]"
)
_TAG = r"s|pad|unk|tools|think|thinking|thought|reasoning|tool_calls?|tool_response|function_calls?"

_ANY = re.compile(
    rf"{TURN_MARKER}|</?(?:\w{{1,12}}[:|])?(?:{_TAG})(?::\w{{1,20}})?>|\[(?:/?THINK|TOOL_CALLS|ARGS|gMASK)\]|◁/?think▷"
    # Switches that the templates of SmolLM3 and Qwen3 look for anywhere in a message, even inside a word.
    r"|/(?:no_?think|think|system_override)"
)


def defuse(text: str) -> str:
    """Return the text with a zero-width space inside each control marker, so that a model sees plain text.

    This is for a server that applies the template and tokenizes by itself, and so cannot be told what is untrusted.
    """
    return _ANY.sub(lambda marker: marker[0][0] + BREAK + defuse(marker[0][1:]), text)
