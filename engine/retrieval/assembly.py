"""Building memory's services and registering their jobs."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from config.schema import Settings
from engine.chat.agents import Roster
from engine.chat.outbox import Outbox
from engine.memory.forgetting.expiry import Expiry
from engine.memory.forgetting.forget import Forgetting
from engine.memory.forgetting.prompt_caches import PromptCaches
from engine.memory.forgetting.scrubbing import SCRUBBING, Scrubbing
from engine.memory.index.embedding import Embedding
from engine.memory.index.indexing import Indexing, choose_index
from engine.memory.memories import add_stems, fill_terms
from engine.memory.queues import EMBEDDING, EXPIRY, FEEDING, KEYWORDS, STEMS
from engine.models.embedder import Embedder
from engine.models.extras import has_extra
from engine.models.pool import Pool
from engine.retrieval.recall import Recall
from engine.retrieval.reranking import Reranker
from engine.storage.database import Database
from engine.work.clock import Clock
from engine.work.jobs import Handler, Jobs


@dataclass(frozen=True)
class MemoryServices:
    """The long-lived objects that embed, index, retrieve and forget memories."""

    embedding: Embedding
    indexing: Indexing
    recall: Recall
    forgetting: Forgetting
    expiry: Expiry
    scrubbing: Scrubbing


@asynccontextmanager
async def open_memory(
    home: Path,
    settings: Settings,
    db: Database,
    clock: Clock,
    jobs: Jobs,
    roster: Roster,
    outbox: Outbox,
    pool: Pool,
    embedder: Embedder,
) -> AsyncIterator[MemoryServices]:
    """Open memory's services and register their jobs. Stop the jobs before leaving this."""
    async with AsyncExitStack() as stack:
        index = await choose_index(db, settings.memory, home)
        stack.push_async_callback(index.aclose)
        embedding = Embedding(db, jobs, embedder, clock, pool.wait_for_replies)
        indexing = Indexing(db, jobs, index, settings.memory)
        reranker = Reranker(pool.sub_models, clock) if settings.memory.rerank and has_extra("torch") else None
        if reranker:
            stack.push_async_callback(reranker.aclose)
        caches = PromptCaches(db, pool, home)
        scrubbing = Scrubbing(db, jobs, indexing, caches, clock)
        stack.push_async_callback(scrubbing.before_closing)
        forgetting = Forgetting(jobs, roster, outbox, caches, scrubbing)
        stack.push_async_callback(caches.aclose)
        expiry = Expiry(db, jobs, forgetting, clock)
        jobs.register(KEYWORDS, Handler(partial(fill_terms, db, jobs)))
        jobs.register(STEMS, Handler(partial(add_stems, db, jobs)))
        for kind, service in ((EMBEDDING, embedding), (FEEDING, indexing), (SCRUBBING, scrubbing), (EXPIRY, expiry)):
            jobs.register(kind, Handler(service.step))
        await indexing.start()
        await caches.sweep()
        await expiry.sweep()  # so that nothing that expired while Coterie was stopped can be recalled
        yield MemoryServices(
            embedding, indexing, Recall(db, embedding, indexing, reranker), forgetting, expiry, scrubbing
        )
