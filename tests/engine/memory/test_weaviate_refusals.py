"""Servers that are old or restricted. The stand-in answers in the words of Weaviate's source, and has no gRPC port."""

from contextlib import aclosing

import pytest

from config.errors import CoterieError
from config.schema import MemorySettings
from engine.memory.index.weaviate import WeaviateIndex
from tests.support.json_server import json_server


def invalid(message):
    return 422, {"error": [{"message": message}]}


async def open_with(create, version="1.39.0"):
    """Open an index on a server without the collection. `create` answers the request to make it."""

    def answer(method, path, body):
        if path == "/v1/meta":
            return 200, {"version": version}
        return create(body) if method == "POST" else (404, {})

    async def nothing_yet():
        return [], set()

    with json_server(answer) as url, json_server(answer) as unused:
        settings = MemorySettings(weaviate=url, weaviate_grpc=unused, weaviate_api_key="sesame")
        async with aclosing(WeaviateIndex(settings, "Test")) as index:
            index._latest = nothing_yet
            return await index.open()


@pytest.mark.parametrize(
    ("allowed", "least", "kind"),
    [(["hfresh"], 1, "hfresh"), (["flat"], 3, "flat"), (["flat", "dynamic"], 1, "dynamic"), (["hnsw"], 3, "hnsw")],
)
async def test_the_collection_gets_the_index_and_the_replicas_that_the_server_requires(allowed, least, kind):
    made = []

    def create(body):
        [vector], factor = body["vectorConfig"].values(), body["replicationConfig"]["factor"]
        if factor < least:
            return invalid(f"invalid replication factor: setup requires a minimum replication factor of {least}: got 1")
        if vector["vectorIndexType"] not in allowed:
            return 422, {"errorCode": "CONFIG_NOT_ALLOWED", "restriction": "vector_index_type", "allowed": allowed}
        made.append((vector["vectorIndexType"], vector["vectorIndexConfig"]["distance"], factor))
        return 200, body

    assert await open_with(create) == 0
    assert made == [(kind, "cosine", least)]


async def test_an_old_server_is_named_as_old():
    with pytest.raises(CoterieError, match=r"^Weaviate 1\.31\.4 is too old\. Upgrade it to 1\.32\.0 or later\.$"):
        await open_with(None, "1.31.4")


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        (invalid("invalid replication factor: setup caps replication at 1: got 3"), "no more replicas than 1"),
        (invalid("could not find enough weaviate nodes for replication: 1 available, 3 requested"), r"\(1\).* 3 "),
        ((429, {"errorCode": "USAGE_LIMIT_EXCEEDED", "limit": "collections", "value": 1}), "limit of 1 collections"),
        ((403, {"error": [{"message": "authorization, forbidden action"}]}), "lack of rights"),
        (
            (422, {"errorCode": "CONFIG_NOT_ALLOWED", "restriction": "vector_index_type", "allowed": ["yeti"],
                   "message": "hnsw is not allowed for vector_index_type. Allowed values: yeti."}),
            "refused: hnsw is not allowed.*yeti",
        ),
        (invalid("something new, for sesame"), r"refused: something new, for \*\*\*\.$"),
    ],
)  # fmt: skip
async def test_a_refusal_that_cannot_be_met_is_named(refusal, cause):
    with pytest.raises(CoterieError, match=cause):
        await open_with(lambda body: refusal)
