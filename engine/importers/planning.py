"""Turns a staged export and its owner's wishes into a plan: where each chat goes, and who each speaker is."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel

from config.errors import CoterieError
from config.schema import Settings
from engine.chat.agents import Roster
from engine.chat.casts import cast_arrivals
from engine.chat.threads import Channel, Thread, get_thread, set_channel
from engine.importers.formats import declared_formats
from engine.importers.imports import Changes
from engine.importers.manifest import Manifest
from engine.importers.routes import Destination, chosen_chats, find_route
from engine.importers.senders import agent_called, chosen_names, default_sender, named_sender
from engine.importers.store import Route, Sender
from engine.memory.shared_knowledge import KNOWLEDGE_GATEWAY
from engine.storage.database import Transaction


class Plan(BaseModel):
    """What an import's job needs, by the numbers of the manifest. A chat that has no route is left out."""

    routes: dict[int, Route] = {}
    senders: dict[int, Sender] = {}
    restores_learned: bool = False
    dm_id: int | None = None
    changes: Changes = {}


@dataclass
class Outline:
    """What an import will do, for showing to its owner."""

    manifest: Manifest
    destination: Destination
    formats: list[str] = field(default_factory=list)
    threads: dict[int, Thread] = field(default_factory=dict)
    messages: Counter[int] = field(default_factory=Counter)
    """By thread id."""
    chats: list[str] = field(default_factory=list)
    people: Counter[tuple[str, Sender]] = field(default_factory=Counter)
    """Messages, by the speaker's name in the export and who they become."""
    times: list[float] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """The names of the private chats that are not shared."""
    namesakes: list[str] = field(default_factory=list)
    """The speakers who have an agent's name, but are not taken for it."""
    is_roleplay: bool = False


async def make_plan(
    tx: Transaction, settings: Settings, roster: Roster, manifest: Manifest, destination: Destination,
    names: Sequence[str], only: Sequence[str], now: float,
) -> tuple[Plan, Outline]:  # fmt: skip
    """Return the plan and its outline, after storing the threads and the people that it needs."""
    chosen, left_out = chosen_chats(manifest, only, destination)
    plan = Plan(restores_learned=not destination.is_upload)
    outline = Outline(manifest, destination, left_out=list(dict.fromkeys(chat.name for chat in left_out)))
    foreign = set()
    for number in sorted(chosen):
        chat, format = manifest.chats[number], manifest.formats[number]
        plan.routes[number], thread, is_native = await find_route(tx, settings, chat, format, destination)
        outline.threads[thread.id] = thread
        foreign |= set() if is_native else {number}
    outline.formats = list(dict.fromkeys(declared_formats()[manifest.formats[n]].name for n in sorted(chosen)))
    outline.chats = list(dict.fromkeys(manifest.chats[number].name for number in sorted(chosen)))
    outline.is_roleplay = any(manifest.chats[number].is_roleplay for number in foreign)
    await _choose_senders(tx, roster, plan, outline, names)
    for chat_number, speaker, count, first, last in manifest.tallies:
        if route := plan.routes.get(chat_number):
            outline.messages[route.thread_id] += count
            outline.people[manifest.speakers[speaker].name, plan.senders[speaker]] += count
            outline.times += [first, last]
    await _prepare_threads(tx, roster, plan, manifest, foreign, now)
    for id, thread in outline.threads.items():
        if (after := (await get_thread(tx, id)).channel) != thread.channel:
            kept = {"cast", "fresh_after"}
            plan.changes[id] = (
                Channel(**thread.channel.model_dump(include=kept)),
                Channel(**after.model_dump(include=kept)),
            )
        if thread.place.private and len(outline.threads) == 1:
            plan.dm_id = id
    return plan, outline


async def _choose_senders(tx: Transaction, roster: Roster, plan: Plan, outline: Outline, names: Sequence[str]) -> None:
    manifest, destination = outline.manifest, outline.destination
    routes = {speaker: plan.routes[chat] for chat, speaker, *_ in manifest.tallies if chat in plan.routes}
    if manifest.learned and plan.routes:  # a note's author may have written no message
        silent = set(range(len(manifest.speakers))) - {tally[1] for tally in manifest.tallies}
        routes |= dict.fromkeys(silent, next(iter(plan.routes.values())))
    renamed = chosen_names({number: manifest.speakers[number] for number in routes}, names)
    for number, route in sorted(routes.items()):
        speaker, agents = manifest.speakers[number], roster.available(outline.threads[route.thread_id].place)
        if not speaker.id:  # a summary has no author
            plan.senders[number] = Sender("")
        elif number in renamed:
            plan.senders[number] = await named_sender(tx, renamed[number], agents, destination)
        else:
            sender = await default_sender(tx, speaker, agents, destination, is_roleplay=route.is_roleplay)
            plan.senders[number] = sender
            if sender.person_id and agent_called(sender.name, agents) and sender.name not in outline.namesakes:
                outline.namesakes.append(sender.name)


async def _prepare_threads(
    tx: Transaction, roster: Roster, plan: Plan, manifest: Manifest, foreign: set[int], now: float
) -> None:
    """Let agents know the chats that they took part in, and keep chats from elsewhere out of the transcript."""
    with_agents = {
        chat for chat, speaker, *_ in manifest.tallies if chat in plan.routes and plan.senders[speaker].agent_id
    }
    begins = {chat: min(one[3] for one in manifest.tallies if one[0] == chat) for chat in with_agents}
    ends: dict[int, float] = {}
    for chat, speaker, _, _, last in manifest.tallies:
        if not (route := plan.routes.get(chat)):
            continue
        if agent_id := plan.senders[speaker].agent_id:
            thread = await get_thread(tx, route.thread_id)
            if not await _backdate_arrival(tx, roster, thread, agent_id, begins[chat] - 1) and chat in foreign:
                raise CoterieError(
                    f"{plan.senders[speaker].name} would also learn what was played in {thread.place.name} while they "
                    "were away. Import it into a channel of its own."
                )
        elif chat in foreign and chat not in with_agents:
            ends[route.thread_id] = max(ends.get(route.thread_id, last), last)
    for thread_id in ends.keys() - {plan.routes[chat].thread_id for chat in with_agents}:
        thread = await get_thread(tx, thread_id)
        sql = "SELECT min(position) - 0.001 FROM messages WHERE thread_id = ? AND position > ?"
        start = min(ends[thread_id], await tx.value(sql, (thread_id, thread.channel.fresh_after)) or now)
        if start > thread.channel.fresh_after and thread.place.gateway != KNOWLEDGE_GATEWAY:
            await set_channel(tx, thread, fresh_after=start)


async def _backdate_arrival(tx: Transaction, roster: Roster, thread: Thread, agent_id: int, position: float) -> bool:
    """Have an agent in the cast since `position`. Return False instead if it would learn scenes that it missed."""
    cast = cast_arrivals(roster, thread)
    if position >= (arrival := cast.get(agent_id, float("inf"))):
        return True
    sql = "SELECT 1 FROM messages WHERE thread_id = ? AND position > ? AND position <= ? LIMIT 1"
    if thread.channel.roleplay and await tx.one(sql, (thread.id, position, arrival)):
        return False
    await set_channel(tx, thread, cast=cast | {agent_id: position})
    return True
