"""Running all sides and judging the ratios. The sides take turns, since a machine's speed drifts within minutes."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any

import click

from benchmarks.first_token.coterie import FURTHER_RESTARTS, Home, converse, prepare_reflection, reflect
from benchmarks.first_token.peers import Setup, llama_server
from benchmarks.first_token.probing import Choice, choose_for_llama_server, probe_ollama
from benchmarks.first_token.report import Results, Side, print_turns, report
from benchmarks.first_token.script import REPLY_TOKENS, make_script
from benchmarks.first_token.timing import Call, Turn, replayed
from benchmarks.release import RELEASE, ROOT, checkout
from config.models import ModelSettings
from engine.models.local.plan import default_threads
from engine.models.local.template import ChatTemplate
from engine.models.request import ChatMessage, Part
from engine.work import worker
from engine.work.progress import ignore_progress

_SLOTS = 12
_PROBED_TASKS = 4
_PLAIN = {"speculate": False}, {"disk_cache_gb": 0}


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _prepare(model: str, folder: Path) -> Setup:
    """Get the model's file, and return what the peers need to run it."""
    from engine.models.llama.finder import Finder
    from engine.models.llama.native import load_model
    from engine.models.llama.vocabulary import LlamaVocabulary

    settings = ModelSettings(backend="llama.cpp", model=model)
    [plan] = Finder(settings.model_dump(), ".").plan(worker.Call(ignore_progress))
    template, gguf = ChatTemplate(plan["template"], "", ""), Path(plan["path"]).resolve()
    vocabulary = LlamaVocabulary(load_model(gguf, outline=True))

    def prompt(call: Call) -> str:
        messages = [ChatMessage(role, (Part(text),)) for role, text in call.messages]
        return "".join(part.text for part in template.render(messages, datetime.now(UTC), False)) + call.opening

    return Setup(gguf, default_threads(), folder, prompt, lambda text: len(vocabulary.encode_text(text)))


def _with_peer(
    setup: Setup, choice: Choice, warm_up: Sequence[Turn], own: Iterator[Turn], old: Iterator[Turn], turns: int
) -> tuple[dict[str, Side], list[Call]]:
    """Give each turn to Coterie, llama-server and the release. Return the sides, and llama-server's quickest replies.

    Those come from a second server, since no one choice of its settings both reads and writes fastest.
    """
    ours, theirs, peer, replies, slots = Side(), Side(), Side(), list[Call](), dict[str, int]()
    with llama_server(setup, choice.chat, _SLOTS) as write:
        for untimed, length in ((warm_up, turns // 2), ((), turns - turns // 2)):  # with a restart between them
            with llama_server(setup, choice.reading, _SLOTS, slots) as ask:
                for call in (call for turn in untimed for call in turn.awaited):
                    ask(replace(call, max_tokens=1))
                for turn in islice(own, length):
                    ours.turns.append(turn)
                    replies.append(write(turn.awaited[-1]))
                    peer.turns.append(replayed(ask, turn))
                    theirs.turns.append(next(old))
                    _say(", ".join(f"{side.turns[-1].wait:.2f} s" for side in (ours, theirs, peer)))
    for side in (ours, theirs, peer):
        side.restarted.append(side.turns[turns // 2])
    for turn, released in zip(own, old, strict=True):
        ours.restarted.append(turn)
        theirs.restarted.append(released)
    return {"Coterie": ours, "The release": theirs, "llama-server": peer}, replies


def _usual_tasks(calls: Sequence[Call]) -> list[Call]:
    usual = mode(call.messages[0][1] for call in calls)
    return [call for call in calls if call.messages[0][1] == usual][:_PROBED_TASKS]


@click.command("first-token")
@click.option("--model", default="HuggingFaceTB/SmolLM3-3B", show_default=True, help="A hub model or a GGUF file.")
@click.option("--turns", default=16, type=click.IntRange(4, 40), show_default=True)
@click.option("--half", type=click.Choice(["tuning", "held_out"]), default="held_out", show_default=True)
@click.option("--seed", default=1, show_default=True, help="It decides who is asked what, where and when.")
@click.option("--release", default=RELEASE, show_default=True, help="The git revision to compare with.")
@click.option("--show", is_flag=True, help="Print each of Coterie's turns, with where its time went.")
def first_token(model: str, turns: int, half: str, seed: int, release: str, show: bool) -> None:
    """Time a conversation and a reflection. Needs the llama extra, and ollama and llama-server on the PATH."""
    if missing := [program for program in ("ollama", "llama-server") if not shutil.which(program)]:
        raise click.UsageError(f"{missing[0]} is not on the PATH.")
    script = make_script(half, turns + FURTHER_RESTARTS, seed)
    with tempfile.TemporaryDirectory() as name, checkout(release) as released, ExitStack() as stack:
        setup = _prepare(model, folder := Path(name))
        file = {"model": str(setup.gguf)}
        _say("Warming up")
        own, old = (
            stack.enter_context(closing(converse(home.configure(file | {"reply_tokens": REPLY_TOKENS}, {}), script)))
            for home in (Home(ROOT, folder / "own"), Home(released, folder / "old"))
        )
        greetings = sum(not said.text.startswith("/") for said in script.warm_up)
        warm_up, _ = (list(islice(side, greetings)) for side in (own, old))

        _say("Reflection")
        prepare_reflection(prepared := Home(ROOT, folder / "prepared").configure(file, {}), script)

        def reflection(name: str, changes: dict[str, Any], pool: dict[str, Any]) -> Turn:
            return reflect(prepared.copy(folder / name).configure(file | changes, pool), script)

        plain, quick = [reflection("plain", *_PLAIN)], [reflection("quick", {}, {})]
        _say("Probing llama-server")
        tasks = _usual_tasks(quick[0].calls)
        longest = max((turn.awaited[-1] for turn in warm_up), key=lambda call: len(call.text))
        choice = choose_for_llama_server(setup, longest, tasks)
        with llama_server(setup, choice.reflection, _SLOTS) as ask:
            reflected = [ask(call) for call in quick[0].calls]
        quick.append(reflection("quick-again", {}, {}))
        plain.append(reflection("plain-again", *_PLAIN))

        _say("First token of Coterie, the release and llama-server")
        sides, replies = _with_peer(setup, choice, warm_up, own, old, turns)
        _say("Ollama")
        shortest = min(sides["Coterie"].turns, key=lambda turn: turn.wait)
        ollama = probe_ollama(setup, shortest, tasks[:2])
    sides["Ollama"] = Side([min((turn for _, turn in ollama), key=lambda turn: turn.wait)])
    if show:
        print_turns(sides["Coterie"])
    print(f"{turns} turns on {setup.gguf.name}, {setup.threads} threads")
    probes = {"llama-server": choice.probes, "ollama": [probe for probe, _ in ollama]}
    report(Results(sides, probes, replies, quick, plain, reflected), setup.count)
