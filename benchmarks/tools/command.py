"""The `tools` benchmark."""

import asyncio
import json
import re
import sys
import tempfile
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import click

from benchmarks.homes import run
from benchmarks.remembering import Models
from bot.requests import Prepare, Say, thread_at
from bot.terminal.gateway import Seat
from bot.wiring import App, open_app
from config.errors import CoterieError
from config.loader import load_settings
from config.paths import CONFIG_NAME
from engine.chat.messages import add_message
from engine.chat.people import identify
from engine.chat.terminal import TERMINAL, person
from engine.documents.messages import remember_message
from engine.forum.rounds import Turn
from engine.tools.tool import check, run_tool

_LEAST_RIGHT = 0.8
_NOW = datetime(2026, 3, 4, 9, 30, tzinfo=UTC).timestamp()
_MODEL = '[models.main]\nbackend = "llama.cpp"\nmodel = "HuggingFaceTB/SmolLM3-3B"\n'
_CONFIG = """timezone = "UTC"
[memory]
rerank = false
[agents.ada]
model = "main"
persona = "You are Ada."
tools = ["memory", "web", "python", "reminders", "dice", "weather", "speech", "pictures", "skills", "ticket_status",
         "set_lights"]
[pictures]
base_url = "http://pictures.invalid/v1"
[endpoints.ticket_status]
url = "http://desk.invalid/tickets/{number}"
description = "Get the status of a help desk ticket"
parameters = { number = "integer: The ticket's number" }
[endpoints.set_lights]
url = "http://house.invalid/lights"
method = "POST"
description = "Turn the lights of a room on or off"
parameters = { room = "The room", on = "boolean: true for on" }
"""
_SET_UP = (
    "/channel isolation on",
    "/remind tomorrow at 11 take the cat to the vet",
    "/skills edit split_bill Split a restaurant bill between people, with the tip\n```python\n"
    "def split_bill(bill: float, people: int):\n    return round(bill * 1.18 / people, 2)\n```",
)
_NOT_RUN = "web_search read_page get_weather speak draw_picture ticket_status set_lights"
"""They would leave the machine, so they are judged by their arguments."""


async def _outcome(app: App, seat: Seat, text: str) -> tuple[str, str]:
    """The first call's tool, and its arguments with its result."""
    for line in _SET_UP:
        await run(app, Say(seat, line))
    thread, [agent] = await thread_at(app, seat.place), app.roster.everyone
    async with app.db.transaction() as tx:
        said = await add_message(tx, thread.id, await identify(tx, TERMINAL, person(seat.name)), text, _NOW)
        await remember_message(tx, app.jobs, said)
    if not (plan := await app.tool_phase.plan(thread, agent, Turn(agent.id, said.id))):
        return "none", "No tool was offered."
    try:
        if not (
            pick := await app.tool_phase.tools.executor.steps.selector.pick(plan.context, plan.offered, plan.before, "")
        ):
            return "none", f"Offered: {[tool.name for tool in plan.offered]}"
        check(*pick)
    except CoterieError as error:
        return "malformed", str(error)
    if pick.tool.name in _NOT_RUN.split():
        return pick.tool.name, json.dumps(pick.arguments)
    result = await run_tool(plan.context, *pick)
    return pick.tool.name, f"{result.line} {result.text}" if not result.failed else "It failed."


async def _tally(config: str, requests: list[list[str]]) -> Counter[str]:
    tally, models = Counter[str](), Models()
    with tempfile.TemporaryDirectory() as folder:
        (home := Path(folder)).joinpath(CONFIG_NAME).write_text(config, "utf-8")
        async with open_app(home, load_settings(home), clock=lambda: _NOW, models=models) as app:
            await run(app, Prepare())
            for number, (text, tool, pattern) in enumerate(requests):
                asked = len(models.usage)
                picked, details = await _outcome(app, Seat("Sam", f"c{number}"), text)
                is_right = picked == tool and bool(re.search(pattern, details, re.IGNORECASE | re.DOTALL))
                kind = "none" if tool == "none" else "tool"
                tally.update([kind, *[f"right {kind}"] * is_right, *["malformed"] * (picked == "malformed")])
                tally[f"asked {kind}"] += len(models.usage) > asked
                click.echo(f"{'ok   ' if is_right else 'WRONG'} {text[:60]!r} -> {picked}: {details[:150]!r}", err=True)
    return tally


@click.command()
@click.option("--models", type=click.Path(exists=True, path_type=Path), help="A file with another [models.main].")
@click.option("--tuning", is_flag=True, help="Make the requests that are kept for tuning instead.")
def tools(models: Path | None, tuning: bool) -> None:
    """Whether an agent with every tool picks the right one, or none, with the right arguments."""
    requests = json.loads(Path(__file__).with_name("requests.json").read_text("utf-8"))[
        "tuning" if tuning else "measured"
    ]
    tally = asyncio.run(_tally(_CONFIG + (models.read_text("utf-8") if models else _MODEL), requests))
    right = tally["right tool"] + tally["right none"]
    for kind, heading in (("tool", "Needing a tool"), ("none", "Needing none")):
        asked = f"the model was asked about {tally[f'asked {kind}']}"
        click.echo(f"{heading}: {tally[f'right {kind}']} of {tally[kind]} right; {asked}")
    click.echo(f"Malformed calls: {tally['malformed']} (target 0)")
    click.echo(f"Right: {right} of {len(requests)} = {right / len(requests):.2f} (at least {_LEAST_RIGHT})")
    sys.exit(bool(tally["malformed"]) or right < _LEAST_RIGHT * len(requests))
