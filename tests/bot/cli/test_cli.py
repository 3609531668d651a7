"""The command line, run as a process, with the real embedder."""

import json
import os
import signal
import subprocess
import sys

import pytest

from benchmarks.synapse import wait_for
from engine.storage.home import hold
from tests.support.command_line import ROOT, command, coterie, query
from tests.support.model_server import ModelServer, whole

LINES = [
    {"id": "a1", "channel": "pets", "author": "Dana", "time": "2025-03-04T10:00:00Z", "text": "I adopted a puppy."},
    {"id": "a2", "channel": "pets", "author": "Lee", "time": "2025-03-05T10:00:00Z", "text": "My invoice is 88213."},
    {"id": 3, "channel": "news", "author": "Lee", "time": 1741255200, "text": "It rained\u2028all day. \ud83d"},
]


@pytest.fixture
def home(tmp_path, model_server):
    (tmp_path / "coterie.toml").write_text(model_server.config())
    return tmp_path


def history(home, lines):
    (home / "history.jsonl").write_text(
        "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
    )
    return home / "history.jsonl"


def test_piped_chat_prints_only_replies_and_remembers_after_a_restart(home, model_server):
    done = coterie(home, "chat", "--as", "Sam", input="My cat is Mog.\r\n\n@Basil héllo 🙂", LC_ALL="C")
    assert (done.returncode, done.stdout) == (0, "Ada: Noted.\nBasil: Noted.\n")
    assert "héllo 🙂" in model_server.prompts[-1]
    coterie(home, "chat", "--as", "Sam", "--channel", "other", input="What is my pet called?\n")
    assert ': "My cat is Mog."' in model_server.prompts[-1]


def test_a_dead_server_gives_one_plain_notice(tmp_path):
    with ModelServer() as server:
        (tmp_path / "coterie.toml").write_text(server.config())
        server.shutdown()
    done = coterie(tmp_path, "chat", input="Hello?\n")
    assert done.stdout.startswith("Coterie: The model server cannot be reached.")
    assert done.stdout.count("\n") == 1
    assert query(tmp_path, "SELECT text FROM messages") == [("Hello?",)]


def test_import_then_recall_by_meaning_and_by_keyword(home, model_server):
    assert coterie(home, "import", history(home, LINES)).stdout == "Imported 3 messages.\n"
    assert coterie(home, "import", history(home, LINES)).stdout == "Imported 0 messages; 3 already stored.\n"
    done = coterie(home, "recall", "--channel", "pets", "--limit", "1", "--json", input="new dog\n\n88213\nweather\n")
    results = [json.loads(line)["results"] for line in done.stdout.splitlines()]
    assert [[found["sources"] for found in line] for line in results] == [[["a1"]], [], [["a2"]], [["3"]]]
    assert {"text": "I adopted a puppy.", "layer": "episodic"}.items() <= results[0][0].items()
    assert not model_server.requests


def test_import_can_be_aimed_and_reindex_and_reflect_finish(home, model_server):
    done = coterie(home, "import", "--to", "discord:1", history(home, LINES))
    assert (done.returncode, "is no target" in done.stderr) == (1, True)
    assert (
        coterie(home, "import", "--to", "#pets", history(home, LINES)).stdout
        == "Imported 3 messages, known in #pets.\n"
    )
    assert coterie(home, "reindex", "--embed").stdout == "Indexed 3 memories in the embedded index.\n"
    model_server.answer = lambda body: (401, "no")
    failed = coterie(home, "reflect")
    assert (failed.returncode, "nothing is lost. The model server rejected the key" in failed.stderr) == (1, True)
    model_server.answer = lambda body: whole('{"profile": [{"text": "Dana adopted a puppy."}]}')
    assert coterie(home, "reflect").stdout == "All background work is done. New: 1 fact.\n"


def test_bad_lines_are_named_and_nothing_is_imported(home):
    good = LINES[0]
    bad = ["{nope", "[1]", good | {"time": "03/04/2025"}, good | {"text": "other"}, good | {"author": None}]
    done = coterie(home, "import", history(home, [good, "", *bad, {"id": 1, "Channel": "x"}]))
    assert (done.returncode, done.stdout) == (1, "")
    causes = ["not valid JSON", "each line must be", '"time" is "03/04/2025"', "line 1 has the same id", '"author"']
    for number, cause in enumerate([*causes, '"channel" is missing (there is "Channel"'], start=3):
        assert f"line {number}: {cause}" in done.stderr
    assert query(home, "SELECT count(*) FROM messages") == [(0,)]


def test_with_no_config_chat_writes_one_and_names_an_unreachable_hub(tmp_path):
    done = coterie(tmp_path / "new", "chat", HF_HUB_OFFLINE="1", COTERIE_CACHE=str(tmp_path), COTERIE_MODEL_SERVERS="")
    assert "HuggingFaceTB/SmolLM3-3B" in (tmp_path / "new" / "coterie.toml").read_text()
    assert done.returncode == 1
    assert "The hub could not be reached" in done.stderr


def test_failures_exit_non_zero_with_their_cause(home):
    assert "Add Discord, Matrix or the API" in coterie(home, "run").stderr
    with hold(home):
        assert "Another coterie is using" in coterie(home, "chat").stderr
    (home / "coterie.db").write_text("not a database, at all" * 20)
    done = coterie(home, "recall")
    assert done.returncode == 1
    assert "coterie.db cannot be opened" in done.stderr


def test_at_a_keyboard_lines_can_be_edited_and_speakers_are_coloured(home, model_server):
    ours, theirs = os.openpty()
    os.set_blocking(ours, False)
    process = subprocess.Popen(
        command(home, "chat", "--as", "Sam"),
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        cwd=ROOT,
        env=os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "NO_COLOR": ""},
    )
    screen = bytearray()

    def shows(text):
        with open(ours, "rb", buffering=0, closefd=False) as terminal:
            screen.extend(terminal.read(65536) or b"")
        return text in screen

    try:
        wait_for(lambda: shows(b"Sam:"))
        os.write(ours, b"helo\x1b[Dl\r")
        wait_for(lambda: shows(b"\x1b[0;36;1mAda: \x1b[0mNoted."))
        os.write(ours, b"\x04")
        wait_for(lambda: shows(b"") and process.poll() is not None)
    finally:
        process.send_signal(signal.SIGKILL)
        os.close(ours)
        os.close(theirs)
    assert process.wait() == 0
    assert model_server.prompts[0].endswith("Sam: hello")


def test_help_loads_no_engine():
    code = "import sys, bot.cli.main; print({'numpy', 'pydantic', 'aiosqlite'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
