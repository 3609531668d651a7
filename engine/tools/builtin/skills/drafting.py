"""Draft a skill from code or from someone's words. No model rewrites either, so what worked goes on working."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from config.errors import CoterieError
from engine.tools.builtin.sandbox.running import parsed
from engine.tools.builtin.skills.store import Draft
from engine.tools.tool import Schema, parameters

_TYPES = {"int": "number", "float": "number", "str": "string", "bool": "boolean", "list": "array", "dict": "object"}
_MOST_PARAMETERS = 8


def entry(code: str, name: str) -> ast.FunctionDef | None:
    """Return the function that a skill calls: the one with its name, or else the last one, or None."""
    functions = [node for node in parsed(code).body if isinstance(node, ast.FunctionDef)]
    return next((node for node in functions if node.name == name), functions[-1] if functions else None)


def _schema(function: ast.FunctionDef) -> Schema:
    given, properties = function.args, dict[str, Schema]()
    defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    named = dict(zip([*given.args, *given.kwonlyargs], defaults, strict=False))
    for argument, default in named.items():
        hinted = type(default.value).__name__ if isinstance(default, ast.Constant) else ""
        kind = _TYPES.get(ast.unparse(argument.annotation).partition("[")[0] if argument.annotation else hinted)
        properties[argument.arg] = {"type": kind} if kind else {}
        if kind == "array":
            properties[argument.arg]["items"] = {}
    required = [argument.arg for argument, default in named.items() if default is None]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _literal(node: ast.AST) -> Any:
    with suppress(ValueError, TypeError, SyntaxError):
        return ast.literal_eval(node)
    return None


class _InputFinder(ast.NodeTransformer):
    """Turns the values that came from the request into parameters. With no request, all named values become ones."""

    def __init__(self, asked: str, script: ast.Module) -> None:
        self._asked = re.sub(r"(?<=\d),(?=\d{3})", "", asked).casefold()
        self._numbers = Counter(map(float, re.findall(r"(?:(?<![\w)])-)?\d+(?:\.\d+)?", self._asked)))
        self._percents = {float(one) for one in re.findall(r"(\d+(?:\.\d+)?) ?(?:%|percent)", self._asked)}
        names = (node for node in ast.walk(script) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        self._stored, self._met = Counter(node.id for node in names), Counter[float]()
        self.found: dict[str, str] = {}

    def takes_input(self, node: ast.stmt) -> bool:
        """Return True if the statement assigns an input, and record that as a parameter to replace it.

        A variable that is assigned again, as in a loop, is not an input.
        """
        if not (isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name)):
            return False
        value = _literal(node.value)
        if self._stored[target.id] > 1 or value is None or value == []:
            return False
        if isinstance(value, int | float) and self._asked:
            if self._numbers[value] <= 0:
                return False
            self._numbers[value] -= 1
        elif self._asked and not isinstance(value, list) and str(value).casefold() not in self._asked:
            return False
        self.found[target.id] = type(value).__name__
        return True

    def visit(self, node: ast.AST) -> Any:
        """Replace each number that came from the request with a parameter."""
        value: Any = _literal(node) if isinstance(node, ast.Constant | ast.UnaryOp) else None
        if type(value) not in (int, float):
            return self.generic_visit(node)
        is_share = self._numbers[value] <= 0 and round(value * 100, 9) in self._percents
        if self._numbers[said := round(value * 100, 9) if is_share else value] <= 0:
            return node
        self._met[said] += 1
        if self._met[said] > self._numbers[said]:  # as in 5 * 9 / 5 for 5 °C
            raise CoterieError(
                f"{said:g} is in that code twice, so its input is unclear. Ask with other numbers first."
            )
        name = f"{'percent' if said in self._percents else 'number'}{len(self.found) + 1}"
        self.found[name] = "float"
        return ast.BinOp(ast.Name(name), ast.Div(), ast.Constant(100)) if is_share else ast.Name(name)


def _as_function(code: str, name: str, asked: str) -> str:
    """Rewrite a script as a function that takes its inputs as parameters and returns its last value."""
    script = parsed(code)
    finder = _InputFinder(asked, script)
    imports = [node for node in script.body if isinstance(node, ast.Import | ast.ImportFrom)]
    body = [*map(finder.visit, [node for node in script.body if node not in imports and not finder.takes_input(node)])]
    match body[-1] if body else None:
        case ast.Expr(value=ast.Call(func=ast.Name(id="print"), args=[value], keywords=[])) | ast.Expr(value=value):
            body[-1] = ast.Return(value)
        case ast.Assign(targets=[ast.Name(id=own)]):
            body.append(ast.Return(ast.Name(own)))
    [function] = parsed(f"def {name}({', '.join(f'{own}: {kind}' for own, kind in finder.found.items())}): pass").body
    assert isinstance(function, ast.FunctionDef)
    function.body = body or function.body
    return "\n".join(map(ast.unparse, [*imports, function]))


def _without_trials(code: str, function: ast.FunctionDef) -> str | None:
    """Return the code without the closing lines that try the function out.

    Return None if those lines do real work, so that the function is only their helper.
    """
    later = [node for node in parsed(code).body if node.lineno > function.lineno]
    trials = [node for node in later if not isinstance(node, ast.FunctionDef | ast.ClassDef)]
    nodes = [node for trial in trials for node in ast.walk(trial)]
    if not any(isinstance(node, ast.Name) and node.id == function.name for node in nodes):
        return code
    if any(isinstance(node, ast.comprehension | ast.For | ast.While | ast.BinOp) for node in nodes):
        return None
    return "\n".join(code.split("\n")[: trials[0].lineno - 1])


def from_code(name: str, description: str, code: str, asked: str = "") -> Draft:
    """Draft a Python skill. `asked` is the request that the code was written for."""
    function = entry(code, name)
    code = (function and _without_trials(code, function)) or _as_function(code, name, asked)
    function = entry(code, name)
    assert function
    return Draft(name, description or ast.get_docstring(function) or name, "python", _schema(function), code.strip())


def from_words(name: str, description: str, steps: str, inputs: Sequence[str] = ()) -> Draft:
    """Draft a skill from written steps. Its parameters are the words in braces, or else `inputs`."""
    names = [re.sub(r"\W+", "_", one).strip("_")[:30] for one in re.findall(r"\{(\w+)\}", steps) or inputs]
    schema = parameters(dict.fromkeys([*filter(None, names)][:_MOST_PARAMETERS], ""))
    schema["properties"] = {own: {"type": ["string", "number"]} for own in schema["properties"]}
    return Draft(name, description or steps[:200], "steps", schema, steps.strip())
