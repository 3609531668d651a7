"""Giving the agents something to read, and seeing what they have."""

import asyncio
import re
from collections.abc import Sequence

from commands.framework.declare import ANY_AGENT, Confirmation, Context, Option, Reply, command
from commands.framework.files import attachments
from commands.framework.formatting import day
from config.errors import CoterieError, counted, listed, suggestion
from engine.chat.agents import Agent
from engine.chat.people import get_person
from engine.chat.rights import Rank
from engine.chat.threads import Place, get_thread
from engine.documents.folders import files_at
from engine.documents.locators import places_in
from engine.documents.store import Document
from engine.documents.uploads import IncomingFile
from engine.forum.attachments import incoming_file
from engine.services import documents
from engine.work.download import web_address

HEADING = "Documents"
ORDER = 60

_LISTED = 25
_SHOWN_CHARACTERS = 3500


async def given_files(context: Context, source: str) -> list[IncomingFile]:
    """Return the files at a web address or a terminal's path, or with no `source`, the attachments."""
    if not source:
        if files := await attachments(context):
            return [*map(incoming_file, files)]
        how = "a path or a web address" if context.gateway.on_host else "a web address, or upload a file with it"
        raise CoterieError(f"Give {context.prefix}read {how}.")
    if not context.gateway.on_host or re.match(r"(?i)<?https?:", source):
        return files_at([str(web_address(source))])
    return await asyncio.to_thread(files_at, [context.path(source.strip("\"'"))])


@command(
    "read",
    ANY_AGENT,
    Option("to", "word", required=False, max_length=300, marker="to:"),
    Option("channels", "channels", required=False),
    Option("source", "text", required=False),
    upload="A document, a picture or a recording",
)
async def read(
    context: Context, agent: Agent | None = None, to: str = "", channels: Sequence[Place] = (), source: str = ""
) -> Reply:
    """Have the agents read a web address or an upload, or at the terminal a file or a folder. Name an agent to give it
    to that one alone. A moderator can add #CHANNEL to make it that agent's secret there. The operator can aim it as
    with remember."""
    here = context.thread.place
    if to:
        context.rights.require(Rank.OPERATOR, "place knowledge elsewhere")
    if channels and not (agent and context.is_private and not to):
        how = "as a slash command" if context.prefix == "/" else "in a DM"
        raise CoterieError(f"A secret document needs an agent's name, and has to be sent {how}. Nothing was read.")
    files = await given_files(context, source)
    # Where the command is unseen, a name or an address that was meant for elsewhere stays so.
    if (channels or to) and context.incoming.unseen:
        here = await context.dm("The outcome is personal, and no DM could be opened. Ask again in one.")
    await documents.read(context.engine, context.viewer, files, here, agent, to or None, channels)
    # A slash command has to be answered. Anywhere else, the progress message speaks for it.
    if context.gateway.on_host or not context.incoming.unseen:
        return Reply()
    return Reply(f"Reading. The outcome follows {'here' if here == context.thread.place else 'in your DMs'}.")


def matching_documents(name: str, known: Sequence[Document]) -> list[Document]:
    """Return the documents that a text names: by id, by name, as a folder, or by a part of a name."""
    if not (wanted := name.strip("\"'“” ,").casefold()):
        return list(known) if len(known) == 1 else []
    for matches in (
        lambda one: wanted in (f"m{one.id}", one.name.casefold()),
        lambda one: one.name.casefold().startswith(wanted.rstrip("/") + "/"),
        lambda one: wanted in f"{one.name} {one.title}".casefold(),
    ):
        if found := [one for one in known if matches(one)]:
            return found
    return []


def _chosen(name: str, known: Sequence[Document], *, several: bool = False) -> list[Document]:
    if not (found := matching_documents(name, known)):
        fault = f"No document here is called {name[:60]}." if name else "Name a document."
        raise CoterieError(f"{fault} {suggestion(name, [one.name for one in known])}")
    if len(found) > 1 and not several:
        raise CoterieError(f"That fits {listed([f'{one.name} (m{one.id})' for one in found[:8]], 'and')}. Name one.")
    return found


async def _line(context: Context, document: Document) -> str:
    engine = context.engine
    owner = engine.roster.get(document.owner_id) if document.owner_id else None
    place = (await get_thread(engine.db, document.thread_id)).place
    details = [
        document.extent if document.is_read else f"being read: {document.so_far}",
        f"from {(await get_person(engine.db, document.uploader_id)).name}",
        day(document.time, await context.zone()),
        *[place.name] * (document.thread_id != context.thread.id),
        *([f"{owner.name}'s {'secret' if document.is_briefing else 'alone'}"] if owner else []),
    ]
    return f"- m{document.id} {document.name} ({', '.join(details)})"


async def _show(context: Context, text: str, known: Sequence[Document]) -> Reply:
    wanted, name = ([], text) if matching_documents(text, known) else places_in(text)
    [document] = _chosen(re.sub(r"(?i)^\s*(?:of|in|from) ", "", name), known)
    if wanted:
        if not (found := await documents.passages_at(context.engine, context.viewer, document, wanted[0])):
            raise CoterieError(f"{document.name} has no {wanted[0].name}.")
        lines = [f"{found[0].citation}:"]
    else:
        chapters, found = await documents.contents(context.engine, context.viewer, document)
        lines = [(await _line(context, document))[2:], *(f"Not read: {gap}." for gap in document.gaps)]
        lines += [f"- {title}" + f" ({place})" * (title not in place) for title, place in chapters[:_LISTED]]
    whole = "\n".join(one.memory.text for one in found)
    quoted = [f"> {line}" for line in whole[:_SHOWN_CHARACTERS].splitlines()]
    return Reply("\n".join([*lines, *quoted, *["(It goes on.)"] * (len(whole) > _SHOWN_CHARACTERS)]))


async def _summary(context: Context, document: Document) -> Reply:
    summary = await documents.summarise(context.engine, context.viewer, document)
    lines = [f"- {one.chapter} ({one.place}): {one.memory.text}" for one in summary.chapters[:_LISTED]]
    if summary.is_from_sample:
        later = " A full one follows once reflection has read it all." * document.to_outline
        lines.append(f"(This is from a sample.{later})")
    return Reply("\n".join([f"{document.name}: {summary.text}", *lines]))


async def _remove(context: Context, chosen: Sequence[Document]) -> Confirmation:
    async def proceed(now: Context) -> Reply:
        count = await documents.remove(now.engine, now.viewer, [one.id for one in chosen])
        return Reply(f"Removed {counted(count, 'document')}, with the summaries and the replies that repeated it.")

    ids = await documents.removable(context.engine, context.viewer, [one.id for one in chosen])
    lines = [await _line(context, one) for one in [one for one in chosen if one.id in ids][:_LISTED]]
    return Confirmation("\n".join([*lines, f"Remove {counted(len(ids), 'document')} for good?"]), proceed)


@command(
    "docs",
    Option("what", "word", required=False, choices=("list", "show", "summarise", "summarize", "summary", "remove")),
    Option("name", "text", required=False, max_length=300),
    slow="Skimming it. This can take a while.",
)
async def docs(context: Context, what: str = "list", name: str = "") -> Reply | Confirmation:
    """List the documents that are known here, or show, summarise or remove one. To show a part, add its place, as in
    "show rules.pdf page 12". A folder's name removes all its files."""
    if not (known := await documents.list_documents(context.engine, context.viewer)):
        return Reply(f"There are no documents here. Upload one, or use {context.prefix}read.")
    if what == "show":
        return await _show(context, name, known)
    if what.startswith("summar"):
        return await _summary(context, _chosen(name, known)[0])
    if what == "remove":
        return await _remove(context, _chosen(name, known, several=True))
    known = _chosen(name, known, several=True) if name else known
    more = f"And {len(known) - _LISTED:,} more. Narrow it with {context.prefix}docs list WORD."
    return Reply("\n".join([*[await _line(context, one) for one in known[:_LISTED]], *[more] * (len(known) > _LISTED)]))
