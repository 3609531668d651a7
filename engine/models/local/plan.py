"""What is known of a local model before it is loaded. A finder's child process works it out."""

import hashlib
import json
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import psutil

from config.errors import CoterieError
from config.models import ModelSettings
from config.text import HOME_CHARSET, decode
from engine.models.local.template import CHATML, ChatTemplate
from engine.models.request import ChatMessage, Part, Role

_TRIAL_ROLES: tuple[Role, ...] = ("system", "user", "assistant", "user")


@dataclass(frozen=True)
class Plan:
    """A local model's path, context window, chat template and memory needs."""

    path: str
    window: int
    template: str
    fixed_bytes: int
    """The memory for the process, the weights and working space."""
    token_bytes: int
    """The memory for each token in the window or the cache."""
    state_bytes: int = 0
    """The memory for each copy of a recurrent model's state, whatever the length of the prompt."""
    copy_bytes: int = 0
    """The memory for a second copy of the weights, if that makes it faster. It is set to 0 where there is no room."""


def is_hub_name(name: str) -> bool:
    """Return True if the name has the form "owner/model" and is not a GGUF file's."""
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)) and not name.endswith(".gguf")


def digest(*values: object) -> str:
    """Return a short hash of values that can be written as JSON."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:12]


def file_stamps(folder: Path) -> list[tuple[str, int, int]]:
    """Return the name, size and modification time of each file in a folder, for detecting changes."""
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(folder.iterdir())]


def default_threads() -> int:
    """Return how many threads to use: the usable CPUs, but above two, no more than the physical cores."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable, psutil.cpu_count(logical=False) or usable) if usable > 2 else usable  # hyperthreads slow it


def chat_template(settings: ModelSettings, home: Path, own: str | None) -> str:
    """Return the configured chat template, or else the model's own, or else ChatML, after checking that it renders."""
    if not settings.chat_template:
        source = own or CHATML
    elif settings.chat_template.lower() == "chatml":
        source = CHATML
    else:
        path = home / Path(settings.chat_template).expanduser()
        if not path.is_file():
            raise CoterieError(f'The chat_template {path.name} does not exist. Name a Jinja file, or "chatml".')
        source = decode(path.read_bytes(), path.name, HOME_CHARSET)
    trial = [ChatMessage(role, (Part("."),)) for role in _TRIAL_ROLES]
    ChatTemplate(source, "", "").render(trial, datetime.now(UTC), settings.reasoning)  # so a broken one fails now
    return source


def _base_name(name: str) -> str:
    """Return a model's name without its owner, and without any suffix for a format or quantisation."""
    bare = re.split(r"[/\\]|--", name.lower().rstrip("/"))[-1]
    bare = re.sub(r"[-_. ](?:gguf|unsloth|bnb|[48]bit|hf|i?q\d\w*|b?fp?(?:16|32))(?=[-_. ]|$)", "", bare)
    return re.sub(r"[\W_]|^meta", "", bare)


def check_base(claimed: str | None, names: Collection[str]) -> None:
    """Raise `CoterieError` if a LoRA claims a hub model as its base that is none of `names`.

    Shapes alone cannot tell a model from its instruct version. A local path as the base proves nothing, and is ignored.
    """
    if claimed and is_hub_name(claimed) and _base_name(claimed) not in map(_base_name, names):
        raise CoterieError(
            f"It was made for {claimed}, which is another base. If that is this model under another name, "
            "set check_base = false."
        )
