"""Signing our own device, which nio cannot do. Clients withhold keys from a device that its owner has not signed."""

import base64
import json
import logging
from typing import Any

import nio
from Crypto.Signature import eddsa

from bot.matrix.account import call
from engine.chat.gateway import Refused, Unreachable
from engine.chat.matrix_events import field

log = logging.getLogger(__name__)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode().rstrip("=")


def _public(seed: str) -> str:
    return _base64(eddsa.import_private_key(bytes.fromhex(seed)).public_key().export_key(format="raw"))


def _signed(thing: dict[str, Any], user_id: str, seed: str) -> dict[str, Any]:
    bare = {key: value for key, value in thing.items() if key not in ("signatures", "unsigned")}
    signer = eddsa.new(eddsa.import_private_key(bytes.fromhex(seed)), "rfc8032")
    signature = _base64(signer.sign(nio.Api.to_canonical_json(bare).encode()))
    return bare | {"signatures": {user_id: {f"ed25519:{_public(seed)}": signature}}}


async def cross_sign(client: Any, master_seed: str, signing_seed: str) -> None:
    """Sign our own device, or log a warning if that fails. An account's existing identity is never replaced."""
    me, device_id = client.user_id, client.device_id

    def described(usage: str, seed: str) -> dict[str, Any]:
        return {"user_id": me, "usage": [usage], "keys": {f"ed25519:{_public(seed)}": _public(seed)}}

    try:
        known = await call(client, "POST", "v3/keys/query", {"device_keys": {me: [device_id]}})
        device, master = field(known, "device_keys", me, device_id), field(known, "master_keys", me, "keys")
        if master and _public(master_seed) not in master.values():
            signers = field(known, "self_signing_keys", me, "keys") or ()
            if not any(signer in (field(device, "signatures", me) or ()) for signer in signers):
                log.warning(
                    "%s has a cross-signing identity from another client, so Coterie cannot sign its own device. "
                    "Verify it there by hand (device %s, fingerprint %s), or use an account that no client has opened.",
                    me, device_id, client.olm.account.identity_keys["ed25519"],
                )  # fmt: skip
            return
        # What is signed must be our own key, whatever the server says.
        if field(device, "keys", f"ed25519:{device_id}") != client.olm.account.identity_keys["ed25519"]:
            raise Refused("the homeserver holds other keys for this device; sign in with a password, as a new one")
        if f"ed25519:{_public(signing_seed)}" in (field(device, "signatures", me) or ()):
            return
        keys = {
            "master_key": described("master", master_seed),
            "self_signing_key": _signed(described("self_signing", signing_seed), me, master_seed),
        }
        await call(client, "POST", "v3/keys/device_signing/upload", keys)
        result = await call(
            client, "POST", "v3/keys/signatures/upload", {me: {device_id: _signed(device, me, signing_seed)}}
        )
        if result.get("failures"):
            raise Refused(json.dumps(result["failures"])[:200])
    except (Refused, Unreachable) as error:
        log.warning("The device of %s is not cross-signed, so strict clients will withhold keys: %s", me, error)
