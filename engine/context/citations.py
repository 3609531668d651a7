"""Writes the footer under a reply. Code picks its sources from the prompt, so the model cannot invent one."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence

from engine.context.prompt import Block, Slot
from engine.language.en.guards import without_invented_sources
from engine.language.en.memory_questions import admits_not_knowing
from engine.language.terms import is_content_word, terms
from engine.work.download import links_in

log = logging.getLogger(__name__)

_MAX_CITATIONS = 3
_LEAST_SHARED = 1.5


def cited(text: str, asked: str, blocks: Sequence[Block]) -> tuple[str, str]:
    """Return the reply with invented pages, sources and links removed, and the footer to post under it."""
    offered, written = [block for block in blocks if block.citation], text
    lines = list(dict.fromkeys(block.notice for block in blocks if block.notice))
    if shown := [block.text for block in blocks if block.citation or block.slot == Slot.DOCUMENTS]:
        text = without_invented_sources(text, " ".join([asked, *shown]))
    if any(block.slot in (Slot.DOCUMENTS, Slot.RESULTS) for block in blocks):
        text = _without_new_links(text, {link for block in blocks for link in links_in(block.text)})
    if text != written:
        log.info("Dropped from a reply: a source, page or link, since its prompt did not have it.")
    if offered and (used := _used_citations(text, asked, offered)):
        lines.insert(0, f"Source{'s' * (len(used) > 1)}: {_joined(used)}")
    return text, "".join(f"\n{line}" for line in lines)


def _without_new_links(text: str, known: Collection[str]) -> str:
    """Remove links that were not in the prompt: a web page can trick a model into putting a secret in a URL."""
    for link in sorted(set(links_in(text)), key=len, reverse=True):
        if not any(one.startswith(link.rstrip("/")) for one in known):
            text = re.sub(rf"\[([^\[\]]*)\]\({re.escape(link)}\)|{re.escape(link)}", lambda at: at[1] or "(link)", text)
    return text


def _used_citations(text: str, asked: str, offered: Sequence[Block]) -> list[str]:
    """Return the citations of the fewest blocks that account for the reply's words.

    A word counts for less if several blocks contain it, or if the question did.
    """
    block_terms = [set(terms(block.text)) for block in offered]
    frequency, asked_terms = Counter(term for own in block_terms for term in own), set(terms(asked))
    left = {
        term: (1 if is_content_word(term) else 0.4) * (0.4 if term in asked_terms else 1)
        for term in terms(text)
        if term in frequency
    }
    chosen: list[str] = []
    for _ in range(_MAX_CITATIONS):
        gains = [sum(left.get(term, 0) / frequency[term] ** 0.5 for term in own) for own in block_terms]
        best = gains.index(max(gains))
        if gains[best] < _LEAST_SHARED * (1 + len(chosen)):
            break
        chosen.append(offered[best].citation)
        left = {term: weight for term, weight in left.items() if term not in block_terms[best]}
    if not chosen and not admits_not_knowing(text):
        # A bare "Yes." shares no words with any block, so the question's words break the tie.
        scores = [(gain, len(own & asked_terms)) for gain, own in zip(gains, block_terms, strict=True)]
        sure = [(score, block.citation) for score, block in zip(scores, offered, strict=True) if block.is_sure]
        chosen = [max(sure, key=lambda entry: entry[0])[1]] if sure else []
    return list(dict.fromkeys(chosen))


def _joined(citations: Sequence[str]) -> str:
    """Join the citations into one line that names each file once."""
    places: dict[str, list[str]] = {}
    for citation in citations:
        name, _, place = citation.partition(", ")
        places.setdefault(name, []).extend(filter(None, [place]))
    return "; ".join(", ".join([name, *own]) for name, own in places.items())
