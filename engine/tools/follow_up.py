"""Search the web, without being asked, for a question that nobody could answer."""

from dataclasses import dataclass

from config.errors import CoterieError
from config.schema import Settings
from engine.chat.agents import Agent
from engine.chat.gateway import Gateway
from engine.chat.profiles import has_opted_out
from engine.chat.threads import Thread
from engine.language.en.guards import may_identify
from engine.language.terms import terms
from engine.memory.memories import Memory, add_memory, all_exist
from engine.retrieval.open_questions import speakers_in
from engine.storage.database import Database
from engine.tools.builtin.search import search
from engine.tools.tool import brief
from engine.work.jobs import Jobs

_NAMES = {"web", "web_search"}
_KEPT = 2


async def is_open(gateway: Gateway, thread: Thread) -> bool:
    """Return True if everyone on the server can read the thread.

    A server's only room does not count, since it may be a family's.
    """
    place, channel = thread.place, thread.channel
    if place.private or channel.isolated or channel.roleplay:
        return False
    others = [one for one in await gateway.channels(place.server) if one.platform_id != place.platform_id]
    return bool(others) and all([place.platform_id in await gateway.visible_places(one) for one in others])


@dataclass(frozen=True)
class FollowUp:
    """Searches the web for unanswered questions, and stores what it finds."""

    db: Database
    jobs: Jobs
    settings: Settings

    async def may_search(self, gateway: Gateway | None, thread: Thread, agent: Agent, said: Memory) -> bool:
        """Return True if the agent may search the web, the thread is public, and the message is not personal."""
        if not self.settings.web.follow_up or _NAMES.isdisjoint(agent.tools) or _NAMES & {*self.settings.tools.confirm}:
            return False
        is_personal = may_identify(said.text) or await has_opted_out(self.db, said.person_id or 0)
        return not is_personal and gateway is not None and await is_open(gateway, thread)

    async def look_up(self, keywords: str, said: Memory) -> str:
        """Search the web, store the findings for as long as the question is kept, and describe the outcome."""
        if not set(terms(" ".join(await speakers_in(self.db, said.thread_id)))).isdisjoint(terms(keywords)):
            return "It is about someone here, so the web was not asked."
        try:
            hits = (await search(self.settings.web, keywords))[:_KEPT]
        except CoterieError as error:
            return str(error)
        text = " ".join([f"From the web, on {keywords}:", *(f"{brief(hit.text, 160)} <{hit.address}>" for hit in hits)])
        async with self.db.transaction() as tx:
            if not hits or not await all_exist(tx, [said.id]):
                return "Neither memory nor the web has anything on it."
            found = await add_memory(
                tx, self.jobs, "fact", said.thread_id, "", text, said.time, position=said.position, kind="finding",
                sources=[("origin", said.id)],
            )  # fmt: skip
        return f"Found on the web: m{found}."
