"""From code or from someone's words to a skill. No model rewrites either, so what worked goes on working."""

import ast
import re
from collections.abc import Sequence

from engine.tools.sandbox.running import parsed
from engine.tools.skills.store import Draft
from engine.tools.tool import Schema, parameters

_TYPES = {"int": "number", "float": "number", "str": "string", "bool": "boolean", "list": "array", "dict": "object"}
_MOST_PARAMETERS = 8


def entry(code: str, name: str) -> ast.FunctionDef | None:
    """The function that is the skill: the one of its name, or else the last."""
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


class _Lifting(ast.NodeTransformer):
    """Makes parameters of the numbers that came from the request."""

    def __init__(self, asked: str, found: dict[str, str]) -> None:
        self._numbers = {float(number) for number in re.findall(r"\d+(?:\.\d+)?", asked.replace(",", ""))}
        self._found, self._names = found, dict[float, str]()

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, bool) or not isinstance(node.value, int | float) or node.value not in self._numbers:
            return node
        name = self._names.setdefault(node.value, f"number{len(self._names) + 1}")
        self._found[name] = "float"
        return ast.Name(name)


def _as_function(code: str, name: str, asked: str) -> str:
    """A script's opening values become its parameters. One that a loop goes on to change is no input."""
    body, found = parsed(code).body, dict[str, str]()
    stored = [
        node.id for top in body for node in ast.walk(top) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
    ]
    for node in list(body):
        match node:
            case ast.Assign(targets=[ast.Name(id=own)], value=ast.Constant(value=given)) if stored.count(own) == 1:
                if not asked or str(given).removesuffix(".0").casefold() in asked.replace(",", "").casefold():
                    found[own] = type(given).__name__
                    body.remove(node)
            case ast.Assign(targets=[ast.Name(id=own)], value=ast.List(elts=[_, *_])) if stored.count(own) == 1:
                found[own] = "list"
                body.remove(node)
    if not found:
        lifting = _Lifting(asked, found)
        body = [lifting.visit(node) for node in body]
    match body[-1] if body else None:
        case ast.Expr(value=ast.Call(func=ast.Name(id="print"), args=[value], keywords=[])) | ast.Expr(value=value):
            body[-1] = ast.Return(value)
        case ast.Assign(targets=[ast.Name(id=own)]):
            body.append(ast.Return(ast.Name(own)))
    [function] = parsed(f"def {name}({', '.join(f'{own}: {kind}' for own, kind in found.items())}): pass").body
    assert isinstance(function, ast.FunctionDef)
    function.body = body or function.body
    return ast.unparse(function)


def from_code(name: str, description: str, code: str, asked: str = "") -> Draft:
    """`asked` is the request that the code was written for."""
    if not (function := entry(code, name)):
        code = _as_function(code, name, asked)
    else:  # without the lines that try it out
        own = {node.name for node in parsed(code).body if isinstance(node, ast.FunctionDef)}
        for node in parsed(code).body:
            is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
            tries = any(isinstance(one, ast.Name) and one.id in own for one in ast.walk(node))
            if node.lineno > function.lineno and tries and not is_definition:
                code = "\n".join(code.split("\n")[: node.lineno - 1])
                break
    function = entry(code, name)
    assert function
    return Draft(name, description or ast.get_docstring(function) or name, "python", _schema(function), code.strip())


def from_words(name: str, description: str, steps: str, inputs: Sequence[str] = ()) -> Draft:
    """Words in braces are parameters too."""
    names = [re.sub(r"\W+", "_", one).strip("_")[:30] for one in re.findall(r"\{(\w+)\}", steps) or inputs]
    schema = parameters(dict.fromkeys([*filter(None, names)][:_MOST_PARAMETERS], ""))
    schema["properties"] = {own: {"type": ["string", "number"]} for own in schema["properties"]}
    return Draft(name, description or steps[:200], "steps", schema, steps.strip())
