"""Memory's background jobs. At most one of each is queued, so one name serves as its kind, key and lane."""

from engine.storage.database import Transaction
from engine.work.jobs import Jobs

KEYWORDS = "keywords"
STEMS = "stems"
EMBEDDING = "index"
FEEDING = "feed"
EXPIRY = "expire"


async def queue(tx: Transaction, jobs: Jobs, kind: str) -> None:
    """Queue one of these jobs, unless it is already queued."""
    await jobs.add(tx, kind, kind, lane=kind)
