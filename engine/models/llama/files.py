"""From what the config names to a GGUF file on this machine. Runs in a child process."""

import re
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from config.errors import CoterieError, suggestion
from config.models import ModelSettings
from config.paths import model_cache
from engine.models import hub
from engine.models.llama.convert import convert, read_config
from engine.models.local.plan import digest, is_hub_name, stamps
from engine.work.progress import Progress, Report

PUBLISHED = {"HuggingFaceTB/SmolLM3-3B": "ggml-org/SmolLM3-3B-GGUF"}
"""Models whose GGUF is a third of the download and needs no conversion."""

_SIDE_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_SHARD = re.compile(r"-(\d{5})-of-\d{5}\.gguf$")


def find_gguf(settings: ModelSettings, home: Path, report: Report) -> Path:
    local = home / Path(settings.model).expanduser()
    if local.is_dir():
        return _from_folder(local, settings, report)
    if local.exists():
        return checked(local)
    if not is_hub_name(settings.model):
        raise CoterieError(f'{local.name} does not exist. Name a GGUF file, a folder, or a hub model as "owner/name".')
    folder = hub.repository_folder(settings.model)
    folder.mkdir(parents=True, exist_ok=True)
    # The choice is written down, so that later starts need no network.
    choice = folder / f"choice-{digest(settings.file, settings.quantization)}"
    with alone(folder, report):
        if not (choice.exists() and (model_cache() / choice.read_text("utf-8")).is_file()):
            path = _from_hub(settings, report)
            choice.write_text(path.relative_to(model_cache()).as_posix(), "utf-8")
        return checked(model_cache() / choice.read_text("utf-8"))


def alone(folder: Path, report: Report) -> Any:
    lock = FileLock(folder / ".prepare.lock")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        report(Progress("Waiting for another coterie that is preparing this model."))
        return lock.acquire()


def checked(path: Path) -> Path:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise CoterieError(f"{path.name} is not a GGUF file. For a safetensors model, name its folder.")
    return path


def _from_folder(folder: Path, settings: ModelSettings, report: Report) -> Path:
    if not any(folder.glob("*.safetensors")):
        names = [path.name for path in folder.glob("*.gguf")]
        return checked(folder / choose_gguf(folder.name, names, settings)[0])
    target = (
        model_cache() / "local" / f"{folder.name}-{digest(str(folder), stamps(folder), settings.quantization)}.gguf"
    )
    target.parent.mkdir(parents=True, exist_ok=True)
    with alone(target.parent, report):
        if not target.exists():
            convert(folder, target, settings.quantization, report)
    return target


def _from_hub(settings: ModelSettings, report: Report) -> Path:
    if published := PUBLISHED.get(settings.model):
        try:
            return _download_gguf(published, hub.list_files(published), settings, report)
        except hub.HubRefused:
            report(Progress(f"The hub does not give {published}, so {settings.model} will be converted here."))
    files = hub.list_files(settings.model)
    weights = [file for name, file in files.items() if re.fullmatch(r"model[^/]*\.safetensors", name)]
    if not weights or any(name.endswith(".gguf") for name in files):
        return _download_gguf(settings.model, files, settings, report)
    folder = hub.repository_folder(settings.model)
    hub.fetch(settings.model, ["config.json"], lambda progress: None)
    read_config(folder)  # an unknown architecture is refused before the large download
    fresh = [file for file in weights if not (folder / file.name).exists()]  # any others are transformers'
    hub.download([*weights, *(files[name] for name in _SIDE_FILES if name in files)], report)
    target = folder / f"converted-{settings.quantization or 'default'}.gguf"
    convert(folder, target, settings.quantization, report)
    for file in fresh:
        (folder / file.name).unlink()
    return target


def shards(first: Path) -> list[Path]:
    stem = _SHARD.sub("", first.name)
    return [path for path in first.parent.iterdir() if _SHARD.sub("", path.name) == stem]


def _download_gguf(repository: str, files: dict[str, hub.HubFile], settings: ModelSettings, report: Report) -> Path:
    names = choose_gguf(repository, [name for name in files if name.endswith(".gguf")], settings)
    return hub.download([files[name] for name in names], report)[0]


def choose_gguf(source: str, names: list[str], settings: ModelSettings) -> list[str]:
    """The file to load, followed by the other shards of a split model."""
    firsts = [
        name
        for name in sorted(names, key=lambda name: (len(name), name))
        if "mmproj" not in name.lower() and not ((shard := _SHARD.search(name)) and int(shard[1]) != 1)
    ]
    if not firsts:
        raise hub.HubRefused(f"{source} has neither a GGUF file nor safetensors weights.")
    if settings.file:
        matches = [name for name in firsts if name == settings.file]
    else:
        kinds = [settings.quantization] if settings.quantization else ["Q4_K_M", "Q8_0"]
        matches = [name for kind in kinds for name in firsts if re.search(rf"(?i)(?<![a-z]){kind}[.-]", name)]
        if len(firsts) == 1 and not settings.quantization:
            matches = firsts
    if not matches:
        wanted = settings.file or f"{settings.quantization or 'Q4_K_M'} file"
        raise hub.HubRefused(f'{source} has no {wanted}. Set file = "...". {suggestion(settings.file or "", firsts)}')
    stem = _SHARD.sub("", matches[0])
    return sorted(name for name in names if _SHARD.sub("", name) == stem)
