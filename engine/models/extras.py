"""Checking for the optional extras and calling their runtimes, which only child processes import."""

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
    """Return True if the extra's packages are installed."""
    return all(map(find_spec, _MODULES[extra]))


def how_to_install(extra: str) -> str:
    """Return a sentence that tells the operator how to install the extra."""
    command = f"COTERIE_EXTRAS={extra} python3 bootstrap.py chat"
    return f'In the Coterie checkout, run `{command}` or `pip install ".[{extra}]"`.'


def require_extra(extra: str, user: str) -> None:
    """Raise `ModelError` if the extra is missing. `user` names the setting or feature that needs it."""
    if not has_extra(extra):
        raise ModelError(f"{user} needs the {extra} extra, which this install lacks. {how_to_install(extra)}")


@contextmanager
def as_model_error(what: str = "") -> Iterator[None]:
    """Turn a `ChildError` in the block into a `ModelError`, with `what` before its message."""
    try:
        yield
    except ChildError as error:
        raise ModelError(f"{what}: {error}" if what else str(error), outage=error.crashed) from None


async def ask_once(
    what: str, worker: str, arguments: Mapping[str, Any], method: str, report: Report, /, **values: Any
) -> Any:
    """Call one method in a new child process and then end it, so that all the memory that it used is freed."""
    with as_model_error(what):
        async with aclosing(Child("Preparing it", worker, arguments)) as child:
            return await child.work(method, report, **values)
