"""Downloads from the Hugging Face hub. Blocking: call these from a child process.

The hub library cannot resume a download after its process is killed, so this module does the transfer itself.
"""

import hashlib
import shutil
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
from filelock import FileLock
from huggingface_hub import HfApi, RepoFile, get_session, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import HFValidationError, OfflineModeIsEnabled
from huggingface_hub.utils._headers import build_hf_headers

from config.errors import CoterieError
from config.paths import repository_folder as repository_folder
from engine.work.progress import Progress, Report, size

_TRIES = 4


class HubRefused(CoterieError):
    """The repository or file does not exist, is not accessible, or is not usable. Retrying will not help."""


@dataclass(frozen=True)
class HubFile:
    """A file in a hub repository."""

    repository: str
    name: str
    size: int
    sha256: str | None


@contextmanager
def _hub_errors(repository: str) -> Iterator[None]:
    try:
        yield
    except HFValidationError:
        raise HubRefused(f'"{repository}" is neither a file here nor a hub name such as "owner/model".') from None
    except (httpx2.HTTPError, OfflineModeIsEnabled) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise HubRefused(
                f"The hub refused {repository} (HTTP {status}). Check the name; a gated or private model "
                "needs HF_TOKEN."
            ) from None
        raise CoterieError(
            f"The hub could not be reached for {repository} ({f'HTTP {status}' if status else type(error).__name__}). "
            "Check the connection and try again; what has arrived is kept."
        ) from None


def list_files(repository: str) -> dict[str, HubFile]:
    """Return a repository's files by name, leaving out any whose path would lead outside its folder."""
    with _hub_errors(repository):
        return {
            entry.path: HubFile(repository, entry.path, entry.size, entry.lfs.sha256 if entry.lfs else None)
            for entry in HfApi().list_repo_tree(repository, recursive=True)
            if isinstance(entry, RepoFile) and ".." not in Path(entry.path).parts and entry.path[0] != "/"
        }


def fetch(repository: str, names: Sequence[str], report: Report) -> list[Path]:
    """Return the paths of the named files, contacting the hub only if one has not been downloaded yet."""
    paths = [repository_folder(repository) / name for name in names]
    if all(path.exists() for path in paths):
        return paths
    available = list_files(repository)
    if missing := [name for name in names if name not in available]:
        raise HubRefused(f"{repository} has no {missing[0]}.")
    return download([available[name] for name in names], report)


def download(files: Sequence[HubFile], report: Report) -> list[Path]:
    """Download those of one repository's files that are missing, resuming partial ones, and return all the paths."""
    repository = files[0].repository
    folder = repository_folder(repository)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".download.lock"):
        missing = [file for file in files if not _adopt(file, folder / file.name)]
        total = sum(file.size for file in missing)
        done = sum(_length(_partial(file)) for file in missing)
        require_space(folder, total - done, f"downloading {repository}")
        task = f"Downloading {repository} ({size(total)})"
        for file in missing:
            report(Progress(task, done, total, "B"))
            done -= _length(_partial(file))
            for length in _transfer(file):
                report(Progress(task, done + length, total, "B"))
            done += file.size
    return [folder / file.name for file in files]


def require_space(folder: Path, needed: int, purpose: str) -> None:
    """Raise `CoterieError` if the folder's disk has fewer than `needed` bytes free."""
    if (free := shutil.disk_usage(folder).free) < needed:
        raise CoterieError(
            f"The disk has {size(free)} free, and {purpose} needs {size(needed)}. "
            "Make room, or set COTERIE_CACHE to a folder on another disk."
        )


def _adopt(file: HubFile, path: Path) -> bool:
    """Return True if the file is present, after linking to any copy that other Hugging Face tools have downloaded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    theirs = try_to_load_from_cache(file.repository, file.name)
    if not path.exists() and isinstance(theirs, str) and Path(theirs).resolve().name == file.sha256:
        try:
            path.hardlink_to(Path(theirs).resolve())
        except OSError:  # another disk
            return False
    return path.exists()


def _partial(file: HubFile) -> Path:
    # Named for the content, so that the start of one version is never joined to the end of another.
    return repository_folder(file.repository) / f"{file.name}.{(file.sha256 or str(file.size))[:16]}.part"


def _length(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _transfer(file: HubFile) -> Iterator[int]:
    """Download a file and verify its checksum, yielding its length as it grows."""
    partial, failures, checksum = _partial(file), 0, None
    partial.touch()
    with _hub_errors(file.repository):
        while (start := _length(partial)) < file.size:
            try:
                checksum = None
                checksum = yield from _append(file, partial, start)
                if _length(partial) < file.size:
                    raise httpx2.ReadError("the transfer ended early")
            except httpx2.TransportError:
                failures = 1 if _length(partial) > start else failures + 1
                if failures == _TRIES:
                    raise
                time.sleep(failures)
    intact = not file.sha256 or (checksum or _checksum(partial).hexdigest()) == file.sha256
    if not intact or _length(partial) != file.size:
        partial.unlink()
        raise CoterieError(f"{file.name} of {file.repository} arrived damaged and was removed. Try again.")
    partial.replace(repository_folder(file.repository) / file.name)


def _checksum(path: Path) -> "hashlib._Hash":
    with path.open("rb") as content:
        return hashlib.file_digest(content, hashlib.sha256)


def _append(file: HubFile, partial: Path, start: int) -> Generator[int, None, str]:
    """Yield the file's length as it grows, and return its checksum, which is kept up so that nothing is read twice."""
    checksum = _checksum(partial)
    headers = {**build_hf_headers(), "Accept-Encoding": "identity"}
    if start:
        headers["Range"] = f"bytes={start}-"
    url = hf_hub_url(file.repository, file.name)
    # A mirror may fetch a large file itself before it sends the first byte.
    timeout = httpx2.Timeout(300, connect=20)
    with get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=timeout) as response:
        response.raise_for_status()
        is_continued = response.status_code == 206
        checksum = checksum if is_continued else hashlib.sha256()
        with partial.open("ab" if is_continued else "wb") as out:
            reported = 0
            for chunk in response.iter_bytes():
                out.write(chunk)
                checksum.update(chunk)
                if out.tell() - reported >= 2**21 or out.tell() == file.size:
                    reported = out.tell()
                    yield reported
    return checksum.hexdigest()
