"""Help and usage."""

from commands.framework.declare import Context, Option, Reply, command
from commands.framework.parsing import find_command
from engine.chat.rights import Rank
from engine.models.usage import reply_cost

HEADING = "General"
ORDER = 10


@command("help", Option("topic", "text", required=False))
async def help_(context: Context, topic: str = "") -> Reply:
    """List the commands that you can use, or explain one."""
    topic = topic.lower().lstrip("/" + context.prefix)
    usable = [entry for entry in context.commands if entry.open_to(context.rights)]
    if not topic:
        lines = [f"{entry.usage(context.prefix)} - {entry.summary}" for entry in usable]
        opening = "Call an agent with @Name, or use @all, @others or @any."
        return Reply("\n".join([opening, *lines, f"{context.prefix}help COMMAND says more."]))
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
