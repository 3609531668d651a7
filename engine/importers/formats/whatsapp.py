"""WhatsApp's text export, from Android or iOS. Each message begins a line, with a date in the phone's own style."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, time
from itertools import groupby
from typing import NamedTuple

from config.errors import CoterieError
from engine.importers.export_files import ExportFile
from engine.importers.records import NOTICE, Chat, ContentIds, Format, ReadOptions, Record, Said, Skipped, Speaker
from engine.language.timestamps import Numbers, calendar_date, date_order, hour_of_day

_MARKS = "\u200e\u200f"
_INVISIBLE = f"{_MARKS}\ufeff\u061c\u202a\u202b\u202c\u2066\u2067\u2068\u2069"
_REMOVED = dict.fromkeys(map(ord, _INVISIBLE))
_GAP = rf"[{_INVISIBLE}]?[./-]\s?"
_DATE = rf"(?P<a>R?\d{{1,4}}){_GAP}(?P<b>\d\d?){_GAP}(?P<c>R?\d{{1,4}})"
_TIME = r"(?P<hour>\d\d?)(?:[:.]|\s?h\s?)(?P<minute>\d\d)(?:[:.](?P<second>\d\d))?(?P<after>[^\d\[\]:]{0,24}?)"
_STAMPS = rf"{_DATE}(?P<before>[^\d\[\]:]{{1,24}}){_TIME}", rf"(?P<before>[^\d\[\]:]{{0,6}}){_TIME},?\s{_DATE}"
_SKIP = f"[{_INVISIBLE}]*"
# iOS, Android, and iOS before 2018. A file has one of them, so the others are text that someone has pasted.
_HEADERS = [
    re.compile(f"{_SKIP}{opening}{_SKIP}{stamp}{closing}")
    for opening, closing in ((r"\[", r"\]\s"), ("", r"\s[-–]\s"), ("", r":\s"))
    for stamp in _STAMPS
]
# A colon inside quotes is in a notice, such as one about the group's new name.
_AUTHOR = re.compile(r'(?P<name>(?:[^:："“„«\n]|["“„«][^:："“”»\n]{1,25}["”“»]){1,60})\s?(?::\s|：|:$)')
_MEDIA = re.compile(
    r"(?:<[^<>:\n]+:\s?(?P<ios>[^<>\n]+\.\w+)>|(?P<android>[^\n]+\.\w{2,5})\s\([^()\n]+\)|<(?![!-~]+>)[^<>\n]+>)$"
)
_FILE_NAME = re.compile(rf"[{_MARKS}]|[A-Z]{{3}}-\d{{8}}-WA\d+|.*\(file attached\)")
_EDITED = re.compile(rf"\s(?:[{_MARKS}]<[^<>:\n]+>|<This message was edited>)$")
_DELETED = "This message was deleted", "You deleted this message", "null"
_FIRST_LINES = 5


class _Entry(NamedTuple):
    line: int
    header: re.Match[str]
    lines: list[str]

    @property
    def date(self) -> Numbers:
        return self.header["a"], self.header["b"], self.header["c"]


def _header_style(file: ExportFile) -> re.Pattern[str] | None:
    lines = file.head.split("\n", _FIRST_LINES)[:_FIRST_LINES]
    return next((style for line in lines for style in _HEADERS if style.match(line)), None)


def _entries(file: ExportFile) -> Iterator[_Entry]:
    style, entry = _header_style(file), None
    assert style
    with file.text() as lines:
        for number, line in enumerate(lines, start=1):
            if header := style.match(line):
                yield from filter(None, [entry])
                entry = _Entry(number, header, [line[header.end() :]])
            elif entry:
                entry.lines.append(line)
    yield from filter(None, [entry])


def _content(body: str, is_ios: bool, is_marked: bool) -> tuple[str, tuple[str, ...]] | None:
    """Return the text and the attachments of a message, or None if it is a notice from WhatsApp itself.

    `is_marked` says that the whole line begins with a direction mark, as on iOS if it stands for a picture or the like.
    """
    first, _, rest = _EDITED.sub("", body).partition("\n")
    # iOS puts a direction mark before its own words, which follow any caption.
    caption, _, own = first.rpartition("\u200e") if is_ios and "\u200e<" in first else ("", "", first)
    if (media := _MEDIA.match(own.strip(_INVISIBLE))) and (not media["android"] or _FILE_NAME.match(own)):
        name = (media["ios"] or media["android"] or "").translate(_REMOVED)
        return f"{caption if not caption.startswith(tuple(_MARKS)) else ''}\n{rest}".strip(), (name,)
    if is_ios and is_marked and (caption := first.rpartition("\u200e")[0].strip()) and caption[0] not in _MARKS:
        return f"{caption}\n{rest}".strip(), ("",)
    # People's own text can begin with a mark too: if it is written from right to left, or begins with a mention.
    is_own = body.startswith(tuple(_MARKS) if is_marked else "\u200e") and body[1:2] != "@" and "://" not in body
    if body in _DELETED or (is_ios and is_own and not rest):
        return None
    return f"{first}\n{rest}".strip(), ()


def _read(file: ExportFile, options: ReadOptions) -> Iterator[Record]:
    today = datetime.fromtimestamp(options.now, UTC).date()
    dates = [numbers for numbers, _ in groupby(entry.date for entry in _entries(file))]
    order = options.dates or date_order(dates, today)
    if wrong := options.dates and [one for one in dates if not calendar_date(one, order, today)]:
        raise CoterieError(f"Its dates are not {order}: it has {'/'.join(wrong[0])}.")
    name = file.path.parent.name or "WhatsApp" if file.path.stem == "_chat" else file.path.stem
    chat, ids, stamp, repeats = Chat(str(file.path), name), ContentIds(), None, 0
    previous = ""
    for entry in _entries(file):
        header, text = entry.header, "".join(entry.lines).rstrip()
        is_ios = not header[0].rstrip().endswith(("-", "–"))
        try:
            day = calendar_date(entry.date, order, today)
            marker = header["after"].strip(f" ,{_INVISIBLE}") or re.sub(r"\A\S*\s+", "", header["before"])
            hour = hour_of_day(int(header["hour"]), marker.translate(_REMOVED))
            written = datetime.combine(day, time(hour, int(header["minute"]), int(header["second"] or 0)), options.zone)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            yield Skipped("damaged", f"line {entry.line}")
            continue
        author = _AUTHOR.match(text)
        is_marked, before, previous = header[0].startswith(tuple(_MARKS)), previous, f"{written:%Y%m%d%H%M}"
        if not author or not (content := _content(text[author.end() :], is_ios, is_marked)):
            yield Skipped("attachment") if author and is_marked else NOTICE
            continue
        name = author["name"].translate(_REMOVED).strip().removeprefix("~").strip()
        stamp, repeats = written, (repeats + 1) * (written == stamp)
        words, files = content[0].translate(_REMOVED), content[1]
        # The name is no part of the id, since it changes with the address book. The time of the line before tells
        # one greeting that was sent in two chats apart.
        yield Said(
            chat,
            Speaker(name, name),
            ids.next(written, before + words),
            written.timestamp() + repeats / 1000,
            words,
            files=files,
        )


FORMAT = Format("whatsapp", "WhatsApp", _header_style, _read)
