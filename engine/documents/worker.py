"""The parser's child process. It hands out a batch at a time, so that no file is ever whole in the parent."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from engine.work.worker import Call

# Each of their threads would reserve address space, which is capped.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}

from engine.documents import limits
from engine.documents.blocks import Source
from engine.documents.chunking import Passage, cut, size
from engine.documents.formats import recognition
from engine.models.extras import require_extra

_BATCH = 128
_BATCH_SECONDS = 1


class Worker:
    _source: Source
    _passages: Iterator[Passage]
    _stretches: Iterator[tuple[int, str]]

    def __init__(self) -> None:
        self._open = ExitStack()
        self._ahead: list[Passage] = []
        self._size = 0

    def open(self, call: Call, path: str, name: str, charset: str, skip: int) -> str:
        """Returns its kind."""
        self.close(call)
        self._source = Source(name, self._open.enter_context(Path(path).open("rb")), charset, skip)  # noqa: SIM115
        if (kind := recognition.recognise(self._source)) == "sound":
            require_extra("audio", "Audio cannot be read here: that")
            from engine.documents.formats.sound import stretches

            self._stretches = stretches(self._source)
        else:
            self._passages = cut(recognition.read(self._source, kind), name)
        return kind

    def close(self, call: Call) -> None:
        self._passages, self._stretches, self._ahead, self._size = iter(()), iter(()), [], 0
        self._open.close()

    def more(self, call: Call) -> dict[str, Any]:
        """A PDF's batch ends with a page, so that reading can go on from the next one."""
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
        stretch = next(self._stretches, None)
        return self._state(stretch is None) | {"stretch": stretch}

    def picture(self, call: Call) -> str:
        from engine.documents.formats.pictures import for_vision

        return for_vision(self._source)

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
        }
