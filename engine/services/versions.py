"""The versions of the last reply: listing them, and choosing one."""

from config.errors import CoterieError
from engine.chat.messages import (
    Message,
    get_message,
    round_messages,
)
from engine.forum.alternatives import Version, alternatives_of, chosen_number, set_alternatives, version_of
from engine.forum.rounds import Round, last_round
from engine.memory.memories import fetch
from engine.memory.scope import Scope
from engine.memory.visibility import Viewer
from engine.services.base import Engine, viewer_scope
from engine.storage.database import Transaction


class NoAlternative(CoterieError):
    """The last reply has only one version."""


async def _versions(
    tx: Transaction, engine: Engine, viewer: Viewer, scope: Scope
) -> tuple[Round, Message | None, dict[int, Version]]:
    """Return the round of the last retry, its line if it has one, and those of its alternatives that may be shown."""
    round_ = await last_round(tx, viewer.thread.id)
    if await engine.rounds.queued(tx, viewer.thread.id):
        raise CoterieError(
            f"An answer is still on its way. Wait for it, or {viewer.gateway.command_prefix}stop it first."
        )
    versions = await alternatives_of(tx, round_.id) if round_ else {}
    for number, version in [*versions.items()]:
        drawn_on = {id for role, id in version.sources if role != "inherited"}
        if len(await fetch(tx, scope, drawn_on)) < len(drawn_on):
            del versions[number]
    if not (round_ and versions):
        raise NoAlternative(f"The last reply has no other version. {viewer.gateway.command_prefix}retry writes one.")
    viewer.rights.require_own_turn(round_.person_id, "change")
    return round_, next(iter(await round_messages(tx, round_.id)), None), versions


async def versions_of_last(engine: Engine, viewer: Viewer) -> tuple[dict[int, str], int | None]:
    """Return the texts of the last reply's versions by number, and the number of the one that stands."""
    scope = await viewer_scope(engine, viewer)
    async with engine.db.transaction() as tx:
        _, line, versions = await _versions(tx, engine, viewer, scope)
    texts = {number: one.text for number, one in versions.items()}
    return (texts | {chosen_number(versions): line.text}, chosen_number(versions)) if line else (texts, None)


async def choose_version(engine: Engine, viewer: Viewer, number: int) -> None:
    """Put an alternative in the place of the last reply, in the chat and in memory."""
    scope = await viewer_scope(engine, viewer)
    async with engine.db.transaction() as tx:
        round_, line, versions = await _versions(tx, engine, viewer, scope)
        turn, standing = round_.turns[0], chosen_number(versions)
        if not ((chosen := versions.pop(number, None)) and (agent := engine.roster.get(turn.agent_id))):
            raise CoterieError(f"There is no other version with the number {number}.")
        if line:
            versions[standing] = await version_of(tx, line)
            await engine.lines.rewrite(tx, line, chosen.text, chosen.sources, chosen.footer)
        else:  # the retry was stopped, or failed
            await engine.lines.post(
                tx, viewer.thread.id, agent, chosen.text, answering=await get_message(tx, turn.message_id or 0),
                round_id=round_.id, sources=chosen.sources, footer=chosen.footer,
            )  # fmt: skip
        await set_alternatives(tx, round_.id, versions)
