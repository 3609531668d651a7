"""Reaching the runtimes of the optional extras, which are only ever imported by child processes."""

from collections.abc import Iterator, Mapping
from contextlib import aclosing, contextmanager
from importlib.util import find_spec
from typing import Any

from engine.models.request import ModelError
from engine.work.child import Child, ChildError
from engine.work.progress import Report

_MODULES = {
    "llama": ("llama_cpp", "gguf", "jinja2"),
    "torch": ("torch", "transformers", "peft"),
    "ocr": ("rapidocr",),
    "audio": ("av", "torch", "transformers"),
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def how_to_install(extra: str) -> str:
    prefix = "" if extra == "llama" else f"COTERIE_EXTRAS={extra} "
    return f'In the Coterie checkout, run `{prefix}python3 bootstrap.py chat` or `pip install ".[{extra}]"`.'


def require_extra(extra: str, user: str) -> None:
    if not has_extra(extra):
        raise ModelError(f"{user} needs the {extra} extra, which this install lacks. {how_to_install(extra)}")


@contextmanager
def as_model_error(what: str = "") -> Iterator[None]:
    try:
        yield
    except ChildError as error:
        raise ModelError(f"{what}: {error}" if what else str(error), outage=error.crashed) from None


async def ask_once(
    what: str, worker: str, arguments: Mapping[str, Any], method: str, report: Report, /, **values: Any
) -> Any:
    """In a child of its own, so that all the memory of a conversion goes back afterwards."""
    with as_model_error(what):
        async with aclosing(Child("Preparing it", worker, arguments)) as child:
            return await child.work(method, report, **values)
