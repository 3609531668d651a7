import pytest

from engine.chat.addressing import addressed, called, in_character, without_address
from engine.chat.agents import Agent

NAMES = ["Ada", "Basil", "Captain Nemo", "Zoë", "Борис", "小明"]
AGENTS = [Agent(number, name, name, "main", "") for number, name in enumerate(NAMES)]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("@Ada hello", ["Ada"]),
        ("so @BASIL and then @ada, @Basil", ["Basil", "Ada"]),
        ("Ada, hello", ["Ada"]),
        ("ada: hello", ["Ada"]),
        ("Basil and Ada, hello", ["Basil", "Ada"]),
        ("hey Ada how are you", ["Ada"]),
        ("What do you think, Basil?", ["Basil"]),
        ("Hi all. Ada, what is up?", ["Ada"]),
        ("Good afternoon Ada, hi", ["Ada"]),
        ("What do you think, Ada? I'm unsure.", ["Ada"]),
        ("**Ada**, hi", ["Ada"]),
        ("He wrote\nBasil: I agree", []),
        ("Ada" + " " * 31_000 + "x", []),
        ("Captain, my captain", []),
        ("Ada?", ["Ada"]),
        ("@Captain Nemo dive", ["Captain Nemo"]),
        ("@captain_nemo dive", ["Captain Nemo"]),
        ("@ZOE\u0308 hi", ["Zoë"]),
        ("@борис привет", ["Борис"]),
        ("你好@小明今天好吗", ["小明"]),
        ("小明，你好", ["小明"]),
        ("＠Ada你好", ["Ada"]),
        ("Ada Lovelace wrote programs", []),
        ("So Ada said that it was fine", []),
        ("I need tomatoes, garlic, basil.", []),
        ("@Adam hello", []),
        ("write to sam@ada.org", []),
        ("ask @ada:example.org", []),
        ("the decorator `@ada` is odd", []),
        ("> @Ada said this\nindeed", []),
    ],
    ids=lambda value: str(value)[:40],
)
def test_who_is_addressed(text, names):
    assert [agent.name for agent in addressed(text, AGENTS)] == names


def test_the_query_for_recall_leaves_the_address_out():
    assert without_address("Ada, where is my key?", AGENTS[0]) == "where is my key?"
    assert without_address("Who was Ada Lovelace?", AGENTS[0]) == "Who was Ada Lovelace?"


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("*((brb))*", ""),
        ("@Ada ((are you lagging?))", ""),
        ("((ooc: plan\nthe duke did it", ""),
        ("I nod ((the duke ((yes)) did it))", "I nod"),
        ("I weep :(( loudly", "I weep :(( loudly"),
        ("@Ada", "@Ada"),
        ("I bow (deeply).\n// brb", "I bow (deeply)."),
    ],
)
def test_what_is_in_character(text, kept):
    assert in_character(text) == kept


@pytest.mark.parametrize("text", ["¿Ada, estás ahí?", "¡Ada!", "Привет, Ada!", "Ada，你好", "你好@Ada"])
def test_an_agent_can_be_addressed_in_another_language(text):
    assert called(text, ["ada"]) == ["ada"]
