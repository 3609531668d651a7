"""Putting new settings in the place of the running ones."""

from collections.abc import Collection

from config.fields import Table
from config.schema import Settings

NEED_RESTART = (
    "timezone", "embedder", "pool", "mcp", "endpoints", "pictures", "dashboard.host", "dashboard.port", "dashboard.url",
    "memory.rerank", "memory.weaviate", "memory.weaviate_grpc", "memory.weaviate_api_key",
    "memory.weaviate_api_key_env", "memory.weaviate_replicas", "reflection.background", "reflection.spacy",
    "reflection.sub_models", "web.allowed_networks", "tools.python",
)  # fmt: skip
"""The settings that are read only at the start."""
_GATEWAYS = "discord", "matrix", "api"


def adopt(running: Table, new: Table, fixed: Collection[str], path: str = "") -> list[str]:
    """Change the running settings to the new ones. Return the keys that differ, but are `fixed` until a restart.

    Tables are changed in place, frozen though they are, since the parts of the engine each hold theirs. A gateway's is
    replaced whole, so that whoever serves it sees that it has changed.
    """
    waiting = []
    for name, value in new:
        key, old = path + name, getattr(running, name)
        if old == value:
            continue
        if key in fixed:
            waiting.append(key)
        elif isinstance(old, Table) and not (isinstance(running, Settings) and name in _GATEWAYS):
            waiting += adopt(old, value, fixed, f"{key}.")
        elif isinstance(old, dict):
            old.clear()
            old.update(value)
        else:
            vars(running)[name] = value
    return waiting
