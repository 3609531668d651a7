"""Interpreting a Weaviate server's errors, and explaining them in terms of Coterie's settings."""

import re
from typing import Any

_MOST_QUOTED = 200


class Rejected(Exception):
    """Raised when the server answered but did not make the requested change."""


def _body(error: Exception) -> dict[str, Any]:
    body = getattr(error, "error", None)
    return body if isinstance(body, dict) else {}


def allowed_indexes(error: Exception) -> list[str]:
    """Return the types of vector index that the server allows, if it refused another type."""
    body = _body(error)
    return list(body.get("allowed") or ()) if body.get("restriction") == "vector_index_type" else []


def least_replicas(error: Exception) -> int:
    """Return the number of replicas that the server insists on, if it refused fewer, and otherwise 0."""
    found = re.search(r"minimum replication factor of (\d+)", str(error))
    return int(found[1]) if found else 0


def explain(error: Exception, key: str | None, hint: str) -> str:
    """Return a message that is fit for a chat. `hint` is the advice where the server gave no reason."""
    status, body, detail = getattr(error, "status_code", None), _body(error), str(error).lower()
    if status == 401 or any(word in detail for word in ("unauthorized", "unauthenticated", "authentication")):
        return "Weaviate rejected the key. Check memory.weaviate_api_key or weaviate_api_key_env."
    if status == 403 or "forbidden" in detail:
        return (
            "Weaviate rejected the key for lack of rights. memory.weaviate_api_key needs to create, read, write and "
            "delete the collections named Coterie_*."
        )
    if old := re.search(r"version ([\d.]+) is not supported.*?version ([\d.]+) or higher", detail):
        return f"Weaviate {old[1]} is too old. Upgrade it to {old[2]} or later."
    if "grpc.port must be different" in detail:
        return "Weaviate does not answer gRPC on its HTTP port. Set memory.weaviate_grpc to its gRPC address."
    if most := re.search(r"caps replication at (\d+)", detail):
        return f"Weaviate allows no more replicas than {most[1]}. Lower memory.weaviate_replicas."
    if nodes := re.search(r"(\d+) available, (\d+) requested|replicas: found (\d+) want (\d+)", detail):
        present, wanted = filter(None, nodes.groups())
        return (
            f"Weaviate has fewer nodes ({present}) than the {wanted} replicas that memory.weaviate_replicas or its own "
            "REPLICATION_MINIMUM_FACTOR asks for."
        )
    if any(words in detail for words in ("consistency level", "enough replicas", "leader not found")):
        return "Too few of Weaviate's nodes answer. Check that most of the cluster is running."
    if "read-only" in detail or "read only" in detail:
        return "Weaviate has turned read-only, which it does when its disk is 90% full."
    if body.get("errorCode") == "USAGE_LIMIT_EXCEEDED":
        return f"Weaviate has reached its limit of {body.get('value')} {body.get('limit')}. Raise it, or make room."
    if reason := _reason(error):
        reason = " ".join((reason.replace(key, "***") if key else reason).split())
        return f"Weaviate refused: {reason[:_MOST_QUOTED].rstrip('.')}."
    return f"Weaviate does not answer as it should{f' (HTTP {status})' if status else ''}. {hint}"


def _reason(error: Exception) -> str:
    """Return the server's own error message. It cannot quote a memory, since the server is sent no text."""
    if isinstance(error, Rejected):
        return str(error)
    match _body(error):
        case {"error": [{"message": str(message)}, *_]} | {"errorCode": _, "message": str(message)}:
            return message
    return "".join(re.findall(r"(?i)(?:object|tenant)s? (?:count )?limit[^\"\n]*", str(error))[:1])
