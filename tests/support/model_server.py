"""An OpenAI-compatible server on loopback, with scripted behaviour."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def chunk(text=None, finish=None):
    choice = {"index": 0, "delta": {"content": text} if text else {}, "finish_reason": finish}
    return f"data: {json.dumps({'id': 'c', 'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n"


def whole(text):
    usage = 'data: {"id": "c", "object": "chat.completion.chunk", "choices": []}\n\n'
    return [chunk(text[:3]), chunk(text[3:]), chunk(finish="stop"), usage, "data: [DONE]\n\n"]


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.owner = "library"
        self.pages = {}
        """What other paths answer: JSON, or a function of the posted body."""
        self.requests = []
        self.keys = []
        self.answer = lambda body: whole("Noted.")
        """Returns the events to stream, or a status and an error message."""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def prompts(self):
        return ["\n".join(message["content"] for message in body["messages"]) for body in self.requests]

    def config(self, extra=""):
        return (
            "[reflection]\nbackground = false\nsub_models = false\n"
            f'[memory]\nrerank = false\n[agents.ada]\nmodel = "main"\npersona = "You are Ada."\n'
            f'[agents.basil]\nmodel = "main"\npersona = "You are Basil."\n'
            f'[models.main]\nbackend = "openai"\nmodel = "scripted"\nbase_url = "{self.url}"\n{extra}\n'
        )

    def handle_error(self, request, client_address):
        pass  # clients hang up on purpose


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def _send(self, status, kind, pieces):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        for piece in pieces:
            self.wfile.write(piece.encode())

    def _page(self, body=None):
        pages = {
            "/v1/models": {"data": [{"id": "scripted", "owned_by": self.server.owner}]},
            "/tokenize": lambda body: {"tokens": [1] * len(body["content"])},
        } | self.server.pages
        page = pages.get(self.path.partition("?")[0])
        self._send(
            404 if page is None else 200, "application/json", [json.dumps(page(body) if callable(page) else page)]
        )

    def do_GET(self):
        self._page()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/chat/completions":
            self._page(body)
            return
        self.server.requests.append(body)
        self.server.keys.append(self.headers["Authorization"])
        answer = self.server.answer(body)
        if isinstance(answer, tuple):
            self._send(answer[0], "application/json", [json.dumps({"error": {"message": answer[1]}})])
        else:
            self._send(200, "text/event-stream", answer)
