"""Help and usage."""

import re
import sys

from commands.framework.declare import Command, Context, Option, Reply, command
from commands.framework.parsing import find_command
from engine.chat.rights import Rank
from engine.models.usage import reply_cost

HEADING = "General"
ORDER = 10


@command("help", Option("topic", "text", required=False))
async def help_(context: Context, topic: str = "") -> Reply:
    """List the commands that you can use, or explain a group of them, or one. "all" gives a line for each."""
    topic = topic.lower().lstrip("/" + context.prefix)
    usable = [entry for entry in context.commands if entry.open_to(context.rights)]
    groups: dict[str, list[Command]] = {}
    for entry in usable:
        groups.setdefault(sys.modules[entry.handler.__module__].HEADING, []).append(entry)
    if not topic:
        names = {
            group: dict.fromkeys(context.prefix + one.name.split()[0] for one in own) for group, own in groups.items()
        }
        opening = "Call an agent with @Name, or use @all, @others or @any."
        closing = f"{context.prefix}help GROUP or {context.prefix}help COMMAND says more."
        return Reply("\n".join([opening, *(f"- {group}: {' '.join(own)}" for group, own in names.items()), closing]))
    by_name = {re.sub(r"^the |\W", "", group.lower()): own for group, own in groups.items()} | {"all": usable}
    is_command = any(topic in (name.split()[0] for name in entry.names) for entry in context.commands)
    if not is_command and (group := by_name.get(re.sub(r"^the |\W", "", topic))):
        return Reply("\n".join(f"{entry.usage(context.prefix)} - {entry.summary}" for entry in group))
    chosen = [entry for entry in usable if entry.name.startswith(f"{topic} ")]
    if not chosen:
        entry, _ = find_command(context, topic)
        context.rights.require(entry.rank, f"use {context.prefix}{entry.name}", beyond_thread=entry.beyond_thread)
        chosen = [entry]
    return Reply("\n".join(f"{entry.usage(context.prefix)} - {entry.help}" for entry in chosen))


@command("usage", personal=True)
async def usage(context: Context) -> Reply:
    """Show today's use of paid models, and what a reply costs. The operator also sees the whole installation's."""
    meter = context.engine.meter
    if not any(model.is_paid for model in meter.pool.settings.values()):
        return Reply("No paid model is in use, so no token cap applies.")
    allowances = await meter.allowances(context.thread)
    lines = [
        f"{allowance.whose}: {allowance.used:,} "
        + (
            f"of {allowance.cap:,} tokens ({allowance.used / allowance.cap:.0%})."
            if allowance.cap
            else "tokens, no cap."
        )
        for allowance in (allowances if context.rights.allows(Rank.OPERATOR) else allowances[:1])
    ]
    lines.append(f"The count resets at {meter.reset}.")
    costs = {key: reply_cost(routes) for key, routes in meter.pool.routes.items() if routes[0].settings.is_paid}
    return Reply("\n".join([*lines, *(f"A reply from {key} takes {cost}." for key, cost in costs.items() if cost)]))
