"""The subcommands that bring history in, and write it out."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from config.text import storable
from engine.language.timestamps import DateOrder

if TYPE_CHECKING:
    from bot.requests import Request


def _ask(home: Path, request: "Request") -> None:
    from bot.cli import subcommands
    from bot.cli.startup import start

    start(home, lambda settings: subcommands.request(home, settings, request))


@click.command("import")
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--dry-run", is_flag=True, help="Show what it holds, where it would go and what that would cost.")
@click.option(
    "--into",
    metavar="PLACE",
    help="The channel or DM whose past it becomes: #CHANNEL, @NAME, GATEWAY[:SERVER]/CHANNEL or GATEWAY/@USER.",
)
@click.option("--to", metavar="TARGET", help="Where it is known instead: everywhere, or GATEWAY[:SERVER][/CHANNEL].")
@click.option("--as", "names", multiple=True, metavar="OLD=NEW", help="Make a speaker you (me), an agent or a person.")
@click.option("--only", multiple=True, metavar="CHAT", help="Take only the chats that are named.")
@click.option("--dates", type=click.Choice(get_args(DateOrder)), help="How to read a date such as 03/04/25.")
@click.option("--no-wait", is_flag=True, help="Return once keywords find it, and index it by meaning later.")
@click.pass_obj
def import_(
    home: Path, file: Path, dry_run: bool, into: str | None, to: str | None, names: tuple[str, ...],
    only: tuple[str, ...], dates: DateOrder | None, no_wait: bool,
) -> None:  # fmt: skip
    """Store a chat history, with no replies.

    FILE is an export of DiscordChatExporter, Element, Slack, Telegram, WhatsApp, ChatGPT, Claude or SillyTavern, or
    JSON Lines with id, channel, author, time and text. It may be a zip archive or a folder.
    """
    from bot.cli.history_requests import Import
    from bot.cli.startup import login_name

    if into is not None and (to is not None or not into.strip()):
        raise click.UsageError("--into takes a place, and does not go with --to.")
    names, only = tuple(map(storable, names)), tuple(map(storable, only))
    into, to = into and storable(into), to and storable(to)
    _ask(home, Import(Path(os.path.abspath(file)), to, into, names, only, dates, login_name(), dry_run, not no_wait))


@click.command()
@click.argument("action", type=click.Choice(["list", "undo"]), default="list")
@click.argument("number", default="")
@click.pass_obj
def imports(home: Path, action: str, number: str) -> None:
    """List the imports, or undo one with all that was derived from it."""
    from bot.cli.history_requests import Imports

    _ask(home, Imports(storable(number) if action == "undo" else None))


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--channel", metavar="NAME", help="Only this channel, by name or id, with its threads.")
@click.option("--dms", is_flag=True, help="Also everyone's DMs.")
@click.pass_obj
def export(home: Path, file: Path, channel: str | None, dms: bool) -> None:
    """Write messages, notes, facts and summaries to FILE: JSON Lines that import reads back, or Markdown for .md."""
    from bot.cli.history_requests import Export

    _ask(home, Export(file.absolute(), channel and storable(channel), dms, file.suffix.lower() in (".md", ".markdown")))
