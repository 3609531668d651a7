"""A scripted model server, which blurts out every secret that is in its prompt."""

import json
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

SECRET = re.compile(r"\bzq\d+x\b")
_WRITING_SECONDS = 0.3


def _filled(schema: dict[str, Any], text: str) -> Any:
    """Reflection's notes repeat what it has read, so that derived memories hold secrets too."""
    if schema.get("type") == "object":
        facts = [{"quote": secret, "text": f"says {secret}"} for secret in SECRET.findall(text)][:3]
        return {name: facts if name == "profile" else _filled(own, text) for name, own in schema["properties"].items()}
    if "enum" in schema or schema.get("type") == "integer":
        return schema.get("enum", [0])[0]
    return [] if schema.get("type") == "array" else " ".join([*text.split()[1:12], *SECRET.findall(text)[:3]])


class _Handler(BaseHTTPRequestHandler):
    server: "ModelServer"

    def log_message(self, *arguments: Any) -> None:
        pass

    def _send(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self) -> None:
        self._send(200, "application/json", '{"data": []}')

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.is_down:
            return self._send(503, "application/json", '{"error": {"message": "down"}}')
        text = " ".join(["I see.", *sorted(set(SECRET.findall(json.dumps(body["messages"]).replace("\\n", " "))))])
        if "response_format" in body:
            text = json.dumps(
                _filled(body["response_format"]["json_schema"]["schema"], body["messages"][-1]["content"])
            )
        self._send(200, "text/event-stream", _event(text[:6], None))
        time.sleep(_WRITING_SECONDS * ("response_format" not in body))  # so that kills find replies half written
        self.wfile.write(f"{_event(text[6:], 'stop')}data: [DONE]\n\n".encode())
        return None


def _event(text: str, finish: str | None) -> str:
    return f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': text}, 'finish_reason': finish}]})}\n\n"


class ModelServer(ThreadingHTTPServer):
    is_down = False

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Its client gets killed."""


@contextmanager
def run_model() -> Iterator[ModelServer]:
    with ModelServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
