"""Getting a sub-model's files, and checking them, before it is loaded."""

import json
from pathlib import Path

from config.errors import CoterieError
from engine.models.torch.files import PROCESS_BYTES, find_folder, weight_bytes, weight_files
from engine.work.worker import Call

_WORKING_BYTES = 200_000_000


class Finder:
    """The worker that prepares a sub-model in a child process."""

    def plan(self, call: Call, name: str, home: str, head: str) -> tuple[str, int]:
        """Get the model's files and check its architecture. Return its folder and the bytes of memory that it needs."""

        def check(folder: Path) -> None:
            try:
                fits = json.loads((folder / "config.json").read_bytes())["architectures"][0].endswith(head)
            except (OSError, ValueError, LookupError, TypeError, AttributeError):
                raise CoterieError(f"{name} has no config.json that names its architecture.") from None
            if not fits:
                raise CoterieError(f"{name} was not trained for this. Name a model whose architecture ends in {head}.")

        check(folder := find_folder(name, Path(home), call.report, check))
        return str(folder), PROCESS_BYTES + _WORKING_BYTES + weight_bytes(weight_files(folder))
