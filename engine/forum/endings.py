"""Cutting a reply at a stop sequence or at a channel's length, and joining it to one that it continues."""

import re
from collections.abc import Sequence

from engine.language.sentences import sentence_ends, sentences

_LONGEST_OPENING = 200
_SHORT_SENTENCES = 3
_CLOSERS = '.!?…。！？؟।"”’»)]*_`~'


def until_stop(text: str, stops: Sequence[str], *, final: bool) -> tuple[str, bool]:
    """Return the text before its first stop sequence, and whether it has one. Unless `final`, hold back half a one."""
    if found := [text.index(stop) for stop in stops if stop in text]:
        return text[: min(found)], True
    halves = [size for stop in stops for size in range(1, len(stop)) if not final and text.endswith(stop[:size])]
    return text[: len(text) - max(halves, default=0)], False


def until_short(text: str) -> tuple[str, bool]:
    """Return the first few sentences, and whether more have begun. It closes a quote, and cuts no action or code."""
    unquoted = re.sub('["“”]', " ", text)  # a whole speech would count as one sentence
    for end in sentence_ends(unquoted)[_SHORT_SENTENCES - 1 : -1]:
        kept = text[: len(unquoted[:end].rstrip())]
        if not any(kept.count(mark) % 2 for mark in ("*", "```")) and kept.count("(") <= kept.count(")"):
            return kept + '"' * (kept.count('"') % 2) + "”" * (kept.count("“") > kept.count("”")), True
    return text, False


def unfinished_end(line: str) -> str:
    """Return the sentence in which a line breaks off, or an empty string if it ends properly."""
    if not (line := line.rstrip()) or (line[-1] in _CLOSERS and not line.count('"') % 2):
        return ""
    return sentences(line)[-1][-_LONGEST_OPENING:].lstrip()


def new_part(line: str, text: str, *, final: bool) -> str:
    """Return what a continuation adds to a line, with any space that joins them. Models often repeat some first."""
    if broken := unfinished_end(line):
        before, found, rest = text.partition(broken)
        if found and line.rstrip().endswith(before + found):
            return rest
    start, ends = 0, sentence_ends(text)
    for end in ends:
        if text[start:end].strip() not in line:
            break
        start = end
    # The first sentence may yet turn out to be a repeat.
    space = " " * (not (broken and line[-1] in '"“(['))
    return f"{space}{text[start:]}" if text[start:] and (final or start < max(ends[:-1], default=0)) else ""
