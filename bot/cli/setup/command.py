"""The flags of `coterie init`. At a keyboard, what they leave out is asked for."""

from pathlib import Path
from typing import Any

import click

from config.shipped import examples


@click.command()
@click.option("--example", type=click.Choice(["starter", *examples()]), help="The cast to begin with.")
@click.option("--base-url", metavar="URL", help="An OpenAI-compatible server. By default, one that runs here is found.")
@click.option("--model", metavar="NAME", help="The model's name.")
@click.option("--api-key-env", metavar="VARIABLE", help="Holds that server's key.")
@click.option("--local", is_flag=True, help="Run the model inside Coterie, whatever server is found.")
@click.option("--languages", metavar="LIST", help="What people speak, as in en,de. By default, English.")
@click.option("--discord-token-env", metavar="VARIABLE", help="Holds a Discord bot's token.")
@click.option("--discord-server", type=int, multiple=True, metavar="ID", help="By default, the bot's only server.")
@click.option("--matrix-homeserver", metavar="URL", help="By default, the server in the account's id.")
@click.option("--matrix-user", metavar="ID", help="Coterie's Matrix account.")
@click.option("--matrix-password-env", metavar="VARIABLE", help="Holds its password.")
@click.option("--matrix-operator", metavar="ID", help="Your own Matrix account.")
@click.option("--api", is_flag=True, help="Serve the API, with a new key.")
@click.option("--force", is_flag=True, help="Begin anew. The old config is kept as coterie.toml.before.")
@click.pass_obj
def init(home: Path, /, **flags: Any) -> None:
    """Find a model, check your Discord token or Matrix login, and write the config."""
    import asyncio

    from bot.cli.setup.prompter import Prompter
    from bot.cli.setup.writing import Flags, initialise
    from bot.cli.startup import login_name, open_home

    open_home(home)
    with asyncio.Runner() as runner:
        # Not `run`, whose own handling of Ctrl-C would leave a prompt waiting.
        click.echo(runner.get_loop().run_until_complete(initialise(home, Flags(**flags), Prompter(), login_name())))
