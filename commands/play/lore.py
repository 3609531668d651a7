"""Listing, editing and importing the lore of a channel or of an agent."""

import asyncio
import re

from commands.framework.declare import ANY_AGENT, Confirmation, Context, Option, Reply, command
from commands.framework.files import take_file
from config.errors import CoterieError, counted, listed
from config.text import decode
from engine.chat.agents import Agent
from engine.chat.card_files import read_card
from engine.chat.cards import MAX_PERSONA_CHARACTERS, Lorebook, LoreEntry
from engine.chat.lore_rules import Rules, rules_of, unhonoured_in_book
from engine.chat.lorebooks import parse_world_info
from engine.chat.rights import Rank
from engine.chat.signatures import is_picture
from engine.services.roleplay import change_lore, lorebook

HEADING = "Role-play"
ORDER = 45

_PAGE = 25
_ALWAYS = "always"
_KEYS_AND_TEXT = re.compile(r"(?s)((?:\s*+(?:/(?:\\.|[^/\\]){1,500}+/\w*+)?+[^,:：]*+,?+){1,100}+)[:：]\s*+(.+)")
"""The keys end at the first colon that is not inside a /pattern/."""
_NUMBER = Option("number", "word", max_length=10)
_ENTRY = Option("entry", "text", max_length=MAX_PERSONA_CHARACTERS)


def _index(number: str, count: int, what: str = "entry") -> int:
    if not (number.isascii() and number.isdecimal() and 0 < int(number) <= count):
        raise CoterieError(f"There is no {what} {number}." + f" Give a number from 1 to {count}." * bool(count))
    return int(number) - 1


def _typed(text: str) -> dict[str, object]:
    """Return the fields of an entry that is typed as "KEY, KEY: TEXT"."""
    found = _KEYS_AND_TEXT.match(text)
    if not found or not (keys := LoreEntry.model_validate({"keys": found[1]}).keys):
        raise CoterieError(f'Write the ENTRY as "KEY, KEY: TEXT", or as "{_ALWAYS}: TEXT". Nothing was changed.')
    is_constant = found[1].strip().lower() == _ALWAYS
    return {"keys": [] if is_constant else keys, "content": found[2].strip(), "constant": is_constant}


def _keys(entry: LoreEntry) -> str:
    return ("(off) " * (not entry.enabled)) + (_ALWAYS if entry.constant else ", ".join(entry.keys) or "no keys")


@command("lore list", ANY_AGENT, Option("page", "word", required=False, max_length=10), rank=Rank.MODERATOR)
async def list_(context: Context, agent: Agent | None = None, page: str = "1") -> Reply:
    """List this channel's lore, or an agent's. An entry is put in the prompt when one of its keys comes up."""
    book = await lorebook(context.engine, context.personal_viewer, agent)
    if not (book and book.entries):
        return Reply(f"There is no lore. {context.prefix}lore add or {context.prefix}lore import gives some.")
    start = _index(page, pages := -(-len(book.entries) // _PAGE), "page") * _PAGE
    rows = enumerate(book.entries[start : start + _PAGE], start + 1)
    lines = [f"- {number}. {' '.join(f'{_keys(one)[:60]}: {one.content[:80]}'.split())}" for number, one in rows]
    return Reply("\n".join([*lines, *[f"Page {page} of {pages}."] * (pages > 1)]))


@command("lore show", ANY_AGENT, _NUMBER, rank=Rank.MODERATOR)
async def show(context: Context, number: str, agent: Agent | None = None) -> Reply:
    """Show one entry in full, with its settings."""
    entries = (await lorebook(context.engine, context.personal_viewer, agent) or Lorebook()).entries
    entry = entries[_index(number, len(entries))]
    own = {name: value for name, value in rules_of(entry) if value != Rules.model_fields[name].default}
    settings = [f"{name} {getattr(value, 'name', value)}".replace("_", " ").lower() for name, value in own.items()]
    settings += [f"secondary keys {', '.join(entry.secondary_keys)}"] * bool(entry.secondary_keys)
    return Reply("\n".join([f"{_keys(entry)}: {entry.content}", *[f"({'; '.join(settings)})"] * bool(settings)]))


@command("lore add", ANY_AGENT, _ENTRY, rank=Rank.MODERATOR)
async def add(context: Context, entry: str, agent: Agent | None = None) -> Reply:
    """Add an entry, as in "bridge, toll: A troll keeps the old bridge". With "always:" it is in every prompt."""
    new = LoreEntry.model_validate(_typed(entry))
    book = await change_lore(context.engine, context.viewer, agent, lambda entries: [*entries, new])
    return Reply(f"That is entry {len(book.entries)}.")


@command("lore edit", ANY_AGENT, _NUMBER, _ENTRY, rank=Rank.MODERATOR)
async def edit(context: Context, number: str, entry: str, agent: Agent | None = None) -> Reply:
    """Give an entry other keys and another text, or switch it with "on" or "off". Its other settings stay."""
    fields = {"enabled": entry.lower() == "on"} if entry.lower() in ("on", "off") else _typed(entry)

    def change(entries: list[LoreEntry]) -> list[LoreEntry]:
        index = _index(number, len(entries))
        entries[index] = entries[index].model_copy(update=fields)
        return entries

    await change_lore(context.engine, context.viewer, agent, change)
    return Reply(f"Entry {number} is changed.")


@command("lore remove", ANY_AGENT, _NUMBER, rank=Rank.MODERATOR)
async def remove(context: Context, number: str, agent: Agent | None = None) -> Reply | Confirmation:
    """Remove an entry, or with "all", every one."""

    async def proceed(now: Context) -> Reply:
        await change_lore(now.engine, now.viewer, agent and now.engine.roster.get(agent.id), without)
        return Reply("The lore is removed." if is_all else f"Entry {number} is removed, and later ones have moved up.")

    def without(entries: list[LoreEntry]) -> list[LoreEntry]:
        del entries[slice(None) if is_all else _index(number, len(entries))]
        return entries

    if is_all := number.lower() == "all":
        count = len((await lorebook(context.engine, context.viewer, agent) or Lorebook()).entries)
        return Confirmation(f"Remove {counted(count, 'entry')} for good?", proceed)
    return await proceed(context)


@command(
    "lore import",
    ANY_AGENT,
    Option("file", "path", required=False),
    rank=Rank.MODERATOR,
    upload="A World Info file, or a card that has a lorebook",
    slow="Reading the lorebook…",
)
async def import_(context: Context, agent: Agent | None = None, file: str = "") -> Reply:
    """Add the entries of a SillyTavern World Info file, or of a card. FILE is a path at the terminal; elsewhere leave
    it out, and reply to an upload or caption it."""
    engine, before = context.engine, await lorebook(context.engine, context.viewer, agent)
    upload = await take_file(context, file)
    text = (
        (await read_card(upload.name, upload.data))[0].whole()
        if is_picture(upload.data)
        else decode(upload.data, upload.name)
    )
    book = await asyncio.to_thread(parse_world_info, text)
    known = {(*one.keys, one.content) for one in (before.entries if before else ())}
    new = [one for one in book.entries if (*one.keys, one.content) not in known]
    await change_lore(engine, context.viewer, agent, lambda entries: [*entries, *new], book)
    is_local = any(
        engine.pool.settings[one.model].is_local for one in ([agent] if agent else engine.roster.cast(context.thread))
    )
    unused = unhonoured_in_book(book, is_local=is_local)
    text = f"Added {counted(len(new), 'entry')}" + f"; {len(book.entries) - len(new)} were there already" * (
        len(new) < len(book.entries)
    )
    return Reply(f"{text}." + (f" Not honoured: {listed(unused, 'and')}." if unused else ""))
