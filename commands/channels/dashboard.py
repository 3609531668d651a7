"""Logging in to the dashboard."""

from commands.framework.declare import Context, Option, Reply, command
from config.errors import CoterieError
from engine.chat import terminal
from engine.chat.gateway import KnowsMembers
from engine.chat.logins import LINK_SECONDS
from engine.services.logins import new_link, require_dashboard

HEADING = "Memory"
ORDER = 54


@command("web", Option("action", "word", required=False, choices=("logout",)), personal=True)
async def web(context: Context, action: str = "") -> Reply:
    """Get a one-time link to the dashboard, where you can see and correct what is remembered. logout ends your sessions
    in every browser."""
    engine, author = context.engine, context.incoming.author
    if action:
        await engine.logins.revoke(person_id=context.person.id)
        return Reply("You are logged out of the dashboard everywhere.")
    require_dashboard(engine)
    if context.thread.place.gateway == terminal.TERMINAL:
        dm = terminal.dm(author.name)
    elif isinstance(context.gateway, KnowsMembers):
        dm = await context.dm("The dashboard needs a DM with you, and none could be opened.")
    else:
        raise CoterieError("Ask for a link on Discord, on Matrix or at the terminal.")
    link = await new_link(engine, author, dm)
    return Reply(f"This link logs you in once, within {LINK_SECONDS // 60} minutes. Do not pass it on.\n{link}")
