"""Asks an agent's model to describe a picture, in a sub-context."""

from engine.chat.agents import ModelChoice, Roster
from engine.chat.threads import get_thread
from engine.context.prompt import wording
from engine.context.subcontext import SubContext
from engine.documents.uploads import Upload, UploadBatch
from engine.models.usage import Meter
from engine.storage.database import Reader
from engine.work.priority_lock import Priority


async def describe(db: Reader, meter: Meter, roster: Roster, batch: UploadBatch, upload: Upload, picture: str) -> str:
    """Return a caption for the picture, or "" if no suitable vision model is in the cast.

    Only a model that would see the upload anyway is used. Pictures that were not sent to an agent are skipped, because
    a busy channel has many.
    """
    cast = roster.cast(await get_thread(db, upload.thread_id))
    keys = [
        agent.model for agent in cast if batch.owner_id in (None, agent.id) and meter.pool.settings[agent.model].vision
    ]
    if not keys or batch.manner == "unasked":
        return ""
    key = min(keys, key=lambda key: meter.pool.settings[key].is_paid)
    thread = await get_thread(db, batch.thread_id)
    return await SubContext(meter, ModelChoice(key), thread, wording("seer"), Priority.REPLY).text(
        wording("see"), picture=picture
    )
