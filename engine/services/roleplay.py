"""A player's persona, narration, and the lorebooks of channels and agents."""

from collections.abc import Callable

from config.errors import CoterieError
from engine.chat import lorebooks
from engine.chat.agents import Agent
from engine.chat.cards import Card, Lorebook, LoreEntry
from engine.chat.messages import COTERIE, add_message
from engine.chat.people import Person, fold, plain_name
from engine.chat.personas import NARRATOR, Persona, personas_in, set_persona
from engine.chat.rights import Rank
from engine.documents.messages import remember_message
from engine.memory.layers.entities import people_called
from engine.memory.visibility import Viewer
from engine.services.base import Engine


def _require_roleplay(viewer: Viewer) -> None:
    if not viewer.thread.channel.roleplay:
        raise CoterieError(
            "That is for role-play, where nothing is taken as a fact about you. "
            f"A moderator can use {viewer.gateway.command_prefix}channel role-play on."
        )


async def own_persona(engine: Engine, viewer: Viewer) -> Persona | None:
    """Return the viewer's persona in their thread."""
    _require_roleplay(viewer)
    return (await personas_in(engine.db, viewer.thread)).get(viewer.person.id)


async def choose_persona(engine: Engine, viewer: Viewer, persona: Persona | None) -> Persona | None:
    """Set or remove the viewer's persona in their thread, and return it as it is stored."""
    thread, person_id = viewer.thread, viewer.person.id
    async with engine.db.transaction() as tx:
        if persona:
            _require_roleplay(viewer)
            persona = persona._replace(name=plain_name(persona.name))
            others = [one.name for id, one in (await personas_in(tx, thread)).items() if id != person_id]
            taken = [NARRATOR, COTERIE, *others, *(agent.name for agent in engine.roster.available(thread.place))]
            if fold(persona.name) in map(fold, taken) or await people_called(tx, persona.name, [thread.id]) - {
                person_id
            }:
                raise CoterieError(f"Someone here is called {persona.name} already. Choose another name.")
        await set_persona(tx, thread.id, person_id, persona)
    return persona


async def narrate(engine: Engine, viewer: Viewer, text: str) -> None:
    """Add a line of narration to the transcript. It is the viewer's own message, under the narrator's name."""
    viewer.rights.require(Rank.MODERATOR, "narrate")
    _require_roleplay(viewer)
    async with engine.db.transaction() as tx:
        message = await add_message(tx, viewer.thread.id, Person(viewer.person.id, NARRATOR), text, engine.clock())
        await remember_message(tx, engine.jobs, message)


async def lorebook(engine: Engine, viewer: Viewer, agent: Agent | None) -> Lorebook | None:
    """Return the agent's lorebook, or with no agent that of the viewer's thread, if they may edit it."""
    if agent:
        viewer.rights.require_editor(agent)
        return agent.card.character_book if agent.card else None
    viewer.rights.require(Rank.MODERATOR, "see or change the lore")
    return await lorebooks.own_book(engine.db, viewer.thread.id)


async def change_lore(
    engine: Engine, viewer: Viewer, agent: Agent | None, change: Callable[[list[LoreEntry]], list[LoreEntry]],
    first: Lorebook | None = None,
) -> Lorebook:  # fmt: skip
    """Replace a lorebook's entries by what `change` makes of them. If there is no book, it gets `first`'s settings."""
    old = await lorebook(engine, viewer, agent)
    if len(entries := change([*old.entries] if old else [])) > lorebooks.MOST_ENTRIES:
        raise CoterieError(f"A lorebook can have {lorebooks.MOST_ENTRIES:,} entries. Nothing was changed.")
    book = (old if old and old.entries else first or Lorebook()).model_copy(update={"entries": entries})
    if agent:
        await engine.roster.set_card(agent, (agent.card or Card()).model_copy(update={"character_book": book}))
    else:
        async with engine.db.transaction() as tx:
            await lorebooks.set_book(tx, viewer.thread.id, book)
    return book
