"""Decides which person or agent each speaker of an export is. A name alone makes nobody a known person."""

import hashlib
from collections.abc import Mapping, Sequence

from config.errors import CoterieError, listed, nearest, suggestion
from engine.chat import terminal
from engine.chat.agents import Agent
from engine.chat.messages import FOREIGN
from engine.chat.people import fold, plain_name
from engine.chat.profiles import find_person, save_past_person
from engine.importers.records import Speaker
from engine.importers.routes import Destination
from engine.importers.store import Sender
from engine.storage.database import Transaction

ME = "me"
_IMPORTED_ONLY = "", "slack", "telegram"
"""The platforms on which Coterie meets nobody live."""
_DEFAULT_NAMES = "User", "You"


def chosen_names(speakers: Mapping[int, Speaker], pairs: Sequence[str]) -> dict[int, str]:
    """Map speakers' numbers to their new names, given pairs such as "Seraphina=Ada"."""
    chosen: dict[int, str] = {}
    for pair in pairs:
        old, _, new = (part.strip() for part in pair.rpartition("="))
        if not (old and new):
            raise CoterieError(f'Write "{pair[:60]}" as OLD=NEW, such as "Sam Smith={ME}".')
        ids = {one.id for one in speakers.values() if old == one.id} or {
            one.id for one in speakers.values() if fold(plain_name(old)) == fold(plain_name(one.name))
        }
        if not ids:
            names = dict.fromkeys(plain_name(one.name) for one in speakers.values())
            raise CoterieError(f"Nobody in the export is called {old[:60]}. {suggestion(old, names)}")
        if len(ids) > 1:
            raise CoterieError(f"Several people in the export are called {old}. Use an id: {listed(sorted(ids))}.")
        chosen |= {number: new for number, one in speakers.items() if one.id in ids}
    return chosen


def agent_called(name: str, agents: Sequence[Agent]) -> Agent | None:
    """Return the agent with this name, or None."""
    return next((agent for agent in agents if fold(agent.name) == fold(name)), None)


async def named_sender(tx: Transaction, name: str, agents: Sequence[Agent], destination: Destination) -> Sender:
    """Return whom a new name means: the owner, an agent, an account, or a person at the terminal."""
    if fold(name) == ME:
        return Sender(destination.owner.name, destination.owner.id, is_human=True)
    if agent := agent_called(name.lstrip("@"), agents):
        return Sender(agent.name, agent_id=agent.id)
    choices = listed([ME, *(agent.name for agent in agents)][:20])
    if destination.is_upload:
        raise CoterieError(f"{name[:60]} is no agent here. A speaker can become {choices}.")
    gateway, _, id = ("matrix", "", name) if name.startswith("@") and ":" in name else name.partition(":")
    if gateway in ("discord", "matrix", "api"):
        if not (known := await find_person(tx, gateway, id)):
            raise CoterieError(f"Coterie has not met {name[:60]}. They have to write to it once.")
        return Sender(known[1], known[0], is_human=True)
    if (destination.into or destination.dm).place.gateway != terminal.TERMINAL:
        raise CoterieError(f"Anyone can be called {name[:60]}. Use discord:USER_ID, @USER:SERVER, {choices}.")
    if gateway == terminal.TERMINAL and id:
        name = id
    elif near := nearest(name, [agent.name for agent in agents]):
        raise CoterieError(f"Did you mean the agent {near}? For a person, write {terminal.TERMINAL}:{name[:60]}.")
    person_id = await save_past_person(
        tx, terminal.TERMINAL, terminal.person(name).platform_id, plain_name(name), False
    )
    return Sender(plain_name(name), person_id, is_human=True)


async def default_sender(
    tx: Transaction, speaker: Speaker, agents: Sequence[Agent], destination: Destination, *, is_roleplay: bool
) -> Sender:
    """Return who a speaker is if nobody has said so."""
    name, is_human = plain_name(speaker.name), speaker.role in ("person", "owner")
    if speaker.role == "owner":  # in a story, the others call them by their character's name
        keeps_name = is_roleplay and name not in _DEFAULT_NAMES
        return Sender(name if keeps_name else destination.owner.name, destination.owner.id, is_human=True)
    if speaker.role == "character" and (agent := agent_called(name, agents)):
        return Sender(agent.name, agent_id=agent.id)
    is_account = speaker.platform not in _IMPORTED_ONLY
    if (is_account or speaker.id.startswith(FOREIGN)) and speaker.platform and not destination.is_upload:
        return Sender(
            name, await save_past_person(tx, speaker.platform, speaker.id, name, not is_human), None, is_human
        )
    account = await find_person(tx, speaker.platform, speaker.id) if is_account else None
    if account and account[0] == destination.owner.id:
        return Sender(name, account[0], is_human=True)
    # Two people's "Mum" are two people, and what is uploaded about someone must not pass for their own words.
    scope = destination.key if destination.is_upload or not speaker.platform else ""
    id = FOREIGN + hashlib.sha256(f"{scope}\n{fold(speaker.id)}".encode()).hexdigest()[:24]
    person_id = await save_past_person(tx, speaker.platform or "export", id, name, not is_human)
    return Sender(name, person_id, None, is_human, account[0] if account else None)
