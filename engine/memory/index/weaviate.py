"""The vector index on a Weaviate server: one collection for each home."""

import asyncio
import logging
import warnings
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

import weaviate
from weaviate.classes.config import Configure, DataType, Property, Tokenization, VectorDistances
from weaviate.classes.data import DataObject
from weaviate.classes.init import Auth
from weaviate.classes.query import Filter, Sort
from weaviate.exceptions import UnexpectedStatusCodeError

from config.errors import CoterieError
from config.schema import MemorySettings
from engine.memory.index import Entry
from engine.memory.index.weaviate_errors import Rejected, allowed_indexes, explain, least_replicas
from engine.memory.scope import Scope
from engine.models.vectors import Vectors

log = logging.getLogger(__name__)

_PARTITION = "shelf"
"""The name that this property has in existing collections."""
_GRPC_PORT = 50051
_OPEN_SECONDS = 10
_WRITE_SECONDS = 60
_CHECKED = 1000
_DELETED_AT_ONCE = 1000
_EXACT_BELOW = 5000
"""A filter that allows fewer objects than this gets an exact search.

At the server's default of 40,000, that takes several times as long as searching the graph.
"""
_INDEXES: dict[str, Callable[[], Any]] = {
    "hnsw": partial(
        Configure.VectorIndex.hnsw, distance_metric=VectorDistances.COSINE, flat_search_cutoff=_EXACT_BELOW
    ),
    "dynamic": partial(Configure.VectorIndex.dynamic, distance_metric=VectorDistances.COSINE),
    "hfresh": partial(Configure.VectorIndex.hfresh, distance_metric=VectorDistances.COSINE),
    "flat": partial(Configure.VectorIndex.flat, distance_metric=VectorDistances.COSINE),
}
"""The types of vector index, the preferred first."""

# The client warns about every version of the server or of protobuf other than the one that it prefers.
warnings.filterwarnings("ignore", module="weaviate")


def _address(url: str) -> tuple[str, int, bool]:
    parts = urlsplit(url)
    host, secure = parts.hostname or "", parts.scheme == "https"
    return f"[{host}]" if ":" in host else host, parts.port or (443 if secure else 80), secure


def _filter(scope: Scope) -> Any:
    partition = Filter.by_property(_PARTITION)
    options = [
        partition.equal(str(number)) & Filter.by_property("position").greater_than(float(after))
        for number, after in scope.late.items()
    ]
    return Filter.any_of(
        [*options, partition.contains_any([str(one) for one in scope.partitions if one not in scope.late])]
    )


class WeaviateIndex:
    """A `VectorIndex` that is stored in a collection on a Weaviate server."""

    def __init__(self, settings: MemorySettings, collection_name: str) -> None:
        assert settings.weaviate
        self.name = f"{settings.weaviate} {settings.weaviate_replicas}"
        self._collection_name = collection_name
        self._settings = settings
        self._http = host, _, secure = _address(settings.weaviate)
        self._grpc = _address(settings.weaviate_grpc) if settings.weaviate_grpc else (host, _GRPC_PORT, secure)
        self._key = settings.secret("weaviate_api_key")
        self._client: Any = None
        self._collection: Any = None

    @asynccontextmanager
    async def _request(
        self, seconds: float, hint: str = "Check that it is running at memory.weaviate."
    ) -> AsyncIterator[None]:
        """Limit the time of the requests in the block, and turn any failure into a readable `CoterieError`."""
        try:
            async with asyncio.timeout(seconds):  # the client would go on retrying for a minute
                yield
        except Exception as error:  # it lets httpx's, gRPC's and JSON's errors through
            detail = str(error).replace(self._key, "***") if self._key else str(error)
            log.debug("Weaviate: %s: %.500s", type(error).__name__, detail)
            raise CoterieError(explain(error, self._key, hint)) from None

    async def _connect(self) -> None:
        await self.aclose()
        self._client = weaviate.use_async_with_custom(
            *self._http,
            *self._grpc,
            auth_credentials=Auth.api_key(self._key) if self._key else None,
            skip_init_checks=True,  # one of them asks a public package index for the newest version
        )
        await self._client.connect()
        self._collection = self._client.collections.use(self._collection_name)

    async def open(self) -> int:
        async with self._request(_OPEN_SECONDS):
            await self._connect()
            if not await self._collection.exists():
                await self._create()
        host, port, _ = self._grpc
        async with self._request(
            _OPEN_SECONDS, f"Its gRPC port is needed too: check {host}:{port}, or set memory.weaviate_grpc."
        ):
            latest, missing = await self._latest()
        if not missing:
            return max(latest, default=0)
        await self.remove([id for id in latest if id >= min(missing)])  # the server skips objects that it already has
        return min(missing) - 1

    async def _latest(self) -> tuple[list[int], set[int]]:
        """Return the newest ids, and those of them that no search finds: a server that crashes can lose vectors."""
        query, newest_first = self._collection.query, Sort.by_property("memory", False)
        objects = (await query.fetch_objects(limit=_CHECKED, sort=newest_first, return_properties=[])).objects
        if not (ids := [one.uuid.int for one in objects]):
            return [], set()
        [vector] = (await query.fetch_object_by_id(objects[0].uuid, include_vector=True)).vector.values()
        among = Filter.by_property("memory").greater_or_equal(min(ids))
        found = await query.near_vector(vector, limit=_CHECKED, filters=among, return_properties=[])
        return ids, set(ids).difference(one.uuid.int for one in found.objects)

    async def _create(self) -> None:
        """Create the collection, with another type of index or more replicas if the server requires that."""
        label = {"data_type": DataType.TEXT, "tokenization": Tokenization.FIELD, "index_searchable": False}
        kind, replicas = "hnsw", self._settings.weaviate_replicas
        while True:
            try:
                await self._client.collections.create(
                    self._collection_name,
                    properties=[
                        Property(name="memory", data_type=DataType.INT),
                        Property(name="layer", **label),
                        Property(name=_PARTITION, **label),
                        Property(name="position", data_type=DataType.NUMBER, index_range_filters=True),
                    ],
                    vector_config=Configure.Vectors.self_provided(vector_index_config=_INDEXES[kind]()),
                    replication_config=Configure.replication(factor=replicas),
                )
                return
            except UnexpectedStatusCodeError as error:
                if kind == "hnsw" and (others := [one for one in [*_INDEXES][1:] if one in allowed_indexes(error)]):
                    kind = others[0]
                    log.info("Weaviate does not allow an hnsw index, so the collection has a %s one.", kind)
                elif least_replicas(error) > replicas:
                    replicas = least_replicas(error)
                    log.info("Weaviate requires %d replicas, so the collection has that many.", replicas)
                else:
                    raise

    async def clear(self) -> None:
        async with self._request(_WRITE_SECONDS):
            await self._client.collections.delete(self._collection_name)
            await self._create()

    async def drop(self) -> None:
        """Delete the collection, once the home has switched to another index."""
        async with self._request(_OPEN_SECONDS):
            await self._connect()
            await self._client.collections.delete(self._collection_name)

    async def add(self, entries: Sequence[Entry], vectors: Vectors) -> None:
        objects = [
            DataObject(
                {
                    "memory": entry.id,
                    "layer": entry.layer,
                    _PARTITION: str(entry.partition),
                    "position": entry.position,
                },
                uuid=UUID(int=entry.id),
                vector=vector,
            )
            for entry, vector in zip(entries, vectors.tolist(), strict=True)
        ]
        async with self._request(_WRITE_SECONDS):
            # A server that has lost the collection would make a new one from these, with the wrong settings.
            if not await self._collection.exists():
                raise Rejected("the collection is gone")
            if errors := (await self._collection.data.insert_many(objects)).errors:
                raise Rejected(next(iter(errors.values())).message)

    async def remove(self, ids: Sequence[int]) -> None:
        for start in range(0, len(ids), _DELETED_AT_ONCE):
            chosen = Filter.by_id().contains_any([UUID(int=id) for id in ids[start : start + _DELETED_AT_ONCE]])
            async with self._request(_WRITE_SECONDS):
                if (await self._collection.data.delete_many(chosen)).failed:
                    raise Rejected("not all objects were deleted")

    async def search(self, scope: Scope, query: Vectors, limit: int) -> list[int]:
        async with self._request(_OPEN_SECONDS):
            found = await self._collection.query.near_vector(
                query.tolist(), limit=limit, filters=_filter(scope), return_properties=[]
            )
        return [one.uuid.int for one in found.objects]

    async def aclose(self) -> None:
        if client := self._client:
            self._client = None
            with suppress(Exception):
                await client.close()
