"""An agent's trained LoRAs: listing, comparing, activating and removing them. All of it is the operator's.

A version is named by a word such as "v2".
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.rights import Rank
from engine.context.prompt import wording
from engine.context.subcontext import SubContext
from engine.memory.visibility import Viewer
from engine.models.request import Part
from engine.services.base import Engine, viewer_scope
from engine.training.adapters import base_of
from engine.training.store import FINISHED, Training, discard, move, trainings, trainings_unscoped
from engine.work.priority_lock import Priority

_COMPARED_TOKENS = 80


class Version(NamedTuple):
    """A trained LoRA as it stands in the viewer's thread. Out of scope, it does not say what it learned from."""

    training: Training
    is_in_scope: bool
    fits: bool
    """True if it was made for the agent's present model."""
    is_active: bool


async def _all(engine: Engine, viewer: Viewer, agent: Agent, action: str = "manage LoRAs") -> list[Training]:
    viewer.rights.require(Rank.OPERATOR, action)
    return await trainings_unscoped(engine.db, agent_id=agent.id)


async def _in_scope(engine: Engine, viewer: Viewer, agent: Agent) -> list[Training]:
    return await trainings(engine.db, await viewer_scope(engine, viewer, agent), agent_id=agent.id)


def _find(versions: Sequence[Training], word: str) -> Training:
    if not (found := next((one for one in versions if f"v{one.version}" == word.lower()), None)):
        raise CoterieError(f"There is no {word[:20]} here.")
    if found.state not in FINISHED:
        raise CoterieError(f"{word} cannot be used: it is {found.state}.")
    return found


async def _switch(engine: Engine, off: Sequence[Training], on: Training | None = None) -> None:
    async with engine.db.transaction() as tx:
        for one in (one for one in off if one.state == "on"):
            await move(tx, one, "off")
        if on:
            await move(tx, on, "on")


async def active_version(engine: Engine, viewer: Viewer, agent: Agent) -> Training | None:
    """Return the version that the agent uses in the viewer's thread, if it uses one."""
    viewer.rights.require(Rank.OPERATOR, "manage LoRAs")
    return await engine.training.adapters.current(agent, await viewer_scope(engine, viewer, agent))


async def list_versions(engine: Engine, viewer: Viewer, agent: Agent) -> list[Version]:
    """Return all of the agent's versions, newest first."""
    active, visible = await active_version(engine, viewer, agent), await _in_scope(engine, viewer, agent)
    return [
        Version(
            one if one in visible else replace(one, label="", sources={}),
            one in visible,
            engine.training.adapters.fits(agent, one),
            one == active,
        )
        for one in await _all(engine, viewer, agent)
    ]


async def usable_versions(engine: Engine, viewer: Viewer, agent: Agent, words: Sequence[str]) -> list[Version]:
    """Return the named versions, or else the last two, of those that the agent could use in the viewer's thread."""
    usable = [
        one
        for one in await list_versions(engine, viewer, agent)
        if one.is_in_scope and one.fits and one.training.state in FINISHED
    ]
    listed = [one.training for one in usable]
    if not (chosen := [usable[listed.index(_find(listed, word))] for word in words] or usable[:2][::-1]):
        raise CoterieError(f"{agent.name} has no trained LoRA that may be worn here.")
    return chosen


async def compare(
    engine: Engine, viewer: Viewer, agent: Agent, words: Sequence[str], question: str
) -> list[tuple[int | None, str]]:
    """Return the answer of the base model, under None, and that of each of the `usable_versions`, under its number."""
    chosen = [one.training for one in await usable_versions(engine, viewer, agent, words)]
    role, answers = (Part(agent.persona + "\n"), *wording("rules")), []
    task = (*wording("cue", name=agent.name), Part(f"\n{viewer.person.name}: {question}"))
    for one in (None, *chosen):
        trained = engine.training.adapters.lora(agent, one) if one else None
        choice = replace(agent.choice, lora=None, fallback=None, trained=trained)
        asking = SubContext(engine.meter, choice, viewer.thread, role, Priority.REPLY)
        answers.append((one.version if one else None, await asking.text(task, max_tokens=_COMPARED_TOKENS)))
    still = await _in_scope(engine, viewer, agent)
    if not all(one in still for one in chosen):
        raise CoterieError("One of them has been withdrawn meanwhile.")
    return answers


async def activate(engine: Engine, viewer: Viewer, agent: Agent, word: str) -> None:
    """Turn a version on, and turn off the newer ones that would be used in its place in the viewer's thread."""
    wanted = _find(await _all(engine, viewer, agent), word)
    if wanted.state == "not put on" and wanted.base == base_of(engine.pool.settings[agent.model]):
        await engine.training.runner.prepare_adapter(wanted, agent)
        wanted = _find(await _all(engine, viewer, agent), word)
    if not engine.training.adapters.fits(agent, wanted):
        raise CoterieError(f"{word} was made for {wanted.base}, and {agent.name} is on {agent.model}.")
    await _switch(engine, [one for one in await _in_scope(engine, viewer, agent) if one.id > wanted.id], wanted)


async def roll_back(engine: Engine, viewer: Viewer, agent: Agent) -> None:
    """Turn off the version that the agent uses in the viewer's thread, so that the one before it is used."""
    if not (active := await active_version(engine, viewer, agent)):
        raise CoterieError(f"{agent.name} wears no trained LoRA here.")
    await _switch(engine, [active])


async def deactivate_all(engine: Engine, viewer: Viewer, agent: Agent) -> None:
    """Turn off all of the agent's versions, everywhere."""
    await _switch(engine, await _all(engine, viewer, agent))


async def version_number(engine: Engine, viewer: Viewer, agent: Agent, word: str) -> int:
    """Return the number of the finished version that the word names. Raise `CoterieError` if there is none."""
    return _find(await _all(engine, viewer, agent), word).version


async def remove_version(engine: Engine, viewer: Viewer, agent: Agent, word: str) -> None:
    """Delete a version with its training data."""
    version = _find(await _all(engine, viewer, agent, "remove a LoRA"), word)
    async with engine.db.transaction() as tx:
        await discard(tx, engine.jobs, version, "removed")
