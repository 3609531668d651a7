"""Tags, scores and embeds texts with the best tools that are installed. A missing tool is reported once."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from config.errors import CoterieError
from config.schema import ReflectionSettings
from engine.language.terms import is_content_word, listed_words, may_be_english, plain, terms
from engine.models.embedder import Embedder
from engine.models.extras import has_extra
from engine.models.submodels import SubModels
from engine.models.vectors import Vectors
from engine.work.child import Child
from engine.work.priority_lock import Priority

log = logging.getLogger(__name__)

T = TypeVar("T")

_READ_CHARACTERS = 4000
_KEYWORDS = 6
_NEUTRAL = 0.05
_KINDS = {
    "PER": "person", "PERSON": "person", "LOC": "place", "GPE": "place", "FAC": "place", "ORG": "group",
    "MISC": "name", "PRODUCT": "name", "EVENT": "name", "WORK_OF_ART": "name",
}  # fmt: skip
_INSIDE_A_SENTENCE = re.compile(r"(?<=[\w,] )[^\W\d_a-z]\w+(?: [A-Z]\w+)*")


@dataclass(frozen=True)
class Tags:
    """The named entities and keywords of one text."""

    entities: list[tuple[str, str]]
    """Each entity is a kind, such as "person", and a name."""
    keywords: list[str]


@cache
def _lexicon() -> Any:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    return SentimentIntensityAnalyzer()


def _is_installed(pipeline: str, home: Path) -> bool:
    return Path(home, Path(pipeline).expanduser()).is_dir() or bool(pipeline.isidentifier() and find_spec(pipeline))


def _capitalised(text: str) -> list[tuple[str, str]]:
    """Guess the names in a text from capital letters, for when spaCy is missing."""
    names = _INSIDE_A_SENTENCE.findall(text)
    return [(name, "MISC") for name in names if name[0].isupper() and any(map(is_content_word, terms(name)))]


def content_words(text: str) -> list[str]:
    """Return the text's distinct content words in their original spelling, without small talk."""
    found = [word for word in re.findall(r"\w[\w.+#-]*\w", text) if any(map(is_content_word, terms(word)))]
    return list(dict.fromkeys(word for word in found if plain(word) not in listed_words("chitchat")))


class Classifiers:
    """Runs reflection's sub-models, and falls back on simpler methods where one is unavailable."""

    def __init__(self, settings: ReflectionSettings, home: Path, sub_models: SubModels, embedder: Embedder) -> None:
        self.missing: dict[str, str] = {}
        """For each unavailable tool, a message that says why and what is used instead."""
        self._settings = settings
        self._home = home
        self._sub_models = sub_models
        self._embedder = embedder
        self._vectors: dict[int, Vectors] = {}
        """The last call's vectors by text hash, because each step of a job compares nearly the same texts."""
        self._spacy = Child(
            "spaCy", "engine.models.spacy_worker:Worker", {"pipeline": settings.spacy, "home": str(home)}
        )

    async def _attempt(self, name: str, fallback: str, work: Callable[[], Awaitable[T]]) -> T | None:
        """Return the result of `work`, or None if it fails. After one failure, it is not tried again."""
        if name not in self.missing:
            try:
                return await work()
            except CoterieError as error:
                self.missing[name] = f"{error} {fallback}"
                log.warning("%s", self.missing[name])
        return None

    async def _sub_model(self, fallback: str, task: str, work: Callable[[], Awaitable[T]]) -> T | None:
        async def lacking() -> T:
            raise CoterieError("Reflection's BERT sub-models need the torch extra.")

        if not self._settings.sub_models:
            return None
        if not has_extra("torch"):
            return await self._attempt("torch", "Simpler checks stand in.", lacking)
        return await self._attempt(task, fallback, work)

    async def _by_spacy(self, texts: list[str]) -> list[Any]:
        name = self._settings.spacy
        if not await asyncio.to_thread(_is_installed, name, self._home):
            raise CoterieError(f"spaCy's pipeline {name} is not installed (python -m spacy download {name}).")
        return list(await self._spacy.call("tag", texts=texts))

    async def tag(self, texts: Sequence[str]) -> list[Tags]:
        """Return the named entities and keywords of each text."""
        heads = [text[:_READ_CHARACTERS] for text in texts]
        if not heads:
            return []
        parsed = await self._attempt("spacy", "Plain rules find keywords instead.", lambda: self._by_spacy(heads))
        named = await self._sub_model(
            "Names are found without it.", "ner", lambda: self._sub_models.entities(heads, Priority.BACKGROUND)
        )
        found = []
        for number, text in enumerate(heads):
            names, phrases = parsed[number] if parsed else (_capitalised(text), None)
            names = [(entity.text, entity.kind) for entity in named[number]] if named else names
            phrases = content_words(text) if phrases is None else [one for one in phrases if content_words(one)]
            entities = [(_KINDS[label], name) for name, label in names if label in _KINDS]
            found.append(Tags(entities, sorted(dict.fromkeys(phrases), key=len, reverse=True)[:_KEYWORDS]))
        return found

    async def sentiment(self, texts: Sequence[str]) -> list[float]:
        """Return each text's tone, from -1 (negative) to 1 (positive)."""
        heads = [text[:_READ_CHARACTERS] for text in texts]
        scores = await asyncio.to_thread(
            lambda: [float(_lexicon().polarity_scores(text)["compound"]) for text in heads]
        )
        # The default sub-model has no neutral class and is overconfident, so it gets only half the weight.
        toned = [number for number, score in enumerate(scores) if abs(score) > _NEUTRAL]
        judged = await self._sub_model(
            "A word list judges tone instead.", "sentiment",
            lambda: self._sub_models.sentiment([heads[number] for number in toned], Priority.BACKGROUND),
        )  # fmt: skip
        better = dict(zip(toned, judged or (), strict=False))
        return [(better.get(number, score) + score) / 2 for number, score in enumerate(scores)]

    async def entailment(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Score each (source, claim) pair from -1 (contradicted) to 1 (entailed), or 0 if it cannot be judged."""
        english = [number for number, (source, _) in enumerate(pairs) if may_be_english(source)]
        judged = await self._sub_model(
            "Facts are checked by their words alone.", "entailment",
            lambda: self._sub_models.entailment([pairs[number] for number in english], Priority.BACKGROUND),
        )  # fmt: skip
        known = dict(zip(english, judged or (), strict=False))
        return [known.get(number, 0) for number in range(len(pairs))]

    async def vectors(self, texts: Sequence[str]) -> Vectors:
        """Return a vector for each text.

        The default embedder is used, because it is free and the thresholds are tuned for it. If it is unavailable or
        the texts are not English, the vectors are bags of words.
        """
        if texts and may_be_english(" ".join(texts)):
            with suppress(CoterieError):  # the embedder has already reported the failure
                known = {text: self._vectors[hash(text)] for text in texts if hash(text) in self._vectors}
                if new := [text for text in dict.fromkeys(texts) if text not in known]:
                    known |= zip(new, await self._embedder.embed(new), strict=True)
                self._vectors = {hash(text): vector for text, vector in known.items()}
                return np.stack([known[text] for text in texts])
        term_sets = [set(filter(is_content_word, terms(text))) for text in texts]
        columns = sorted(set().union(*term_sets))
        table = np.array([[term in own for term in columns] for own in term_sets], np.float32)
        table = table.reshape(len(texts), len(columns))
        return np.asarray(table / np.linalg.norm(table, axis=1, keepdims=True).clip(1), np.float32)

    async def rest(self) -> None:
        """Free spaCy's memory and the cached vectors until they are needed again."""
        self._vectors = {}
        await self._spacy.aclose()
