"""The parser's child process. It returns passages in batches, so that the parent never holds a whole document."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from io import BytesIO
from pathlib import Path
from typing import Any

from engine.work.worker import Call

# Every thread of these libraries would reserve address space, which is capped for this process.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}

from engine.documents import limits
from engine.documents.blocks import Source
from engine.documents.chunking import Passage, chunk_blocks, size
from engine.documents.formats import recognition
from engine.models.extras import require_extra

_BATCH = 128
_BATCH_SECONDS = 1


class Worker:
    """Parses one file at a time. The parent process calls its methods by name."""

    _source: Source
    _passages: Iterator[Passage]
    _segments: Iterator[tuple[int, str]]

    def __init__(self) -> None:
        self._open = ExitStack()
        self._ahead: list[Passage] = []
        self._size = 0

    def open(self, call: Call, path: str, name: str, charset: str, skip: int) -> str:
        """Open a file for parsing, and return its format."""
        self.close(call)
        self._source = Source(name, self._open.enter_context(Path(path).open("rb")), charset, skip)  # noqa: SIM115
        if (kind := recognition.recognise(self._source)) == "sound":
            require_extra("audio", "Audio cannot be read here: that")
            from engine.documents.formats.sound import audio_segments

            self._segments = audio_segments(self._source)
        else:
            self._passages = chunk_blocks(recognition.read(self._source, kind), name)
        return kind

    def close(self, call: Call) -> None:
        """Close the current file and discard its state."""
        self._passages, self._segments, self._ahead, self._size = iter(()), iter(()), [], 0
        self._open.close()

    def more(self, call: Call) -> dict[str, Any]:
        """Return the next passages and the progress. A PDF's batch ends with a whole page, so a restart can resume."""
        batch, self._ahead, began = self._ahead, [], time.monotonic()
        for passage in self._passages:
            self._size += size(passage.text)
            limits.check_text(self._size)
            is_full = len(batch) >= _BATCH or (batch and time.monotonic() - began > _BATCH_SECONDS)
            if is_full and (self._source.unit != "page" or passage.page != batch[-1].page):
                self._ahead = [passage]
                break
            batch.append(passage)
        return self._state(not self._ahead) | {"passages": [asdict(passage) for passage in batch]}

    def sound(self, call: Call) -> dict[str, Any]:
        """Return the next segment of a recording, and the progress."""
        segment = next(self._segments, None)
        return self._state(segment is None) | {"stretch": segment}

    def picture(self, call: Call, number: int | None = None) -> str:
        """Return the current picture, or one of those inside the file, as a small JPEG in base 64."""
        from engine.documents.formats.pictures import for_vision

        return for_vision(self._source if number is None else Source("", BytesIO(self._source.pictures[number][0])))

    def _state(self, over: bool) -> dict[str, Any]:
        source = self._source
        done = source.total if over else source.done
        return {
            "over": over,
            "unit": source.unit,
            "done": done,
            "total": source.total,
            "title": source.title,
            "unread": source.unread,
            "notice": source.notice,
            "pictures": [place for _, place in source.pictures],
        }
