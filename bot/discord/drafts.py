"""Stream a reply by editing a draft message at intervals. The finished reply then reuses that message."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from bot.discord.markdown import draft_for_discord
from bot.discord.posting import Poster, fits, prefixed
from engine.chat.gateway import Post, Refused, Unreachable
from engine.chat.splitting import split
from engine.chat.threads import Place

CURSOR = "\u2009▌"
"""The mark at the end of every draft. It also identifies drafts that a crash has left behind."""

_PACE_SECONDS = 1.5  # all agents of a channel share one webhook's rate limit
_CLAIM_SECONDS = 4
"""How long a finished draft waits for its reply, which a busy disk can hold up."""


@dataclass
class _Draft:
    """A reply that is being written, and the Discord message that shows it."""

    post: Post
    claimed: asyncio.Event = field(default_factory=asyncio.Event)
    message_id: int | None = None
    expires: float = math.inf
    task: asyncio.Task[None] | None = None


def _first_part(post: Post) -> str:
    """Return as much of an unfinished reply as fits in one message."""
    parts = split(draft_for_discord(post.text), lambda text: fits(prefixed(replace(post, text=text + CURSOR))))
    return parts[0] if parts else ""


class Drafts:
    """Shows the replies that are being written, with one draft for each speaker in each place."""

    def __init__(self, poster: Poster) -> None:
        self._poster = poster
        self._drafts: dict[tuple[str, str | None], _Draft] = {}

    def show(self, place: Place, post: Post) -> None:
        """Start or update the speaker's draft. A post with no text marks the draft as finished."""
        key = place.platform_id, post.speaker
        if draft := self._drafts.get(key):
            draft.post = post
            draft.expires = math.inf if post.text else time.monotonic() + _CLAIM_SECONDS
        elif post.text:
            draft = self._drafts[key] = _Draft(post)
            draft.task = asyncio.create_task(self._keep_updating(place, draft))

    def is_live(self, message_id: int) -> bool:
        """Return True if the message is a draft that is still being updated."""
        return any(draft.message_id == message_id for draft in self._drafts.values())

    async def claim(self, place: Place, speaker: str | None) -> int | None:
        """Stop updating the speaker's finished draft, and return its message id, or None if it has no message."""
        key = place.platform_id, speaker
        if not (draft := self._drafts.get(key)) or draft.post.text:
            return None
        del self._drafts[key]
        draft.claimed.set()
        assert draft.task
        await asyncio.wait([draft.task])
        return draft.message_id

    async def _keep_updating(self, place: Place, draft: _Draft) -> None:
        """Keep the draft's message up to date, one request at a time, and delete it if nobody claims it."""
        shown, broken = "", False
        while (left := draft.expires - time.monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(draft.claimed.wait(), min(left, _PACE_SECONDS if shown else _PACE_SECONDS / 3))
            if draft.claimed.is_set():
                return
            if (head := _first_part(draft.post)) not in ("", shown) and not broken:
                shown = head
                try:
                    if draft.message_id:
                        await self._poster.edit(place, draft.message_id, replace(draft.post, text=head + CURSOR))
                    else:
                        draft.message_id = await self._poster.send(place, replace(draft.post, text=head + CURSOR))
                except (Refused, Unreachable):
                    broken = True
        del self._drafts[place.platform_id, draft.post.speaker]  # the reply was stopped, or failed
        if draft.message_id:
            with suppress(Refused, Unreachable):
                await self._poster.delete(place, draft.message_id)

    async def aclose(self) -> None:
        """Stop updating all drafts."""
        tasks = [draft.task for draft in self._drafts.values() if draft.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
