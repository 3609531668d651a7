"""Running all sides, one after the other, and judging the ratios."""

import asyncio
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import click

from benchmarks.first_token import script
from benchmarks.first_token.peers import PEERS, Setup
from benchmarks.first_token.timing import Timing, mean_read, median_wait, raw_speeds, writing_speed
from config.models import ModelSettings
from engine.models.local.plan import default_threads
from engine.models.request import Request
from engine.work.progress import ignore_progress
from engine.work.worker import Call

_REPLY_TOKENS = 48
_RECALLED = range(130, 171)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _run_peer(name: str, setup: Setup, prompts: list[str], probe: str) -> tuple[list[Timing], dict[bool, Timing]]:
    """With flash attention or without, whichever suits it here. Also gives the cold probes of both, that one first."""
    probes = {}
    for flash_attention in (True, False):
        with PEERS[name](setup, flash_attention) as ask:
            probes[flash_attention] = ask(probe)
    # In a turn, a peer reads about half of its prompt and writes the whole reply.
    best = min(probes, key=lambda on: probes[on].wait / 2 + setup.reply_tokens / writing_speed([probes[on]]))
    _say(f"{name}, with flash attention {'on' if best else 'off'}")
    if name == "llama-cpp-python":  # it keeps one prompt, so each agent's is read whole, and a sample says as much
        prompts = prompts[:: setup.agents + 1]
    with PEERS[name](setup, best) as ask:
        timings = [ask(prompt) for prompt in prompts]
    _say(f"{median_wait(timings):.2f} s, {mean_read(timings):.0f} tokens")
    return timings, {on: probes[on] for on in (best, not best)}


@click.command("first-token")
@click.option("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="A hub model or a GGUF file.")
@click.option("--turns", default=40, type=click.IntRange(2))
@click.option("--pause", default=10.0, help="Seconds between a reply and the next message.")
def first_token(model: str, turns: int, pause: float) -> None:
    """Time a four-agent conversation. Needs the llama extra, and ollama and llama-server on the PATH."""
    if missing := [program for program in ("ollama", "llama-server") if not shutil.which(program)]:
        raise click.UsageError(f"{missing[0]} is not on the PATH.")
    from benchmarks.first_token import ours
    from engine.models.llama.finder import Finder
    from engine.models.local.template import ChatTemplate

    settings = ModelSettings(backend="llama.cpp", model=model, quantization="Q8_0")
    [plan] = Finder(settings.model_dump(), ".").plan(Call(ignore_progress))
    template = ChatTemplate(plan["template"], "", "")

    def text(request: Request) -> str:
        return "".join(part.text for part in template.render(request.messages, request.now, reasoning=False))

    busy_turns = max(turns * 3 // 10, 2)
    with tempfile.TemporaryDirectory() as folder:
        gguf = Path(plan["path"]).resolve()
        setup = Setup(gguf, default_threads(), plan["window"], _REPLY_TOKENS, len(script.cast()), Path(folder))
        _say("Coterie")
        idle = asyncio.run(ours.converse(setup, turns, pause, reflecting=False))
        _say(f"{median_wait(idle.timings):.2f} s, tokens {[timing.read for timing in idle.timings]}")
        # The first full-length reply once the transcript has filled.
        probe = idle.requests[max(range(turns // 4, turns), key=lambda turn: len(idle.timings[turn].tokens))]
        results = {"Coterie": (idle.timings, {True: asyncio.run(ours.raw(setup, probe))})}
        for name in PEERS:
            results[name] = _run_peer(name, setup, [text(request) for request in idle.requests], text(probe))
        speeds = {(name, on): writing_speed([one]) for name in PEERS for on, one in results[name][1].items()}
        fastest, flash_attention = max(speeds, key=lambda peer: speeds[peer])
        with PEERS[fastest](setup, flash_attention) as ask:
            own, theirs = asyncio.run(ours.writing_by_turns(setup, probe, partial(ask, text(probe))))
        _say("Coterie, with background work")
        busy = asyncio.run(ours.converse(setup, busy_turns, pause / 3, reflecting=True))
        swap, first_wear, load = asyncio.run(ours.swap_and_load_seconds(setup))

    print(f"{turns} turns, {idle.recalled:.0f} tokens recalled a turn, {setup.threads} threads")
    print(f"{'':17}{'first token':>12}{'tokens read':>13}{'written/s':>11}   raw tokens/s | other flash attention")
    for name, (timings, probes) in results.items():
        figures = f"{median_wait(timings):>10.2f} s{mean_read(timings):>13.0f}{writing_speed(timings):>11.1f}"
        print(f"{name:17}{figures}   {' | '.join(map(raw_speeds, probes.values()))}")
    quiet, loaded = median_wait(busy.timings[::2]), median_wait(busy.timings[1::2])
    print(f"{busy_turns} more turns: {quiet:.2f} s idle, {loaded:.2f} s during background work")
    print(f"LoRA swap {swap * 1000:.0f} ms, first use {first_wear * 1000:.0f} ms, model load {load * 1000:.0f} ms")
    peers = [results[name][0] for name in PEERS]
    print(f"One reply, written by turns: Coterie {own:.1f} tokens/s, {fastest} {theirs:.1f}")
    ratios = [
        ("time to first token / best peer's", median_wait(idle.timings) / min(map(median_wait, peers)), "<=", 0.5),
        ("prompt tokens read / best peer's", mean_read(idle.timings) / min(map(mean_read, peers)), "<=", 0.5),
        ("generation speed / best peer's", writing_speed(idle.timings) / max(map(writing_speed, peers)), ">=", 0.95),
        ("the same, by turns / fastest setting's", own / theirs, ">=", 0.95),
        ("first token with background work / idle", loaded / quiet, "<=", 1.3),
        ("LoRA swap / model load", abs(swap) / load, "<=", 0.05),
    ]
    met = [ratio <= target if side == "<=" else ratio >= target for _, ratio, side, target in ratios]
    for (measure, ratio, side, target), good in zip(ratios, met, strict=True):
        print(f"{measure:42}{ratio:6.3f}  (target {side} {target}){'' if good else '  MISSED'}")
    if not (valid := round(idle.recalled) in _RECALLED):
        print("This run is not valid: recall was far from 150 tokens.")
    sys.exit(not (valid and all(met)))
