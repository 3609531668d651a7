"""An HTTP proxy on loopback, which answers chosen requests as a rate-limited homeserver would."""

import json
import threading
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_LIMITED = json.dumps({"errcode": "M_LIMIT_EXCEEDED", "error": "Too many requests", "retry_after_ms": 500}).encode()


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        if self.server.is_limited(self.path):
            return 429, _LIMITED
        upstream = HTTPConnection(self.server.target)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        upstream.request(self.command, self.path, body, {**self.headers, "Accept-Encoding": "identity"})
        with upstream.getresponse() as response:
            return response.status, response.read()

    def do_GET(self):
        with suppress(OSError, HTTPException):  # either side may have been killed
            status, body = self._answer()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_PUT = do_GET

    def log_message(self, *arguments):
        pass


class Proxy(ThreadingHTTPServer):
    block_on_close = False

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target, self.url = url.removeprefix("http://"), f"http://127.0.0.1:{self.server_port}"
        self.is_limited = lambda path: False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
