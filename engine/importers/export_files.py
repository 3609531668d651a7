"""The files of an export, which may be one file, a folder or a zip archive. Nothing is ever unpacked to the disk."""

import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import IO, Any

import ijson

from config.errors import CoterieError
from config.text import storable, stream_encoding
from engine.work.progress import size

MOST_BYTES = 4 * 10**9
"""The limit on an export's text files, unpacked. Its pictures and other attachments are not read, and do not count."""
MOST_FILES = 200_000
MOST_RATIO = 200
_ANY_RATIO_BYTES = 10**7
_TEXT_SUFFIXES = ".json", ".jsonl", ".ndjson", ".txt"
_HEAD_CHARACTERS = 2**18
_UTF8_NAME = 0x800
_ESCAPE = re.compile(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")
_PAIR_CHARACTERS = 12


def _mended(file: IO[str], count: int) -> str:
    """Read on in JSON, replacing the half of an emoji that a program has cut in two. The parser would stop there."""
    parts = [file.read(count)]
    while "\\" in parts[-1][-_PAIR_CHARACTERS:]:
        parts.append(file.read(_PAIR_CHARACTERS))
    return _ESCAPE.sub(lambda found: "\ufffd" if found[1] else found[0], "".join(parts))


@dataclass(eq=False)
class ExportFile:
    """One file of an export."""

    path: PurePosixPath
    size: int
    open: Callable[[], IO[bytes]]
    others: dict[PurePosixPath, "ExportFile"] = field(default_factory=dict, repr=False)
    """All of the export's text files."""
    position: Callable[[], int] = int
    """Returns how many bytes of it have been read."""

    @cached_property
    def encoding(self) -> tuple[str, str]:
        """Its codec, and a notice if that is a guess."""
        with self.open() as file:
            return stream_encoding(file)

    def text(self, errors: str = "strict") -> io.TextIOWrapper:
        """Open it as text, with every kind of line end as a line feed."""
        file = self.open()
        self.position = lambda: self.size if file.closed else file.tell()
        return io.TextIOWrapper(file, self.encoding[0], errors)

    @cached_property
    def head(self) -> str:
        """Its beginning, by which its format is recognised."""
        with self.text("replace") as file:
            return file.read(_HEAD_CHARACTERS).lstrip("\ufeff \t\n")

    @cached_property
    def json_paths(self) -> set[str]:
        """The paths, such as "messages.item.id", that its beginning has if it is JSON."""
        found = set()
        with suppress(ijson.JSONError, ValueError):
            for path, *_ in ijson.parse(io.BytesIO(_mended(io.StringIO(self.head), -1).encode()), buf_size=256):
                found.add(path)
        return found

    def drop_head(self) -> None:
        """Free what was read to recognise it, since an export can have thousands of files."""
        for name in ("head", "json_paths"):
            vars(self).pop(name, None)

    @cached_property
    def json(self) -> Any:
        """Its whole content, for a small JSON file."""
        with self.text() as file:
            return json.load(file, strict=False)

    def events(self) -> Iterator[tuple[str, str, Any]]:
        """Yield the path, the type and the value of each token of its JSON."""
        with self._utf8() as file:
            yield from ijson.parse(file, use_float=True)

    def items(self, path: str) -> Iterator[Any]:
        """Yield the values at a path of its JSON, without holding more than one."""
        with self._utf8() as file:
            yield from ijson.items(file, path, use_float=True)

    @contextmanager
    def _utf8(self) -> Iterator[SimpleNamespace]:
        with self.text() as file:
            yield SimpleNamespace(read=lambda count: _mended(file, count).encode())


@dataclass(eq=False)
class Export:
    """The text files of an export, and the names of its other files."""

    files: list[ExportFile]
    attachments: list[str]
    is_one_file: bool = False


def _zip_name(entry: zipfile.ZipInfo) -> str:
    # Slack and macOS write UTF-8 without saying so.
    name = entry.filename
    with suppress(UnicodeError):
        name = name if entry.flag_bits & _UTF8_NAME else name.encode("cp437").decode()
    return name.replace("\\", "/")


def _in_zip(archive: zipfile.ZipFile, name: str) -> list[ExportFile]:
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    texts = [entry for entry in entries if entry.filename.lower().endswith(_TEXT_SUFFIXES)]
    if any(entry.flag_bits & 1 for entry in texts):
        raise CoterieError(f"{name} is protected by a password. Unpack it, and import the folder.")
    # Entries can share their packed bytes, so the archive's own size is the measure.
    packed = min(sum(entry.compress_size for entry in texts), archive.start_dir)
    if sum(entry.file_size for entry in texts) > max(packed * MOST_RATIO, _ANY_RATIO_BYTES):
        raise CoterieError(f"{name} would unpack to over {MOST_RATIO} times its size, which no chat export does.")
    return [ExportFile(PurePosixPath(_zip_name(one)), one.file_size, partial(archive.open, one)) for one in entries]


def _on_disk(path: Path, name: str) -> ExportFile:
    return ExportFile(PurePosixPath(storable(name)), path.stat().st_size, lambda: path.open("rb"))


def _is_zip(path: Path) -> bool:
    # Not `zipfile.is_zipfile`, which says no to an archive that is cut off.
    with path.open("rb") as file:
        return file.read(4) in (b"PK\3\4", b"PK\5\6")


def _sorted_out(found: list[ExportFile], name: str) -> Export:
    if len(found) > MOST_FILES:
        raise CoterieError(f"{name} has over {MOST_FILES:,} files, which is the limit. Import its parts one by one.")
    # macOS adds a hidden twin of each file.
    found = [one for one in found if "__MACOSX" not in one.path.parts and not one.path.name.startswith(".")]
    texts = {one.path: one for one in found if one.path.suffix.lower() in _TEXT_SUFFIXES}
    for one in texts.values():
        one.others = texts
    return Export([texts[path] for path in sorted(texts)], [one.path.name for one in found if one.path not in texts])


@contextmanager
def open_export(path: Path, name: str, most_bytes: int = MOST_BYTES) -> Iterator[Export]:
    """Yield the export at a path, which people know by that name. Raise `CoterieError` if it is over a limit."""
    with ExitStack() as stack:
        if path.is_dir():
            inside = islice((one for one in path.rglob("*") if one.is_file()), MOST_FILES + 1)
            export = _sorted_out([_on_disk(one, f"{name}/{one.relative_to(path).as_posix()}") for one in inside], name)
        elif not path.is_file():
            raise CoterieError(f"{name} is not an ordinary file.")
        elif _is_zip(path):
            export = _sorted_out(_in_zip(stack.enter_context(zipfile.ZipFile(path)), name), name)
        else:
            export = Export([_on_disk(path, name)], [], is_one_file=True)
        if sum(one.size for one in export.files) > most_bytes:
            raise CoterieError(f"{name} has over {size(most_bytes)} of text, which is the limit. Export a part of it.")
        yield export
