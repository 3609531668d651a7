"""The model pool: each agent's model, and how the pool is doing."""

from collections.abc import Mapping
from contextlib import suppress

from pydantic import ValidationError

from commands.framework.declare import Context, Option, Reply, command
from config.errors import CoterieError, suggestion
from config.loader import explain
from config.models import Sampling
from engine.chat.agents import Agent
from engine.chat.rights import Rank
from engine.context.dates import duration
from engine.memory.queues import EMBEDDING, EXPIRY, FEEDING
from engine.models.pool import Pool, Route
from engine.models.request import ModelError
from engine.models.usage import reply_cost
from engine.reflection import backlog
from engine.services.maintenance import embedder_advice
from engine.study.due import DUE
from engine.tools.builtin.reminders.store import RING
from engine.work.priority_lock import Priority
from engine.work.progress import ignore_progress, size

HEADING = "Models"
ORDER = 110

_AGENT = Option("agent", "agent", required=False)
NONE = ("off", "none")
_JOBS = {"turn": "to answer", "deliver": "to post", "index": "to embed", "feed": "to index", "scrub": "to scrub"}
_JOBS |= {"train": "to train", "stems": "to stem"}


def configured_name(name: str, kind: str, known: Mapping[str, object]) -> str:
    """Return the config's own spelling of a model's or a LoRA's name. Raises `CoterieError` if it has none such."""
    for key in sorted(known, key=lambda key: key != name):
        if key.casefold() == name.casefold():
            return key
    raise CoterieError(f"coterie.toml has no {kind} called {name[:40]}. {suggestion(name, known)}")


def _describe(agent: Agent) -> str:
    details = {"LoRA": agent.lora, "fallback": agent.fallback, **agent.sampling.chosen()}
    return ", ".join([f"{agent.name}: {agent.model}", *(f"{k} {v}" for k, v in details.items() if v is not None)])


async def change(context: Context, agent: Agent, changes: Mapping[str, object]) -> Reply:
    """Save changes to an agent's model settings, and answer with the settings as they are now."""
    await context.engine.roster.edit(agent, changes)
    changed = context.engine.roster.get(agent.id) or agent
    lost = agent.lora and not changed.lora and "lora" not in changes
    return Reply(
        f"{_describe(changed)}." + (f" The LoRA {agent.lora} is off: it is for {agent.model}." if lost else "")
    )


@command(
    "model",
    _AGENT,
    Option("setting", "text", required=False, max_length=200),
    rank=Rank.OPERATOR,
    slow="Getting the model ready…",
)
async def model(context: Context, agent: Agent | None = None, setting: str = "") -> Reply:
    """List the models, or change an agent's. SETTING is a model's name, "fallback NAME", "fallback off" or a sampling
    setting such as "temperature 0.9". The value "reset" goes back to coterie.toml."""
    pool = context.engine.pool
    if not agent or not setting:
        agents = [agent] if agent else context.engine.roster.available(context.thread.place)
        names = ", ".join(f"{key} ({settings.backend})" for key, settings in pool.settings.items())
        return Reply("\n".join([f"Models: {names}", *(f"- {_describe(one)}" for one in agents)]))
    field, _, value = " ".join(setting.replace("=", " ").split()).partition(" ")
    field = field.lower().replace("-", "_")
    if setting in pool.settings or (not value and field not in ("fallback", *Sampling.model_fields)):
        field, value = "model", setting
    if field not in (fields := ("model", "fallback", *Sampling.model_fields)):
        raise CoterieError(f"There is no setting {field[:40]}. {suggestion(field, fields)}")
    if not value:
        raise CoterieError(f"{field} needs a value, or reset.")
    if value.lower() == "reset":
        return await change(context, agent, {field: None})
    if field in Sampling.model_fields:
        return await change(context, agent, _sampling(field, value))
    if field == "fallback" and value.lower() in NONE:
        return await change(context, agent, {field: ""})
    key = configured_name(value, "model", pool.settings)
    await pool.prepare(key, ignore_progress)  # so that a model that cannot run is refused, and the agent keeps its own
    return await change(context, agent, {field: key})


def _sampling(field: str, value: str) -> dict[str, float]:
    try:
        return Sampling.model_validate({field: value.replace(",", ".")}, strict=False).chosen()
    except ValidationError as error:
        fault = error.errors()[0]
        kind = "a whole number" if "int" in fault["type"] else "a number"
        raise CoterieError(f"{field} must be {kind}." if "parsing" in fault["type"] else explain(fault)) from None


@command("status", rank=Rank.OPERATOR)
async def status(context: Context) -> Reply:
    """Show what is loaded, what each server can do, the memory in use, the queue and the cache hits."""
    pool = context.engine.pool
    residents = pool.budget.residents
    rows = [
        f"- {key}{f' (server {number})' if routes[1:] else ''}: {_state(pool, route, context.engine.clock())}"
        for key, routes in pool.routes.items()
        for number, route in enumerate(routes, start=1)
    ]
    others = [resident for resident in residents if not resident.name.startswith("models.")]
    rows += [f"- {other.name.partition('.')[2]} (sub-model): {size(other.process_bytes)}" for other in others]
    used, planned = sum(one.process_bytes for one in residents), sum(one.planned_bytes for one in residents)
    if residents or any(settings.is_local for settings in pool.settings.values()):
        rows.append(f"Memory: {size(used)} in use and {size(planned)} reserved, of {size(pool.budget.limit)}.")
    rows.append(await _index_state(context))
    tally = await context.engine.jobs.tally()
    reflecting = await backlog.waiting(context.engine.db)
    queue = [
        f"{count} {_JOBS.get(kind, kind)}"
        for (kind, set_aside), count in tally.items()
        if not set_aside and kind not in (DUE, EXPIRY, RING, *(one.kind for one in reflecting))
    ] + [f"{sum(one.jobs for one in reflecting)} to reflect on"] * bool(reflecting)
    if failed := sum(count for (_, set_aside), count in tally.items() if set_aside):
        queue.append(f"{failed} set aside (see the log)")
    return Reply("\n".join(["Models:", *rows, f"Queue: {', '.join(queue) or 'empty'}."]))


async def _index_state(context: Context) -> str:
    memory = context.engine.memory
    embedded, fed, newest = await memory.indexing.progress()
    facts = ["embedded" if memory.indexing.is_in_home else "Weaviate", memory.embedding.embedder.name]
    if await context.engine.jobs.queued(EMBEDDING, FEEDING) and newest:
        facts.append(f"{embedded / newest:.0%} embedded, {fed / newest:.0%} indexed")
    advice = memory.indexing.failure or await embedder_advice(context.engine)
    return f"Index: {'; '.join(facts)}. {advice}".strip()


def _state(pool: Pool, route: Route, now: float) -> str:
    facts = ["on a server"]
    if route.settings.is_local:
        resident = next((one for one in pool.budget.residents if one.name == f"models.{route.key}"), None)
        facts = ["not loaded"]
        if resident and resident.child.pid:
            facts = [f"loaded, {size(resident.process_bytes)}" if resident.is_loaded else "loading"]
    else:
        with suppress(ModelError):  # its key is missing, which a reply will say
            facts += route.model.capabilities()
    if counted := [usage for usage in route.usage if usage.cached is not None and usage.prompt]:
        share = sum(usage.cached or 0 for usage in counted) / sum(usage.prompt for usage in counted)
        facts.append(f"cache hits {share:.0%} of prompt tokens (last {len(counted)} replies)")
    if speed := route.reading_speed.value:
        facts.append(f"reads {speed:,.0f} tokens a second")
    if route.settings.is_paid and (cost := reply_cost([route])):
        facts.append(f"a reply takes {cost}")
    for priority, label in ((Priority.REPLY, "answering or waiting"), (Priority.BACKGROUND, "in the background")):
        if count := route.gate.count(priority):
            facts.append(f"{count} {label}{' on this machine' * route.settings.is_local}")
    if route.failure:
        facts.append(f"failed {duration(now - route.failure[0])} ago: {route.failure[1]}")
    return "; ".join(facts)
