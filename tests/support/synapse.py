"""A real Synapse on loopback, and people who use it over plain HTTP."""

import hmac
import json
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx2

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


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.03)
    return value


@contextmanager
def run_synapse(folder, rate_limits=False):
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
        "caches": {"sync_response_cache_duration": 0},
        "listeners": [
            {"port": port, "type": "http", "bind_addresses": ["127.0.0.1"], "resources": [{"names": ["client"]}]}
        ],
    } | ({} if rate_limits else _NO_LIMITS)
    (folder / "synapse.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-m", "synapse.app.homeserver", "-c", "synapse.yaml"]
    with (folder / "synapse.log").open("w") as log:
        subprocess.run([*command, "--generate-keys"], cwd=folder, stdout=log, stderr=log, check=True)
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http:

            def up():
                assert process.poll() is None, (folder / "synapse.log").read_text()
                try:
                    return http.get("/_matrix/client/versions").is_success
                except httpx2.TransportError:
                    return False

            wait_for(up, 120)
            yield Synapse(http, secret)
    finally:
        process.kill()
        process.wait()


class Synapse:
    def __init__(self, http, secret):
        self.http = http
        self.url = str(http.base_url).rstrip("/")
        self._secret = secret

    def user(self, name):
        username, password = f"{name.lower().replace(' ', '')}-{secrets.token_hex(3)}", secrets.token_hex(8)
        nonce = self.http.get("/_synapse/admin/v1/register").json()["nonce"]
        mac = hmac.new(self._secret.encode(), f"{nonce}\0{username}\0{password}\0notadmin".encode(), "sha1")
        body = {"nonce": nonce, "username": username, "password": password, "displayname": name, "mac": mac.hexdigest()}
        return User(self, self.http.post("/_synapse/admin/v1/register", json=body).json(), password)


class User:
    def __init__(self, synapse, login, password):
        self.synapse = synapse
        self.id = login["user_id"]
        self.token = login["access_token"]
        self.device = login["device_id"]
        self.password = password

    def call(self, method, path, body=None, **query):
        response = self.synapse.http.request(
            method,
            f"/_matrix/client/v3/{path}",
            json=body,
            params=query,
            headers={"Authorization": f"Bearer {self.token}"},
        )
        assert response.is_success, response.text
        return response.json()

    def create_room(self, *invited, **options):
        return self.call("POST", "createRoom", {"invite": [user.id for user in invited], **options})["room_id"]

    def invite(self, room, user):
        self.call("POST", f"rooms/{room}/invite", {"user_id": user.id})

    def join(self, room):
        self.call("POST", f"rooms/{room}/join", {})

    def membership(self, room, user):
        return self.call("GET", f"rooms/{room}/state/m.room.member/{user.id}")["membership"]

    def say(self, room, text, **content):
        body = {"msgtype": "m.text", "body": text, **content}
        return self.call("PUT", f"rooms/{room}/send/m.room.message/{secrets.token_hex(8)}", body)["event_id"]

    def heard(self, room, sender):
        """The sender's messages in the room, oldest first."""
        wanted = json.dumps({"types": ["m.room.message"], "senders": [sender.id]})
        return self.call("GET", f"rooms/{room}/messages", dir="b", limit=1000, filter=wanted)["chunk"][::-1]
