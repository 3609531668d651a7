"""A subcommand, and each process that it starts, imports only what it needs."""

import json
import os

import pytest

from config.models import PoolSettings
from engine.work.progress import ignore_progress
from tests.support.command_line import coterie

NOT_FOR_RECALL = {
    "PIL", "aiohttp", "apscheduler", "chardet", "dateparser", "discord", "httpx2", "huggingface_hub", "jinja2",
    "jsonschema", "llama_cpp", "llguidance", "lxml", "markdown_it", "mcp", "networkx", "nio", "openai", "pathspec",
    "prompt_toolkit", "py3langid", "spacy", "tomlkit", "torch", "tqdm", "transformers", "weaviate",
}  # fmt: skip
NOT_FOR_ASKING = NOT_FOR_RECALL | {"bot.wiring", "commands", "engine.services", "numpy", "onnxruntime"}
NOT_FOR_HELP = NOT_FOR_ASKING | {"aiosqlite", "engine.chat", "pydantic"}
# Children are killed, so a module is noted when it is imported, and not at the exit.
SPY = """
import sys
notes = open({!r}, "a", buffering=1)
sys.addaudithook(lambda event, details: event == "import" and print(details[0], file=notes))
"""


@pytest.fixture
def imported(tmp_path):
    """Runs a subcommand, and returns its outcome and the modules of all its processes."""
    (tmp_path / "sitecustomize.py").write_text(SPY.format(str(notes := tmp_path / "modules.txt")))
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))

    def run(*arguments, input=""):
        return coterie(tmp_path / "home", *arguments, input=input, PYTHONPATH=path), set(notes.read_text().split())

    return run


@pytest.mark.parametrize(
    ("argument", "says", "unwanted"), [("--help", "Usage", NOT_FOR_HELP), ("health", "not running", NOT_FOR_ASKING)]
)
def test_help_and_health_leave_the_engine_alone(imported, argument, says, unwanted):
    done, modules = imported(argument)
    assert says in done.stdout + done.stderr
    assert "click" in modules
    assert modules & unwanted == set()


def test_recall_embeds_and_reranks_without_the_heavy_libraries(imported, tmp_path):
    from engine.models.torch.files import find_folder

    find_folder(PoolSettings().reranker, tmp_path, ignore_progress, lambda folder: None)
    texts = ["My violin needs a new string.", "The soup was too salty.", "It rained all day."]
    common = {"channel": "general", "author": "Sam", "time": "2026-01-01T10:00:00Z"}
    lines = [json.dumps(common | {"id": number, "text": text}) for number, text in enumerate(texts)]
    (history := tmp_path / "history.jsonl").write_text("\n".join(lines))
    assert coterie(tmp_path / "home", "import", history).returncode == 0

    done, modules = imported("recall", "--json", input="What does the violin need?\n")
    assert json.loads(done.stdout)["results"][0]["text"] == texts[0]
    assert {"onnxruntime", "safetensors"} <= modules, "the embedder and the reranker have run"
    assert modules & NOT_FOR_RECALL == set()
