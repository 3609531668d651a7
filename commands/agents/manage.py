"""Making, showing, changing and deleting agents."""

import re
import textwrap

from commands.framework.declare import AGENT, Answer, Confirmation, Context, Form, Option, Reply, command
from commands.framework.files import take_file
from commands.framework.parsing import take_agent, take_word
from commands.models.pool import configured_name
from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.card_files import read_avatar
from engine.chat.cards import MAX_PERSONA_CHARACTERS
from engine.chat.rights import Rank
from engine.context.drafting import draft_name, draft_persona
from engine.models.request import ModelError
from engine.services.agents import delete_agent, invite_agent

HEADING = "Characters"
ORDER = 100

_FIELDS = ("name", "persona", "greeting", "talkativeness", "model", "think")
_SHOWN_CHARACTERS = 500
_NOT_NAMES = ("a", "an", "the", "my", "our", "some", "someone", "somebody", "you")


def split_name(line: str) -> tuple[str, str]:
    """Split "Borin: a smith" or "Borin a smith" into a name and a description. Of "a smith", the name is ""."""
    found = (
        re.match(r'["“]([^"”]+)["”][\s,:-]*(.*)', line)
        or re.match(r"((?:\S+ ){0,2}\S+?)(?::| -|：)\s*(.+)", line)
        or re.match(r"((?:\S+ ){0,2}?\S+?),?(?: is)? ((?:an?|the) .+)", line)
        or re.match(r"([^\W\d_a-z]\S*), (.+)", line)
    )
    if found and (line[0] in '"“' or found[1].split()[0].lower() not in _NOT_NAMES):
        name = found[1]
        if name.istitle() or " " not in name or line[len(name) : len(name) + 1] in ":：" or line[0] in '"“':
            return name[0].upper() + name[1:], found[2]
    return "", line


@command(
    "agent create",
    Option("description", "text", max_length=500),
    rank=Rank.MODERATOR,
    beyond_thread=True,
    slow="Drafting the character…",
)
async def create(context: Context, description: str) -> Reply:
    """Make an agent for this server from one line, such as "Borin: a grumpy dwarf smith". The model drafts the
    character, and the name too if you give none."""
    engine, thread, model = context.engine, context.thread, context.engine.roster.default_model
    name, description = split_name(" ".join(description.split()))
    if not description:
        raise CoterieError(f"Add a line about who {name} is.")
    try:
        name = engine.roster.free_name(name or await draft_name(engine.meter, model, thread, description), thread.place)
    except CoterieError as error:
        raise CoterieError(f"{error} Name it yourself: {context.prefix}agent create NAME: {description}") from None
    try:
        persona, note = await draft_persona(engine.meter, model, thread, name, description), ""
    except ModelError as error:
        persona, note = f"You are {name}, {description}", f"\nThat is your line as it was. {error}"
    made_by = None if context.person.operator else context.person.id
    agent = await engine.roster.make(thread, made_by, {"name": name, "persona": persona}, None, None)
    await invite_agent(engine, context.viewer, agent)
    return Reply(f"{name} has joined, and can be summoned anywhere on this server.\n{persona}{note}")


def _fields(agent: Agent) -> dict[str, str]:
    return {field: str(getattr(agent, field)) for field in _FIELDS}


@command("agent show", AGENT)
async def show(context: Context, agent: Agent) -> Reply:
    """Show an agent's settings and the opening of its character. Whoever may edit it sees the rest there."""
    fields = _fields(agent) | {"persona": textwrap.shorten(agent.persona[:2000], _SHOWN_CHARACTERS, placeholder=" …")}
    rows = [f"- {field}: {value}" for field, value in fields.items() if value and field not in ("name", "greeting")]
    if agent.card and agent.card.character_book:
        rows.append(f"- lorebook: {len(agent.card.character_book.entries)} entries")
    return Reply("\n".join([f"{agent.name}, {'made on this server' if agent.made_in else 'from coterie.toml'}", *rows]))


@command(
    "agent edit",
    AGENT,
    Option("field", "word", required=False, choices=(*_FIELDS, "avatar")),
    Option("value", "text", required=False, max_length=MAX_PERSONA_CHARACTERS),
    rank=Rank.MODERATOR,
    upload="A picture, for the avatar",
    beyond_thread=True,
)
async def edit(context: Context, agent: Agent, field: str = "", value: str = "") -> Answer:
    """Change an agent, at once and for good. The value "reset" goes back to coterie.toml or the default. Only the
    operator changes a model, or an agent of coterie.toml."""
    roster = context.engine.roster
    context.rights.require_editor(agent)
    if field == "avatar":
        await roster.set_avatar(agent, await read_avatar((await take_file(context, take_word(value)[0])).data))
    elif not value:
        return Form(
            agent.name, _fields(agent), ("persona", "greeting"), "agent edit", {"agent": agent.name}, context.prefix
        )
    else:
        await roster.edit(agent, {field: _checked(context, agent, field, value)})
    return Reply(f"{agent.name}'s {field} is changed.")


def _checked(context: Context, agent: Agent, field: str, value: str) -> str | float | None:
    roster, models = context.engine.roster, context.engine.pool.settings
    if field == "model":
        context.rights.require(Rank.OPERATOR, "choose a model")
    if value.lower() == "reset":
        if agent.made_in and field in ("name", "persona"):
            raise CoterieError(f"{agent.name} was made in chat, so there is no other {field} to go back to.")
        if field == "name":
            roster.free_name(roster.written_name(agent), context.thread.place, agent)
        return None
    if field == "name":
        return roster.free_name(value.strip('"“”'), context.thread.place, agent)
    if field == "model":
        return configured_name(value, "model", models)
    if field == "think":
        if value.lower() not in ("off", "auto", "always"):
            raise CoterieError("Think is off, auto or always.")
        return value.lower()
    if field == "talkativeness":
        if not re.fullmatch(r"0|1(?:[.,]0+)?|0?[.,][0-9]+", value):
            raise CoterieError("Talkativeness is a number from 0 (never joins in unasked) to 1 (always does).")
        return float(value.replace(",", "."))
    return value


@command("agent delete", AGENT, rank=Rank.MODERATOR, beyond_thread=True)
async def delete(context: Context, agent: Agent) -> Confirmation:
    """Delete an agent with its briefings and its inner life, after asking. What it said stays."""
    context.rights.require_editor(agent)

    async def proceed(now: Context) -> Reply:
        await delete_agent(now.engine, now.viewer, agent)
        return Reply(f"{agent.name} is deleted.")

    return Confirmation(f"Delete {agent.name} from every channel, with all edits and briefings?", proceed)


@command("agent restore", Option("name", "text", max_length=50), rank=Rank.OPERATOR)
async def restore(context: Context, name: str) -> Reply:
    """Bring back a deleted agent that is still in coterie.toml."""
    roster = context.engine.roster
    if not roster.deleted:
        raise CoterieError("No agent of coterie.toml is deleted.")
    agent, _ = take_agent(name, roster.deleted)
    roster.free_name(agent.name, context.thread.place, agent)
    await roster.restore(agent)
    return Reply(f"{agent.name} is back.")
