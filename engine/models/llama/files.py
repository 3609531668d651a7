"""Finding, downloading or converting the GGUF file of a configured model. This runs in a child process."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from config.errors import CoterieError
from config.models import ModelSettings
from config.paths import model_cache
from engine.models import hub
from engine.models.llama.choosing import choose_gguf, is_companion, without_shard
from engine.models.llama.convert import convert, read_config, write_unquantized
from engine.models.local.plan import digest, file_stamps, is_hub_name
from engine.work.progress import Progress, Report

PUBLISHED = {"HuggingFaceTB/SmolLM3-3B": "ggml-org/SmolLM3-3B-GGUF"}
"""Models whose GGUF is a third of the download and needs no conversion."""

WILL_CONVERT = "will be converted here."
"""The end of the status message that comes before an original's download."""

_SIDE_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")


def find_gguf(settings: ModelSettings, home: Path, report: Report) -> Path:
    """Return the path of the model's GGUF file, downloading or converting it first if necessary."""
    local = home / Path(settings.model).expanduser()
    if local.is_dir():
        return _from_folder(local, settings, report)
    if local.exists():
        return require_model_file(local)
    if not is_hub_name(settings.model):
        raise CoterieError(f'{local.name} does not exist. Name a GGUF file, a folder, or a hub model as "owner/name".')
    with lock_folder(hub.repository_folder(settings.model), report):
        path = _chosen(settings)
        if not path or _companion_kind(path):  # an earlier version may have chosen a draft
            path = _from_hub(settings, report)
            _choice(settings).write_text(path.relative_to(model_cache()).as_posix(), "utf-8")
        return require_model_file(path)


def fetch_ahead(settings: ModelSettings, home: Path, report: Report) -> None:
    """Do as much of `find_gguf` for a hub model as can be done before llama.cpp is installed."""
    if is_hub_name(settings.model) and not (home / settings.model).exists():
        with lock_folder(hub.repository_folder(settings.model), report):
            if not _chosen(settings):
                _from_hub(settings, report, ahead=True)


def _choice(settings: ModelSettings) -> Path:
    """Return the file in which the choice is saved, so that later starts need no network."""
    return hub.repository_folder(settings.model) / f"choice-{digest(settings.file, settings.quantization)}"


def _chosen(settings: ModelSettings) -> Path | None:
    choice = _choice(settings)
    path = model_cache() / choice.read_text("utf-8") if choice.exists() else None
    return path if path and path.is_file() else None


def _companion_kind(path: Path) -> str | None:
    from engine.models.llama.header import companion_kind  # here, so that `fetch_ahead` needs no llama.cpp

    return companion_kind(path)


def lock_folder(folder: Path, report: Report) -> Any:
    """Lock a folder against other processes, waiting if necessary. Return a context manager that unlocks it."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".prepare.lock")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        report(Progress("Waiting for another coterie that is preparing this model."))
        return lock.acquire()


def require_model_file(path: Path) -> Path:
    """Return the path, or raise `CoterieError` if the file is not GGUF or only accompanies a model."""
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise CoterieError(f"{path.name} is not a GGUF file. For a safetensors model, name its folder.")
    if kind := _companion_kind(path):
        raise CoterieError(f"{path.name} is {kind}, which cannot write by itself. Name the main model's file.")
    return path


def _from_folder(folder: Path, settings: ModelSettings, report: Report) -> Path:
    if not any(folder.glob("*.safetensors")):
        sizes = {path.name: path.stat().st_size for path in folder.glob("*.gguf")}
        return require_model_file(_choose(folder.name, sizes, settings, lambda names: folder / names[0]))
    target = (
        model_cache()
        / "local"
        / f"{folder.name}-{digest(str(folder), file_stamps(folder), settings.quantization)}.gguf"
    )
    with lock_folder(target.parent, report):
        if not target.exists():
            convert(folder, target, settings.quantization, report)
    return target


def _from_hub(settings: ModelSettings, report: Report, *, ahead: bool = False) -> Path:
    if published := PUBLISHED.get(settings.model):
        try:
            return _download_gguf(published, hub.list_files(published), settings, report, ahead)
        except hub.HubRefused:
            report(Progress(f"The hub does not give {published}, so {settings.model} {WILL_CONVERT}"))
    files = hub.list_files(settings.model)
    weights = [file for name, file in files.items() if re.fullmatch(r"model[^/]*\.safetensors", name)]
    if not weights or any(name.endswith(".gguf") and not is_companion(name) for name in files):
        return _download_gguf(settings.model, files, settings, report, ahead)
    folder = hub.repository_folder(settings.model)
    hub.fetch(settings.model, ["config.json"], lambda progress: None)
    read_config(folder)  # an unknown architecture is refused before the large download
    if not published:
        report(Progress(f"{settings.model} has no GGUF file, so it {WILL_CONVERT}"))
    # Written down, since a later process may finish the work. Weights that were here before belong to transformers.
    if not (fresh := folder / "only-for-converting").exists():
        fresh.write_text("\n".join(file.name for file in weights if not (folder / file.name).exists()), "utf-8")
    hub.download([*weights, *(files[name] for name in _SIDE_FILES if name in files)], report)
    target = folder / f"converted-{settings.quantization or 'default'}.gguf"
    if ahead:
        return write_unquantized(folder, target, settings.quantization, report)[0]
    convert(folder, target, settings.quantization, report)
    for name in [*fresh.read_text("utf-8").splitlines(), fresh.name]:
        (folder / name).unlink(missing_ok=True)
    return target


def shards(first: Path) -> list[Path]:
    """Return all the files of a model, which may be split, given its first file."""
    return [path for path in first.parent.iterdir() if without_shard(path.name) == without_shard(first.name)]


def _download_gguf(
    repository: str, files: dict[str, hub.HubFile], settings: ModelSettings, report: Report, ahead: bool
) -> Path:
    def get(names: list[str]) -> Path:
        return hub.download([files[name] for name in names], report)[0]

    sizes = {name: file.size for name, file in files.items() if name.endswith(".gguf")}
    if ahead:  # reading its header takes llama.cpp
        return get(choose_gguf(repository, list(sizes), settings, sizes))
    return _choose(repository, sizes, settings, get)


def _choose(source: str, sizes: dict[str, int], settings: ModelSettings, get: Callable[[list[str]], Path]) -> Path:
    """Choose by names and sizes, and choose again whenever the file's own header shows that it is no model."""
    while True:
        names = choose_gguf(source, list(sizes), settings, sizes)
        path = get(names)
        sizes = {name: size for name, size in sizes.items() if name not in names}
        if settings.file or not sizes or not _companion_kind(path):
            return path
