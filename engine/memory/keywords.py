"""Keyword search, with SQLite's FTS5."""

import re
import unicodedata

from engine.chat.people import UNSPACED
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader

_MAX_QUERY_TERMS = 48
_UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
# Enough to keep a question's grammar from matching every message; BM25 discounts the rest.
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about again all also am an and any are as at be been but by can could d did didn do does doesn don
        for from had has have he hello her here hers hey hi him his how i if in into is it its just ll m me mine
        my no not of oh ok okay on or our please re s she should so some t than thank thanks that the their them
        then there these they this those to too up us ve very was we were what when where which who whom whose
        why will with would yes you your""",
    )
)


def searchable(text: str) -> str:
    """FTS5 takes a run of Chinese, Japanese or Thai as one word, so such runs become overlapping pairs."""

    def pairs(run: re.Match[str]) -> str:
        return f" {' '.join(run[0][start : start + 2] for start in range(len(run[0])))} "

    return _UNSPACED_RUN.sub(pairs, unicodedata.normalize("NFKC", text))


def terms(query: str) -> list[str]:
    spaced = "".join(char if unicodedata.category(char)[0] in "LNM" else " " for char in searchable(query))
    words = [word for word in dict.fromkeys(spaced.lower().split()) if word not in _STOP_WORDS]
    # In a long message, the question is at one end or the other.
    half = _MAX_QUERY_TERMS // 2
    return words if len(words) <= _MAX_QUERY_TERMS else words[:half] + words[-half:]


async def search_keywords(db: Reader, scope: Scope, query: str, limit: int) -> dict[int, float]:
    """Memory ids with their BM25 scores; higher is better."""
    # Quoted, because FTS5 reads even a bound value as query syntax. A lone character may start a pair.
    match = " OR ".join(
        f'"{term}"*' if len(term) == 1 and _UNSPACED_RUN.match(term) else f'"{term}"' for term in terms(query)
    )
    if not match:
        return {}
    rows = await db.all(
        f"""SELECT memories.id, -bm25(keywords) AS score FROM keywords
            CROSS JOIN memories ON memories.id = keywords.rowid
            WHERE keywords MATCH :match AND {IN_SCOPE} ORDER BY score DESC LIMIT :limit""",
        {**scope.parameters, "match": match, "limit": limit},
    )
    return {row["id"]: row["score"] for row in rows}
