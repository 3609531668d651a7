"""Reads a whole export into a staging file, in a child process, before anything is stored.

An export can then be previewed, checked to its end and stored in order of time, whatever its size. The staging file is
an SQLite database in the home, and is deleted once its messages are stored.
"""

import json
import os
import sqlite3
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import ijson
from pydantic import TypeAdapter

from config.errors import CoterieError, listed
from config.text import decode, storable
from engine.chat.addressing import in_character
from engine.chat.gateway import attachment_note
from engine.chat.messages import MAX_MESSAGE_CHARACTERS
from engine.importers.export_files import Export, ExportFile, open_export
from engine.importers.formats import declared_formats
from engine.importers.manifest import MANIFEST, MOST_NAMED, OWN_FORMAT, Manifest, open_staged
from engine.importers.records import Chat, Format, Learned, ReadOptions, Record, Said, Skipped, Speaker
from engine.language.bulk_terms import BulkTerms
from engine.language.timestamps import AmbiguousDates, DateOrder
from engine.storage.bulk import bulk_insert
from engine.work.child import Caps
from engine.work.clock import DAY_SECONDS
from engine.work.progress import Progress, Report
from engine.work.worker import Call

CAPS = Caps(cancel_seconds=0.2, memory_bytes=4 * 2**30, nice=15)
_BATCH = 5000
_BETWEEN_PAUSES = 200
_CHARACTERS_A_MESSAGE = 200
_LONGEST_ID = 255
_TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    CREATE TABLE said (chat, speaker, id, time, text, reply_to, act, line, UNIQUE (chat, id));
    CREATE TABLE learned (chat, speaker, id, time, text, details);
    CREATE TABLE manifest (json);"""


class _Stager:
    """Checks records, and writes them to a staging file."""

    def __init__(self, db: sqlite3.Connection, options: ReadOptions, may_run: threading.Event) -> None:
        self._may_run = may_run
        self.manifest = Manifest()
        self._db = db
        self._options = options
        self._chats: dict[str, int] = {}
        self._speakers: dict[Speaker, int] = {}
        self._rows: list[tuple[Any, ...]] = []
        self._faults: list[str] = []

    def read(self, file: ExportFile, format: Format, report: Report) -> None:
        """Stage one file. Raise `CoterieError` if it has to be refused."""
        self._file, self._format, self._faults = file, format, []
        for number, record in enumerate(self._records()):
            if type(record) is Said:
                self._add(record)
            elif isinstance(record, Learned):
                self._add_learned(record)
            elif isinstance(record, Skipped):
                self._skip(record)
                if len(self._faults) >= MOST_NAMED:
                    break
            if not number % _BETWEEN_PAUSES:
                self._may_run.wait()
            if not number % _BATCH:
                self._flush()
                report(Progress("", file.position()))
        self._flush()
        if faults := sorted(self._faults, key=lambda fault: int(fault.partition(":")[0].split()[-1]))[:MOST_NAMED]:
            raise CoterieError("\n".join([*(f"{file.path}, {fault}." for fault in faults), "Nothing was imported."]))
        if notice := file.encoding[1]:
            self.manifest.notices.append(f"{file.path.name}: {notice}")

    def _records(self) -> Iterator[Record]:
        file = self._file
        try:
            yield from self._format.read(file, self._options)
        except AmbiguousDates as error:
            raise AmbiguousDates(f"{file.path}: {error}", *error.orders) from None
        except CoterieError as error:
            raise CoterieError(f"{file.path}: {error}") from None
        except UnicodeError:
            with file.open() as raw:
                decode(raw.read(), str(file.path))  # it names the line
            raise CoterieError(f"{file.path} is not all in one encoding. Save it as UTF-8.") from None
        except (ijson.JSONError, LookupError, TypeError, ValueError, AttributeError, RuntimeError):
            yield Skipped("damaged", "the rest of the file, which is cut off or not as its program writes it")

    def _skip(self, skipped: Skipped) -> None:
        manifest = self.manifest
        if skipped.reason == "notice":
            manifest.empty += 1
        elif skipped.reason == "encrypted":
            manifest.encrypted += 1
        elif skipped.reason == "attachment":
            manifest.attachments.add()
        elif self._format.is_strict:
            self._faults.append(skipped.where)
        else:
            manifest.damaged.add(f"{self._file.path.name}, {skipped.where}")

    def _numbers(self, said: Said) -> tuple[int, int]:
        """Return the numbers of a message's chat and speaker, which are listed if they are new."""
        if (chat := self._chats.get(said.chat.key)) is None:
            self.manifest.chats.append(_checked(said.chat))
            chat = self._chats[said.chat.key] = len(self._chats)
            self.manifest.formats.append(self._format.key)
        if (speaker := self._speakers.get(said.speaker)) is None:
            self.manifest.speakers.append(_checked(said.speaker))
            speaker = self._speakers[said.speaker] = len(self._speakers)
        return chat, speaker

    def _add(self, said: Said) -> None:
        try:
            id, text, reply_to = storable(said.id), storable(said.text), said.reply_to and storable(said.reply_to)
            if not (0 < said.time <= self._options.now + DAY_SECONDS or self._format.is_strict) or id[_LONGEST_ID:]:
                raise ValueError
            for name in said.files:
                self.manifest.attachments.add(name)
                text = f"{text}\n{storable(attachment_note(name))}".lstrip() if name else text
            if not text.strip():
                self.manifest.empty += not said.files
                return
            chat, speaker = self._numbers(said)
        except (TypeError, ValueError, AttributeError):
            where = f"line {said.line}: it has a wrong value" if said.line else f"message {str(said.id)[:40]}"
            self._skip(Skipped("damaged", where))
            return
        self._rows.append((chat, speaker, id, said.time, text[:MAX_MESSAGE_CHARACTERS], reply_to, said.act, said.line))
        for start in range(MAX_MESSAGE_CHARACTERS, len(text), MAX_MESSAGE_CHARACTERS):
            part = text[start : start + MAX_MESSAGE_CHARACTERS]
            self._rows.append((chat, speaker, f"{id} from {start}", said.time, part, None, said.act, said.line))

    def _add_learned(self, learned: Learned) -> None:
        said = learned.said
        row = (
            *self._numbers(said),
            storable(said.id),
            said.time,
            storable(said.text),
            storable(json.dumps(learned.details, ensure_ascii=False)),
        )
        self._db.execute("INSERT INTO learned VALUES (?, ?, ?, ?, ?, ?)", row)
        self.manifest.learned += 1

    def _flush(self) -> None:
        """Write the waiting rows. Of two with one id, as in exports that overlap, the first is kept."""
        rows, self._rows = self._rows, []
        written = sum(self._db.executemany(*one).rowcount for one in bulk_insert("INSERT OR IGNORE INTO said", rows))
        for chat, speaker, id, time, text, *_, line in rows if written < len(rows) and self._format.is_strict else ():
            sql = "SELECT line, speaker, time, text FROM said WHERE chat = ? AND id = ?"
            first_line, *first = self._db.execute(sql, (chat, id)).fetchone()
            if first != [speaker, time, text]:
                self._faults.append(
                    f"line {line}: line {first_line} has the same id in this channel, and another message"
                )

    def finish(self) -> None:
        """Index the messages by time, and write the manifest."""
        self._db.set_progress_handler(lambda: not self._may_run.wait(), 50_000)
        self._db.execute("CREATE INDEX in_order ON said (time)")
        self.manifest.tallies = self._db.execute(
            "SELECT chat, speaker, count(*), min(time), max(time) FROM said NOT INDEXED GROUP BY chat, speaker"
        ).fetchall()
        self._db.execute("INSERT INTO manifest VALUES (?)", (MANIFEST.dump_json(self.manifest),))
        self._db.commit()


def _checked(value: Any) -> Any:
    """Return a chat or a speaker with text that can be stored. Raise `ValueError` if a field has the wrong type."""
    adapter = _CHAT if isinstance(value, Chat) else _SPEAKER
    fields = json.dumps(adapter.dump_python(value, warnings=False), ensure_ascii=False)
    return adapter.validate_json(storable(fields).replace("\\u0000", ""))


_CHAT, _SPEAKER = TypeAdapter(Chat), TypeAdapter(Speaker)


def _format_of(file: ExportFile, export: Export) -> Format | None:
    formats = declared_formats()
    found = next((one for one in formats.values() if one.recognises(file)), None)
    # Its reader says what is wrong with a file that someone has written by hand.
    is_own = export.is_one_file and (file.path.suffix in (".jsonl", ".ndjson") or file.head[:1] in ("{", ""))
    is_own = is_own or (export.is_one_file and {"item.channel", "item.author"} <= file.json_paths)
    return found or (formats[OWN_FORMAT] if is_own and not file.head.startswith("{\n") else None)


def _stage(export: Export, name: str, stager: _Stager, report: Report) -> None:
    total, done, is_any_known = sum(file.size for file in export.files), 0, False

    def report_file(progress: Progress) -> None:
        report(Progress(f"Reading {name}", done + progress.done, total, "bytes"))

    for file in export.files:
        if format := _format_of(file, export):
            is_any_known = True
            stager.read(file, format, report_file)
        else:
            stager.manifest.other_files.add(file.path.name)
        file.drop_head()
        done += file.size
    if not is_any_known:
        names = listed([one.name for one in declared_formats().values()])
        advice = " Choose JSON where the program offers it." * any(
            one.lower().endswith((".html", ".csv", ".txt")) for one in (name, *export.attachments)
        )
        advice += " Unpack it, and import the archive in it." * any(one.endswith(".zip") for one in export.attachments)
        raise CoterieError(f"{name} is no chat export that Coterie knows. It reads those of {names}.{advice}")
    for other in export.attachments:
        stager.manifest.other_files.add(other)
    stager.finish()


class Worker:
    """The child process that stages an export, and reads it back."""

    def __init__(self) -> None:
        self._terms = BulkTerms()
        self._may_run = threading.Event()
        self._may_run.set()

    def hold(self, call: Call, held: bool) -> None:
        """Pause or resume staging."""
        (self._may_run.clear if held else self._may_run.set)()

    def batch(
        self, call: Call | None, path: str, cursor: int, size: int, chats: list[int], roleplay: list[int]
    ) -> tuple[list[tuple[Any, ...]], int, bool]:
        """Return up to `size` messages after a row, with their terms. Add the last row, and whether that is all."""
        rows: list[tuple[Any, ...]] = []
        room, wanted, fiction = size * _CHARACTERS_A_MESSAGE, set(chats), set(roleplay)
        sql = """SELECT rowid, chat, speaker, id, time, text, reply_to, act FROM said
                 WHERE (time, rowid) > (coalesce((SELECT time FROM said WHERE rowid = ?1), -1e18), ?1)
                 ORDER BY time, rowid"""
        with closing(open_staged(Path(path))) as db:
            for row, chat, speaker, id, time, text, reply_to, act in db.execute(sql, (cursor,)):
                if len(rows) == size or room < 0:
                    return rows, cursor, False
                cursor = row
                if chat in wanted:
                    text, room = in_character(text) if chat in fiction else text, room - len(text)
                    rows.append((chat, speaker, id, time, text, reply_to, act, self._terms.of(text)))
        return rows, cursor, True

    def stage(
        self, call: Call, source: str, name: str, target: str, zone: str, now: float, dates: DateOrder | None,
        most_bytes: int,
    ) -> list[str] | None:  # fmt: skip
        """Read the export at `source`, which people know as `name`, into a new staging file at `target`.

        Return the arguments of an `AmbiguousDates` if there is one, since only an error's text reaches the parent.
        """
        Path(target).touch(mode=0o600)
        try:
            with closing(sqlite3.connect(target)) as db, open_export(Path(source), name, most_bytes) as export:
                folder = str(Path(target).parent).replace("'", "''")
                db.executescript(f"PRAGMA temp_store_directory = '{folder}'; {_TABLES}")  # sorting spills to the disk
                _stage(export, name, _Stager(db, ReadOptions(ZoneInfo(zone), now, dates), self._may_run), call.report)
        except AmbiguousDates as error:
            return [str(error), *error.orders]
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError):
            raise CoterieError(f"{name} is a zip archive that is cut off or damaged. Download it again.") from None
        except sqlite3.OperationalError as error:
            raise CoterieError(f"{name} cannot be read into the home: {error}.") from None
        with open(target, "rb+") as file:
            os.fsync(file.fileno())
        return None
