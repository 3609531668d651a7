"""An HTTP server on loopback whose JSON answers come from a function."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
        is_json = sent and "json" in (self.headers["Content-Type"] or "")
        status, body = self.server.answer(self.command, self.path, json.loads(sent) if is_json else sent)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_DELETE = do_GET


@contextmanager
def json_server(answer):
    """Yield the server's address. `answer` takes the method, the path and the body, and returns a status and a body."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answer = answer
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
