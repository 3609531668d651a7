"""What reflection has made, in words."""

import json
from collections import Counter
from collections.abc import Collection

from config.errors import counted, listed
from engine.memory.memories import SELECT_MEMORIES, Memory
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader

_KEYWORDS_SHOWN = 6
_MILD = 0.25
_NOUN = (
    "CASE WHEN layer IN ('summary', 'document') THEN 'summary' WHEN kind = 'self' THEN 'self-description' ELSE kind END"
)


async def newest_memory(db: Reader) -> int:
    return int(await db.value("SELECT coalesce(max(id), 0) FROM memories"))


async def made_since(db: Reader, memory_id: int, threads: Collection[int] | None) -> str:
    rows = await db.all(
        f"""SELECT {_NOUN} AS noun, count(*) FROM memories WHERE id > ?1
            AND kind NOT IN ('running', 'superseded', 'answer', 'thought', 'view', 'step', 'file', 'passage', 'code')
            AND (?2 IS NULL OR thread_id IN (SELECT value FROM json_each(?2))) GROUP BY noun ORDER BY count(*) DESC""",
        (memory_id, None if threads is None else json.dumps(list(threads))),
    )
    return listed([counted(count, noun) for noun, count in rows], "and")


async def newest_results(db: Reader, scope: Scope, limit: int) -> list[Memory]:
    rows = await db.all(
        f"""{SELECT_MEMORIES} WHERE memories.thread_id = :here AND layer IN ('fact', 'graph', 'summary', 'theme')
            AND kind NOT IN ('superseded', 'answer') AND {IN_SCOPE} ORDER BY memories.id DESC LIMIT {limit}""",
        scope.parameters,
    )
    return [Memory(*row) for row in reversed(rows)]


async def last_conversation(db: Reader, scope: Scope) -> str:
    """Its class, tone, names and keywords, and what it left open."""
    row = await db.one(
        """SELECT id, kind FROM conversations WHERE thread_id = ?
           AND EXISTS (SELECT 1 FROM talk WHERE conversation_id = id) ORDER BY first DESC LIMIT 1""",
        (scope.thread_id,),
    )
    if not row:
        return ""
    tags = await db.all(
        "SELECT kind, value FROM talk JOIN tags USING (memory_id) WHERE conversation_id = ?", (row["id"],)
    )
    tones = [float(value) for kind, value in tags if kind == "sentiment"]
    tone = sum(tones) / max(len(tones), 1)
    words = Counter(value for kind, value in tags if kind not in ("sentiment", "search"))
    parts = [row["kind"] + ("" if abs(tone) < _MILD else ", glad in tone" if tone > 0 else ", unhappy in tone")]
    parts += [f"about {', '.join(word for word, _ in words.most_common(_KEYWORDS_SHOWN))}"] if words else []
    parts += [f'left open: "{value}"' for kind, value in tags if kind == "search"][:2]
    return "; ".join(parts)


async def learned_since(db: Reader, scope: Scope, time: float) -> list[Memory]:
    """Newest first."""
    rows = await db.all(
        f"""{SELECT_MEMORIES} WHERE kind IN ('conversation', 'fact', 'lesson', 'theme') AND memories.time > :time
            AND memories.thread_id IN (SELECT value FROM json_each(:audible)) AND {IN_SCOPE}
            ORDER BY memories.time DESC LIMIT 100""",
        {**scope.parameters, "time": time},
    )
    return [Memory(*row) for row in rows]


async def spoke_since(db: Reader, scope: Scope, agent_id: int, time: float) -> list[tuple[str, int]]:
    """Each place, with how often."""
    rows = await db.all(
        """SELECT name, count(*) FROM messages JOIN threads ON threads.id = thread_id
           WHERE agent_id = ? AND position > ? AND thread_id IN (SELECT value FROM json_each(?))
           GROUP BY thread_id ORDER BY 2 DESC""",
        (agent_id, time, scope.parameters["audible"]),
    )
    return [(name, count) for name, count in rows]
