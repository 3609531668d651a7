"""Notices when a home's talk is in a language that its embedder does not know."""

from collections import Counter

from engine.language.identify import language_name
from engine.language.stems import marked_language
from engine.models.embedder import Embedder
from engine.storage.database import Reader

_SAMPLE = 500
_LEAST_MESSAGES = 10
_LEAST_SHARE = 0.2


async def embedder_mismatch(db: Reader, embedder: Embedder) -> str:
    """Return advice for the operator if many recent messages are beyond the embedder, or else an empty string."""
    if not embedder.english_only:
        return ""
    stored = await db.column(
        f"""SELECT terms FROM memories WHERE message_id IS NOT NULL AND author_id IS NOT NULL AND terms IS NOT NULL
            ORDER BY id DESC LIMIT {_SAMPLE}"""
    )
    languages = Counter(filter(None, map(marked_language, stored)))
    if languages.total() < max(_LEAST_MESSAGES, _LEAST_SHARE * len(stored)):
        return ""
    share, commonest = languages.total() / len(stored), language_name(languages.most_common()[0][0])
    return (
        f"About {share:.0%} of recent messages are in {commonest} or another language "
        "that the embedder does not know, so they are found only by their words. "
        'Set backend = "multilingual" under [embedder] in coterie.toml.'
    )
