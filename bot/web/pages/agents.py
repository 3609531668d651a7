"""Making and changing agents, their cards and their lore, and comparing the versions of an agent's self."""

import difflib
import hashlib
import re
from dataclasses import replace
from typing import Any

from aiohttp import web

from bot.web.agent_changes import add_agent, change_agent
from bot.web.visit import Routes, Visit, download_headers
from config.errors import CoterieError, listed
from engine.chat.agents import Agent
from engine.chat.card_files import MAX_FILE_BYTES, card_png, read_card
from engine.chat.cards import MAX_PERSONA_CHARACTERS, LoreEntry, card_json, card_of
from engine.chat.lore_rules import unhonoured_in_card
from engine.services import inner_life
from engine.services.agents import delete_agent, trial_thread
from engine.services.browsing import NotFound, visible_threads
from engine.services.roleplay import change_lore

routes = Routes()


@routes.get("/agents", members=True)
async def cast(visit: Visit) -> web.Response:
    """List the agents."""
    return visit.page("agents")


def _version(agent: Agent | None) -> str:
    """Return a digest of what an agent's form shows."""
    return hashlib.sha256(repr(agent and replace(agent, card=None)).encode()).hexdigest()


def _form(visit: Visit, agent: Agent | None) -> web.Response:
    toolbox, settings = visit.app.tools.toolbox, visit.app.settings
    grants = [name for name in (*toolbox.names, *toolbox.servers, *settings.endpoints) if not toolbox.grant_fault(name)]
    return visit.page(
        "agent", agent=agent, version=_version(agent), grants=dict.fromkeys([*grants, *getattr(agent, "tools", ())])
    )


def _typed(visit: Visit) -> dict[str, Any]:
    """Return the form's fields of an agent."""
    fields: dict[str, Any] = {
        name: visit.text(name, MAX_PERSONA_CHARACTERS) for name in ("name", "persona", "greeting")
    }
    fields |= {name: visit.text(name) or None for name in ("model", "lora", "think")}
    try:
        return fields | {"talkativeness": float(visit.text("talkativeness")), "tools": visit.texts("tools")}
    except ValueError:
        raise CoterieError("Talkativeness is a number from 0 to 1.") from None


@routes.get("/agents/new")
async def new(visit: Visit) -> web.Response:
    """Show the form for a new agent."""
    return _form(visit, None)


@routes.post("/agents/new")
async def create(visit: Visit) -> web.Response:
    """Add an agent to the config."""
    agent = await add_agent(visit.app, _typed(visit))
    return visit.done(f"/agents/{agent.id}", f"{agent.name} has joined. Try them in the trial chat.")


@routes.post("/agents/import", files=True)
async def import_card(visit: Visit) -> web.Response:
    """Add the agent of a character card."""
    name, path = await visit.upload()
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise CoterieError(f"{name} is over {MAX_FILE_BYTES // 10**6} MB.")
        card, avatar = await read_card(name, path.read_bytes())
    finally:
        path.unlink()
    fields = {"persona": card.persona, "greeting": card.first_mes, "talkativeness": card.talkativeness}
    agent = await add_agent(
        visit.app, fields | {"name": visit.text("name") or card.name, "model": visit.app.roster.default_model}
    )
    await visit.app.roster.set_card(agent, card)
    if avatar:
        await visit.app.roster.set_avatar(agent, avatar)
    unused = unhonoured_in_card(card, is_local=visit.app.settings.models[agent.model].is_local)
    caveat = f" Not honoured: {listed(unused, 'and')}." if unused else ""
    return visit.done(f"/agents/{agent.id}", f"{agent.name} is imported.{caveat}")


@routes.get("/agents/{agent}")
async def edit(visit: Visit) -> web.Response:
    """Show an agent's form."""
    return _form(visit, visit.agent())


@routes.post("/agents/{agent}")
async def save(visit: Visit) -> web.Response:
    """Change an agent."""
    if visit.text("version") != _version(agent := visit.agent()):
        raise CoterieError(
            f"{agent.name} has been changed since this page was loaded. Copy your edit, and load it again."
        )
    await change_agent(visit.app, agent, _typed(visit))
    return visit.done(f"/agents/{agent.id}", "Saved. The next reply will show it.")


@routes.post("/agents/{agent}/trial")
async def trial(visit: Visit) -> web.Response:
    """Open an isolated channel with this agent alone."""
    return visit.done(f"/chat/{(await trial_thread(visit.app, visit.viewer, visit.agent())).id}")


@routes.post("/agents/{agent}/delete")
async def delete(visit: Visit) -> web.Response:
    """Delete an agent."""
    await delete_agent(visit.app, visit.viewer, agent := visit.agent())
    return visit.done("/agents", f"{agent.name} is deleted. What they said stays.")


@routes.get("/agents/{agent}/card.{suffix:json|png}")
async def export_card(visit: Visit) -> web.Response:
    """Send an agent as a character card."""
    agent, suffix = visit.agent(), visit.text("suffix")
    card = card_of(agent.card, agent.name, agent.persona, agent.greeting, agent.talkativeness)
    data = await card_png(card, await visit.app.roster.avatar(agent)) if suffix == "png" else card_json(card).encode()
    return web.Response(body=data, headers=download_headers(f"{agent.name}.{suffix}"))


@routes.get("/agents/{agent}/lore")
async def lore(visit: Visit) -> web.Response:
    """Show an agent's lorebook."""
    book = (agent := visit.agent()).card and agent.card.character_book
    return visit.page("lore", agent=agent, entries=book.entries if book else [])


@routes.post("/agents/{agent}/lore")
async def save_lore(visit: Visit) -> web.Response:
    """Add, change or remove one entry, and keep those of its fields that the form does not have."""
    agent, number = visit.agent(), visit.number("entry")
    typed = {"keys": visit.text("keys"), "content": visit.text("content", MAX_PERSONA_CHARACTERS)}
    typed_entry = LoreEntry.model_validate(typed | {name: bool(visit.text(name)) for name in ("constant", "enabled")})
    if not visit.text("remove") and not (typed_entry.content and (typed_entry.keys or typed_entry.constant)):
        raise CoterieError('An entry needs a text, and either keywords or "Always".')
    own = {name: getattr(typed_entry, name) for name in ("keys", "content", "constant", "enabled")}

    def change(entries: list[LoreEntry]) -> list[LoreEntry]:
        if number > len(entries):
            raise NotFound
        if not number:
            return [*entries, typed_entry]
        entries[number - 1 : number] = [] if visit.text("remove") else [entries[number - 1].model_copy(update=own)]
        return entries

    await change_lore(visit.app, visit.viewer, agent, change, agent.card.character_book if agent.card else None)
    return visit.done(f"/agents/{agent.id}/lore", "Saved.")


def _differences(old: str, new: str) -> list[tuple[str, str]]:
    """Return the pieces of two texts, each marked as in "both", the "old" or the "new" one."""
    before, after, pieces = re.findall(r"\S+\s*", old), re.findall(r"\S+\s*", new), []
    for how, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        removed, added = "".join(before[start:end]), "".join(after[new_start:new_end])
        pieces += [("both", added)] if how == "equal" else [("old", removed), ("new", added)]
    return [piece for piece in pieces if piece[1]]


@routes.get("/agents/{agent}/self")
async def selves(visit: Visit) -> web.Response:
    """Show each version of how an agent sees itself in a thread, against the one before or against a chosen one."""
    app, agent = visit.app, visit.agent()
    ids = await inner_life.threads_with_self(app, visit.viewer, agent)
    threads = [one for one in await visible_threads(app, visit.viewer) if one.id in ids]
    viewer = await visit.viewer_in(visit.number("thread") or (threads[0].id if threads else 0))
    versions = await inner_life.self_versions(app, viewer, agent)
    texts = [one.memory.text for one in versions]
    base = next((one.memory.text for one in versions if one.memory.id == visit.number("against")), None)
    changes = [_differences(base or older, text) for text, older in zip(texts, [*texts[1:], ""], strict=False)]
    return visit.page(
        "self", agent=agent, threads=threads, thread=viewer.thread, versions=[*zip(versions, changes, strict=True)]
    )


@routes.post("/agents/{agent}/self")
async def roll_back(visit: Visit) -> web.Response:
    """Go back to a version."""
    agent, viewer = visit.agent(), await visit.viewer_in(visit.number("thread"))
    await inner_life.roll_back(visit.app, viewer, agent, visit.text("version"))
    return visit.done(f"/agents/{agent.id}/self?thread={viewer.thread.id}", f"{agent.name} is back at that version.")
