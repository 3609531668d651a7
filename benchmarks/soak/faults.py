"""The run under load, with or without faults, and the audit of what came of it."""

import random
import re
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import click
import psutil

from benchmarks.soak.model import SECRET, ModelServer, run_model
from benchmarks.soak.stage import Stage, Weaviate
from benchmarks.synapse import Synapse, run_synapse
from engine.memory.index.embedded import FILE_NAME

Figures = list[tuple[str, bool]]

_OUTAGES = 3
_MOST_GROWTH = 1.05
_LEAST_ANSWERED = 0.99
_SEEN = "SELECT 1 FROM seen WHERE platform_id = ?"
_IDLE = """SELECT 1 WHERE NOT EXISTS (
    SELECT 1 FROM jobs WHERE NOT set_aside AND kind IN ('turn', 'deliver', 'read', 'read_report', 'index', 'feed'))"""


def _schedule(messages: int, kills: int) -> dict[int, str]:
    """By the message before which each comes."""
    faults = ["kill"] * kills + ["model", "synapse", "index"] * _OUTAGES * bool(kills)
    return dict(zip(random.Random(1).sample(range(50, messages - 50), len(faults)), faults, strict=True))


def _cause(fault: str, stage: Stage, synapse: Synapse, model: ModelServer) -> None:
    if fault == "synapse":
        synapse.kill()
        synapse.start()
    elif fault == "model":
        model.is_down = True
    elif fault == "kill":
        stage.kill()
        stage.start()
    elif stage.weaviate:
        subprocess.run(stage.weaviate.stop, shell=True, check=True)
    else:  # it finds a folder where its file was
        stage.kill()
        with suppress(OSError):
            (stage.home / FILE_NAME).unlink(missing_ok=True)
            (stage.home / FILE_NAME).mkdir()
        stage.start()


def _mend(fault: str, stage: Stage, model: ModelServer) -> None:
    model.is_down = model.is_down and fault != "model"
    if fault == "index" and stage.weaviate:
        subprocess.run(stage.weaviate.start, shell=True, check=True)
    elif fault == "index":
        with suppress(OSError):
            (stage.home / FILE_NAME).rmdir()


def _talk(stage: Stage, synapse: Synapse, model: ModelServer, messages: int, kills: int) -> list[int]:
    """Returns the memory in use, at even steps."""
    schedule, mending, memory, chance = _schedule(messages, kills), dict[int, str](), list[int](), random.Random(2)
    for number in range(messages):
        if fault := mending.pop(number, ""):
            stage.wait_until(_SEEN, stage.said[-1].event_id)
            _mend(fault, stage, model)
        if fault := schedule.get(number, ""):
            if chance.random() < 0.8:  # most come while it is at work, and the rest wherever it is in starting
                stage.wait_until(_SEEN, stage.said[-chance.randint(5, 40)].event_id)
            _cause(fault, stage, synapse, model)
            mending |= {number + messages // 100: fault} if fault in ("model", "index") else {}
        stage.say_one()
        if not number % max(messages // 100, 1):
            if not kills:
                stage.wait_until(_SEEN, stage.said[-1].event_id)
                memory.append(stage.memory())
            click.echo(f"\r{number:,} of {messages:,} messages", err=True, nl=False)
    for fault in mending.values():
        _mend(fault, stage, model)
    for last in {said.room: said for said in stage.said}.values():
        stage.wait_until(_SEEN, last.event_id)
    stage.wait_until(_IDLE)
    time.sleep(3)
    stage.wait_until(_IDLE)
    return memory


def _audit(stage: Stage) -> Figures:
    """Posts are read from the homeserver, and the record only says which request each belongs to."""
    events = [
        (room, one) for room in stage.rooms for one in room.readers[0].heard(room.id, stage.bot) if one["content"]
    ]
    posts = {one["event_id"] for _, one in events if "m.new_content" not in one["content"]}
    stored = Counter(row[0] for row in stage.query("SELECT platform_id FROM messages WHERE person_id"))
    rounds = dict(stage.query("SELECT platform_id, round_id FROM messages WHERE person_id"))
    sent = stage.query(
        """SELECT outbox_parts.platform_id, key, round_id, outbox.agent_id FROM outbox_parts
           JOIN outbox ON outbox.id = entry_id LEFT JOIN messages ON messages.id = message_id WHERE part = 0"""
    )
    sent = [row for row in sent if row[0] in posts]
    answers = Counter((round_id, agent_id) for _, _, round_id, agent_id in sent if round_id)
    notices = {key.split(":", 2)[-1] for _, key, _, _ in sent if key.startswith(("failed:", "heard:"))}
    outcomes = Counter[str]()
    for said in (one for one in stage.said if one.is_mention):
        own = [count for (round_id, _), count in answers.items() if round_id == rounds.get(said.event_id)]
        is_told = {str(rounds.get(said.event_id)), said.event_id} & notices
        outcomes["once" if own == [1] else "told" if is_told and not own else "wrong"] += 1
    unknown = len(posts - {row[0] for row in stage.query("SELECT platform_id FROM outbox_parts")})
    repeats = [
        (room, stage.secrets[word]) for room, one in events for word in {*SECRET.findall(one["content"]["body"])}
    ]
    leaks = sum(not {*room.readers} <= {*source.readers} for room, source in repeats)
    # Unless secrets of both DMs and staff rooms are repeated at all, that none leaks says nothing.
    is_tried = len({len(source.readers) for _, source in repeats}) == 2
    told = sum(event_id in notices for event_id in stage.poisoned)
    once, uploads = sum(stored[said.event_id] == 1 for said in stage.said), sum(said.is_upload for said in stage.said)
    [(read, refused, summaries, crashed, check)] = stage.query(
        """SELECT (SELECT count(*) FROM documents WHERE is_read), (SELECT count(*) FROM uploads WHERE state = 'failed'),
           (SELECT count(*) FROM memories WHERE kind = 'conversation'),
           (SELECT count(failure) FROM jobs WHERE set_aside), (SELECT * FROM pragma_integrity_check)"""
    )
    reasons = stage.query("SELECT text FROM outbox WHERE key GLOB 'failed:*' OR key GLOB 'heard:*'")
    for reason, count in Counter(re.sub(r"^\w+, |\d+", "", row[0]) for row in reasons).most_common():
        click.echo(f"\nTold {count} times: {reason}", err=True, nl=False)
    killed = dict(stage.query("SELECT kind, count(*) FROM jobs WHERE set_aside AND failure IS NULL GROUP BY kind"))
    return [
        (f"Stored once: {once:,} of {len(stage.said):,} messages", once == len(stage.said) == stored.total()),
        (f"Mentions: {outcomes['once']:,} answered once, {outcomes['told']} visibly failed, "
         f"{outcomes['wrong']} neither ({outcomes['once'] / outcomes.total():.1%} answered, at least 99%); "
         f"{unknown} posts doubled", not outcomes["wrong"] and not unknown
         and outcomes["once"] >= _LEAST_ANSWERED * outcomes.total()),
        (f"Messages that crash, set aside with a notice: {told} of {len(stage.poisoned)}", told == len(stage.poisoned)),
        (f"Secrets: {leaks} leaks of {len(stage.secrets)}, {len(repeats) - leaks:,} repeats where they may be heard",
         not leaks and is_tried),
        (f"Uploads: {read} of {uploads} read, {refused} visibly failed", read + refused == uploads and read > refused),
        (f"Conversations reflected on: {summaries:,}. Jobs set aside: {crashed} for "
         f"errors, {killed or 0} for kills. The record: {check}",
         summaries > 0 and not crashed and check == "ok"),
    ]  # fmt: skip


def soak_run(channels: int, messages: int, kills: int, weaviate: Weaviate | None) -> Figures:
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as name, run_model() as model, run_synapse(Path(name)) as synapse:
        (home := Path(name, "home")).mkdir()
        stage = Stage(synapse, home, model.server_port, weaviate)
        stage.make_rooms(channels)
        stage.start()
        try:
            stage.wait_until("SELECT 1 FROM gateway_state WHERE key LIKE 'matrix @%'")
            memory = _talk(stage, synapse, model, messages, kills)
            figures = _audit(stage)
        finally:
            with suppress(psutil.Error):
                stage.kill()
            log = (home / "coterie.log").read_text("utf-8").replace("set aside.\nTraceback", "")
            click.echo("\n" + "".join(log[at - 200 : at + 1500] for at in [log.find("Traceback")] if at > 0), err=True)
    if memory:
        tenth = max(len(memory) // 10, 1)
        middle, end = statistics.median(memory[len(memory) // 2 :][:tenth]), statistics.median(memory[-tenth:])
        line = f"Memory: {end / 1e6:.0f} MB at the end against {middle / 1e6:.0f} MB halfway = {end / middle:.2f}"
        figures.append((f"{line} (at most {_MOST_GROWTH})", end <= middle * _MOST_GROWTH))
    minutes = (time.monotonic() - began) / 60
    heading = f"{channels} channels, {messages:,} messages and {kills} kills, in {minutes:.0f} minutes:"
    return [(heading, True), *figures]
