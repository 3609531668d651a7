"""Looking into an agent: its thoughts, its sense of self, and the goals that it keeps."""

import difflib
from collections.abc import Sequence
from datetime import datetime, tzinfo

from commands.framework.declare import AGENT, ANY_AGENT, Context, Option, Reply, command
from commands.memory.quoting import moderates, own_zone, quote, scope_here, showable
from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.profiles import linked_ids
from engine.chat.rights import Rank
from engine.chat.threads import get_thread
from engine.context.dates import short_day
from engine.memory.layers.agent_state import (
    AgentStateEntry,
    Details,
    Goal,
    State,
    add_agent_state,
    goals,
    has_spoken_since,
    read_state,
    roll_back_self,
    selves,
)
from engine.memory.layers.derived import origin_ids
from engine.memory.memories import Kind, all_exist, fetch
from engine.memory.scope import Scope

_SHOWN = 8
_ERRANDS = {"follow_up": "Follow up with {}", "check_in": "Ask {} about a goal", "look_up": "Look up for {}"}


def on(time: float | None, zone: tzinfo) -> str:
    return short_day(datetime.fromtimestamp(time or 0, zone))


def difference(old: str, new: str) -> str:
    before, after, parts = old.split(), new.split(), []
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        gone, come = " ".join(before[start:end]), " ".join(after[new_start:new_end])
        parts += [gone] if change == "equal" else [f"~~{gone}~~"] * bool(gone) + [f"**{come}**"] * bool(come)
    return " ".join(parts)


@command("thoughts", AGENT, rank=Rank.MODERATOR, confidential=True)
async def thoughts(context: Context, agent: Agent) -> Reply:
    """Show an agent's latest private thoughts and its views of others, from the places that you moderate. On
    Matrix, send this in a DM."""
    db, scope = context.engine.db, await scope_here(context, agent)
    lines = []
    headings: dict[Kind, str] = {"thought": "thought", "view": "sees the others like this"}
    for kind, heading in headings.items():
        found = await read_state(db, scope, kind, _SHOWN * 5)
        shown = (await showable(context, [one.memory for one in found]))[:_SHOWN]
        others = {one.memory.id: context.engine.roster.get(one.details.other_id) for one in found}
        named = [memory._replace(speaker=other.name) if (other := others[memory.id]) else memory for memory in shown]
        lines += [f"{agent.name} {heading}:", *await quote(context, named[::-1], links=False)] if shown else []
    return Reply("\n".join(lines) or f"{agent.name} has had no thought that can be shown here.")


async def _now(context: Context, agent: Agent) -> Reply:
    db, scope, zone = context.engine.db, await scope_here(context, agent), await own_zone(context)
    if not (found := await selves(db, scope)):
        return Reply(f"{agent.name} is just as written. Reflection adds to that, from the conversations here.")
    lines = [f"{agent.name}'s written character stays as it is. On top of it:"]
    for one in found[:_SHOWN]:
        place = (await get_thread(db, one.memory.thread_id)).place
        lines.append(f"- m{one.memory.id} ({on(one.memory.time, zone)}, {place.name}) {one.memory.text}")
    behind = await fetch(db, scope, (await origin_ids(db, [found[0].memory.id])).get(found[0].memory.id, ()))
    notes = sorted(memory for memory in behind.values() if memory.kind == "conversation")
    return Reply("\n".join([*lines, f"m{found[0].memory.id} comes from:", *await quote(context, notes)]))


def _chosen(versions: Sequence[AgentStateEntry], version: str, prefix: str) -> int:
    ids = [f"m{one.memory.id}" for one in versions]
    if (wanted := f"m{version.lower().removeprefix('m')}") not in ids:
        raise CoterieError(f"There is no version {version} here. {prefix}self AGENT history lists them.")
    return ids.index(wanted)


@command(
    "self",
    AGENT,
    Option("action", "word", required=False, choices=("history", "diff", "rollback")),
    Option("version", "word", required=False, max_length=20),
)
async def self_(context: Context, agent: Agent, action: str = "", version: str = "") -> Reply:
    """Show how an agent has come to see itself, and from what. history lists this channel's versions, and diff
    shows what one changed. A moderator can rollback to a version, or by one."""
    db, zone = context.engine.db, await own_zone(context)
    versions = (
        await read_state(db, await scope_here(context, agent), "self", thread_id=context.thread.id) if action else []
    )
    if not versions:
        return await _now(context, agent)
    if action == "history":
        rows = [(one.memory, ", undone" * bool(one.details.state)) for one in versions[:_SHOWN]]
        return Reply("\n".join(f"- m{one.id} ({on(one.time, zone)}{mark}) {one.text}" for one, mark in reversed(rows)))
    standing = [number for number, one in enumerate(versions) if not one.details.state]
    if action == "diff":
        number = _chosen(versions, version, context.prefix) if version else next(iter(standing), 0)
        before = "".join(one.memory.text for one in [versions[place] for place in standing if place > number][:1])
        return Reply(f"m{versions[number].memory.id}: {difference(before, versions[number].memory.text)}")
    context.rights.require(Rank.MODERATOR, "roll an agent back")
    number = _chosen(versions, version, context.prefix) if version else next(iter(standing[1:]), len(versions))
    async with db.transaction() as tx:
        await roll_back_self(tx, versions, number)
    text = "".join(one.memory.text for one in versions[number : number + 1])
    return Reply(f"Here, {agent.name} is back to {f'this: {text}' if text else 'the written character.'}")


def goal_line(context: Context, goal: Goal, zone: tzinfo) -> str:
    stated, agent = goal.stated.memory, context.engine.roster.get(goal.stated.owner_id)
    last = "".join(
        f" {step.details.state.capitalize()} on {on(step.memory.time, zone)}: {step.memory.text}"
        for step in goal.steps[-1:]
    )
    who = agent.name if agent else stated.speaker
    return " ".join(f"- m{stated.id} ({on(stated.time, zone)}) {who}: {stated.text}{last}".split())


async def action_line(context: Context, action: AgentStateEntry, zone: tzinfo) -> str:
    memory, details = action.memory, action.details
    if details.task == "tool":
        return f"- m{memory.id} ({on(memory.time, zone)}) For {memory.speaker}: {details.outcome or memory.text}"
    outcome = (
        f"{details.outcome} ({on(details.ended, zone)})" if details.outcome else f"Planned for {on(details.due, zone)}."
    )
    if details.state == "done" and details.task != "look_up":
        answered = await has_spoken_since(context.engine.db, memory.thread_id, memory.person_id, details.ended or 0)
        outcome += " They have written since." if answered else " No answer yet."
    return " ".join(
        f'- m{memory.id} {_ERRANDS[details.task or ""].format(memory.speaker)}: "{memory.text}" {outcome}'.split()
    )


async def actions(context: Context, scope: Scope, **filters: object) -> list[AgentStateEntry]:
    """Return the latest matching actions that may be shown to the person, newest first."""
    found = await read_state(context.engine.db, scope, "action", _SHOWN, **filters)
    shown = await showable(context, [one.memory for one in found])
    return [one for one in found if one.memory in shown]


async def _add_steps(context: Context, goal: Goal, state: State, text: str, thread_ids: Sequence[int]) -> None:
    """Record a step in each of these threads, if the person may change the goal."""
    engine, stated = context.engine, goal.stated.memory
    if stated.person_id not in await linked_ids(engine.db, context.person.id) and not await moderates(context, stated):
        raise CoterieError("Only whoever has that goal, or a moderator of its channel, may close or reopen it.")
    async with engine.db.transaction() as tx:
        if not await all_exist(tx, [stated.id]):
            raise CoterieError("That goal has been forgotten meanwhile.")
        for thread_id in thread_ids:
            await add_agent_state(
                tx, engine.jobs, "step", text, [stated.id], thread_id, engine.lines.clock(),
                owner_id=goal.stated.owner_id, about=stated if stated.person_id else None,
                details=Details(state, goal_id=stated.id),
            )  # fmt: skip


async def _close(context: Context, goal: Goal | None, state: State) -> Reply:
    if not goal or goal.ending:
        raise CoterieError(f"Give the id of an open goal, as {context.prefix}goals lists them.")
    await _add_steps(context, goal, state, "Closed on request.", [goal.stated.memory.thread_id])
    return Reply("That goal is closed.")


async def _reopen(context: Context, goal: Goal | None) -> Reply:
    if not goal or not goal.ending:
        raise CoterieError(f"Give the id of a closed goal, as {context.prefix}goals lists them.")
    # Only where it was closed: a channel must not learn that a goal was given up in a DM.
    closed_in = [step.memory.thread_id for step in goal.closings]
    await _add_steps(context, goal, "reopened", "Open again on request.", closed_in)
    return Reply("That goal is open again.")


@command(
    "goals",
    ANY_AGENT,
    Option("action", "word", required=False, choices=("done", "drop", "reopen")),
    Option("id", "word", required=False, max_length=20),
)
async def goals_(context: Context, agent: Agent | None = None, action: str = "", id: str = "") -> Reply:
    """List people's goals, the agents' own, and what the agents mean to do or have done about them. done or drop closes
    one of yours by its id, and reopen opens one that was closed by mistake."""
    db, scope, zone = context.engine.db, await scope_here(context, agent), await own_zone(context)
    if action:
        number = id.lower().removeprefix("m")
        chosen = next((one for one in await goals(db, scope, id=number) if str(one.stated.memory.id) == number), None)
        if action == "reopen":
            return await _reopen(context, chosen)
        return await _close(context, chosen, "reached" if action == "done" else "given up")
    known = await goals(db, scope, authors=await linked_ids(db, context.person.id))
    for has_author in (True, False):  # one's own first, and the agents' last
        known += [goal for goal in await goals(db, scope, has_author=has_author) if goal not in known]
    # The last to be closed come first, so that the id of one that was closed by mistake is among the few shown.
    closed = sorted((goal for goal in known if goal.ending), key=lambda goal: -goal.steps[-1].memory.id)
    groups = {
        "Open goals:": [goal_line(context, goal, zone) for goal in known if not goal.ending][: _SHOWN * 2],
        "Closed:": [goal_line(context, goal, zone) for goal in closed[: _SHOWN // 2]],
        "Actions:": [
            await action_line(context, one, zone) for one in await actions(context, scope, except_task="tool")
        ],
    }
    lines = [line for heading, rows in groups.items() if rows for line in (heading, *rows)]
    return Reply("\n".join(lines) or "No goal is known here. Reflection notes those that people state.")
