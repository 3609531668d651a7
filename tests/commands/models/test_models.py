import pytest

from engine.models.request import ModelError
from tests.support.command_line import SMALL_MODEL, coterie
from tests.support.local import write_lora
from tests.support.scripted import ScriptedModel
from tests.support.world import CONFIG

MORE = '[models.big]\nbackend = "llama.cpp"\nmodel = "-"\n[loras.pirate]\nmodel = "main"\nsource = "pirate"\n'


@pytest.fixture
async def world(world):
    world.models["big"] = ScriptedModel()
    await world.start(CONFIG + MORE)
    return world


async def test_changes_take_effect_at_once_and_last(world):
    assert await world.type("/lora ada Pirate") == ["Coterie: Ada: main, LoRA pirate."]
    await world.type("/model Ada temperature 0,9")
    await world.type("/model Ada top-k = 5")
    await world.type("/model Ada fallback big")
    await world.start()
    await world.type("@Ada @Basil hi")
    ada, basil = world.model.requests
    assert (ada.lora.source, ada.sampling.chosen()) == ("pirate", {"temperature": 0.9, "top_k": 5})
    assert (basil.lora, basil.sampling.chosen()) == (None, {})
    assert await world.type("/lora") == ["Coterie: - pirate, for main: Ada"]
    assert "- Ada: main, LoRA pirate, fallback big, temperature 0.9, top_k 5\n" in (await world.type("/model"))[0]

    assert "The LoRA pirate is off: it is for main." in (await world.type("/model Ada big"))[0]
    await world.type("@Ada hi")
    assert world.models["big"].requests[0].lora is None
    for line in ("/model Ada reset", "/model Ada fallback off", "/model Ada top_k reset"):
        await world.type(line)
    assert await world.type("/lora Ada off") == ["Coterie: Ada: main, temperature 0.9."]


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("/model Ada bog", "Did you mean big?"),
        ("/model Ada temprature 1", "Did you mean temperature?"),
        ("/model Ada temperature hot", "must be a number"),
        ("/model Ada temperature nan", "must be"),
        ("/model Ada temperature 9", "less than or equal to 2"),
        ("/model Ada fallback", "needs a value"),
        ("/model Ada big", "It is too large."),
        ("/lora Ada pirat", "Did you mean pirate?"),
    ],
)
async def test_a_bad_change_is_named_and_changes_nothing(world, line, fault):
    async def refuse(report, lora):
        raise ModelError("It is too large.")

    world.models["big"].prepare = refuse
    assert fault in (await world.type(line))[0]
    assert "- Ada: main\n" in (await world.type("/model"))[0]


@pytest.mark.parametrize("line", ["/model Ada big", "/lora Ada pirate", "/status"])
async def test_they_are_the_operators(world, line):
    assert "Only the operator" in (await world.say(line, "Mo"))[0]


def test_with_a_real_model_a_lora_changes_the_voice_and_status_shows_the_pool(tmp_path):
    write_lora(tmp_path / "odd", 1)
    (tmp_path / "coterie.toml").write_text(
        f'[models.main]\nbackend = "llama.cpp"\nmodel = "{SMALL_MODEL}"\ntemperature = 0\nreply_tokens = 10\n'
        '[loras.odd]\nmodel = "main"\nsource = "odd"\n[agents.ada]\nmodel = "main"\npersona = "You are Ada."\n'
    )
    question = "What is the capital of France?"
    done = coterie(tmp_path, "chat", input=f"{question}\n/undo\n/new\n/lora Ada odd\n{question}\n/status\n")
    plain, worn = [line for line in done.stdout.splitlines() if line.startswith("Ada:")]
    assert plain != worn
    assert "- main: loaded, " in done.stdout
    assert "% of prompt tokens" in done.stdout
