"""Seeing and granting agents' tools, and rolling dice without one."""

from commands.agents.goals import action_line
from commands.framework.declare import ANY_AGENT, Context, Option, Reply, command
from commands.framework.formatting import at_most
from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.rights import Rank
from engine.services.goals import list_actions
from engine.services.memories import announce
from engine.tools.builtin.dice import roll_each
from engine.tools.tool import brief

HEADING = "Tools"
ORDER = 70

_LISTED = 30


async def _detailed(context: Context, agent: Agent) -> list[str]:
    toolbox, confirm = context.engine.tools.toolbox, context.engine.settings.tools.confirm
    own = [*(tool for tool in toolbox.fixed if toolbox.is_among(tool, agent.tools)), *await toolbox.served(agent.tools)]
    rows = [
        f"- {one.name}: {brief(one.description, 120)}" + " It asks first." * toolbox.is_among(one, confirm)
        for one in own
    ]
    lines = at_most(_LISTED, rows)
    if {"python", "run_python"} & {*agent.tools}:
        fault = await toolbox.python.full.fault()
        reach = f"Only a part of Python, with no files: {fault}." if fault else "It can read uploads and post files."
        lines.append(
            f"- run_python: Run Python. {reach}" + " It asks first." * bool({"python", "run_python"} & {*confirm})
        )
    servers = {grant.partition(".")[0] for grant in agent.tools}
    return lines + [server.fault for name, server in toolbox.servers.items() if name in servers and server.fault]


async def _change(context: Context, agent: Agent, name: str, *, granted: bool) -> Reply:
    context.rights.require(Rank.OPERATOR, "grant and revoke tools")
    if granted and (fault := context.engine.tools.toolbox.grant_fault(name)):
        raise CoterieError(fault)
    own, groups = list(agent.tools), context.engine.tools.toolbox.names
    if not granted:  # one tool out of a group leaves the rest of it
        own = [one for grant in own for one in (groups[grant] if name in groups.get(grant, ()) else [grant])]
    kept = [one for one in own if name not in (one, one.partition(".")[0]) and one not in groups.get(name, ())]
    if not granted and kept == own:
        raise CoterieError(f"{agent.name} has no grant called {name}, only: {', '.join(own) or 'none'}.")
    await context.engine.roster.edit(agent, {"tools": (kept := kept + [name] * granted)})
    return Reply(f"{agent.name} now has: {', '.join(kept) or 'no tools'}.")


@command(
    "tools",
    ANY_AGENT,
    Option("action", "word", required=False, choices=("log", "grant", "revoke")),
    Option("tool", "word", required=False, max_length=100),
    slow="Asking the servers for their tools.",
)
async def tools(context: Context, agent: Agent | None = None, action: str = "", tool: str = "") -> Reply:
    """List the cast's tools, or one agent's in detail. log shows the latest calls. The operator can grant or revoke
    one, as in "@Ada grant dice"."""
    if action == "log":
        calls, zone = await list_actions(context.engine, context.viewer, agent, task="tool"), await context.zone()
        lines = [action_line(call, zone) for call in reversed(calls)]
        return Reply("\n".join(lines) or "No tool has been used here.")
    if action and not (agent and tool):
        raise CoterieError(f"Name an agent and a tool, as in {context.prefix}tools @Ada {action} dice.")
    if agent and action:
        return await _change(context, agent, tool, granted=action == "grant")
    if agent:
        lines = await _detailed(context, agent)
        return Reply("\n".join([f"{agent.name} has:", *lines]) if lines else f"{agent.name} has no tools.")
    lines = [f"- {one.name}: {', '.join(one.tools) or 'none'}" for one in context.engine.roster.cast(context.thread)]
    return Reply("\n".join([*lines, f"{context.prefix}tools @NAME says what each does."]))


@command("roll", Option("dice", "text", required=False, max_length=100), announced=True)
async def roll_(context: Context, dice: str = "d20") -> Reply:
    """Roll dice, as in 2d6+3 or 4d6kh3."""
    text = f"{context.person.name} rolled {roll_each(dice)[1]}"
    await announce(context.engine, context.viewer, text)
    return Reply(text)
