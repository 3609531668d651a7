"""Markdown that Discord does not render."""

import asyncio
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.discord.markdown import draft_for_discord, for_discord
from engine.chat.splitting import split
from tests.support.world import eventually

TABLE = "| Who | Brings | Cost |\n|---|:-:|--:|\n| Bo | **the tent** | 5 |\n| Dana | a `stove` | 120 |"
ALIGNED = "```\nWho   Brings    Cost\n----  --------  ----\nBo    the tent     5\nDana  a stove    120\n```"


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (f"The plan:\n{TABLE}\nSee you.", f"The plan:\n{ALIGNED}\nSee you."),
        ("a | b\n--- | ---\n東京 | 1\nRome | 2\n🎉 | 3", "```\na     b\n----  -\n東京  1\nRome  2\n🎉    3\n```"),
        ("|a|b|\n|-|-|\n|x \\| y|2*3*4|more|\n||z<br>w|",
         "```\na      b\n-----  -----  ----\nx | y  2*3*4  more\n       z / w\n```"),
        ("> |a|b|\n> |-|-|\n> |1|2|", "> ```\n> a  b\n> -  -\n> 1  2\n> ```"),
        ("- Costs:\n\n    |a|b|\n    |-|-|\n    |1|2|", "- Costs:\n\n    ```\n    a  b\n    -  -\n    1  2\n    ```"),
        ("|Who|Page|\n|-|-|\n|Bo|[home](https://bo.example)|", "- **Who:** Bo; **Page:** [home](https://bo.example)"),
        (f"|Who|Why|\n|-|-|\n|Bo|{'so ' * 30}on|\n|Al||", f"- **Who:** Bo; **Why:** {'so ' * 30}on\n- **Who:** Al"),
        ("|a|b|\n|-|-|\n|שלום|1|", "- **a:** שלום; **b:** 1"),
        ("| Who | Role |\n|-|-|\n| Bo | ||the killer|| |", "- **Who:** Bo; **Role:** ||the killer||"),
        ("|a|b|\n|-|-|\n| `x | y` | C:\\_x |", "```\na      b\n-----  -----\nx | y  C:\\_x\n```"),
        ("#### Small **one** ##\n### Large", "**Small one**\n### Large"),
        ("Title\n===\none\n---\n\n***", f"# Title\none\n{'─' * 16}\n\n{'─' * 16}"),
        ("- [ ] pack\n  1. [x] buy\n[x] stays", "- ☐ pack\n  1. ☑ buy\n[x] stays"),
        ("![a map](https://a.example/m.png) `![b](https://b.example)`", "[a map](https://a.example/m.png) `![b](https://b.example)`"),
        ("~~~python\n#### x\n~~~", "```python\n#### x\n```"),
    ],
)  # fmt: skip
def test_it_is_rewritten(written, shown):
    assert for_discord(written) == shown


@pytest.mark.parametrize(
    "text", [f"```md\n{TABLE}\n---\n- [ ] x\n```", f"```\n{TABLE}", "a | b\nc | d", "||a spoiler||", "-# small\n\n", ""]
)
def test_code_fences_and_mere_pipes_stay_as_they_are(text):
    assert for_discord(text) == text


def test_no_draft_of_a_table_shows_pipes():
    text = f"The plan:\n\n{TABLE}\n\nAnd:\n{TABLE}"
    assert [end for end in range(len(text)) if "|" in draft_for_discord(text[:end])] == []


@settings(max_examples=30)
@given(st.lists(st.lists(st.integers(1, 40), min_size=2, max_size=2), min_size=1, max_size=8), st.integers(60, 300))
def test_a_table_that_is_split_keeps_every_word_and_shows_no_pipes(rows, limit):
    lines = [f"| {'ab ' * left}| {'cd ' * right}|" for left, right in rows]
    text = "\n".join(["Look:", "| L | R |", "|---|---|", *lines, "", "Done."])
    parts = [for_discord(part) for part in split(text, lambda part: len(for_discord(part)) <= limit)]
    whole = "\n".join(parts)
    assert max(map(len, parts)) <= limit
    assert [whole.count(word) for word in ("ab", "cd", "Done.", "|")] == [*map(sum, zip(*rows, strict=True)), 1, 0]


async def test_tables_are_rewritten_in_drafts_replies_edits_and_answers(connected, discord, world, monkeypatch):
    monkeypatch.setattr("bot.discord.drafts._PACE_SECONDS", 0.05)
    world.model.replies.append([f"{TABLE}\n\nAnd ", finish := asyncio.Event(), "more."])
    connected.say("Sam", connected.hall, "Ada, the plan?")
    [draft] = await eventually(lambda: [text for text in connected.texts(connected.hall) if "120" in text])
    assert draft.startswith(f"Ada: {ALIGNED}")
    finish.set()
    await connected.settle()
    assert connected.texts(connected.hall) == [f"Ada: {ALIGNED}\n\nAnd more."]
    assert f"{TABLE}\n\nAnd more." in await world.stored()

    await connected.command("Sam", connected.hall, "edit", agent="Ada", text=TABLE)
    await connected.settle()
    assert connected.texts(connected.hall) == [f"Ada: {ALIGNED}"]
    await connected.command("Sam", connected.hall, "scene", text=f"Supplies\n{TABLE}")
    assert ALIGNED in await connected.command("Sam", connected.hall, "scene")


async def test_a_table_that_outgrows_a_message_when_aligned_is_split_under_its_header(connected, world):
    rows = [f"|{number}|x|" for number in range(80)]
    world.model.replies.append("\n".join([f"|{'Number' * 7}|Mark|", "|-|-|", *rows]))
    await connected.tell("Sam", connected.hall, "Ada, go")
    parts = connected.texts(connected.hall)
    assert len(parts) > 1
    assert all(part.startswith("Ada: ```\nNumber") and part.endswith("x\n```") for part in parts)
    assert re.findall(r"(\d+) +x", "\n".join(parts)) == [str(number) for number in range(80)]
