"""A stand-in for the trainer's process. What it does is in the home's trainer.json."""

import json
import os
import time
from pathlib import Path


class Worker:
    def __init__(self, settings, home, rank):
        self._path = Path(home, "trainer.json")

    @property
    def _told(self):
        return json.loads(self._path.read_text()) if self._path.exists() else {}

    def hold(self, call, held):
        self._path.with_suffix(".held").write_text(str(held))

    def needs(self, call):
        usual = {"device": "cpu", "download": 0, "disk": 1000, "gpu_free": None, "memory": 10**8, "token_seconds": 0.01}
        return [usual | self._told.get("needs", {})]

    def train(self, call, folder, epochs, rate):
        for done in (1, 2):
            call.emit({"task": "Training", "done": done, "total": 4, "unit": "steps"})
        while self._told.get("waits"):
            time.sleep(0.02)
        if self._told.get("crashes"):
            os._exit(9)
        Path(folder, "adapter.gguf").write_bytes(Path(folder, "data.json").read_bytes())
        if self._told.get("fails_last"):
            raise MemoryError
        before = {"loss": 3.0, "prose": 2.0, "right": 8, "asked": 10, "answers": [["Who?", "No idea."]]}
        after = before | {"loss": 1.0, "answers": [["Who?", "A quokka."]]} | self._told.get("after", {})
        return [{"before": before, "after": after, "losses": [3, 2, 1, 1], "held_out": [[4, after["loss"]]]}]
