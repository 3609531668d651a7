"""LoRAs: those of coterie.toml, and the versions that have been trained."""

import re

from commands.framework.declare import Confirmation, Context, Option, Reply, command
from commands.framework.formatting import day
from commands.models.pool import NONE, change, configured_name
from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.rights import Rank
from engine.services import loras
from engine.services.loras import Version
from engine.training.evaluation import one_line
from engine.work.progress import ignore_progress

HEADING = "Models"
ORDER = 111

_LISTED = 8


async def _line(context: Context, agent: Agent, version: Version) -> str:
    one = version.training
    state: str = one.state if one.state not in ("on", "off") or version.fits else "for another model"
    if state == "on":
        state = "worn here" if version.is_active else "not worn here"
    source = f": {one.label}" * version.is_in_scope
    return f"- {agent.name} v{one.version} ({day(one.time, await context.zone())}, {one.base}, {state}){source}"


async def _list(context: Context, agent: Agent | None) -> Reply:
    agents = context.engine.roster.available(context.thread.place)
    rows = [
        f"- {key}, for {settings.model}: {', '.join(one.name for one in agents if one.lora == key) or 'not worn'}"
        for key, settings in context.engine.pool.loras.items()
        if not agent or settings.model == agent.model
    ]
    for owner in [agent] if agent else agents:
        versions = await loras.list_versions(context.engine, context.viewer, owner)
        rows += [await _line(context, owner, one) for one in versions[:_LISTED]]
    none = f"There is no LoRA for that yet. Add a [loras.NAME] table to coterie.toml, or use {context.prefix}train."
    return Reply("\n".join(rows) or none)


async def _active(context: Context, agent: Agent) -> Reply:
    active = await loras.active_version(context.engine, context.viewer, agent)
    return Reply(f"Here, {agent.name} now wears {f'v{active.version}' if active else agent.lora or 'no LoRA'}.")


async def _compare(context: Context, agent: Agent, text: str) -> Reply:
    question = re.sub(r"(?i)^(?:v\d+(?:\s+|$)){1,3}", "", text)
    words = text.removesuffix(question).split()
    if question:
        answers = await loras.compare(context.engine, context.viewer, agent, words, question)
        return Reply("\n".join(f"- {f'v{by}' if by else 'Base'}: {one_line(answer, 400)}" for by, answer in answers))
    chosen = await loras.usable_versions(context.engine, context.viewer, agent, words)
    lines = [f"{await _line(context, agent, one)}\n  {one.training.verdict}" for one in chosen]
    return Reply("\n".join([*lines, "Add a question to see each one's answer."]))


async def _remove(context: Context, agent: Agent, word: str) -> Confirmation:
    async def proceed(now: Context) -> Reply:
        await loras.remove_version(now.engine, now.viewer, agent, word)
        return await _active(now, agent)

    number = await loras.version_number(context.engine, context.viewer, agent, word)
    return Confirmation(f"Remove {agent.name}'s v{number} and its data for good?", proceed)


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
    engine, viewer, pool = context.engine, context.viewer, context.engine.pool
    word, _, rest = ("", "", "") if name in pool.loras else name.partition(" ")
    if (word := word.lower()) == "compare":
        return await _compare(context, agent, rest.strip())
    if word == "remove":
        return await _remove(context, agent, rest.strip())
    if word == "rollback":
        await loras.roll_back(engine, viewer, agent)
        return await _active(context, agent)
    if re.fullmatch(r"v\d+", word):
        await loras.activate(engine, viewer, agent, word)
        return await _active(context, agent)
    key = None if word == "reset" else "" if word in NONE else configured_name(name, "LoRA", pool.loras)
    if key:
        if (base := pool.loras[key].model) != agent.model:
            raise CoterieError(f"{key} was made for {base}, and {agent.name} is on {agent.model}.")
        await pool.prepare(agent.model, ignore_progress, key)
    await loras.deactivate_all(engine, viewer, agent)
    return await change(context, agent, {"lora": key})
