"""The `replies` benchmark."""

import asyncio
import json
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import click

from benchmarks.homes import run
from benchmarks.remembering import Models
from bot.requests import Prepare, thread_at
from bot.wiring import open_app
from config.loader import load_settings
from config.paths import CONFIG_NAME
from engine.chat.agents import ModelChoice
from engine.chat.cleaning import clean
from engine.chat.terminal import channel
from engine.forum.reply import is_list
from engine.work.priority_lock import Priority

_LEAST_RIGHT = 0.85
_MODEL = '[models.main]\nbackend = "llama.cpp"\nmodel = "HuggingFaceTB/SmolLM3-3B"\n'
_AGENT = '[agents.ada]\nmodel = "main"\npersona = "You are Ada."\n'
_OTHERS = ["Bo", "Dana", "Sam", "Basil"]


async def _tally(config: str, cases: list[dict[str, str]], *, show: bool) -> Counter[str]:
    tally = Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        (home := Path(folder)).joinpath(CONFIG_NAME).write_text(config, "utf-8")
        async with open_app(home, load_settings(home), models=Models()) as app:
            await run(app, Prepare())
            thread = await thread_at(app, channel("general"))
            for case in cases:
                by_form = judged = clean(case["written"], "Ada", _OTHERS)
                if by_form.doubt:
                    ask = partial(is_list, app.meter, thread=thread, doubt=by_form.doubt)
                    verdict = await app.pool.use(ModelChoice("main"), Priority.REPLY, ask)
                    judged = clean(case["written"], "Ada", _OTHERS, doubt_is_list=verdict)
                kind = "whole" if case["written"] == case["posted"] else "run-on"
                tally.update([kind, *["asked"] * bool(by_form.doubt)])
                tally[f"{kind} by form"] += by_form.text == case["posted"].strip()
                tally[f"{kind} judged"] += judged.text == case["posted"].strip()
                if show and judged.text != case["posted"].strip():
                    click.echo(
                        f"WRONG {kind}, {'asked' if by_form.doubt else 'by form'}: {case['written']!r}", err=True
                    )
    return tally


@click.command()
@click.option("--models", type=click.Path(exists=True, path_type=Path), help="A file with another [models.main].")
@click.option("--tuning", is_flag=True, help="Use the first 20 cases, which are kept for tuning, and show the misses.")
def replies(models: Path | None, tuning: bool) -> None:
    """Whether lists with names in them are posted whole, and turns made up for other speakers are cut."""
    cases = json.loads(Path(__file__).with_name("reply_cases.json").read_text("utf-8"))
    cases = cases[:20] if tuning else cases[20:]
    tally = asyncio.run(_tally(_AGENT + (models.read_text("utf-8") if models else _MODEL), cases, show=tuning))
    for kind, heading in (("whole", "Lists posted whole"), ("run-on", "Made-up turns cut")):
        click.echo(f"{heading}: {tally[f'{kind} judged']} of {tally[kind]}; {tally[f'{kind} by form']} by form alone")
    right = tally["whole judged"] + tally["run-on judged"]
    click.echo(f"The model was asked about {tally['asked']}.")
    click.echo(f"Right: {right} of {len(cases)} = {right / len(cases):.2f} (at least {_LEAST_RIGHT})")
    sys.exit(right < _LEAST_RIGHT * len(cases))
