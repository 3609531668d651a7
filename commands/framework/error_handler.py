"""What becomes of a message that cannot be taken in."""

import logging
from collections.abc import Awaitable, Mapping
from contextlib import suppress

from engine.chat.gateway import Gateway, Incoming, Post, Refused, Unreachable
from engine.chat.messages import mark_seen
from engine.chat.threads import Place, open_thread
from engine.services.base import Engine
from engine.storage.database import DiskFull

log = logging.getLogger(__name__)

_QUIET_SECONDS = 600
_FULL = "Coterie's disk is full, so messages wait unread until the operator has made room. None is lost."
_SET_ASIDE = "That message could not be handled, and is set aside. The log has the details."


class ErrorHandler:
    """Sets aside a message whose handling crashes, and tells its channel."""

    def __init__(self, engine: Engine, gateways: Mapping[str, Gateway]) -> None:
        self._engine, self._gateways = engine, gateways
        self._last_notice: dict[Place, float] = {}

    async def guard(self, incoming: Incoming, work: Awaitable[None]) -> None:
        """Run `work`, and set the message aside if it crashes. `DiskFull` is raised, so that it comes again."""
        try:
            await work
        except DiskFull:
            if not incoming.expects_answer:
                await self._announce_full_disk(incoming.place)
            raise
        except (Unreachable, Refused):
            raise
        except Exception:
            log.exception("A message in %s could not be handled, and is set aside.", incoming.place.name)
            self._engine.pool.metrics.set_aside.inc()
            async with self._engine.db.transaction() as tx:
                thread = await open_thread(tx, incoming.place)
                await mark_seen(tx, thread.id, incoming.platform_id)
                if thread.channel.on and not (incoming.author.bot or incoming.context_only):
                    key = f"heard:{thread.id}:{incoming.platform_id}"
                    await self._engine.outbox.put(tx, thread.id, key, _SET_ASIDE, reply_to=incoming.platform_id)

    async def _announce_full_disk(self, place: Place) -> None:
        """Past the outbox, which is on that disk."""
        if (now := self._engine.clock()) > self._last_notice.get(place, 0) + _QUIET_SECONDS:
            self._last_notice[place] = now
            with suppress(Unreachable, Refused, DiskFull):
                await self._gateways[place.gateway].send(place, Post("full", _FULL, None), f"full-{now}")
