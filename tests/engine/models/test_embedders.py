"""Embedders other than the default, and the reranker."""

import time
from contextlib import aclosing

import numpy as np
import pytest

from config.models import EmbedderSettings
from engine.models.embedder import ConfiguredEmbedder
from tests.support.world import CONFIG, eventually


def serve(model_server, dimensions):
    """Returns the texts that it is asked about."""
    asked = []

    def embeddings(body):
        asked.extend(body["input"])
        rows = [[float(text.lower().count(chr(97 + n % 26))) for n in range(dimensions)] for text in body["input"]]
        return {"data": [{"index": n, "embedding": row} for n, row in enumerate(rows)][::-1]}

    model_server.pages["/v1/embeddings"] = embeddings
    return asked


async def on_server(world, model_server, extra="", limits=""):
    world.embedder = None
    table = f'[embedder]\nbackend = "openai"\nmodel = "any"\nbase_url = "{model_server.url}"\n{extra}'
    await world.start(CONFIG.replace("[limits]\n", f"[limits]\n{limits}\n") + table)


async def lengths(world):
    return [row[0] for row in await world.app.db.all("SELECT length(vector) / 4 FROM vectors")]


async def test_a_server_that_changes_its_model_under_the_same_name_is_noticed(world, model_server, caplog):
    asked = serve(model_server, 1536)
    await on_server(world, model_server, 'query_prefix = "query:"\npassage_prefix = "passage:"')
    await world.say("My locker is 4417.", context_only=True)
    await world.indexed()
    assert await world.found("locker") == ["My locker is 4417."]
    assert (asked[-2:], await lengths(world)) == (["passage: Sam: My locker is 4417.", "query: locker"], [1536])
    serve(model_server, 384)
    assert await world.found("which locker") == ["My locker is 4417."]
    await world.indexed()
    assert (await lengths(world), "any with 'passage:' gives other vectors" in caplog.text) == ([384], True)


@pytest.mark.parametrize("page", [None, {"data": []}, {"data": [{"embedding": "x"}]}, "text", {"error": "no"}])
async def test_a_server_that_gives_no_vectors_is_named_once_and_keywords_go_on(world, model_server, caplog, page):
    model_server.pages["/v1/embeddings"] = page
    await on_server(world, model_server)
    await world.say("My locker is 4417.", context_only=True)
    assert [await world.found("locker") for _ in range(2)] == [["My locker is 4417."]] * 2
    assert caplog.text.count("Check embedder.model") == 1
    serve(model_server, 26)
    await eventually(lambda: world.pass_time(60) or lengths(world))


async def test_a_paid_embedder_counts_against_the_daily_cap(world, model_server, caplog):
    asked = serve(model_server, 26)
    await on_server(world, model_server, "paid = true", "daily_tokens = 1000")
    await world.say("word " * 300, context_only=True)
    await eventually(lambda: "paid tokens for today is used up" in caplog.text)
    assert not any("word word" in text for text in asked)
    assert 0 < await world.app.db.value("SELECT sum(tokens) FROM usage") <= 500


async def test_any_sentence_transformers_model_embeds(tmp_path):
    settings = EmbedderSettings(backend="sentence-transformers", model="sentence-transformers/all-MiniLM-L6-v2")
    async with aclosing(ConfiguredEmbedder(settings, tmp_path, time.time, None)) as embedder:
        [query] = await embedder.embed(["which pet?"], query=True)
        assert np.argmax(await embedder.embed(["It rains.", "I adopted a puppy.", "Tax is due."]) @ query) == 1


async def test_a_turn_does_not_wait_for_the_reranker_and_uses_it_once_it_is_there(world):
    await world.start(CONFIG.replace("rerank = false", ""))
    for text in ("Berlin has 3.5 million people living in it.", "People in Berlin live well."):
        await world.say(text, context_only=True)
        world.pass_time(3600)
    await world.indexed()
    query = "How many people live in Berlin?"
    assert (await world.found(query))[0] == "People in Berlin live well."
    await eventually(lambda: world.app.pool.sub_models.is_loaded("reranker"), 300)
    assert (await world.found(query))[0] == "Berlin has 3.5 million people living in it."
