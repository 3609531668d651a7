"""Plans, data sets, verdicts, and where a LoRA may be worn. The trainer is a stand-in."""

import asyncio
import json
import shutil
from types import SimpleNamespace

import pytest

from bot.cli.control import serving_subcommands
from commands.models.training import as_command
from config.errors import CoterieError
from engine.chat.people import Author
from engine.memory.layers.feedback import react
from engine.models.request import ModelError
from engine.training import runner as running
from engine.training.chats import read_chats
from engine.training.sources import statements_in
from tests.support.command_line import coterie
from tests.support.json_server import json_server
from tests.support.world import CONFIG, LOCAL, eventually, hold_a_turn

NO_PREFILL = LOCAL + "[pool]\nread_ahead = false\n"


def page(word):
    return "\n".join(f"The {word} number {n} sleeps under a tall tree." for n in range(1, 7))


@pytest.fixture(autouse=True)
async def school(world, monkeypatch):
    def write(request):
        text = request.messages[-1].text.rpartition("Statement: ")[2]
        wordings = [f"{lead} {text}?" for lead in ("Is", "Why", "Really", "How")]
        return json.dumps({"questions": wordings}) if request.grammar else f"Reply {len(world.model.requests)}."

    for module in ("planning", "runner"):
        monkeypatch.setattr(f"engine.training.{module}.WORKER", "tests.support.trainer:Worker")
    monkeypatch.setenv("PYTHONPATH", __file__.rpartition("/tests/")[0])
    world.model.fallback = write
    await world.start(NO_PREFILL)


def tell(world, **told):
    (part := world.home / "trainer.part").write_text(json.dumps(told))
    part.replace(world.home / "trainer.json")


async def over(world, channel="hall"):
    async def is_idle():
        return not {"train", "discard", "nightly"} & {kind for kind, _ in await world.app.jobs.tally()}

    await eventually(is_idle)
    await world.settle(channel)
    return "\n".join(world.platform.lines(channel)[-2:])


async def study(world, word, channel="hall", *, wait=True):
    plan = await world.upload(f"{word}.txt", page(word), "Ada, study this", "Op", channel)
    assert plan[-1].endswith("Answer yes to go ahead."), plan
    await world.say("yes", "Op", channel)
    return await over(world, channel) if wait else None


async def worn(world, channel="hall", agent="Ada"):
    await world.say(f"{agent}, hello", channel=channel)
    lora = world.model.requests[-1].lora
    return lora and int(lora.source.split("/")[-2].removeprefix("trained-"))


def data(world, number):
    return json.loads((world.home / "loras" / f"trained-{number}" / "data.json").read_text())


async def test_a_plan_comes_first_and_then_a_verdict(world):
    [*_, plan] = await world.upload("a.txt", page("quokka"), "/train Ada", "Op")
    assert "about 25 examples, and 6 held out" in plan
    assert "100 MB of memory (cpu)" in plan
    assert not (world.home / "loras").exists()
    await world.say("yes", "Op")
    assert "3.00 before, 1.00 after" in await over(world)
    assert "- After: A quokka.\nCoterie: loss.png" in await over(world)
    assert (await worn(world), await worn(world, agent="Basil")) == (1, None)
    trained, held = ([one for one in data(world, 1)[part] if one[0] and one[1]] for part in ("train", "held_out"))
    assert {one[1] for one in held} == {one[1] for one in trained}
    assert not any(one[0][-1][1].rpartition("Sam: ")[2][1:] in str(trained) for one in held)


async def test_it_is_worn_only_where_its_sources_are_heard_and_versions_go_back(world):
    world.platform.hears = {"dm-op": ["hall"], "tavern": ["hall"]}
    await study(world, "quokka")
    await study(world, "wombat", "dm-op")
    assert [await worn(world, channel) for channel in ("hall", "tavern", "dm-op", "cellar")] == [1, 1, 2, None]
    assert "quokka" in str(data(world, 2))
    assert "wombat" not in (await world.say("/lora Ada", "Op"))[-1]
    assert "no v2 here" in (await world.say("/lora Ada compare v2 who?", "Op"))[-1]
    assert "- v2: Reply" in (await world.say("/lora Ada compare who?", "Op", "dm-op"))[-1]
    for line, expected in (("rollback", 1), ("v2", 2), ("off", None), ("v1", 1)):
        await world.say(f"/lora Ada {line}", "Op", "dm-op")
        await world.start()
        assert await worn(world, "dm-op") == expected


@pytest.mark.parametrize("during", [True, False])
async def test_forgetting_a_source_withdraws_it_with_its_data(world, during):
    await study(world, "wombat")
    tell(world, waits=during)
    await study(world, "quokka", wait=not during)
    await eventually((world.home / "loras" / "trained-2" / "data.json").exists)
    await world.say("/docs remove quokka", "Op")
    await world.say("yes", "Op")
    await over(world)
    assert any("use /train Ada again" in line for line in world.platform.lines())
    assert await worn(world) == 1
    tell(world)
    await world.say("/train Ada again", "Op")
    await world.say("yes", "Op")
    await over(world)
    assert await worn(world) == 3
    await world.stop()
    assert world.traces("quokka number") == []


@pytest.mark.parametrize(
    ("told", "outcome"),
    [
        ({"after": {"loss": 2.95}}, "no better than the base"),
        ({"after": {"right": 3}}, "general ability"),
        ({"after": {"prose": 4}}, "general ability"),
        ({"crashes": True}, "broke off three times"),
    ],
)
async def test_a_bad_result_or_a_crash_leaves_the_agent_as_it_was(world, told, outcome):
    await study(world, "wombat")
    tell(world, **told)
    assert outcome in await study(world, "quokka")
    assert await worn(world) == 1
    assert (world.home / "loras" / "trained-2").exists() == ("crashes" not in told)


@pytest.mark.parametrize("told", [{"after": {"loss": 2.95}}, {"fails_last": True}, {"refused": True}])
async def test_a_finished_adapter_is_kept_whatever_goes_wrong_and_can_be_put_on_later(world, told, monkeypatch):
    async def refuse(report, lora=None):
        if lora:
            raise ModelError("It does not fit into the memory budget.")

    tell(world, **told)
    with monkeypatch.context() as patch:
        if "refused" in told:
            patch.setattr(world.model, "prepare", refuse)
        assert "It is kept in the home's loras/trained-1. /lora Ada v1 puts it on" in await study(world, "quokka")
    assert await worn(world) is None
    assert await world.say("/lora Ada v1", "Op") == ["Coterie: Here, Ada now wears v1."]
    assert await worn(world) == 1


async def test_an_adapter_that_was_never_put_on_goes_when_its_source_is_forgotten(world):
    tell(world, after={"loss": 2.95})
    await study(world, "quokka")
    await world.say("/docs remove quokka", "Op")
    await world.say("yes", "Op")
    await over(world)
    assert not list((world.home / "loras").iterdir())


@pytest.fixture
async def ollama(world):
    """The agent's model is on a stand-in for Ollama, which refuses to load a derived model while `refusal` is set."""
    state = SimpleNamespace(version="0.20.7", refusal="", models=set())

    def answer(method, path, body):
        if path == "/api/create":
            state.models.add(body["model"])
        elif path == "/api/delete":
            state.models.discard(body["model"])
        elif path == "/api/generate" and body["model"] in state.models and state.refusal:
            return 500, {"error": state.refusal}
        return 200, {"version": state.version}

    with json_server(answer) as url:
        await world.start(CONFIG.replace('"http://127.0.0.1:9/v1"', f'"{url}/v1"\ntrainable = "owner/base"'))
        yield state


@pytest.mark.parametrize(
    ("version", "refusal", "cause"),
    [
        ("0.34.1", "", "Ollama 0.34.1 takes no LoRAs"),
        ("0.40.2-rc1", "", "Ollama 0.40.2 takes no LoRAs"),
        ("0.34.0", "/srv/blobs/sha256-1: loras are not yet implemented", "500: sha256-1: loras are not yet"),
    ],
)
async def test_an_ollama_that_would_refuse_the_adapter_is_found_out_before_training(
    world, ollama, version, refusal, cause
):
    ollama.version, ollama.refusal = version, refusal
    tell(world, needs={"blank_adapter": "R0dVRg=="})
    [*_, answer] = await world.upload("a.txt", page("quokka"), "/train Ada", "Op")
    assert cause in answer
    assert 'set backend = "llama.cpp"' in answer
    assert (ollama.models, await world.app.db.value("SELECT count(*) FROM trainings")) == (set(), 0)


async def test_an_adapter_that_ollama_refuses_in_the_end_is_kept_and_can_be_worn_locally(world, ollama):
    ollama.refusal = "LoRA adapters are no longer supported"
    assert "no longer supported" in await study(world, "quokka")
    assert (ollama.models, await worn(world)) == (set(), None)
    await world.start(NO_PREFILL.replace('"llama.cpp"', '"llama.cpp"\ntrainable = "owner/base"'))
    await world.say("/lora Ada v1", "Op")
    assert await worn(world) == 1


async def test_progress_giving_way_and_cancelling(world, monkeypatch):
    monkeypatch.setattr(running, "_UPDATE_SECONDS", 0.05)
    tell(world, waits=True)
    await study(world, "quokka", wait=False)
    await eventually(lambda: any("v1: training, 50%, about" in line for line in world.platform.lines()))
    release, held = await hold_a_turn(world), world.home / "trainer.held"
    await eventually(lambda: held.exists() and held.read_text() == "True")
    release.set()
    await eventually(lambda: held.read_text() == "False")
    await world.settle()
    assert "being trained already" in (await world.say("/train Ada quokka.txt", "Op"))[-1]
    assert await world.say("/train cancel", "Op") == ["Coterie: Ada's training is cancelled."]
    await over(world)
    assert not any("50%" in line for line in world.platform.lines())
    assert await worn(world) is None


async def test_what_cannot_work_is_refused_with_what_would(world):
    assert (
        "five facts or more" in (await world.upload("a.txt", "The quokka sleeps under a tree.", "/train Ada", "Op"))[-1]
    )
    await world.upload("b.txt", page("quokka"))
    assert "is no source. Give" in (await world.say("/train Ada sandwiches", "Op"))[-1]
    for need, fix in (("memory", "pool.memory_gb"), ("disk", "Make room")):
        tell(world, needs={need: 10**15})
        assert fix in (await world.say("/train Ada b.txt", "Op"))[-1]
    await world.start(CONFIG)
    assert "models.main.trainable" in (await world.say("/train Ada b.txt", "Op"))[-1]


async def test_a_gguf_file_alone_cannot_be_trained(world, monkeypatch):
    monkeypatch.undo()
    (world.home / "a.gguf").write_bytes(b"GGUF")
    await world.start(NO_PREFILL.replace('"scripted"', '"a.gguf"'))
    await world.send("/train Ada", "Op", attachments=(world.platform.attach("a.txt", page("quokka")),))
    await world.settle(seconds=200)
    assert "a GGUF file cannot be trained. Set trainable" in world.platform.lines()[-1]


async def test_praised_replies_without_those_to_people_who_opted_out(world):
    for number in range(20):
        await world.say(f"Ada, question {number}", "Lee" if number < 2 else "Sam")
        if number < 19:
            await react(world.app.db, "platform", [*world.platform.posts][-1], Author("mo", "Mo"), "👍")
        world.pass_time(3600 * (number % 2))
    await world.say("/me optout", "Lee", "dm-lee")
    assert "Left out: 2 items from people who have opted out" in (await world.say("/train Ada praised", "Op"))[-1]
    await world.say("yes", "Op")
    await over(world)
    made = data(world, 1)
    assert sorted(int(one[1][6:-1]) for one in made["train"] + made["held_out"]) == list(range(3, 20))
    assert "Lee" not in str(made)
    assert not any(f"'{one[1]}'" in str(made["train"]) for one in made["held_out"])


@pytest.mark.parametrize("source", ["thread", "#hall", "today", "topic quokka tree"])
async def test_a_segment_of_memory_has_no_secret_in_it(world, source):
    for line in page("quokka").split("\n"):
        await world.say(f"/remember {line}")
    await world.say("/remember The quokka's tree hides a wombat.", channel="dm-sam")
    await world.say("/whisper Ada #hall The quokka's tree hides a numbat.", "Mo", "dm-mo")
    await world.indexed()
    await world.say(f"/train Ada {source}", "Op")
    await world.say("yes", "Op")
    await over(world)
    assert [word for word in ("quokka number 6", "wombat", "numbat") if word in str(data(world, 1))] == [
        "quokka number 6"
    ]


async def test_text_from_discord_needs_its_permission(world):
    await world.upload("a.txt", page("quokka"))
    async with world.app.db.transaction() as tx:
        await tx.run("UPDATE people SET gateway = 'discord'")
    assert "1 item from Discord, whose policy" in (await world.say("/train Ada a.txt", "Op"))[-1]
    await world.start(NO_PREFILL + '[discord]\ntoken = "x"\ntraining_permission = true')
    assert "would study a.txt" in (await world.say("/train Ada a.txt", "Op"))[-1]


async def test_overnight_it_trains_once_on_what_is_new(world):
    await world.start(NO_PREFILL + '[training]\nnightly = ["ada"]')
    for line in page("quokka").split("\n"):
        await world.say(f"/remember {line}")
    world.app.training.runner.is_serving, posts = True, len(world.platform.posts)
    for hours, trained in ((0, 0), (18, 1), (24, 1)):
        world.pass_time(hours * 3600)
        await world.app.training.nightly.wake()
        await over(world)
        assert await world.app.db.value("SELECT count(*) FROM trainings") == trained
    assert (len(world.platform.posts), await worn(world)) == (posts, 1)


async def test_a_folder_at_the_terminal_can_be_placed_everywhere(world, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("my notes")).joinpath("a.md").write_text(page("quokka"))
    assert "would study" in (await world.type(f'/train "Ada" to:"everywhere" {folder}'))[-1]
    shutil.rmtree(folder)
    world.app.training.runner.is_serving = True
    await world.type("yes")
    await over(world)
    assert await worn(world) == 1


@pytest.mark.parametrize(
    ("said", "source"),
    [
        ("Ada, study this", "this"), ("@ada can you please study rules.pdf?", "rules.pdf"),
        ("Ada: train yourself on last week", "last week"),
        ("Ada, study what we said about bees", "what we said about bees"),
        ("Ada, study with me", None), ("Ada, study this and tell me what you think", None), ("Bo, study this", None),
    ],
)  # fmt: skip
async def test_plain_words(world, said, source):
    command = as_command(said, world.app.roster.everyone)
    assert (command and command.split(" ", 2)[2]) == source
    assert "Only the operator" not in str(await world.say(said))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "lines",
    [
        [{"messages": [{"role": "system", "content": "x"}, {"role": "user", "content": "Hi"},
                       {"role": "assistant", "content": [{"type": "text", "text": "Ahoy é"}]}]}],
        [[{"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Ahoy é"}]}]],
        [{"author": "Jo", "text": "Hi"}, {"author": "ada", "text": "Ahoy é"},
         {"author": "Lee", "text": "I am ill"}, {"author": "ada", "text": "Sorry, Lee"}],
        [{"instruction": "Hi", "input": "", "output": "Ahoy é"}],
        [{"user_name": "Jo"}, {"name": "Jo", "is_user": True, "mes": "Hi"},
         {"name": "Bo", "is_user": False, "mes": "Ahoy é"}],
        [{"messages": [{"role": "User", "content": "Hi"}, {"role": "Assistant ", "content": "Ahoy é"}]}],
    ],
)  # fmt: skip
def test_files_of_chats(lines, encoding):
    text = "\r\n".join(json.dumps(line, ensure_ascii=False) for line in lines)
    [chat] = read_chats(text.encode(encoding), "a.jsonl", "Ada", {"lee"}).found
    assert [(line.text, line.is_own) for line in chat] == [("Hi", False), ("Ahoy é", True)]
    with pytest.raises(CoterieError, match=f"line {len(lines) + 1}: not valid JSON"):
        read_chats(f"{text}\n{{oops".encode(), "a.jsonl", "Ada", ())


def test_statements_of_a_passage():
    text = "Tides\nHigh water comes\ntwice a day. Why is that?\nport | depth\nDunwich harbour | 4 m"
    assert [one.text for one in statements_in(text, "Tides")] == [
        "port: Dunwich harbour; depth: 4 m",
        "High water comes twice a day.",
    ]


def test_statements_keep_their_signs_lines_and_own_tables():
    text = "a | b\nred fox | 1\n- Frost begins below zero.\n-40 is the lowest mark.\nThe harbour treaty was signed by\n"
    text += "Queen Mabel in 1742.\nc | d\nblue jay | 2"
    assert [one.text for one in statements_in(text, "")] == [
        "a: red fox; b: 1", "c: blue jay; d: 2", "Frost begins below zero.", "-40 is the lowest mark.",
        "The harbour treaty was signed by Queen Mabel in 1742.",
    ]  # fmt: skip


async def test_a_declined_plan_changes_nothing_and_a_new_version_replaces_the_old_once_it_is_on(world):
    await study(world, "quokka")
    for answer, version, word in (("no", 1, "quokka"), ("yes", 2, "wombat")):
        await world.upload("quokka.txt", page("wombat"), "/train Ada quokka.txt", "Op")
        await world.say(answer, "Op")
        await over(world)
        assert (await worn(world), await world.app.db.value("SELECT count(*) FROM documents")) == (version, 1)
        assert [one for one in ("quokka", "wombat") if f"{one} number" in str(data(world, version))] == [word]
    await world.say("/me optout", "Op", "dm-op")
    assert await worn(world) is None


async def test_the_command_line_asks_first_and_waits_for_the_verdict(world, tmp_path_factory):
    (path := tmp_path_factory.mktemp("corpus") / "the quokkas.txt").write_text(page("quokka"))

    async def train(*arguments, **options):
        return await asyncio.to_thread(coterie, world.home, "train", *arguments, **options)

    async with serving_subcommands(world.app):
        missing, declined = await train("Ada", path.with_name("none.txt")), await train("Ada", path, input="n\n")
        assert (missing.returncode, "none.txt" in missing.stderr) == (1, True)
        assert (declined.returncode, "quokka number" in declined.stdout) == (1, True)
        assert not (world.home / "loras" / "trained-1" / "adapter.gguf").exists()
        done = await train("Ada", path, "--yes")
    assert (done.returncode, "now wears the LoRA v1" in done.stdout) == (0, True), done.stdout + done.stderr
