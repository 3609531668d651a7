"""Finding a peer's best settings, and giving it the calls that Coterie made."""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mode
from typing import NamedTuple

from benchmarks.first_token.coterie import Conversation
from benchmarks.first_token.peers import Ask, Peer, Settings, Setup
from benchmarks.first_token.script import REPLY_TOKENS
from benchmarks.first_token.timing import Call, Count, Turn, writing_speed

_PROBED_CALLS = 4
_SAMPLED = 8


class Probe(NamedTuple):
    """What a server does with one choice of settings, in tokens a second."""

    settings: Settings
    reading: float
    chat: float
    reflection: float


@dataclass(frozen=True)
class Replay:
    turns: list[Turn]
    restarted: list[Turn]
    reflection: list[Call]
    probes: list[Probe]


def _probe(peer: Peer, setup: Setup, settings: Settings, reply: Call, tasks: Sequence[Call], count: Count) -> Probe:
    with peer.serve(setup, settings) as ask:
        cold, done = ask(reply), [ask(task) for task in tasks]
    speeds = (
        cold.read / (cold.first - cold.start),
        writing_speed([cold], count),
        writing_speed(done, count) if done else 0,
    )
    print(settings, *(f"{speed:.1f}" for speed in speeds), file=sys.stderr, flush=True)
    return Probe(settings, *speeds)


def _turn(ask: Ask, turn: Turn) -> Turn:
    start, calls = time.perf_counter(), [ask(call) for call in turn.awaited]
    return Turn(start, time.perf_counter(), calls)


def replay(peer: Peer, setup: Setup, talk: Conversation, reflection: Sequence[Call], count: Count) -> Replay:
    """Run the conversation and reflection's calls, each with the settings that a short probe finds the quickest."""
    longest = max((turn.awaited[-1] for turn in talk.turns), key=lambda call: len(call.text))
    reply = replace(longest, sampling={"temperature": 0}, max_tokens=REPLY_TOKENS)
    usual = mode(call.messages[0][1] for call in reflection)
    tasks = [call for call in reflection if call.messages[0][1] == usual][:_PROBED_CALLS]
    plain = [_probe(peer, setup, settings, reply, [], count) for settings in peer.attention]
    # The conversation is judged by its wait, and gets the fastest reader. The speeds of writing are compared apart.
    reader, writer = max(plain, key=lambda one: one.reading), max(plain, key=lambda one: one.chat)
    probes = [_probe(peer, setup, {**writer.settings, **more}, reply, tasks, count) for more in peer.speculation]
    if peer.keeps_one_prompt:
        talk, reflection = Conversation([], talk.before[::_SAMPLED], talk.after[::_SAMPLED], []), tasks
    with peer.serve(setup, reader.settings) as ask:
        for turn in talk.warm_up:
            _turn(ask, replace(turn, calls=[replace(call, max_tokens=1) for call in turn.calls]))
        before = [_turn(ask, turn) for turn in talk.before]
    with peer.serve(setup, reader.settings, restores=True) as ask:
        after = [_turn(ask, turn) for turn in talk.after]
    with peer.serve(setup, max(probes, key=lambda one: one.reflection, default=writer).settings) as ask:
        reflected = [ask(call) for call in reflection]
    return Replay(before + after, after[:1], reflected, [*plain, *probes])
