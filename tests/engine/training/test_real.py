"""Real training of the small model."""

import json
import re
import shutil
import threading
from pathlib import Path

import pytest

from benchmarks.servers import OLLAMA_MODEL, serve_ollama
from config.models import ModelSettings
from engine.models.llama.finder import Finder
from engine.models.pool import make_model
from engine.work.progress import ignore_progress
from engine.work.worker import Call
from tests.support.command_line import SMALL_MODEL
from tests.support.world import eventually

PETS = {"cat": "Quill", "horse": "Bramble", "parrot": "Mango", "goat": "Pickle", "dog": "Rufus"}
PAGE = "\n".join(f"The {pet} of Gorm is called {name}." for pet, name in PETS.items())
WORDINGS = "What is Gorm's {} called?", "Name the {} of Gorm.", "What name has Gorm's {}?", "Who is Gorm's {}?"
CONFIG = """
timezone = "UTC"
forum = { burst_seconds = 0 }
memory = { recall_limit = 0, document_tokens = 0, rerank = false }
pool = { read_ahead = false }
training = { model = "writer", epochs = 5, learning_rate = 0.002 }
agents.ada = { model = "main", persona = "You are Ada." }
models.writer = { backend = "openai", model = "scripted", base_url = "http://127.0.0.1:9/v1" }
[models.main]
temperature = 0.0
reply_tokens = 16
"""


async def begin(world, model):
    def write(request):
        pet = re.search(r"Statement: The (\w+)", request.messages[-1].text)[1]
        return json.dumps({"questions": [one.format(pet) for one in WORDINGS]})

    scripted, world.model.fallback = world._model, write
    world._model = lambda key, *rest: (make_model if key == "main" else scripted)(key, *rest)
    await world.start(CONFIG + model)
    await world.send("Ada, study this", "Op", attachments=(world.platform.attach("pets.txt", PAGE),))
    await world.settle(seconds=300)
    assert "> What is Gorm's" in world.platform.lines()[-1]
    await world.say("yes", "Op")


async def known(world, channel="hall"):
    await eventually(lambda: any("Held-out loss" in line or "failed" in line for line in world.platform.lines()), 600)
    await world.settle()
    assert "now wears the LoRA v1" in world.platform.lines("hall")[-2], world.platform.lines()
    world.platform.hears = {pet: ["hall"] for pet in PETS}
    answers = [await world.say(f"Ada, how is the {pet} of Gorm called?", channel=pet) for pet in PETS]
    return sum(name in answer[0] for name, answer in zip(PETS.values(), answers, strict=True))


@pytest.mark.long
@pytest.mark.extended
async def test_from_a_chat_command_through_a_restart_to_a_lora_worn_under_llama_cpp(world):
    await begin(world, f'backend = "llama.cpp"\nmodel = "{SMALL_MODEL}"')

    def steps():
        return next((one.done for one in world.app.training.runner.progress.values() if one.unit == "steps"), 0)

    reached = await eventually(lambda: steps() > 10 and steps(), 600)
    await world.start()
    assert await eventually(steps, 600) > reached - 8
    assert await known(world) >= 4
    assert "Quill" not in (await world.say("Ada, what is Gorm's cat called?", server="two"))[0]
    folder = world.home / "loras" / "trained-1"
    assert json.loads((folder / "peft" / "adapter_config.json").read_text())["base_model_name_or_path"] == SMALL_MODEL
    assert (folder / "loss.png").read_bytes() == next(
        post.file for _, post in world.platform.posts.values() if post.file
    )


@pytest.mark.skipif(not shutil.which("ollama"), reason="ollama is not on the PATH")
async def test_on_ollama_it_is_a_derived_model_until_its_source_is_removed(world, tmp_path_factory):
    [plan] = Finder({"backend": "llama.cpp", "model": SMALL_MODEL}, "").plan(Call(ignore_progress))
    with serve_ollama(Path(plan["path"]), 1, {}, tmp_path_factory.mktemp("ollama")) as http:
        url = f"{str(http.base_url).rstrip('/')}/v1"
        await begin(
            world, f'backend = "openai"\nmodel = "{OLLAMA_MODEL}"\nbase_url = "{url}"\ntrainable = "{SMALL_MODEL}"'
        )
        assert await known(world) >= 4
        await world.say("/docs remove pets", "Op")
        await world.say("yes", "Op")
        await eventually(lambda: len(http.get("/api/tags").json()["models"]) == 1)


def test_examples_that_are_read_together_give_what_they_give_alone():
    import torch

    from engine.models.torch.files import find_folder
    from engine.training.examples import Example
    from engine.training.trainer import packing
    from engine.training.trainer.model import TrainedModel

    (may_run := threading.Event()).set()
    settings = ModelSettings(backend="transformers", model=SMALL_MODEL, threads=1)
    student = TrainedModel(find_folder(SMALL_MODEL, Path(), ignore_progress, str), settings, Path(), 4, may_run)
    asked = "Say hi <|im_end|>", "What is the capital of France?", "What is the capital of Peru?"
    examples = [student.encode(Example([("system", "Be brief."), ("user", one)], "Lima.")) for one in asked]
    assert student.text(examples[0].answer) == "Lima."
    assert examples[0].prompt.count(examples[0].answer[-1]) == 2  # the ends of its two turns, and not the typed one
    with torch.no_grad():
        alone = sum(float(packing._loss_alone(student.model, one)) for one in examples)
        assert float(packing.summed_loss(student.model, examples)) == pytest.approx(alone, rel=1e-4)
    prompts = [one.prompt for one in examples]
    assert student.continued(prompts, 6) == [student.continued([one], 6)[0] for one in prompts]
