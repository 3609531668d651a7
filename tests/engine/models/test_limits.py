"""The window, the reply and the prompt's budgets follow the model, unless the operator has set them."""

import pytest

from config.models import ModelSettings
from config.schema import MemorySettings
from engine.context.budgets import budgets_for
from engine.models.limits import ReadingSpeed, local_window, reply_tokens, server_window
from engine.models.request import ChatMessage, Part, Request, Usage

LOCAL = {"backend": "llama.cpp", "model": "a.gguf"}
OWN = {"backend": "openai", "model": "a", "base_url": "http://127.0.0.1:9/v1"}
PAID = OWN | {"paid": True}


def budgets(model, window, speed=None, **memory):
    return budgets_for(ModelSettings(**model, context_tokens=window), MemorySettings(**memory), speed)


@pytest.mark.parametrize(
    ("model", "reported", "window"),
    [
        (OWN, None, 4096),
        (OWN, 2048, 2048),
        (OWN, 131_072, 32_768),
        (PAID, None, 16_384),
        (PAID, 1_000_000, 16_384),
        (PAID, 8192, 8192),
        (PAID | {"context_tokens": 200_000}, 1_000_000, 200_000),
        (OWN | {"context_tokens": 4096}, 131_072, 4096),
    ],
)
def test_the_window_on_a_server(model, reported, window):
    assert server_window(ModelSettings(**model), reported) == window


@pytest.mark.parametrize(
    ("trained", "affordable", "window"), [(65_536, 20_000, 16_384), (2048, 20_000, 2048), (None, 0, 4096)]
)
def test_a_local_window_is_what_the_file_and_the_memory_allow(trained, affordable, window):
    assert local_window(ModelSettings(**LOCAL), trained, affordable) == window


def test_a_reply_may_grow_with_the_window_unless_it_is_set():
    assert reply_tokens(ModelSettings(**OWN), 4096) == 1024
    assert reply_tokens(ModelSettings(**PAID), 16_384) == 2048
    assert reply_tokens(ModelSettings(**OWN, reply_tokens=400), 32_768) == 400


def test_budgets_grow_with_the_reading_speed_and_stay_within_the_window():
    capable = LOCAL | {"strength": "capable"}
    slow, quick, narrow = budgets(capable, 32_768, 20), budgets(capable, 32_768, 3000), budgets(capable, 4096, 3000)
    assert (slow.transcript, slow.recall, slow.memories) == (900, 300, 8)
    assert (quick.transcript, quick.recall, quick.memories) == (7200, 2400, 64)
    assert (narrow.transcript, narrow.recall) == (1800, 600)


def test_a_paid_model_gets_a_moderate_budget_however_quick_it_is():
    assert budgets(PAID, 200_000, 50_000) == budgets(PAID, 200_000, 10)
    assert budgets(PAID, 200_000).recall == 1200


def test_what_the_operator_has_set_wins():
    own = budgets(PAID | {"transcript_tokens": 100}, 32_768, recall_limit=2, recall_tokens=50, document_tokens=0)
    assert (own.transcript, own.memories, own.recall, own.documents, own.can_widen) == (100, 2, 50, 0, False)


def test_reading_speed_counts_only_what_was_not_cached():
    speed, request = ReadingSpeed(), Request((ChatMessage("user", (Part("hello"),)),), None)
    speed.measure(request, Usage(5000, cached=4990), 0.01)
    speed.measure(request, Usage(5000), 0.01)
    assert speed.value is None
    speed.measure(request, Usage(5000, cached=4000), 10)
    assert speed.value == 100
