"""The code preparation and the result type that both sandboxes share."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from config.errors import CoterieError
from engine.chat.gateway import File

OUTPUT_BYTES = 100_000


@dataclass(frozen=True)
class RunResult:
    """The result of running code: what it printed, its last value, any error, and the files that it saved."""

    output: str
    value: Any = None
    error: str = ""
    files: Sequence[File] = ()


def parsed(code: str) -> ast.Module:
    """Parse code, and raise `CoterieError` if its syntax is wrong."""
    try:
        return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = f" in line {error.lineno}" if isinstance(error, SyntaxError) else ""
        raise CoterieError(f"SyntaxError{line}: {getattr(error, 'msg', 'it is nested too deeply')}") from None


def with_value(code: str) -> str:
    """Rewrite code to end by evaluating its last expression or assigned variable, cut short if that is huge.

    Small models often assign their result and print nothing.
    """
    if not (body := parsed(code).body):
        raise CoterieError("There is no code.")
    ending = "_value = None"
    try:
        if isinstance(last := body[-1], ast.Expr):
            body, ending = body[:-1], f"_value = ({ast.unparse(last.value)})"
        elif isinstance(last, ast.Assign) and isinstance(last.targets[0], ast.Name):
            ending = f"_value = {last.targets[0].id}"
        cut = f"_value = _value if f'{{_value}}'[{OUTPUT_BYTES}:] == '' else f'{{_value}}'[:{OUTPUT_BYTES}]"
        return "\n".join([*map(ast.unparse, body), ending, cut, "_value"])
    except RecursionError:
        raise CoterieError("SyntaxError: it is nested too deeply") from None
