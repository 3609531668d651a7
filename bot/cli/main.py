"""The command line. Each subcommand imports what it needs, so that help and mistakes in usage come at once."""

import gc
import os
import sys
from pathlib import Path

import click

from bot.cli.history import export, import_, imports
from bot.cli.setup.command import init
from bot.terminal.streams import printable, use_utf8
from config.errors import CoterieError
from config.paths import CONFIG_NAME, default_home
from config.text import storable

DEFAULT_CHANNEL = "general"


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="COTERIE_HOME",
    metavar="DIR",
    help=f"The folder with {CONFIG_NAME} and all state (also COTERIE_HOME).",
)
@click.version_option(package_name="coterie")
@click.pass_context
def coterie(context: click.Context, home: Path | None) -> None:
    """A cast of AI agents that talk in your channels and remember."""
    context.obj = (home or default_home()).expanduser().resolve()


@coterie.command()
@click.option("--as", "name", metavar="NAME", help="Who you are. By default, your login name.")
@click.option("--channel", metavar="NAME", help=f"The channel to talk in. By default, {DEFAULT_CHANNEL}.")
@click.option("--private", is_flag=True, help="Talk in your DM, which no channel hears of.")
@click.pass_obj
def chat(home: Path, name: str | None, channel: str | None, private: bool) -> None:
    """Talk with the agents here. Piped input is one message a line."""
    from bot.cli import subcommands
    from bot.cli.startup import login_name, start
    from bot.terminal.gateway import Seat

    if private and channel is not None:
        raise click.UsageError("--private is a DM, so it takes no --channel.")
    name = storable(login_name() if name is None else name)
    seat = Seat(name, None if private else storable(DEFAULT_CHANNEL if channel is None else channel))
    start(home, lambda settings: subcommands.chat(home, settings, seat))


@coterie.command()
@click.pass_obj
def run(home: Path) -> None:
    """Serve the configured gateways until stopped."""
    from bot.cli import subcommands
    from bot.cli.startup import start

    start(home, lambda settings: subcommands.run(home, settings), verbose=True)


@coterie.command()
@click.option("--as", "name", metavar="NAME", help="Who you are. By default, your login name.")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option("--revoke", is_flag=True, help="Log everyone out instead.")
@click.pass_obj
def web(home: Path, name: str | None, no_browser: bool, revoke: bool) -> None:
    """Open the dashboard in a browser. If Coterie is not running yet, this runs it until stopped."""
    import asyncio

    from bot.cli import subcommands
    from bot.cli.dashboard import RevokeLogins
    from bot.cli.startup import login_name, start
    from engine.chat import terminal

    who, browser = storable(login_name() if name is None else name), sys.stdout.isatty() and not no_browser
    terminal.person(who)  # refuses an empty name before anything is served
    if not revoke and asyncio.run(subcommands.link_from_running(home, who, browser=browser)):
        return
    if revoke:
        start(home, lambda settings: subcommands.request(home, settings, RevokeLogins()))
    else:
        start(home, lambda settings: subcommands.web(home, settings, who, browser=browser), verbose=True)


@coterie.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--channel", default=DEFAULT_CHANNEL, metavar="NAME", help="The channel to upload them in.")
@click.option("--agent", metavar="NAME", help="Give them to this agent alone.")
@click.option("--to", metavar="TARGET", help="Where they are known instead: everywhere, or GATEWAY[:SERVER][/CHANNEL].")
@click.pass_obj
def read(home: Path, files: tuple[str, ...], channel: str, agent: str | None, to: str | None) -> None:
    """Have the agents read files, folders, a code repository or web addresses. Returns once they are searchable."""
    from bot.cli import subcommands
    from bot.cli.memory_requests import Read
    from bot.cli.startup import login_name, start

    sources = tuple(name if "://" in name else os.path.abspath(name) for name in files)
    wanted = Read(sources, login_name(), storable(channel), agent and storable(agent), to and storable(to))
    start(home, lambda settings: subcommands.request(home, settings, wanted))


@coterie.command()
@click.argument("agent", required=False)
@click.argument("source", nargs=-1)
@click.option("--channel", default=DEFAULT_CHANNEL, metavar="NAME", help="The channel to ask in.")
@click.option("--voice", metavar="NAME", help="In a history, the author to sound like. By default, the agent's name.")
@click.option("--to", metavar="TARGET", help="Where a file, and so the LoRA, is known: as with read.")
@click.option("--yes", is_flag=True, help="Start without asking.")
@click.pass_obj
def train(
    home: Path, agent: str | None, source: tuple[str, ...], channel: str, voice: str | None, to: str | None, yes: bool
) -> None:
    """Train a LoRA on a file, a folder or a part of memory, as /train does. With no AGENT, go on with the last one."""
    from bot.cli import subcommands
    from bot.cli.startup import login_name, start
    from bot.terminal.gateway import Seat

    options = "".join(f' {name}:"{value}"' for name, value in (("voice", voice), ("to", to)) if value)
    command = agent and storable(f'/train "{agent}"{options} {" ".join(source)}')
    seat = Seat(login_name(), storable(channel))
    start(home, lambda settings: subcommands.train(home, settings, seat, command, yes=yes))


@coterie.command()
@click.option("--channel", default=DEFAULT_CHANNEL, metavar="NAME", help="Recall as an agent would in this channel.")
@click.option("--limit", type=click.IntRange(1, 1000), default=10, metavar="N", help="Results for each query.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each query.")
@click.pass_obj
def recall(home: Path, channel: str, limit: int, as_json: bool) -> None:
    """Search memory, with one query on each line of standard input."""
    from bot.cli import subcommands
    from bot.cli.startup import start

    start(home, lambda settings: subcommands.recall(home, settings, storable(channel), limit, as_json))


@coterie.command()
@click.option("--embed", is_flag=True, help="Also make every vector again.")
@click.pass_obj
def reindex(home: Path, embed: bool) -> None:
    """Fill the configured index anew. After a change of memory.weaviate, this moves the home's memory."""
    from bot.cli import subcommands
    from bot.cli.memory_requests import Reindex
    from bot.cli.startup import start

    start(home, lambda settings: subcommands.request(home, settings, Reindex(embed)))


@coterie.command()
@click.option("--again", is_flag=True, help="Read all earlier conversations anew, after saying what that will cost.")
@click.option("--yes", is_flag=True, help="With --again, go ahead without asking.")
@click.pass_obj
def reflect(home: Path, again: bool, yes: bool) -> None:
    """Do all pending background work now: reflection, indexing, expiry, and scrubbing what has been forgotten."""
    from bot.cli import subcommands
    from bot.cli.startup import start

    start(home, lambda settings: subcommands.reflect(home, settings, again=again, yes=yes))


@coterie.command()
@click.pass_obj
def doctor(home: Path) -> None:
    """Check the config, models, index, gateways, permissions, sandbox and disk, and say how to mend each fault."""
    from bot.cli import subcommands
    from bot.cli.doctor import Doctor
    from bot.cli.startup import start

    _require(home / CONFIG_NAME, "Run `coterie init`.")
    start(home, lambda settings: subcommands.request(home, settings, Doctor()))


@coterie.command()
@click.pass_obj
def health(home: Path) -> None:
    """Succeed only if `coterie run` is up and can answer people."""
    import asyncio

    from bot.cli import subcommands

    asyncio.run(subcommands.health(home))


@coterie.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.pass_obj
def backup(home: Path, file: Path) -> None:
    """Write the whole home to one file, also while it runs."""
    from bot.cli import subcommands
    from bot.cli.startup import start_without_settings
    from engine.storage.home import RECORD_NAME

    _require(home / RECORD_NAME, "There is nothing to back up. Check --home.")
    start_without_settings(home, subcommands.backup(home, file.absolute()))


@coterie.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.pass_obj
def restore_(home: Path, file: Path) -> None:
    """Put a backup into a fresh home."""
    from config.secrets import SECRETS_NAME
    from engine.storage.backup import restore
    from engine.storage.home import make_private

    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    restore(file, home)
    make_private(home)
    click.echo(f"Restored into {home}. If the old home had a {SECRETS_NAME}, copy that too.")


for subcommand in (init, import_, imports, export):
    coterie.add_command(subcommand)


def _require(path: Path, advice: str) -> None:
    if not path.exists():
        raise CoterieError(f"{path} does not exist. {advice}")


def main() -> None:
    """Run the command line, and turn an expected failure into one line and a non-zero exit."""
    use_utf8()
    gc.set_threshold(50_000)  # the default, 700, spends a tenth of an import on collecting nothing
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # NumPy's idle threads would each spin for a tenth of a second after it loads, and after every product.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # looking for them reads every installed package's metadata
    try:
        coterie()
    except CoterieError as error:
        sys.exit(printable(str(error)))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}.")
