"""A sentence-transformers embedder's child process."""

import base64
from contextlib import suppress
from pathlib import Path
from typing import Any

import sentence_transformers
import torch

from config.errors import CoterieError
from config.paths import model_cache
from engine.models.local.plan import default_threads, is_hub_name
from engine.work.progress import Progress
from engine.work.worker import Call

_MAX_CHARACTERS = 8000


class Worker:
    """Runs a sentence-transformers model."""

    def __init__(self, name: str, home: str, prompted: bool) -> None:
        """If `prompted`, the model's own prompts for queries and documents are used."""
        torch.set_num_threads(default_threads())
        self._name = str(folder) if (folder := Path(home, Path(name).expanduser())).is_dir() else name
        if not folder.is_dir() and not is_hub_name(name):
            raise CoterieError('embedder.model is neither a folder nor a hub model such as "owner/name".')
        self._options = {} if prompted else {"prompt": ""}
        self._model: Any = None

    def _open(self, *, offline: bool) -> Any:
        return sentence_transformers.SentenceTransformer(
            self._name,
            cache_folder=str(model_cache() / "sentence-transformers"),
            local_files_only=offline,
            model_kwargs={"use_safetensors": True},
        )

    def load(self, call: Call) -> None:
        """Load the model unless it is loaded, downloading it if necessary."""
        if self._model is None:
            with suppress(Exception):  # so that a start needs no network once it is here
                self._model = self._open(offline=True)
        if self._model is None:
            call.report(Progress(f"Downloading {self._name}"))
            try:
                self._model = self._open(offline=False)
            except Exception as error:  # the library has no narrower type
                reason = str(error).strip().partition("\n")[0][:200]
                raise CoterieError(f"embedder.model cannot be loaded: {reason}") from None

    def embed(self, call: Call, texts: list[str], query: bool) -> str:
        """Return a vector for each text, packed as float32 in base64."""
        encode = self._model.encode_query if query else self._model.encode_document
        vectors = encode([text[:_MAX_CHARACTERS] for text in texts], show_progress_bar=False, **self._options)
        return base64.b64encode(vectors.astype("<f4").tobytes()).decode()
