"""Streaming a reply by paced edits. The finished line takes over its draft's message."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace

from bot.discord.markdown import draft_for_discord
from bot.discord.posting import Poster, fits, prefixed
from engine.chat.gateway import Post, Refused, Unreachable
from engine.chat.splitting import split
from engine.chat.threads import Place

CURSOR = "\u2009▌"
"""Ends every draft, which is also how one that a kill has left behind is found."""

_PACE_SECONDS = 1.5  # all agents of a channel share one webhook's rate limit
_CLAIM_SECONDS = 3


@dataclass
class _Draft:
    post: Post
    claimed: asyncio.Event = field(default_factory=asyncio.Event)
    message_id: int | None = None
    task: asyncio.Task[None] | None = None


def _first_part(post: Post) -> str:
    """As much of an unfinished reply as one message can show."""
    parts = split(draft_for_discord(post.text), lambda text: fits(prefixed(replace(post, text=text + CURSOR))))
    return parts[0] if parts else ""


class Drafts:
    def __init__(self, poster: Poster) -> None:
        self._poster = poster
        self._drafts: dict[tuple[str, str | None], _Draft] = {}

    def show(self, place: Place, post: Post) -> None:
        key = place.platform_id, post.speaker
        if draft := self._drafts.get(key):
            draft.post = post
        elif post.text:
            draft = self._drafts[key] = _Draft(post)
            draft.task = asyncio.create_task(self._keep_up(place, draft))

    def is_live(self, message_id: int) -> bool:
        return any(draft.message_id == message_id for draft in self._drafts.values())

    async def claim(self, place: Place, speaker: str | None) -> int | None:
        """The message of that speaker's finished draft, if it got as far as having one."""
        key = place.platform_id, speaker
        if not (draft := self._drafts.get(key)) or draft.post.text:
            return None
        del self._drafts[key]
        draft.claimed.set()
        assert draft.task
        await asyncio.wait([draft.task])
        return draft.message_id

    async def _keep_up(self, place: Place, draft: _Draft) -> None:
        """One request at a time, and only ever the newest text."""
        shown, idle, broken = "", 0.0, False
        while idle < _CLAIM_SECONDS:
            with suppress(TimeoutError):
                await asyncio.wait_for(draft.claimed.wait(), _PACE_SECONDS if shown else _PACE_SECONDS / 3)
                return
            idle = 0 if draft.post.text else idle + _PACE_SECONDS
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
        tasks = [draft.task for draft in self._drafts.values() if draft.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
