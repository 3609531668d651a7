"""A real Synapse on loopback, and people who use it over plain HTTP."""

import hmac
import json
import secrets
import socket
import subprocess
import sys
import time
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import httpx2

T = TypeVar("T")

_COMMAND = sys.executable, "-m", "synapse.app.homeserver", "-c", "synapse.yaml"
_FAST = {"per_second": 1000, "burst_count": 1000}
_NO_LIMITS = {
    "rc_message": _FAST,
    "rc_registration": _FAST,
    "rc_room_creation": _FAST,
    "rc_joins_per_room": _FAST,
    "rc_login": {"address": _FAST, "account": _FAST, "failed_attempts": _FAST},
    "rc_invites": {"per_user": _FAST, "per_room": _FAST, "per_issuer": _FAST},
    "rc_joins": {"local": _FAST, "remote": _FAST},
}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_for(check: Callable[[], T], seconds: float = 60) -> T:
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.03)
    return value


@contextmanager
def run_synapse(folder: Path, rate_limits: bool = False) -> Iterator["Synapse"]:
    port, secret = free_port(), secrets.token_hex()
    config = {
        "server_name": "test.local",
        "signing_key_path": str(folder / "signing.key"),
        "media_store_path": str(folder / "media"),
        "registration_shared_secret": secret,
        "database": {"name": "sqlite3", "args": {"database": str(folder / "synapse.db")}},
        "report_stats": False,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "bcrypt_rounds": 4,
        # Much of its time would go to a log of every request, and to features that Coterie never meets.
        "log_config": str(folder / "log.yaml"),
        "push": {"enabled": False},
        "stats": {"enabled": False},
        "update_user_directory_from_worker": "nobody",
        "gc_thresholds": [50_000, 10, 10],
        "caches": {"sync_response_cache_duration": 0},
        "listeners": [
            {"port": port, "type": "http", "bind_addresses": ["127.0.0.1"], "resources": [{"names": ["client"]}]}
        ],
    } | ({} if rate_limits else _NO_LIMITS)
    (folder / "synapse.yaml").write_text(json.dumps(config))
    (folder / "log.yaml").write_text(json.dumps({"version": 1, "disable_existing_loggers": False}))
    (folder / "signing.key").write_text(f"ed25519 test {b64encode(secrets.token_bytes(32)).decode().rstrip('=')}")
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http:
        synapse = Synapse(http, secret, folder)
        try:
            synapse.start()
            yield synapse
        finally:
            synapse.kill()


class Synapse:
    def __init__(self, http: httpx2.Client, secret: str, folder: Path) -> None:
        self.http = http
        self.url = str(http.base_url).rstrip("/")
        self._secret = secret
        self._log = folder / "synapse.log"

    def start(self) -> None:
        with self._log.open("w") as log:
            self._process = subprocess.Popen(_COMMAND, cwd=self._log.parent, stdout=log, stderr=log)

        def is_up() -> bool:
            assert self._process.poll() is None, self._log.read_text()
            try:
                return self.http.get("/_matrix/client/versions").is_success
            except httpx2.TransportError:
                return False

        wait_for(is_up, 120)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def user(self, name: str) -> "User":
        username, password = f"{name.lower().replace(' ', '')}-{secrets.token_hex(3)}", secrets.token_hex(8)
        nonce = self.http.get("/_synapse/admin/v1/register").json()["nonce"]
        mac = hmac.new(self._secret.encode(), f"{nonce}\0{username}\0{password}\0notadmin".encode(), "sha1")
        body = {"nonce": nonce, "username": username, "password": password, "displayname": name, "mac": mac.hexdigest()}
        return User(self, self.http.post("/_synapse/admin/v1/register", json=body).json(), password)


class User:
    def __init__(self, synapse: Synapse, login: dict[str, str], password: str) -> None:
        self.synapse = synapse
        self.id = login["user_id"]
        self.token = login["access_token"]
        self.device = login["device_id"]
        self.password = password

    def call(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        response = self.synapse.http.request(
            method,
            f"/_matrix/client/v3/{path}",
            json=body,
            params=query,
            headers={"Authorization": f"Bearer {self.token}"},
        )
        assert response.is_success, response.text
        return response.json()

    def create_room(self, *invited: "User", **options: object) -> Any:
        return self.call("POST", "createRoom", {"invite": [user.id for user in invited], **options})["room_id"]

    def invite(self, room: str, user: "User") -> None:
        self.call("POST", f"rooms/{room}/invite", {"user_id": user.id})

    def join(self, room: str) -> None:
        self.call("POST", f"rooms/{room}/join", {})

    def membership(self, room: str, user: "User") -> Any:
        return self.call("GET", f"rooms/{room}/state/m.room.member/{user.id}")["membership"]

    def say(self, room: str, text: str, **content: object) -> Any:
        body = {"msgtype": "m.text", "body": text, **content}
        return self.call("PUT", f"rooms/{room}/send/m.room.message/{secrets.token_hex(8)}", body)["event_id"]

    def heard(self, room: str, sender: "User") -> Any:
        """The sender's messages in the room, oldest first."""
        wanted = json.dumps({"types": ["m.room.message"], "senders": [sender.id]})
        return self.call("GET", f"rooms/{room}/messages", dir="b", limit=1000, filter=wanted)["chunk"][::-1]
