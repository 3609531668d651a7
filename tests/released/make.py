"""Writes a release's fixtures by running that release. README.md has the command."""

import asyncio
import io
import itertools
import json
import sys
import tarfile
import tempfile
import zipfile
from contextlib import chdir
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import aiohttp.web
import tokenizers
import torch
import transformers
from list_surface import as_json, list_surface
from script import API_KEY, CREW_TALK, HEARS, SPEECH_URL, play_script, waiting_files

from benchmarks.synapse import free_port
from bot.api.service import serve_api
from bot.cli.control import serving_subcommands
from bot.cli.history_requests import Import
from bot.requests import perform
from config.secrets import add_secrets, load_secrets
from engine.chat.gateway import Attachment
from engine.memory.queues import KEYWORDS, queue
from engine.work.tasks import running
from tests.support.cards import CARD
from tests.support.command_line import ROOT, coterie
from tests.support.world import World, eventually

HOUR, DAY = 3600, 86400
NOT_STATE = "coterie.lock", "coterie.db-shm", "coterie.log"

CONFIG = f"""timezone = "UTC"
forum = {{ burst_seconds = 0 }}
memory = {{ rerank = false }}
pool = {{ read_ahead = false }}
limits = {{ requests_per_minute = 0, commands_per_minute = 0 }}
reflection = {{ model = "main", sub_models = false }}
speech = {{ base_url = "{SPEECH_URL}" }}
training = {{ model = "main", rank = 2, learning_rate = 0.01, nightly = ["cleo"] }}
api.keys.sam = {{ key_env = "RELEASED_API_KEY" }}

[models.main]
backend = "openai"
model = "scripted"
base_url = "http://127.0.0.1:9/v1"
api_key = "invented-model-key"
transcript_tokens = 120

[models.tiny]
backend = "llama.cpp"
model = "tiny"
chat_template = "chatml"
threads = 1

[agents.ada]
model = "main"
persona = "You are Ada, a calm engineer who mends engines and bicycles."
tools = ["speech", "skills", "python"]

[agents.basil]
model = "tiny"
persona = "You are Basil, a hot-tempered cook who knows soup and bread."

[agents.cleo]
model = "tiny"
persona = "You are Cleo, a sly historian who studies Rome and castles."
"""
CALENDAR = """BEGIN:VCALENDAR
VERSION:2.0
PRODID:-//example//EN
BEGIN:VEVENT
UID:choir@example.org
DTSTART;TZID=Europe/Oslo:20260310T190000
RRULE:FREQ=WEEKLY
EXDATE;TZID=Europe/Oslo:20260310T190000
SUMMARY:Choir practice
END:VEVENT
END:VCALENDAR
"""


def write_tiny_model(folder):
    """Write a one-layer Llama with random weights, so that the real trainer makes a LoRA of a few kilobytes."""
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({**{c: n for n, c in enumerate(letters)}, "th": 256}, [("t", "h")])
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|im_end|>").save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=259, hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=1,
        initializer_range=0.1, max_position_embeddings=4096, tie_word_embeddings=True, bos_token_id=257,
        eos_token_id=258,
    )  # fmt: skip
    transformers.LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(folder)


def handbook(opening):
    """Return a Markdown document that is long enough for reflection to summarise it."""
    clauses = [f"Clause {number} says that visitors sign the ledger. " * 12 for number in range(1, 9)]
    return "\n\n".join(["# Handbook", opening, *clauses])


def set_clock(world, month, day, hour, minute=0):
    world._offset += datetime(2026, month, day, hour, minute, tzinfo=UTC).timestamp() - world.clock()


async def say(world, text, name="Sam", channel="hall", **details):
    """Say it on the platform, and print the exchange for whoever runs this to check."""
    print(f"{name} in {channel}: {text}", *await world.say(text, name, channel, **details), sep="\n    ")


async def upload(world, file_name, data, text="", name="Sam", channel="hall"):
    await say(world, text, name, channel, attachments=(world.platform.attach(file_name, data),))


async def queued_kinds(world):
    return {kind for kind, is_set_aside in await world.app.jobs.tally() if not is_set_aside}


async def until_queued(world, kind, *, is_queued=True):
    async def check():
        return (kind in await queued_kinds(world)) == is_queued

    await eventually(check, 300)


def hold(world, *kinds):
    """Keep jobs of these kinds from starting, as a busy or disconnected process would."""

    async def never(job):
        return False

    handlers = world.app.jobs._handlers
    handlers |= {kind: replace(handlers[kind], ready=never) for kind in kinds}


async def set_up_in_chat(world):
    await upload(world, "marta.json", json.dumps({"spec": "chara_card_v2", "data": CARD}), "/agent import", "Mo")
    for channel, name, *commands in (
        ("hall", "Op", "/agent edit Basil persona You are Basil, a gentle baker.", "/tools @Ada grant dice"),
        ("hall", "Op", "/model Ada temperature 0.3", "/dismiss Old Marta"),
        ("stage", "Mo", "/channel role-play on", "/scene A storm rocks the lighthouse.", "/mute Cleo"),
        ("porch", "Mo", "/retention 2", "yes"),
        ("dm-sam", "Sam", "/me timezone Europe/Lisbon"),
        ("dm-kim", "Kim", "/me optout"),
    ):
        for command in commands:
            await say(world, command, name, channel)
    await say(world, "/whisper Ada The surprise party is at the boathouse.", "Mo", unseen=True)
    await say(world, "/remember The spare key hangs behind the barometer.")
    await say(world, "/skills edit knots Convert a boat's speed\n```python\ndef knots(kmh): return kmh / 2\n```")
    await upload(world, "rules.md", handbook("Lanterns are lit at dusk by the porter."))
    await upload(world, "wages.txt", "The porter earns ninety crowns.", name="Mo", channel="cellar")
    await say(world, "/remind every Friday at 8 put out the bins", channel="dm-sam")
    await upload(world, "choir.ics", CALENDAR, "/calendar import", channel="dm-sam")


async def talk_and_reflect(world, taker):
    for text, name, channel in (
        ("My sister Noor lives in Porto.", "Sam", "hall"),
        ("I am allergic to walnuts.", "Sam", "dm-sam"),
        ("The safe's code is 4417.", "Mo", "cellar"),
        ("I want to run a marathon by autumn.", "Sam", "hall"),
        ("Ada, keep your answers short.", "Sam", "hall"),
        ("Ada, should I quit my job or stay? I need advice.", "Sam", "dm-sam"),
        ("I once hid a tapir in the pantry.", "Lee", "hall"),
        ("/forget tapir", "Lee", "hall"),
        ("yes", "Lee", "hall"),
    ):
        await say(world, text, name, channel)
        world.pass_time(HOUR * (not text.startswith("/")))
    world.model.replies.append("I don't know.")
    await say(world, "Ada, when is the boiler inspection?", "Lee")
    world.pass_time(HOUR)
    for text in ("My bicycle chain keeps slipping, help!", "Try to tighten the derailleur cable.", "That fixed it!"):
        await say(world, text, "Lee" if text.startswith("Try") else "Sam")
    await say(world, "I play the oboe in the town band, which marches along the harbour on Sundays.", "Lee", "attic")
    await say(world, "My cousin's trombone was dented by winter gales.", "Sam", "attic")
    for verb in ("swarmed", "settled", "crowded"):
        world.pass_time(DAY)
        await say(world, f"My bees {verb} at the orchard hive, and the heather honey smells sweet this year.", "Lee")
    await say(world, CREW_TALK, "Lee", "harbour")
    line = {"id": "old-1", "channel": "general", "author": "Jo", "time": "2025-06-01T10:00:00Z"}
    Path("history.jsonl").write_text(json.dumps(line | {"text": "Our canoe is stored at Miller's barn."}))
    async for _ in perform(world.app, Import(Path("history.jsonl"))):
        pass
    code = (await world.say("/me link", channel="dm-sam"))[0].partition("link ")[2].split()[0]
    for text in (f"/me link {code}", "yes"):
        print(await world.type(text, "Sammy", None))
    set_clock(world, 2, 24, 12)
    await taker.reflect()


async def train(world, agent, word, channel):
    page = "\n".join(f"The {word} number {number} sleeps under a tall tree." for number in range(1, 7))
    await upload(world, f"{word}.txt", page, f"/train {agent}", "Op", channel)
    await say(world, "yes", "Op", channel)


async def use_api(world, every_setting):
    """Hold a conversation over the API, and return the release's surface, which needs the running server."""
    settings, ready = world.app.settings.api.model_copy(update={"port": free_port()}), asyncio.Event()

    async def prepare():
        ready.set()

    with mock.patch("aiohttp.web.AppRunner", wraps=aiohttp.web.AppRunner) as runner:
        async with (
            running(serve_api(world.app, settings, prepare)),
            aiohttp.ClientSession(f"http://127.0.0.1:{settings.port}", raise_for_status=True) as http,
        ):
            await ready.wait()
            body = {"model": "ada", "messages": [{"role": "user", "content": "My telescope is named Gertrude."}]}
            await http.post("/v1/chat/completions", json=body, headers={"Authorization": f"Bearer {API_KEY}"})
            return list_surface(every_setting, runner.call_args.args[0], await (await http.get("/metrics")).text())


async def set_a_job_aside(world, taker):
    taker.notes["I collect stamps"], notes = "This is no JSON.", taker.notes["I collect stamps"]
    await say(world, "I collect stamps from Iceland.", "Lee", "study")
    await say(world, "/reflect", "Mo", "study")
    assert ("digest", True) in await world.app.jobs.tally()
    taker.notes["I collect stamps"] = notes


async def queue_reflection(world):
    """Leave one thread cut into conversations but unread, one not yet cut, and one with a summary to make again."""
    services = world.app
    for day, verb in enumerate(("fired", "cracked", "cooled"), 24):
        set_clock(world, 2, day, 18)
        text = f"My kiln {verb} the blue glaze bowls, jugs and teapots that I threw for the village pottery fair."
        await say(world, text, "Lee", "tavern")
    for text in ("I teach geology in Bergen.", "I'm saving up for a camper van.", "Ada, no jokes please."):
        await say(world, text, "Lee", "tavern")
    world.pass_time(HOUR)
    for text in ("My kitchen tap keeps dripping, help!", "Try to replace the rubber washer.", "That fixed it!"):
        await say(world, text, "Lee" if text.startswith("Try") else "Sam", "tavern")
    await upload(world, "gates.md", handbook("Gates are locked at midnight by the warden."), channel="tavern")
    hold(world, "enrich", "digest")
    set_clock(world, 3, 2, 9)
    async with running(services.reflection.now([(await world.thread("tavern")).id])):
        await until_queued(world, "lesson")
    await say(world, "The awning is striped green.", "Lee", "porch")
    await say(world, "I keep goats on the north meadow.", "Lee", "meadow")
    await say(world, "/forget gales", "Sam", "attic")
    await say(world, "yes", "Sam", "attic")
    set_clock(world, 3, 4, 3, 30)
    await services.reflection.wake()
    hold(world, "nightly")
    await services.training.nightly.wake()


async def queue_the_rest(world):
    services = world.app
    set_clock(world, 3, 4, 8, 50)
    hold(world, "ring", "train", "discard", "sweep", "scrub", "expire", "voice", "listen")
    await say(world, "/remind in 30 minutes water the ferns", channel="dm-sam")
    await train(world, "Basil", "numbat", "yard")
    await say(world, "/train cancel", "Op", "yard")
    await train(world, "Basil", "wombat", "garden")
    await upload(world, "draft.txt", "The axolotl plan is abandoned.", channel="shed")
    await say(world, "/docs remove draft", channel="shed")
    await say(world, "yes", channel="shed")
    set_clock(world, 3, 4, 9, 28)
    hold(world, "read_report")
    await world.send("", "Sam", "shed", attachments=(world.platform.attach("tides.txt", "High water is at 14:20."),))
    await until_queued(world, "read_report")
    hold(world, "read")
    await world.send("", "Sam", "station", attachments=(Attachment("timetable.txt", "timetable"),))
    await world.send("", "Lee", "dm-lee", attachments=(Attachment("voice-message.wav", "voice", is_voice=True),))
    world.model.replies += [json.dumps({"name": "speak", "arguments": {"text": ""}}), "Good morning, all."]
    await world.send("Ada, greet us out loud", channel="choir")
    await until_queued(world, "voice")
    await eventually(lambda: "Ada: Good morning, all." in world.platform.lines("choir"))
    hold(world, "deliver")
    world.model.replies.append("The bridge is open again.")
    await world.send("Ada, any word of the bridge?", channel="bridge")
    await until_queued(world, "deliver")
    await until_queued(world, "turn", is_queued=False)
    await world.indexed()
    hold(world, "feed")
    await world.send("The shed's roof is made of slate.", "Lee", "shed")
    await until_queued(world, "feed")
    hold(world, "turn", "index", "keywords")
    await world.send("Ada, where does Noor live?", channel="lobby")
    await world.send("The pump needs a new gasket.", "Lee", "shed")
    # Only an upgrade from a format before the release queues this job. A memory is left as such an upgrade leaves it.
    async with services.db.transaction() as tx:
        id, terms, partition = await tx.one(
            "SELECT id, terms, partition FROM memories WHERE text LIKE 'The pump needs%'"
        )
        await tx.run("INSERT INTO keywords (keywords, rowid, terms) VALUES ('delete', ?, ?)", (id, terms))
        await tx.run("UPDATE partitions SET size = size - 1 WHERE partition = ?", (partition,))
        await tx.run("UPDATE memories SET terms = NULL WHERE id = ?", (id,))
        await queue(tx, services.jobs, KEYWORDS)


def pack(home, target):
    """Archive the home while it is open, which is how a kill leaves it: part of the record is still in its log."""
    with tarfile.open(target, "w:xz") as archive:
        for path in sorted(one for one in home.rglob("*") if one.is_file() and one.name not in NOT_STATE):
            entry = tarfile.TarInfo(path.relative_to(home).as_posix())
            entry.size, entry.mode = len(data := path.read_bytes()), 0o600
            require_no_paths(entry.name, data)
            archive.addfile(entry, io.BytesIO(data))


def require_no_paths(name, data):
    for path in (Path.cwd(), ROOT, Path.home(), Path(sys.prefix)):
        assert f"{path}/".encode() not in data, f"{name} holds the path {path}"


async def make(folder):
    # Relative, because the trainer writes the base model's path into the LoRA's model card.
    (home := Path("home")).mkdir()
    write_tiny_model(home / "tiny")
    add_secrets(home, {"RELEASED_API_KEY": API_KEY})
    load_secrets(home)
    world = World(home)
    world._ids = itertools.count(10**6)  # or a test's messages would be taken for replays of these
    world.platform.hears = dict(HEARS)
    world.platform.files |= waiting_files()
    taker = play_script(world)
    set_clock(world, 2, 16, 9)
    await world.start(CONFIG)
    try:
        hold(world, "ring")
        await set_up_in_chat(world)
        await talk_and_reflect(world, taker)
        await train(world, "Basil", "bilby", "cellar")
        await until_queued(world, "train", is_queued=False)
        await world.settle("cellar")
        print(*world.platform.lines("cellar")[-2:])
        surface = await use_api(world, (folder / "settings.toml").read_text())
        await taker.reflect()
        await set_a_job_aside(world, taker)
        await world.start()
        hold(world, "ring", "expire")
        await queue_reflection(world)
        await queue_the_rest(world)
        missing = world.app.jobs._handlers.keys() - await queued_kinds(world)
        assert not missing, f"no job is queued of the kinds {missing}"
        pack(home, folder / "home.tar.xz")
        (folder / "backup.zip").unlink(missing_ok=True)
        async with serving_subcommands(world.app):
            done = await asyncio.to_thread(coterie, home.absolute(), "backup", folder / "backup.zip")
        assert not done.returncode, done.stderr
    finally:
        await world.stop()
    with zipfile.ZipFile(folder / "backup.zip") as backup:
        for name in backup.namelist():
            require_no_paths(name, backup.read(name))
    (folder / "surface.json").write_text(as_json(surface))


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        asyncio.run(make(target))
