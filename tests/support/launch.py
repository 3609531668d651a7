"""`coterie run` as a process of its own, forked from one that has done the imports, which take most of a start."""

import multiprocessing
import os
import sys

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.launch", "tests.support.warm"])


def _run(home, output, discord_url):
    import discord
    import yarl

    from bot.cli.main import main
    from engine.memory.index import embedding
    from engine.storage import database

    database.SYNCHRONOUS = "OFF"  # a kill loses nothing that has been written, flushed or not
    embedding.GATHER_SECONDS = 0.05  # after each message, tests wait until no job is left
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    if discord_url:  # discord.py is unmodified but for these two addresses
        discord.http.Route.BASE = f"{discord_url}/api/v10"
        discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(f"{discord_url.replace('http', 'ws')}/gateway")
    sys.argv = ["coterie", "--home", str(home), "run"]
    main()


def launch(home, output, discord_url):
    output.write_text("")
    process = _FORKS.Process(target=_run, args=(home, output, discord_url), daemon=True)
    process.start()
    return process
