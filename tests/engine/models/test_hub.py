"""Downloading, from a stand-in hub on loopback."""

import hashlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from config.errors import CoterieError
from config.models import ModelSettings
from engine.models import hub
from engine.models.llama.files import choose_gguf, fetch_ahead, find_gguf
from engine.work.progress import ignore_progress
from tests.support.command_line import ROOT

CONTENT = b"GGUF" + bytes(range(256)) * 30_000
DEFAULT = ModelSettings(backend="llama.cpp", model="HuggingFaceTB/SmolLM3-3B")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Range"]))
        status, body = 200, self.server.content
        if "ggml-org" not in self.path or self.server.refuses:
            status, body = 403, b"no"
        elif "/tree/" in self.path:
            lfs = {"oid": hashlib.sha256(CONTENT).hexdigest(), "size": len(CONTENT), "pointerSize": 1}
            entry = {"type": "file", "oid": "0", "size": len(CONTENT), "lfs": lfs}
            body = json.dumps([entry | {"path": f"SmolLM3-{kind}.gguf"} for kind in ("Q8_0", "Q4_K_M")]).encode()
        elif self.headers["Range"]:
            status, body = 206, body[int(self.headers["Range"][6:-1]) :]
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.content, server.refuses = [], CONTENT, False
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("COTERIE_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_default_takes_the_published_file_says_its_size_first_resumes_and_then_needs_no_hub(server, tmp_path):
    reports = []

    def interrupt(progress):
        reports.append(progress)
        if progress.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        find_gguf(DEFAULT, tmp_path, interrupt)
    assert (reports[0].task, reports[0].done) == ("Downloading ggml-org/SmolLM3-3B-GGUF (7.68 MB)", 0)
    path = find_gguf(DEFAULT, tmp_path, ignore_progress)
    assert (path.name, path.read_bytes() == CONTENT) == ("SmolLM3-Q4_K_M.gguf", True)
    assert server.asked[-1][1] == f"bytes={reports[-1].done}-"
    server.asked.clear()
    assert find_gguf(DEFAULT, tmp_path, ignore_progress) == path
    assert not server.asked


def test_what_is_fetched_ahead_is_not_fetched_again(server, tmp_path):
    fetch_ahead(DEFAULT, tmp_path, ignore_progress)
    assert find_gguf(DEFAULT, tmp_path, ignore_progress).read_bytes() == CONTENT
    assert len([path for path, _ in server.asked if "/resolve/" in path]) == 1


def test_fetching_ahead_imports_no_llama_cpp():
    code = "import sys, bot.cli.setup.ahead, engine.models.llama.files; print('llama_cpp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "False\n"


def test_where_that_is_refused_it_turns_to_the_original(server, tmp_path):
    server.refuses, reports = True, []
    with pytest.raises(hub.HubRefused, match="refused HuggingFaceTB/SmolLM3-3B"):
        find_gguf(DEFAULT, tmp_path, reports.append)
    assert "will be converted here" in reports[0].task


def test_a_damaged_download_is_not_kept(server, tmp_path):
    server.content = CONTENT[:-1] + b"?"
    with pytest.raises(CoterieError, match="arrived damaged"):
        find_gguf(DEFAULT, tmp_path, ignore_progress)
    assert not list(tmp_path.rglob("*.gguf*"))


def test_choosing_among_a_repositorys_files():
    shards = ["m-q4_k_m-00001-of-00002.gguf", "m-q4_k_m-00002-of-00002.gguf"]
    names = ["mmproj-f16.gguf", "m-BF16.gguf", "m-f16.gguf", *shards]
    assert choose_gguf("o/m", names, DEFAULT) == shards
    assert choose_gguf("o/m", names, DEFAULT.model_copy(update={"quantization": "F16"})) == ["m-f16.gguf"]
    with pytest.raises(CoterieError, match=r"Did you mean m-f16\.gguf"):
        choose_gguf("o/m", names, DEFAULT.model_copy(update={"file": "m-f61.gguf"}))
