"""Expanding local paths and URLs into the list of files to read."""

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from config.errors import CoterieError
from engine.documents import limits
from engine.documents.uploads import IncomingFile

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# Generated files and files that hold secrets are skipped in folders. One that is named explicitly is still read.
_ALWAYS_IGNORED = (
    ".*", "~$*", "node_modules/", "__pycache__/", "venv/", "*.lock", "*-lock.*", "go.sum", "*.min.*", "*.map", "*.svg",
    "*.pem", "*.key", "*.p12", "*.env", "id_rsa*", "id_ed25519*", "id_ecdsa*", "credentials.json", "secrets.*",
    "coterie.toml",
)  # fmt: skip


@lru_cache(maxsize=32)
def _rules(lines: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(lines)


def _walk(folder: Path, rules: Sequence[tuple[Path, "GitIgnoreSpec"]]) -> Iterator[Path]:
    if (own := folder / ".gitignore").is_file():
        rules = [*rules, (folder, _rules(tuple(own.read_text("utf-8", "replace").splitlines())))]
    for path in sorted(folder.iterdir()):
        end = "/" * path.is_dir()
        verdicts = [spec.check_file(path.relative_to(base).as_posix() + end).include for base, spec in rules]
        is_ignored = next((verdict for verdict in reversed(verdicts) if verdict is not None), False)
        if not (is_ignored or path.is_symlink() or _rules(_ALWAYS_IGNORED).match_file(path.name + end)):
            yield from _walk(path, rules) if end else [path]


def files_at(names: Sequence[str]) -> list[IncomingFile]:
    """Return the files for these paths and URLs. A folder's files get relative names, such as "notes/week 1/a.md"."""
    found: list[IncomingFile] = []
    for name in names:
        if name.lower().startswith(("http://", "https://")):
            found.append(IncomingFile(name.partition("?")[0], "web", name))
            continue
        path = Path(os.path.abspath(os.path.expanduser(name)))
        try:
            for file in _walk(path, ()) if path.is_dir() else [path]:
                way, shown = (
                    ("path", file.name) if file == path else ("folder", file.relative_to(path.parent).as_posix())
                )
                fault = "" if file.exists() else "There is no such file."
                if str(file).encode("utf-8", "replace").decode() != str(file):
                    fault = "Its name is not valid UTF-8. Rename it."
                found.append(IncomingFile(shown, "path" if way == "path" else "folder", str(file), fault))
                if len(found) > limits.FILES_AT_ONCE:
                    raise CoterieError(f"That is over {limits.FILES_AT_ONCE:,} files. Read it a part at a time.")
        except OSError as error:
            raise CoterieError(f"{error.filename} cannot be read: {error.strerror}.") from None
    if not found:
        raise CoterieError("That folder has no files to read. Hidden and ignored ones are passed over.")
    return found
