"""Coterie with unmodified discord.py pointed at the stand-in: `python -m tests.support.discord.launch URL ...`."""

import sys

import discord
import yarl

from bot.cli import main

url = sys.argv.pop(1)
discord.http.Route.BASE = f"{url}/api/v10"
discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(f"{url.replace('http', 'ws')}/gateway")
main()
