"""An OpenAI-compatible server on loopback, with scripted behaviour."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def chunk(text=None, finish=None, **delta):
    choice = {"index": 0, "delta": ({"content": text} if text else {}) | delta, "finish_reason": finish}
    return f"data: {json.dumps({'id': 'c', 'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n"


def whole(text):
    usage = 'data: {"id": "c", "object": "chat.completion.chunk", "choices": []}\n\n'
    return [chunk(text[:3]), chunk(text[3:]), chunk(finish="stop"), usage, "data: [DONE]\n\n"]


def capable(body):
    """What a model that can reply, call tools and reflect says to `doctor`."""
    if "tools" in body:
        call = {"index": 0, "function": {"name": "roll_dice", "arguments": '{"dice": "2d6"}'}}
        return [chunk(tool_calls=[call]), chunk(finish="tool_calls")]
    return whole('{"profile": [{"text": "Ines lives in Porto."}]}' if "response_format" in body else "Hello.")


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.owner = "library"
        self.pages = {}
        """What other paths answer: JSON, or a function of the posted body."""
        self.check = lambda headers: None
        """Returns a status and a message, if those paths are refused to these headers."""
        self.requests = []
        self.keys = []
        self.answer = lambda body: whole("Noted.")
        """Returns the events to stream, or a status and an error: its message, or its whole body."""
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
        if refusal := self.server.check(self.headers):
            return self._send(refusal[0], "application/json", [json.dumps({"error": {"message": refusal[1]}})])
        page = pages.get(self.path.partition("?")[0])
        return self._send(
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
            error = answer[1] if isinstance(answer[1], dict) else {"error": {"message": answer[1]}}
            self._send(answer[0], "application/json", [json.dumps(error)])
        else:
            self._send(200, "text/event-stream", answer)
