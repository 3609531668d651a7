"""Finding each peer's best settings, from a few of Coterie's calls."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from benchmarks.first_token.peers import Settings, Setup, llama_server, ollama
from benchmarks.first_token.timing import Call, Count, Turn, replayed, writing_speed

_REPLIES = 3
_ATTENTION = ({"--flash-attn": "on"}, {"--flash-attn": "off"}, {"--flash-attn": "on", "--no-repack": None})
_SPECULATION = [
    {"--spec-type": f"ngram-{kind}", f"--spec-ngram-{kind}-size-n": lookup, f"--spec-ngram-{kind}-size-m": draft}
    for kind, lookup, draft in (("simple", 3, 3), ("map-k", 4, 7))
]


class Probe(NamedTuple):
    """What a server does with one choice of settings, in tokens a second."""

    settings: Settings
    reading: float
    chat: float
    reflection: float


class Choice(NamedTuple):
    """llama-server's best settings for each measure, and the probes that they were chosen from."""

    reading: Settings
    chat: Settings
    reflection: Settings
    probes: list[Probe]


def _figures(settings: Settings, replies: Sequence[Call], tasks: Sequence[Call], count: Count) -> Probe:
    reading = replies[0].read / (replies[0].first - replies[0].start)
    return Probe(settings, reading, writing_speed(replies, count), writing_speed(tasks, count) if tasks else 0)


def _probe(setup: Setup, candidates: Sequence[Settings], reply: Call, tasks: Sequence[Call]) -> list[Probe]:
    """Start a llama-server with each of the settings, and give each call to one after the other."""
    with ExitStack() as stack:
        servers = [stack.enter_context(llama_server(setup, settings, 1)) for settings in candidates]
        by_call = [[ask(call) for ask in servers] for call in [*[reply] * _REPLIES, *tasks]]
    return [
        _figures(settings, done[:_REPLIES], done[_REPLIES:], setup.count)
        for settings, done in zip(candidates, zip(*by_call, strict=True), strict=True)
    ]


def choose_for_llama_server(setup: Setup, reply: Call, tasks: Sequence[Call]) -> Choice:
    """Try flash attention and repacking, and then speculation with the settings that wrote fastest."""
    plain = _probe(setup, _ATTENTION, reply, [])
    writing = max(plain, key=lambda one: one.chat).settings
    more = _probe(setup, [writing, *({**writing, **one} for one in _SPECULATION)], reply, tasks)
    return Choice(
        reading=max(plain, key=lambda one: one.reading).settings,
        chat=max(more, key=lambda one: one.chat).settings,
        reflection=max(more, key=lambda one: one.reflection).settings,
        probes=plain + more,
    )


def probe_ollama(setup: Setup, turn: Turn, tasks: Sequence[Call]) -> list[tuple[Probe, Turn]]:
    """Give Ollama a turn and the tasks, with and without flash attention.

    It keeps one prompt, so it reads nearly every prompt whole, and one turn says as much as all of them.
    """
    results = []
    for settings in ({"FLASH_ATTENTION": 1}, {"FLASH_ATTENTION": 0}):
        with ollama(setup, settings) as ask:
            done = replayed(ask, turn)
            results.append((_figures(settings, done.calls, [ask(task) for task in tasks], setup.count), done))
    return results
