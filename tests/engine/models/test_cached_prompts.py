"""Cached prompts in a whole Coterie with a real model: what survives a restart, and what forgetting leaves of it."""

import shutil
import zipfile
from pathlib import Path

import pytest

from config.models import ModelSettings
from engine.memory.layers.derived import derive, supersede
from engine.memory.memories import SELECT_MEMORIES, Memory
from engine.models import cache_files
from engine.models.llama.files import find_gguf
from engine.models.llama.native import load_model
from engine.models.llama.vocabulary import LlamaVocabulary
from engine.storage.backup import restore, write_backup
from engine.storage.home import PROMPT_CACHE, RECORD_NAME
from engine.work.progress import ignore_progress
from tests.support.command_line import SMALL_MODEL
from tests.support.world import eventually

CONFIG = """
timezone = "UTC"
forum = { burst_seconds = 0 }
memory = { rerank = false }
reflection = { sub_models = false }
agents.ada = { model = "main", persona = "You are Ada, a calm engineer who mends engines and bicycles." }
[models.main]
backend = "llama.cpp"
model = "served"
reply_tokens = 8
context_tokens = 1024
transcript_tokens = 90
threads = 1
"""


@pytest.fixture(scope="module")
def small():
    path = find_gguf(ModelSettings(backend="llama.cpp", model=SMALL_MODEL), Path(), ignore_progress)
    return path, LlamaVocabulary(load_model(path, outline=True))


@pytest.fixture
async def on_disk(world, small):
    """Has Sam tell Ada a secret, restarts, and returns a function that gives all the text in the cache's files."""
    (world.home / "served").symlink_to(small[0])
    await world.start(CONFIG)
    await world.say("Ada, my locker is behind the aquarium.", id="told")
    await world.app.prefiller.idle.wait()
    await world.start()

    def text():
        headers = cache_files.headers(world.home / PROMPT_CACHE).values()
        return b"".join(small[1].piece(token) for header in headers for token in header.tokens).decode(errors="ignore")

    assert "aquarium" in text()
    return text


async def test_only_the_new_message_is_read_after_a_restart_an_unload_and_a_night(world, on_disk):
    for before in (lambda: None, lambda: world.pass_time(86_400)):
        before()
        await world.app.pool.budget.sweep()
        assert not world.app.pool.budget.residents
        await world.say("Ada, good morning.")
        await world.app.prefiller.idle.wait()
    first, second = world.app.pool.routes["main"][0].usage
    assert first.prompt - first.cached < 40
    assert min(first.cached, second.cached) > 120
    assert second.prompt - second.cached < 80, "the new day, the time and the message"


@pytest.mark.parametrize("is_loaded", [False, True])
async def test_a_deleted_message_leaves_the_disk_and_is_not_written_again(world, on_disk, is_loaded):
    if is_loaded:
        await world.say("Ada, good morning.")
    await world.app.revisions.delete("platform", "told")
    await eventually(lambda: "aquarium" not in on_disk())
    await world.stop()
    assert "aquarium" not in on_disk()


async def test_a_replaced_summary_of_a_deleted_message_leaves_the_disk_too(world, on_disk):
    await world.chatter(8)
    [told] = await world.app.db.records(Memory, f"{SELECT_MEMORIES} WHERE memories.text LIKE '%aquarium%'", ())
    async with world.app.db.transaction() as tx:
        summary = await derive(tx, world.app.jobs, "running", "The fish tank hides Sam's locker.", [told])
    await world.app.prefiller.typing(world.place())
    await world.app.prefiller.idle.wait()
    await world.app.pool.routes["main"][0].model._resident.child.call("unload")  # which writes, and stays loaded
    assert "fish tank" in on_disk()
    async with world.app.db.transaction() as tx:
        await supersede(tx, world.app.jobs, [summary])
    await world.app.revisions.delete("platform", "told")
    await eventually(lambda: "fish tank" not in on_disk())
    await world.stop()
    assert "fish tank" not in on_disk()


async def test_a_kill_after_forgetting_and_an_erasure_leave_no_conversation(world, on_disk, tmp_path_factory):
    folder, kept = world.home / PROMPT_CACHE, tmp_path_factory.mktemp("kept")
    shutil.copytree(folder, kept, dirs_exist_ok=True)
    async with world.app.db.transaction() as tx:  # of somebody who never wrote there, but may be named in a prompt
        await world.app.memory.forgetting.erase(tx, [999], world.clock())
    await eventually(lambda: not on_disk())

    await world.app.revisions.delete("platform", "told")
    await world.stop()
    shutil.copytree(kept, folder, dirs_exist_ok=True)
    (folder / "unfinished.part").write_text("aquarium")
    await world.start()
    assert list(folder.iterdir()) == []


async def test_a_backup_leaves_it_out_and_a_restore_or_a_limit_of_0_empties_it(world, on_disk, tmp_path_factory):
    await world.stop()
    taken, other = tmp_path_factory.mktemp("taken"), tmp_path_factory.mktemp("other")
    shutil.copy(world.home / RECORD_NAME, taken)
    write_backup(world.home, taken, backup := other / "backup.zip", [world.home / "served"])
    assert not [name for name in zipfile.ZipFile(backup).namelist() if PROMPT_CACHE in name]
    shutil.copytree(world.home / PROMPT_CACHE, other / "home" / PROMPT_CACHE)
    restore(backup, other / "home")
    assert not any((other / "home" / PROMPT_CACHE).iterdir())
    await world.start(CONFIG + "[pool]\ndisk_cache_gb = 0")
    await world.say("Ada, good morning.")
    await world.stop()
    assert not on_disk()
