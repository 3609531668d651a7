"""Selects the chunks of documents that a turn is shown.

They are found by place (a page or chapter), by name, as an overview, by similarity, or from the previous turn.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from engine.documents.locators import places_in
from engine.documents.store import Document, Found, at_ordinals, beside_page, documents_in, of_kind, passages_among
from engine.language.en import document_requests
from engine.language.en.questions import is_question
from engine.language.terms import is_content_word, may_be_foreign, terms, word_count
from engine.memory.keywords import Keywords
from engine.memory.memories import AMONG_IDS, with_ids
from engine.memory.scope import Scope
from engine.retrieval.passages import at_place, functions_named, named_in, newest_version
from engine.retrieval.query import Query, parse_query
from engine.retrieval.recall import Recall

T = TypeVar("T")

_LIMIT = 20
_WHOLE_PASSAGES = 4
_SURE = 0.75
_REQUEST_WORDS = 3
_RECENT_SECONDS = 1800
_A_FILE = re.compile(r"(?i)[\w-]{1,80}\.(?:pdf|epub|docx|pptx|xlsx|odt|rtf|md|txt|csv)\b")


@dataclass(frozen=True)
class Chosen:
    """The chunks selected for a turn, with what else the prompt should say about the documents."""

    found: Sequence[Found] = ()
    """The chunks, most important first."""
    is_sure: bool = True
    outlined: Document | None = None
    """A document whose list of chapters should be shown."""
    missing: Sequence[str] = field(default_factory=tuple)
    """Places that were asked for, and that no document has."""


def spread(items: Sequence[T]) -> list[T]:
    """Reorder the items so that any prefix of the result is an even sample of them all."""
    golden = (int(step * 0.618034 % 1 * len(items)) for step in range(len(items) * 3))
    return [items[number] for number in dict.fromkeys(golden)]


@dataclass(frozen=True)
class PassageSelector:
    """Selects the chunks of documents for one query."""

    recall: Recall
    scope: Scope
    keywords: Keywords
    query: Query
    attached: Sequence[Document]
    """The documents attached to the message, or to the one that it replies to."""

    async def choose(self) -> Chosen:
        """Return the chunks at the place that the message names, or else those that best fit what it asks."""
        db, text = self.recall.db, self.query.text
        # A briefing is found only by its topic. Otherwise any player could have "this book" read out.
        known = [one for one in await documents_in(db, self.scope) if not one.is_briefing]
        last, used = await self._recently_shown()
        meant = [*self.attached, *named_in(text, known)]
        # "The book" is the one that is being talked of, or else the newest.
        likely = [one for one in known if any(one.id == old.document_id for old in last)] or known[:1]
        is_fresh = bool(known) and self.query.now.timestamp() - known[0].time < _RECENT_SECONDS
        wanted, rest = places_in(text)
        asks = bool(is_question(text) or document_requests.is_request(text) or self.attached or not terms(rest))
        if wanted and not meant and (file := _A_FILE.search(text)):
            return Chosen(missing=[file[0]])
        if wanted and (placed := await self._by_locator(text, meant, likely, used)):
            return Chosen(placed, is_sure=asks)
        is_missed = (
            wanted and asks and known and (meant or last or is_fresh or document_requests.refers_to_a_document(text))
        )
        if is_missed and not self.attached and not _topic(rest, [*meant, *likely]):
            return Chosen(missing=[one.name for one in wanted])
        chosen = await self._without_locator(meant, likely, last, used, is_fresh=is_fresh, asks=asks)
        return replace(chosen, missing=[one.name for one in wanted if is_missed])

    async def _without_locator(
        self,
        meant: Sequence[Document],
        likely: Sequence[Document],
        last: list[Found],
        used: set[int],
        *,
        is_fresh: bool,
        asks: bool,
    ) -> Chosen:
        """Select chunks when the message names no page, chapter or other place that could be found."""
        db, text = self.recall.db, self.query.text
        if last and (step := document_requests.pages_turned(text)):
            return Chosen(await beside_page(db, self.scope, last, step))
        if functions := await functions_named(db, self.scope, self.keywords, text):
            return Chosen(await self._newest_first(functions), is_sure=asks)
        is_pointed_at = document_requests.refers_to_a_document(text) or (
            (last or is_fresh) and document_requests.asks_for_the_whole(text)
        )
        focus = meant or (likely if asks and is_pointed_at and not _topic(text, likely) else [])
        if focus and sum(one.stored for one in focus) <= _WHOLE_PASSAGES:
            return Chosen([part for one in focus for part in await of_kind(db, self.scope, one.id, "passage")], asks)
        if focus and not _topic(text, focus):
            return await self._overview(focus[:3])
        if last and (again := await self._follow_up(last, used, likely)):
            return Chosen(again, is_sure=document_requests.asks_for_the_source(text))
        chosen = await self._similar(focus, asks=asks)
        # No hint can tell whether a message in another language is about the new upload, so the model is left to judge.
        if not chosen.found and is_fresh and word_count(text) >= _REQUEST_WORDS and may_be_foreign(text):
            return replace(await self._overview(likely[:1]), is_sure=False)
        return chosen

    async def _recently_shown(self) -> tuple[list[Found], set[int]]:
        """Return the chunks shown for the last recent reply, and the ids of those shown for all recent replies."""
        since = self.query.now.timestamp() - _RECENT_SECONDS
        lines = [said.id for said in self.query.earlier if said.agent_id and said.time > since]
        sql = f"""SELECT sources.memory_id, source_id FROM sources JOIN passages ON passages.memory_id = source_id
                  WHERE role = 'recalled' AND sources.memory_id {AMONG_IDS}"""
        rows = await self.recall.db.all(sql, with_ids(lines)) if lines else []
        last = [source_id for line_id, source_id in rows if line_id == lines[-1]]
        found = await passages_among(self.recall.db, self.scope, last)
        return [one for one in found if not one.is_briefing], {source_id for _, source_id in rows}

    async def _by_locator(
        self, text: str, meant: Sequence[Document], likely: Sequence[Document], used: set[int]
    ) -> list[Found]:
        """Return the chunks at the places that the text names, taking from each place in turn."""
        preferred, lists = meant or likely, list[list[Found]]()
        # In "page 3 of a.pdf and page 5 of b.pdf", each place goes with its own file.
        for clause in document_requests.clauses(text) if meant[1:] else [text]:
            ids = [one.id for one in named_in(clause, meant) or preferred]
            for place in places_in(clause)[0]:
                if found := await at_place(self.recall.db, self.scope, self.keywords, place, ids, only=bool(meant)):
                    lists.append(found)
        rest = places_in(text)[1]
        if len(lists) > 1:  # "exercise 3 on page 40" means the chunks that are in both places
            lists = [met] if (met := [one for one in lists[0] if one in lists[1]]) else lists
        ordered = [await self._within(found, rest, preferred, used) for found in lists]
        return [found[n] for n in range(_LIMIT) for found in ordered if n < len(found)]

    async def _within(
        self, found: Sequence[Found], rest: str, documents: Sequence[Document], used: set[int]
    ) -> list[Found]:
        """Order the chunks of one place.

        A short place, such as a page, is given whole. A long one starts with the chunks that were asked about, then its
        summaries, then an even sample.
        """
        passages = [one for one in found if one.memory.kind == "passage"]
        if len(passages) <= _WHOLE_PASSAGES * 1.5:
            return passages
        inside, first = {one.memory.id: one for one in found}, list[Found]()
        if document_requests.asks_for_the_whole(rest) or not (
            _topic(rest, documents) or document_requests.asks_for_a_quiz(rest)
        ):
            first = [one for one in found if one.memory.kind == "chapter"]
            first += spread([one for one in found if one.memory.kind == "section"])
        if _topic(rest, documents):
            ranked = await self.recall.passages(
                self.scope, replace(self.query, text=rest), 100, {found[0].document_id or 0}
            )
            first = [inside[one.memory.id] for one in ranked if one.memory.id in inside] + first
        return list(dict.fromkeys([*first, *sorted(spread(passages), key=lambda one: one.memory.id in used)]))

    async def _overview(self, documents: Sequence[Document]) -> Chosen:
        """Return each document's summaries, or an even sample of its chunks where it has no chapter summaries."""
        db, lists = self.recall.db, list[list[Found]]()
        for document in documents:
            whole = await of_kind(db, self.scope, document.id, "overview")
            notes = await of_kind(db, self.scope, document.id, "chapter") if whole else []
            ordinals = spread(range(document.stored))[:_LIMIT] if document.stored > _LIMIT else range(_LIMIT)
            samples = {one.ordinal: one for one in await at_ordinals(db, self.scope, document.id, ordinals)}
            lists.append(
                [*whole, *spread(notes)] if notes else [*whole, *(samples[n] for n in ordinals if n in samples)]
            )
        return Chosen([found[n] for n in range(_LIMIT) for found in lists if n < len(found)], outlined=documents[0])

    async def _follow_up(self, last: list[Found], used: set[int], likely: Sequence[Document]) -> list[Found]:
        """Return the chunks for a message that continues the previous turn, or nothing if it does not.

        In a quiz, an answer needs the chunk that the question came from, and "next" needs a new one.
        """
        text, earlier = self.query.text, self.query.earlier
        if (rest := document_requests.without_moving_on(text)) != text and not _topic(rest, likely):
            for said in reversed(earlier):
                if said.person_id and (wanted := places_in(said.text)[0]):
                    return await self._by_locator(f"quiz {wanted[0].name}", (), likely, used)
            after = max(one.ordinal for one in last) + 1
            return await at_ordinals(self.recall.db, self.scope, last[0].document_id or 0, range(after, after + _LIMIT))
        shown_terms = {term for one in last for term in terms(one.memory.text)}
        if (rest := document_requests.without_going_deeper(text)) != text and _topic(rest, likely) <= shown_terms:
            return last
        was_asked = earlier[-1].agent_id and is_question(earlier[-1].text) and not is_question(text)
        has_topic = (await parse_query(self.query, self.keywords)).has_topic
        return (
            last
            if document_requests.asks_for_the_source(text) or (was_asked and (has_topic or len(text.split()) < 3))
            else []
        )

    async def _similar(self, focus: Sequence[Document], *, asks: bool) -> Chosen:
        """Return the chunks that retrieval finds, or an overview of the `focus` documents if it finds none."""
        ranked = await self.recall.passages(self.scope, self.query, _LIMIT, {one.id for one in focus}, hurried=True)
        if not ranked:
            return await self._overview(focus[:3]) if focus else Chosen()
        found = {
            one.memory.id: one
            for one in await passages_among(self.recall.db, self.scope, [one.memory.id for one in ranked])
        }
        ordered = [found[one.memory.id] for one in ranked if one.memory.id in found]
        return Chosen(await self._newest_first(ordered), is_sure=asks and (bool(focus) or ranked[0].match >= _SURE))

    async def _newest_first(self, found: Sequence[Found]) -> list[Found]:
        """Put the newest version of each function ahead of any older versions that were found."""
        db = self.recall.db
        newest = [await newest_version(db, self.scope, self.keywords, one) if one.symbol else one for one in found]
        return list(dict.fromkeys([*newest, *found]))


def _topic(text: str, documents: Sequence[Document]) -> set[str]:
    """Return the text's content words, except those that only refer to a document or say what to do with it."""
    names = terms(" ".join(f"{one.name} {one.title}" for one in documents))
    return {term for term in terms(text) if is_content_word(term)} - document_requests.READING_TERMS - {*names}
