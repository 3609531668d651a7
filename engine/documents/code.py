"""Cutting source code into its functions.

It goes by indentation, which in formatted code of nearly any language shows the structure, and which a snippet that
does not compile has too.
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
# Inside these, a line at the margin means nothing.
_QUOTED = re.compile(
    r""""{3}.*?(?:"{3}|\Z)|'{3}.*?(?:'{3}|\Z)|"(?:[^"\\\n]|\\.){0,400}"|'(?:[^'\\\n]|\\.){0,400}[']"""
    r"|(?<!\S)(?:#|//)[^\n]*|(?<!\S)/\*.*?(?:\*/|\Z)|`[^`]{0,4000}`|(?<!\S)\$\$\n.*?\$\$",
    re.DOTALL,
)
_LEADS_IN = re.compile(r"\s*(?:@|#|//|/\*|--|;;|\[[A-Z]|template\b)")
_GOES_ON = re.compile(
    r"\s*(?:[)\]}{]|(?:end|fi|done|esac|else|elif|except|finally|where|rescue"
    r"|RETURNS|AS|LANGUAGE|BEGIN|END)\b|p\w+:\s*$)"
)
_RETURN_TYPE = re.compile(r"[\w\s*&:<>]+")
_LABEL = re.compile(r"\w+:\s*")
_HOLDER = re.compile(
    r"\b(?:class|struct|interface|trait|impl|module|namespace|object|enum|mod|extension)(?:<.*?>)? +(\w+)"
)
_DEFINITIONS = (
    re.compile(r"\b(?:def|defp|fn|fun|func|function|sub|proc)\*? +(?:\([^)]*\) *)?(?:\w+[.:])?(\w+)"),
    re.compile(r"(?i)^\s*create (?:or \w+ )?(?:function|procedure|trigger) +(?:\w+\.)?(\w+)"),
    re.compile(r"\b(\w+) *(?::[^=]+)?(?:=|<-) *(?:async +)?(?:function\b|\([^)]*\)[^=]*=>|\w+ *=>|\($)"),
    _HOLDER,
    re.compile(r"^[\w\s<>\[\],*&:?.]*?\b(?!(?:if|for|while|switch|catch|with)\b)(\w+) *\((?:.*[{},)]|) *$"),
)
_FENCED = re.compile(r"(?ms)^[^\n`]*(`{3,})(?:[\w+#-]*\n)?(.*?)(?:\1|\Z)")


def functions(text: str, first_line: int = 1) -> Iterator[Block]:
    """All of the text. What lies between functions comes with no symbol."""
    lines = text.split("\n")
    masked = _QUOTED.sub(lambda found: found[0].replace("\n", "\n\0"), text).split("\n")
    for start, end, symbol in _units([line[:_LONGEST_LINE] for line in masked], 0, len(lines), 0):
        while start < end and not lines[start].strip():
            start += 1
        if body := "\n".join(lines[start:end]).rstrip():
            yield Block(body, "code", line=first_line + start, symbol=symbol)


def functions_in_chat(text: str) -> list[Block]:
    """Those in its code fences, or in all of it if it is plainly a paste."""
    pasted = [text] if re.search(r"(?m)^(?:async )?(?:def|fn|func|function) .*[:{]\s*\n\s+\S", text) else []
    snippets = [found[2] for found in _FENCED.finditer(text)] or pasted
    return [block for snippet in snippets for block in functions(snippet) if block.symbol]


def symbol_terms(symbol: str, text: str = "") -> list[str]:
    """Its mark, those of the methods in its `text`, and the words by which "parse the config" finds `parseConfig`."""
    humps = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", symbol))
    return (
        [*map(function_mark, dict.fromkeys([symbol, *_DEFINITIONS[0].findall(text)])), *terms(humps)] if symbol else []
    )


def function_mark(symbol: str) -> str:
    return mark("function", symbol.rpartition(".")[2])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_return_type(line: str, following: str) -> bool:
    is_named = re.match(r"\w+ ?\(.*[{,)]\s*$", following)
    return bool(is_named and _RETURN_TYPE.fullmatch(line) and not re.match(r"import|from", line))


def _inside(lines: Sequence[str], shaping: Sequence[int], heads: Sequence[int], margin: int) -> list[bool]:
    """Whether each head is a comment, an #ifdef or a label that stands at the margin in the midst of a body."""
    within, body_follows = set[int](), False
    for before, number in reversed([*pairwise(shaping)]):
        line = lines[number]
        if _LEADS_IN.match(line) or (_LABEL.fullmatch(line) and lines[before].rstrip().endswith((";", "}"))):
            within |= {number} if body_follows else set()
        else:
            body_follows = _indent(line) > margin or line.lstrip().startswith("}")
    return [number in within for number in heads]


def _units(lines: Sequence[str], start: int, end: int, depth: int) -> Iterator[tuple[int, int, str]]:
    shaping = [number for number in range(start, end) if lines[number].strip() and lines[number][0] != "\0"]
    heads = [number for number in shaping if not _GOES_ON.match(lines[number])]
    margin = min((_indent(lines[number]) for number in heads), default=0)
    starts, is_leading = [start], True
    for number, is_inside in zip(heads, _inside(lines, shaping, heads, margin), strict=True):
        if _indent(lines[number]) == margin and not is_inside:
            if not is_leading or (not lines[number - 1].strip() and number > starts[-1]):
                starts.append(number)
            following = lines[number + 1] if number + 1 < end else ""
            is_leading = bool(_LEADS_IN.match(lines[number])) or _is_return_type(lines[number], following)
    for first, last in pairwise([*starts, end]):
        own = [
            n for n in range(first, last) if lines[n].strip() and lines[n][0] != "\0" and not _LEADS_IN.match(lines[n])
        ]
        holder = _HOLDER.search(lines[own[0]]) if own else None
        if holder and depth < _DEEPEST and sum(map(len, lines[first:last])) > _LARGE_CLASS_CHARACTERS:
            yield first, own[0] + 1, holder[1]
            for inner, outer, name in _units(lines, own[0] + 1, last, depth + 1):
                yield inner, outer, name and f"{holder[1]}.{name}"
        else:
            yield first, last, _name([lines[number] for number in own])


def _name(lines: Sequence[str]) -> str:
    has_body = len(lines) > 1 and any(_indent(line) > _indent(lines[0]) for line in lines[1:])
    is_braced = any("{" in line for line in lines[:8]) and lines[-1].rstrip().endswith(("}", "};"))
    lines = lines[1:] if lines[1:] and _is_return_type(lines[0], lines[1]) else lines
    for pattern, applies in zip(
        _DEFINITIONS, (True, True, has_body or "=>" in "".join(lines[:1]), True, is_braced), strict=True
    ):
        if lines and applies and (found := pattern.search(lines[0])):
            return found[1]
    return ""
