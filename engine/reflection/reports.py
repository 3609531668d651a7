"""Reads and describes what reflection has produced, for reports and journals."""

import json
from collections import Counter
from collections.abc import Collection

from config.errors import counted, listed
from engine.memory.kinds import KINDS, kind_is
from engine.memory.memories import SELECT_MEMORIES, Memory
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader

_KEYWORDS_SHOWN = 6
_MILD = 0.25
_RESULT_LAYERS = "fact", "graph", "summary", "theme"


async def newest_memory(db: Reader) -> int:
    """Return the highest memory id, or 0 if there are no memories."""
    return int(await db.value("SELECT coalesce(max(id), 0) FROM memories"))


async def made_since(db: Reader, memory_id: int, threads: Collection[int] | None) -> str:
    """Say how many memories of each kind are newer than this one, as in "2 facts and 1 summary"."""
    nouns = {name: spec.noun or name for name, spec in KINDS.items() if spec.is_counted}
    rows = await db.all(
        """SELECT json_extract(?3, '$.' || kind) AS noun, count(*) FROM memories WHERE id > ?1 AND noun IS NOT NULL
           AND (?2 IS NULL OR thread_id IN (SELECT value FROM json_each(?2))) GROUP BY noun ORDER BY count(*) DESC""",
        (memory_id, None if threads is None else json.dumps(list(threads)), json.dumps(nouns)),
    )
    return listed([counted(count, noun) for noun, count in rows], "and")


async def newest_results(db: Reader, scope: Scope, limit: int) -> list[Memory]:
    """Return the last facts, relations, summaries and themes of the scope's own thread, oldest first."""
    rows = await db.all(
        f"""{SELECT_MEMORIES} WHERE memories.thread_id = :here AND layer IN {_RESULT_LAYERS}
            AND {kind_is(lambda spec: spec.is_counted)} AND {IN_SCOPE} ORDER BY memories.id DESC LIMIT {limit}""",
        scope.parameters,
    )
    return [Memory(*row) for row in reversed(rows)]


async def last_conversation(db: Reader, scope: Scope) -> str:
    """Describe the thread's last conversation: its kind, tone, names, keywords and open questions."""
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
    """Return the memories in scope that a journal lists and that are later than `time`, newest first."""
    return await db.records(
        Memory,
        f"""{SELECT_MEMORIES} WHERE {kind_is(lambda spec: spec.journal)} AND memories.time > :time
            AND memories.thread_id IN (SELECT value FROM json_each(:visible)) AND {IN_SCOPE}
            ORDER BY memories.time DESC LIMIT 100""",
        {**scope.parameters, "time": time},
    )


async def spoke_since(db: Reader, scope: Scope, agent_id: int, time: float) -> list[tuple[str, int]]:
    """Return the name of each visible thread where the agent has spoken since `time`, with its message count."""
    rows = await db.all(
        """SELECT name, count(*) FROM messages JOIN threads ON threads.id = thread_id
           WHERE agent_id = ? AND position > ? AND thread_id IN (SELECT value FROM json_each(?))
           GROUP BY thread_id ORDER BY 2 DESC""",
        (agent_id, time, scope.parameters["visible"]),
    )
    return [(name, count) for name, count in rows]
