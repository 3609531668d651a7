"""spaCy's child process."""

from pathlib import Path

import spacy

from config.errors import CoterieError
from engine.work.worker import Call


class Worker:
    """Runs a spaCy pipeline."""

    def __init__(self, pipeline: str, home: str) -> None:
        folder = Path(home, Path(pipeline).expanduser())
        try:
            self._pipeline = spacy.load(folder if folder.is_dir() else pipeline)
        except (OSError, ValueError, ImportError, AttributeError) as error:
            raise CoterieError(f"reflection.spacy cannot be loaded: {str(error)[:200]}") from None

    def tag(self, call: Call, texts: list[str]) -> list[tuple[list[tuple[str, str]], list[str] | None]]:
        """Return each text's named entities with their labels, and its noun phrases if the pipeline finds those."""
        return [
            (
                [(name.text, name.label_) for name in doc.ents],
                [
                    " ".join(word.text for word in phrase if word.pos_ in ("NOUN", "PROPN", "ADJ"))
                    for phrase in doc.noun_chunks
                ]
                if doc.has_annotation("DEP") and doc.noun_chunks_iterator
                else None,
            )
            for doc in self._pipeline.pipe(texts)
        ]
