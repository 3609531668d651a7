"""The `soak` benchmark."""

import asyncio
import sys

import click

from benchmarks.soak.faults import soak_run
from benchmarks.soak.speed import speed
from benchmarks.soak.stage import Weaviate

_PARTS = "faults", "calm", "speed"


@click.command()
@click.option("--part", "parts", type=click.Choice(_PARTS), multiple=True, default=_PARTS, help="By default, all.")
@click.option("--channels", type=click.IntRange(6), default=200)
@click.option("--messages", type=click.IntRange(300), default=20_000)
@click.option("--kills", type=click.IntRange(1), default=50)
@click.option("--weaviate", nargs=3, metavar="URL STOP START", help="A server, and shell commands for its outages.")
def soak(parts: tuple[str, ...], channels: int, messages: int, kills: int, weaviate: tuple[str, ...] | None) -> None:
    """Talk under kills and outages, the same talk in calm, and Coterie's own speed."""
    figures, server = [], Weaviate(*weaviate) if weaviate else None
    for part in parts:
        if part == "speed":
            figures += asyncio.run(speed())
        else:
            figures += soak_run(channels, messages, kills * (part == "faults"), server)
    click.echo("\n".join(line + " MISSED" * (not met) for line, met in figures))
    sys.exit(not all(met for _, met in figures))
