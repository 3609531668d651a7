"""Printing the figures of a run, and its ratios."""

import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import NoReturn

from benchmarks.first_token.probing import Probe
from benchmarks.first_token.timing import Call, Count, Turn, ninetieth, writing_speed
from benchmarks.ratios import Ratio, judge


@dataclass(frozen=True)
class Side:
    """One program's part in the conversation."""

    turns: list[Turn] = field(default_factory=list)
    restarted: list[Turn] = field(default_factory=list)
    """The first turn after the restart in the middle, and after each further one."""

    @property
    def waits(self) -> list[float]:
        return [turn.wait for turn in self.turns]

    @property
    def restart_wait(self) -> float:
        return median(turn.wait for turn in self.restarted or self.turns)

    @property
    def replies(self) -> list[Call]:
        return [turn.awaited[-1] for turn in self.turns]


@dataclass(frozen=True)
class Results:
    sides: Mapping[str, Side]
    probes: Mapping[str, Sequence[Probe]]
    """By the name of the program."""
    peer_replies: Sequence[Call]
    """The same replies, from llama-server at its best settings for writing."""
    reflections: Sequence[Turn]
    plain_reflections: Sequence[Turn]
    peer_reflection: Sequence[Call]


def print_turns(side: Side) -> None:
    """Print where each turn's time went, with the end of each prompt and what the model wrote."""
    for turn in [*side.turns, *side.restarted[1:]]:
        print(f"{turn.wait:.2f} s, of which {turn.calls[0].start - turn.start:.2f} s before the first call")
        for call in turn.awaited:
            times = f"read {call.read} in {call.first - call.start:.2f} s, wrote for {call.last - call.first:.2f} s"
            print(f"  {times}: {call.messages[-1][1][-900:]!r}\n    -> {call.text!r}")


def _print_probes(program: str, probes: Sequence[Probe]) -> None:
    version = subprocess.run([program, "--version"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(program, *(line for line in version.stdout.splitlines() if "version" in line))
    for probe in probes:
        settings = " ".join(key if value is None else f"{key} {value}" for key, value in probe.settings.items())
        print(f"  {settings}: {probe.reading:.0f} read, {probe.chat:.1f} chat, {probe.reflection:.1f} reflection")


def _print_sides(sides: Mapping[str, Side], count: Count) -> None:
    print(f"{'First token':14} turns    median      90th  after restart  tokens read  written/s")
    for name, side in sides.items():
        times = f"{median(side.waits):8.2f} s{ninetieth(side.waits):8.2f} s{side.restart_wait:13.2f} s"
        read = fmean(turn.read for turn in side.turns)
        print(f"{name:14}{len(side.turns):6}{times}{read:13.0f}{writing_speed(side.replies, count):11.1f}")
    own = sides["Coterie"].turns
    whole = {name: side for name, side in sides.items() if len(side.turns) == len(own)}
    for label, has_more in (("with a sub-context or a thought first", True), ("without", False)):
        if chosen := [number for number, turn in enumerate(own) if (len(turn.awaited) > 1) == has_more]:
            medians = (f"{name} {median(side.turns[n].wait for n in chosen):.2f} s" for name, side in whole.items())
            print(f"{len(chosen)} turns {label}: {', '.join(medians)}")


def _calls(turns: Sequence[Turn]) -> list[Call]:
    return [call for turn in turns for call in turn.calls]


def _seconds(turns: Sequence[Turn]) -> float:
    return fmean(turn.end - turn.start for turn in turns)


def _print_reflections(label: str, runs: Sequence[Turn], count: Count) -> None:
    for run in runs:
        read, written = sum(call.read for call in run.calls), sum(count(call.text) for call in run.calls)
        print(
            f"{label}: {run.end - run.start:.0f} s, {len(run.calls)} calls, {read} tokens read, "
            f"{written} written at {writing_speed(run.calls, count):.1f} a second"
        )


def report(results: Results, count: Count) -> NoReturn:
    """Print the figures and the ratios, and exit with an error if one misses its target."""
    for program, probes in results.probes.items():
        _print_probes(program, probes)
    _print_sides(results.sides, count)
    _print_reflections("Reflection", results.reflections, count)
    _print_reflections("Without speculation and the disk cache", results.plain_reflections, count)
    own, old, *peers = results.sides.values()
    chat, reflection = (writing_speed(calls, count) for calls in (results.peer_replies, results.peer_reflection))
    print(f"llama-server at its best settings for writing: {chat:.1f} in chat, {reflection:.1f} in reflection")
    chat = max(chat, *(writing_speed(peer.replies, count) for peer in peers))
    chat = max(chat, *(probe.chat for probe in results.probes["ollama"]))
    reflection = max(reflection, *(probe.reflection for probe in results.probes["ollama"]))
    waits, reflected = [peer.waits for peer in peers], writing_speed(_calls(results.reflections), count)
    judge(
        Ratio("median first token / best peer's", median(own.waits), min(map(median, waits)), most=0.3),
        Ratio("90th percentile / best peer's", ninetieth(own.waits), min(map(ninetieth, waits)), most=0.5),
        Ratio("after a restart / release's", own.restart_wait, old.restart_wait, most=0.25),
        Ratio("writing in chat / best peer's", writing_speed(own.replies, count), chat, least=1),
        Ratio("writing in reflection / best peer's", reflected, reflection, least=1.5),
        Ratio(
            "a whole reflection / plain", _seconds(results.reflections), _seconds(results.plain_reflections), most=0.6
        ),
    )
