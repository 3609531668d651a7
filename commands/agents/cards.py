"""Importing and exporting character cards."""

import re

from commands.framework.declare import AGENT, Context, Option, Reply, command
from commands.framework.files import give_file, take_file
from commands.framework.parsing import take_word
from config.errors import CoterieError, listed
from engine.chat.agents import Agent
from engine.chat.card_files import card_png, read_card
from engine.chat.cards import card_json, card_of
from engine.chat.lore_rules import unhonoured_in_card
from engine.chat.rights import Rank
from engine.models.counting import estimate
from engine.services.agents import invite_agent

HEADING = "Characters"
ORDER = 101


@command(
    "agent import",
    Option("file", "path", required=False),
    Option("name", "text", required=False, max_length=100),
    rank=Rank.MODERATOR,
    beyond_thread=True,
    upload="A character card, as PNG or JSON",
    slow="Reading the card…",
)
async def import_(context: Context, file: str = "", name: str = "") -> Reply:
    """Make an agent from a character card, version 1 to 3, as JSON or PNG. FILE is a path at the terminal; elsewhere
    leave it out, and reply to an upload or caption it. NAME replaces the card's."""
    roster = context.engine.roster
    upload = await take_file(context, file)
    card, avatar = await read_card(upload.name, upload.data)
    name = name.strip('"“”') or card.name.strip()
    try:
        if not name:
            raise CoterieError("That card's name is missing.")
        name = roster.free_name(name, context.thread.place)
    except CoterieError as error:
        again = " ".join(filter(None, [f"{context.prefix}agent import", file and f'"{file}"', "NAME"]))
        raise CoterieError(f"{error} Nothing was imported. Give it one: {again}") from None
    fields = {"name": name, "persona": card.persona, "greeting": card.first_mes, "talkativeness": card.talkativeness}
    agent = await roster.make(
        context.thread, None if context.person.operator else context.person.id, fields, card, avatar
    )
    await invite_agent(context.engine, context.viewer, agent, agent.greeting)
    text = f"{name} is imported, and can be summoned anywhere on this server."
    if estimate(agent.persona) > (window := context.engine.pool.settings[agent.model].context_tokens) / 2:
        text += f" The character takes much of the model's {window:,} tokens, which leaves little for the conversation."
    if unused := unhonoured_in_card(card, is_local=context.engine.pool.settings[agent.model].is_local):
        text += f" Not honoured: {listed(unused, 'and')}."
    return Reply(text)


@command(
    "agent export",
    AGENT,
    Option("file", "text", required=False, max_length=500),
    rank=Rank.MODERATOR,
    beyond_thread=True,
    personal=True,
)
async def export(context: Context, agent: Agent, file: str = "") -> Reply:
    """Save an agent as a character card, without its memories. FILE ends in .png or .json; by default it is a PNG if
    the agent has an avatar."""
    context.rights.require_editor(agent)
    avatar = await context.engine.roster.avatar(agent)
    file = take_word(file)[0] if file[:1] in ("'", '"', "“") else file
    if file.lower() in ("", "png", "json"):
        file = re.sub(r"[^\w-]+", "_", agent.name) + "." + (file.lower() or ("png" if avatar else "json"))
    if not file.lower().endswith((".png", ".json")):
        raise CoterieError("The file's name must end in .png or .json.")
    card = card_of(agent.card, agent.name, agent.persona, agent.greeting, agent.talkativeness)
    data = await card_png(card, avatar) if file.lower().endswith(".png") else card_json(card).encode()
    return await give_file(context, file, data)
