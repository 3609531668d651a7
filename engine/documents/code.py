"""Splitting source code into its functions.

This uses indentation, which shows the structure of formatted code in nearly any language, even in a snippet that does
not compile.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from engine.documents.blocks import Block
from engine.documents.locators import mark
from engine.language.terms import terms

_LARGE_CLASS_CHARACTERS = 1200
_DEEPEST = 4
_LONGEST_LINE = 400
# Strings and comments, inside which indentation says nothing about the structure.
_QUOTED = re.compile(
    r""""{3}.*?(?:"{3}|\Z)|'{3}.*?(?:'{3}|\Z)|"(?:[^"\\\n]|\\.){0,400}"|'(?:[^'\\\n]|\\.){0,400}[']"""
    r"|(?<!\S)(?:#|//)[^\n]*|(?<!\S)/\*.*?(?:\*/|\Z)|`[^`]{0,4000}`|(?<!\S)\$\$\n.*?\$\$",
    re.DOTALL,
)
_PREAMBLE = re.compile(r"\s*(?:@|#|//|/\*|--|;;|\[[A-Z]|template\b)")
_CONTINUATION = re.compile(
    r"\s*(?:[)\]}{]|(?:end|fi|done|esac|else|elif|except|finally|where|rescue"
    r"|RETURNS|AS|LANGUAGE|BEGIN|END)\b|p\w+:\s*$)"
)
_RETURN_TYPE = re.compile(r"[\w\s*&:<>]+")
_LABEL = re.compile(r"\w+:\s*")
_CONTAINER = re.compile(
    r"\b(?:class|struct|interface|trait|impl|module|namespace|object|enum|mod|extension)(?:<.*?>)? +(\w+)"
)
_DEFINITIONS = (
    re.compile(r"\b(?:def|defp|fn|fun|func|function|sub|proc)\*? +(?:\([^)]*\) *)?(?:\w+[.:])?(\w+)"),
    re.compile(r"(?i)^\s*create (?:or \w+ )?(?:function|procedure|trigger) +(?:\w+\.)?(\w+)"),
    re.compile(r"\b(\w+) *(?::[^=]+)?(?:=|<-) *(?:async +)?(?:function\b|\([^)]*\)[^=]*=>|\w+ *=>|\($)"),
    _CONTAINER,
    re.compile(r"^[\w\s<>\[\],*&:?.]*?\b(?!(?:if|for|while|switch|catch|with)\b)(\w+) *\((?:.*[{},)]|) *$"),
)
_PASTED = re.compile(r"(?m)^(?:async )?(?:def|fn|func|function) .*[:{]\s*\n\s+\S")
_FENCED = re.compile(r"(?ms)^[^\n`]*(`{3,})(?:[\w+#-]*\n)?(.*?)(?:\1|\Z)")


def functions(text: str, first_line: int = 1) -> Iterator[Block]:
    """Split all of a text into code blocks, one per function. The blocks between functions have no symbol."""
    lines = text.split("\n")
    masked = _QUOTED.sub(lambda found: found[0].replace("\n", "\n\0"), text).split("\n")
    for start, end, symbol in _units([line[:_LONGEST_LINE] for line in masked], 0, len(lines), 0):
        while start < end and not lines[start].strip():
            start += 1
        if body := "\n".join(lines[start:end]).rstrip():
            yield Block(body, "code", line=first_line + start, symbol=symbol)


def may_hold_code(text: str) -> bool:
    """Return False if `functions_in_chat` would find nothing. This is far quicker."""
    return "```" in text or ("\n" in text and bool(_PASTED.search(text)))


def functions_in_chat(text: str) -> list[Block]:
    """Return the functions in a message's code fences, or in the whole message if it is clearly pasted code."""
    pasted = [text] if _PASTED.search(text) else []
    snippets = [found[2] for found in _FENCED.finditer(text)] or pasted
    return [block for snippet in snippets for block in functions(snippet) if block.symbol]


def symbol_terms(symbol: str, text: str = "") -> list[str]:
    """Return the index terms for a function: its mark, the marks of the methods in `text`, and its name's words.

    The words let "parse the config" find `parseConfig`.
    """
    name_words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", symbol))
    return (
        [*map(function_mark, dict.fromkeys([symbol, *_DEFINITIONS[0].findall(text)])), *terms(name_words)]
        if symbol
        else []
    )


def function_mark(symbol: str) -> str:
    """Return the index term that marks a function of this name, ignoring its class."""
    return mark("function", symbol.rpartition(".")[2])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_return_type(line: str, following: str) -> bool:
    is_named = re.match(r"\w+ ?\(.*[{,)]\s*$", following)
    return bool(is_named and _RETURN_TYPE.fullmatch(line) and not re.match(r"import|from", line))


def _inside(lines: Sequence[str], structural: Sequence[int], heads: Sequence[int], margin: int) -> list[bool]:
    """Return for each of `heads` whether it is an unindented comment, #ifdef or label inside a function's body."""
    within, body_follows = set[int](), False
    for before, number in reversed([*pairwise(structural)]):
        line = lines[number]
        if _PREAMBLE.match(line) or (_LABEL.fullmatch(line) and lines[before].rstrip().endswith((";", "}"))):
            within |= {number} if body_follows else set()
        else:
            body_follows = _indent(line) > margin or line.lstrip().startswith("}")
    return [number in within for number in heads]


def _units(lines: Sequence[str], start: int, end: int, depth: int) -> Iterator[tuple[int, int, str]]:
    """Yield the start, end and name of each top-level unit in a range of lines. A large class is split further."""
    structural = [number for number in range(start, end) if lines[number].strip() and lines[number][0] != "\0"]
    heads = [number for number in structural if not _CONTINUATION.match(lines[number])]
    margin = min((_indent(lines[number]) for number in heads), default=0)
    starts, is_leading = [start], True
    for number, is_inside in zip(heads, _inside(lines, structural, heads, margin), strict=True):
        if _indent(lines[number]) == margin and not is_inside:
            if not is_leading or (not lines[number - 1].strip() and number > starts[-1]):
                starts.append(number)
            following = lines[number + 1] if number + 1 < end else ""
            is_leading = bool(_PREAMBLE.match(lines[number])) or _is_return_type(lines[number], following)
    for first, last in pairwise([*starts, end]):
        own = [
            n for n in range(first, last) if lines[n].strip() and lines[n][0] != "\0" and not _PREAMBLE.match(lines[n])
        ]
        container = _CONTAINER.search(lines[own[0]]) if own else None
        if container and depth < _DEEPEST and sum(map(len, lines[first:last])) > _LARGE_CLASS_CHARACTERS:
            yield first, own[0] + 1, container[1]
            for inner, outer, name in _units(lines, own[0] + 1, last, depth + 1):
                yield inner, outer, name and f"{container[1]}.{name}"
        else:
            yield first, last, _name([lines[number] for number in own])


def _name(lines: Sequence[str]) -> str:
    """Return the name that these lines define, or "" if they define none."""
    has_body = len(lines) > 1 and any(_indent(line) > _indent(lines[0]) for line in lines[1:])
    is_braced = any("{" in line for line in lines[:8]) and lines[-1].rstrip().endswith(("}", "};"))
    lines = lines[1:] if lines[1:] and _is_return_type(lines[0], lines[1]) else lines
    for pattern, applies in zip(
        _DEFINITIONS, (True, True, has_body or "=>" in "".join(lines[:1]), True, is_braced), strict=True
    ):
        if lines and applies and (found := pattern.search(lines[0])):
            return found[1]
    return ""
