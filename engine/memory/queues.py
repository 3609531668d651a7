"""Memory's background jobs. There is only ever one of each, so one word is its kind, key and lane."""

from engine.storage.database import Transaction
from engine.work.jobs import Jobs

KEYWORDS = "keywords"
EMBEDDING = "index"
FEEDING = "feed"
EXPIRY = "expire"


async def queue(tx: Transaction, jobs: Jobs, kind: str) -> None:
    await jobs.add(tx, kind, kind, lane=kind)
