"""Playing a character, narrating, and directing the agents."""

import re
from typing import get_args

from commands.agents.manage import split_name
from commands.framework.declare import Context, Option, Reply, command
from config.errors import CoterieError, nearest
from engine.chat.personas import NARRATOR, Persona
from engine.chat.rights import Rank
from engine.chat.threads import Length, set_channel
from engine.services import roleplay

HEADING = "Role-play"
ORDER = 44

_CLEAR = "clear", "off"
_LONGEST_NAME = 40


@command("persona", Option("character", "text", required=False), announced=True)
async def persona(context: Context, character: str = "") -> Reply:
    """Play a character in this role-play channel, as in "Thorn: a scarred half-elf ranger". Agents see that name and
    description in place of yours. With no text it is shown, and "clear" removes it."""
    engine, viewer, player = context.engine, context.viewer, context.person.name
    if not character:
        own = await roleplay.own_persona(engine, viewer)
        return Reply(f"{player} plays {': '.join(filter(None, own))}" if own else f"{player} has no persona here.")
    if character.lower() in _CLEAR:
        await roleplay.choose_persona(engine, viewer, None)
        return Reply(f"{player} has no persona here now.")
    name, *description = re.split(r"[:：\n]", character, maxsplit=1)
    if not description and all(parts := split_name(character)):
        name, *description = parts
    if not 0 < len(name := name.strip(' "“”')) <= _LONGEST_NAME:
        raise CoterieError(f'Begin with a NAME of up to {_LONGEST_NAME} characters, as in "Thorn: a half-elf ranger".')
    chosen = await roleplay.choose_persona(engine, viewer, Persona(name, "".join(description).strip()))
    return Reply(f"{player} now plays {chosen and chosen.name}.")


@command("narrate", Option("text", "text"), rank=Rank.MODERATOR, announced=True)
async def narrate(context: Context, text: str) -> Reply:
    """Tell what happens in the story, as nobody's character. The agents see it, and react when they next speak."""
    await roleplay.narrate(context.engine, context.viewer, text)
    return Reply(f"{NARRATOR}: {text}")


async def _set(context: Context, **changes: str) -> None:
    async with context.engine.db.transaction() as tx:
        await set_channel(tx, context.thread, **changes)


@command("note", Option("text", "text", required=False, max_length=1000), rank=Rank.MODERATOR)
async def note(context: Context, text: str = "") -> Reply:
    """Set an author's note, which stays near the end of every prompt here and so steers more strongly than the scene.
    With no text it is shown, and "clear" removes it."""
    if not text:
        own = context.thread.channel.note
        return Reply(f"The author's note: {own}" if own else "No author's note is set.")
    await _set(context, note=(text := "" if text.lower() in _CLEAR else text))
    return Reply("The author's note is set." if text else "The author's note is cleared.")


@command(
    "style",
    Option("length", "word", required=False, choices=(*filter(None, get_args(Length)), "any"), marker="length:"),
    Option("text", "text", required=False, max_length=500),
    rank=Rank.MODERATOR,
)
async def style(context: Context, length: str = "", text: str = "") -> Reply:
    """Set how long replies are here, and how they are written, as in "length:long third person, past tense". With
    nothing, both are shown, and "clear" removes them."""
    if (typed := re.match(r"(\w+):", text)) and nearest(typed[1], ["length"]):
        raise CoterieError(f"There is no option {typed[1]}. Did you mean length? Nothing was changed.")
    if not length and text.lower() in get_args(Length):
        length, text = text.lower(), ""
    channel = context.thread.channel
    length, text = ("any", "") if text.lower() in _CLEAR else (length or channel.length or "any", text or channel.style)
    await _set(context, length="" if length == "any" else length, style=text)
    return Reply(f"Length: {length}. Style: {text or 'none'}")
