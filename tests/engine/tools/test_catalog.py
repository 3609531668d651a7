"""How built-in tools are found, and how the config's grants are checked against them."""

import sys

import pytest

from config.errors import CoterieError
from engine.tools import builtin
from tests.support.docs import example
from tests.support.world import CONFIG


async def test_the_manuals_tool_takes_one_new_file(world, caller, tmp_path_factory, monkeypatch):
    (folder := tmp_path_factory.mktemp("tools")).joinpath("counting.py").write_text(example("Add a tool"), "utf-8")
    monkeypatch.setattr(builtin, "__path__", [*builtin.__path__, str(folder)])
    try:
        await caller.start("counting")
        await caller.ask("count the words in: the quick brown fox", "count_words", text="the quick brown fox")
    finally:
        sys.modules.pop(f"{builtin.__name__}.counting", None)
    assert "Coterie: Ada counted 4 words." in world.platform.lines()


@pytest.mark.parametrize(
    ("grant", "more", "fault"),
    [
        ("dise", "", 'coterie.toml: agents.ada.tools: "dise" is not a tool. Did you mean dice?'),
        ("draw_picture", "", "Pictures need a server"),
        ("dice", '[endpoints.weather]\nurl = "http://x.invalid"\ndescription = "x"', "another tool has that name"),
    ],
)
async def test_a_wrong_grant_is_named_at_the_start(world, grant, more, fault):
    with pytest.raises(CoterieError, match=fault):
        await world.start(CONFIG.replace("[agents.ada]", f'[agents.ada]\ntools = ["{grant}"]') + more)
