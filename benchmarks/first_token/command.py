"""Running all sides, one after the other, and judging the ratios."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean, median

import click

from benchmarks.first_token.coterie import FURTHER_RESTARTS, Conversation, Home, converse, reflect
from benchmarks.first_token.peers import PEERS, Setup
from benchmarks.first_token.replaying import Replay, replay
from benchmarks.first_token.script import REPLY_TOKENS, make_script
from benchmarks.first_token.timing import Call, Count, Turn, ninetieth, writing_speed
from benchmarks.ratios import Ratio, judge
from benchmarks.release import RELEASE, ROOT, checkout
from config.models import ModelSettings
from engine.models.local.plan import default_threads
from engine.models.local.template import ChatTemplate
from engine.models.request import ChatMessage, Part
from engine.work import worker
from engine.work.progress import ignore_progress


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _prepare(model: str, folder: Path) -> tuple[Setup, Count]:
    """Get the model's file, and return the peers' setup with a function that counts its tokens."""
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

    return Setup(gguf, default_threads(), folder, prompt), lambda text: len(vocabulary.encode_text(text))


def _waits(turns: Sequence[Turn]) -> list[float]:
    return [turn.wait for turn in turns]


def _chat_speed(side: Conversation | Replay, count: Count) -> float:
    return writing_speed([turn.awaited[-1] for turn in side.turns], count)


def _print_sides(sides: Mapping[str, Conversation | Replay], count: Count) -> None:
    print(f"{'First token':14} turns    median      90th  after restart  tokens read  written/s")
    for name, side in sides.items():
        waits, read = _waits(side.turns), fmean(turn.read for turn in side.turns)
        times = f"{median(waits):8.2f} s{ninetieth(waits):8.2f} s{median(_waits(side.restarted)):13.2f} s"
        print(f"{name:14}{len(waits):6}{times}{read:13.0f}{_chat_speed(side, count):11.1f}")
    own = sides["Coterie"].turns
    whole = {name: side for name, side in sides.items() if len(side.turns) == len(own)}
    for label, has_more in (("with a sub-context or a thought first", True), ("without", False)):
        if chosen := [number for number, turn in enumerate(own) if (len(turn.awaited) > 1) == has_more]:
            medians = (f"{name} {median(side.turns[n].wait for n in chosen):.2f} s" for name, side in whole.items())
            print(f"{len(chosen)} turns {label}: {', '.join(medians)}")


def _print_turns(talk: Conversation) -> None:
    for turn in talk.turns:
        _say(f"{turn.wait:.2f} s, of which {turn.calls[0].start - turn.start:.2f} s before the first call")
        for call in turn.awaited:
            times = f"read {call.read} in {call.first - call.start:.2f} s, wrote for {call.last - call.first:.2f} s"
            _say(f"  {times}: {call.messages[-1][1][-900:]!r}\n    -> {call.text!r}")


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
    with tempfile.TemporaryDirectory() as name, checkout(release) as released:
        setup, count = _prepare(model, folder := Path(name))
        file = {"model": str(setup.gguf)}
        _say("Coterie")
        brief = file | {"reply_tokens": REPLY_TOKENS}
        own = converse(Home(ROOT, folder / "own").create(brief, {}), script)
        if show:
            _print_turns(own)
        _say("The release")
        old = converse(Home(released, folder / "old").create(brief, {}), script)
        _say("Reflection")
        quick = reflect(Home(ROOT, folder / "quick").create(file, {}), script)
        plain = reflect(Home(ROOT, folder / "plain").create(file | {"speculate": False}, {"disk_cache_gb": 0}), script)
        peers = {}
        for label, peer in PEERS.items():
            _say(label)
            peers[label] = replay(peer, setup, own, quick.calls, count)

    print(f"{turns} turns on {setup.gguf.name}, {setup.threads} threads")
    for program in ("llama-server", "ollama"):
        version = subprocess.run([program, "--version"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        print(program, *(line for line in version.stdout.splitlines() if "version" in line))
    for label, probe in ((label, probe) for label, peer in peers.items() for probe in peer.probes):
        settings = " ".join(f"{key} {value}" for key, value in probe.settings.items())
        print(f"{label} {settings}: {probe.reading:.0f} read, {probe.chat:.1f} chat, {probe.reflection:.1f} reflection")
    _print_sides({"Coterie": own, "The release": old, **peers}, count)
    speeds = {label: writing_speed(peer.reflection, count) for label, peer in peers.items()}
    for label, done in (("Reflection", quick), ("Without speculation and the disk cache", plain)):
        read, written = sum(call.read for call in done.calls), sum(count(call.text) for call in done.calls)
        print(
            f"{label}: {done.end - done.start:.0f} s, {len(done.calls)} calls, {read} tokens read, "
            f"{written} written at {writing_speed(done.calls, count):.1f} a second"
        )
    print("The same calls: " + ", ".join(f"{label} {speed:.1f}" for label, speed in speeds.items()))
    theirs = [_waits(peer.turns) for peer in peers.values()]
    chat = max(_chat_speed(peer, count) for peer in peers.values())
    chat = max(chat, *(probe.chat for peer in peers.values() for probe in peer.probes))
    judge(
        Ratio("median first token / best peer's", median(_waits(own.turns)), min(map(median, theirs)), most=0.3),
        Ratio("90th percentile / best peer's", ninetieth(_waits(own.turns)), min(map(ninetieth, theirs)), most=0.5),
        Ratio("after a restart / release's", median(_waits(own.restarted)), median(_waits(old.restarted)), most=0.25),
        Ratio("writing in chat / best peer's", _chat_speed(own, count), chat, least=1),
        Ratio(
            "writing in reflection / best peer's", writing_speed(quick.calls, count), max(speeds.values()), least=1.5
        ),
        Ratio("a whole reflection / plain", quick.end - quick.start, plain.end - plain.start, most=0.6),
    )
