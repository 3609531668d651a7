"""LoRAs: those of coterie.toml, and the versions that have been trained."""

import re
from collections.abc import Sequence
from dataclasses import replace

from commands.agents.inner_life import on
from commands.framework.declare import Confirmation, Context, Option, Reply, command
from commands.memory.quoting import own_zone, scope_here
from commands.models.pool import NONE, change, defined
from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.rights import Rank
from engine.context.prompt import wording
from engine.context.subcontext import SubContext
from engine.models.request import Part
from engine.training.adapters import base_of
from engine.training.evaluation import one_line
from engine.training.store import FINISHED, Training, discard, move, trainings, trainings_unscoped
from engine.work.priority_lock import Priority
from engine.work.progress import unheard

_LISTED = 8
_COMPARED_TOKENS = 80


async def _versions(context: Context, agent: Agent, *, heard: bool = False) -> list[Training]:
    if heard:
        return await trainings(context.engine.db, await scope_here(context, agent), agent_id=agent.id)
    return await trainings_unscoped(context.engine.db, agent_id=agent.id)


async def _line(context: Context, agent: Agent, one: Training) -> str:
    """What it learned from is named only where that may be heard."""
    adapters, is_heard = context.engine.training.adapters, one in await _versions(context, agent, heard=True)
    state: str = one.state if one.state not in ("on", "off") or adapters.fits(agent, one) else "for another model"
    if state == "on":
        state = (
            "worn here" if one == await adapters.current(agent, await scope_here(context, agent)) else "not worn here"
        )
    source = f": {one.label}" * is_heard
    return f"- {agent.name} v{one.version} ({on(one.time, await own_zone(context))}, {one.base}, {state}){source}"


async def _list(context: Context, agent: Agent | None) -> Reply:
    wearers = context.engine.roster.available(context.thread.place)
    rows = [
        f"- {key}, for {settings.model}: {', '.join(one.name for one in wearers if one.lora == key) or 'not worn'}"
        for key, settings in context.engine.meter.pool.loras.items()
        if not agent or settings.model == agent.model
    ]
    for wearer in [agent] if agent else wearers:
        rows += [await _line(context, wearer, one) for one in (await _versions(context, wearer))[:_LISTED]]
    none = f"There is no LoRA for that yet. Add a [loras.NAME] table to coterie.toml, or use {context.prefix}train."
    return Reply("\n".join(rows) or none)


def _version(versions: Sequence[Training], word: str) -> Training:
    if not (found := next((one for one in versions if f"v{one.version}" == word.lower()), None)):
        raise CoterieError(f"There is no {word[:20]} here.")
    if found.state not in FINISHED:
        raise CoterieError(f"{word} cannot be used: it is {found.state}.")
    return found


async def _switch(context: Context, versions: Sequence[Training], *, to: Training | None = None) -> None:
    """Takes these off, and puts one on."""
    async with context.engine.db.transaction() as tx:
        for one in (one for one in versions if one.state == "on"):
            await move(tx, one, "off")
        if to:
            await move(tx, to, "on")


async def _worn(context: Context, agent: Agent) -> Reply:
    worn = await context.engine.training.adapters.current(agent, await scope_here(context, agent))
    return Reply(f"Here, {agent.name} now wears {f'v{worn.version}' if worn else agent.lora or 'no LoRA'}.")


async def _compare(context: Context, agent: Agent, text: str) -> Reply:
    adapters, heard = context.engine.training.adapters, await _versions(context, agent, heard=True)
    question = re.sub(r"(?i)^(?:v\d+(?:\s+|$)){1,3}", "", text)
    words = text.removesuffix(question)
    usable = [one for one in heard if one.state in FINISHED and adapters.fits(agent, one)]
    if not (chosen := [_version(usable, word) for word in words.split()] or usable[:2][::-1]):
        raise CoterieError(f"{agent.name} has no trained LoRA that may be worn here.")
    if not question:
        lines = [f"{await _line(context, agent, one)}\n  {one.verdict}" for one in chosen]
        return Reply("\n".join([*lines, "Add a question to see each one's answer."]))
    role, lines = (Part(agent.persona + "\n"), *wording("rules")), []
    task = (*wording("cue", name=agent.name), Part(f"\n{context.person.name}: {question}"))
    for one in (None, *chosen):
        choice = replace(agent.choice, lora=None, fallback=None, trained=adapters.lora(agent, one) if one else None)
        asking = SubContext(context.engine.meter, choice, context.thread, role, Priority.REPLY)
        answer = await asking.text(task, max_tokens=_COMPARED_TOKENS)
        lines.append(f"- {f'v{one.version}' if one else 'Base'}: {one_line(answer, 400)}")
    still = await _versions(context, agent, heard=True)
    return Reply(
        "\n".join(lines) if all(one in still for one in chosen) else "One of them has been withdrawn meanwhile."
    )


def _remove(agent: Agent, version: Training) -> Confirmation:
    async def proceed(now: Context) -> Reply:
        now.rights.require(Rank.OPERATOR, "remove a LoRA")
        async with now.engine.db.transaction() as tx:
            await discard(tx, now.engine.jobs, version, "removed")
        return await _worn(now, agent)

    return Confirmation(f"Remove {agent.name}'s v{version.version} and its data for good?", proceed)


@command(
    "lora",
    Option("agent", "agent", required=False),
    Option("name", "text", required=False, max_length=500),
    rank=Rank.OPERATOR,
    slow="Getting the model ready…",
)
async def lora(context: Context, agent: Agent | None = None, name: str = "") -> Reply | Confirmation:
    """List the LoRAs, or put one on an agent from its next turn, by its name or as a version such as v2. "off" takes
    all off, "reset" goes back to coterie.toml, and "rollback" to the version before. "compare" shows verdicts,
    or their answers to a question. "remove v2" deletes one."""
    if not agent or not name:
        return await _list(context, agent)
    pool, adapters, versions = (
        context.engine.meter.pool,
        context.engine.training.adapters,
        await _versions(context, agent),
    )
    word, _, rest = ("", "", "") if name in pool.loras else name.partition(" ")
    if (word := word.lower()) == "compare":
        return await _compare(context, agent, rest.strip())
    if word == "remove":
        return _remove(agent, _version(versions, rest.strip()))
    if word == "rollback":
        if not (worn := await adapters.current(agent, await scope_here(context, agent))):
            raise CoterieError(f"{agent.name} wears no trained LoRA here.")
        await _switch(context, [worn])
        return await _worn(context, agent)
    if re.fullmatch(r"v\d+", word):
        wanted = _version(versions, word)
        if wanted.state == "not put on" and wanted.base == base_of(pool.settings[agent.model]):
            await context.engine.training.runner.make_wearable(wanted, agent)
            wanted = _version(await _versions(context, agent), word)
        if not adapters.fits(agent, wanted):
            raise CoterieError(f"{word} was made for {wanted.base}, and {agent.name} is on {agent.model}.")
        await _switch(
            context, [one for one in await _versions(context, agent, heard=True) if one.id > wanted.id], to=wanted
        )
        return await _worn(context, agent)
    key = None if word == "reset" else "" if word in NONE else defined(name, "LoRA", pool.loras)
    if key:
        if (base := pool.loras[key].model) != agent.model:
            raise CoterieError(f"{key} was made for {base}, and {agent.name} is on {agent.model}.")
        await pool.prepare(agent.model, unheard, key)
    await _switch(context, versions)
    return await change(context, agent, {"lora": key})
