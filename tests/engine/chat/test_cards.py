"""Cards as editors and people really write them."""

import json

import pytest

from config.errors import CoterieError
from engine.chat.cards import Card, Lorebook, parse_card


def card(**fields):
    parsed = parse_card(json.dumps({"name": "Marta", "description": "A ferrywoman.", **fields}))
    assert Card.model_validate_json(parsed.whole()) == parsed
    return parsed


@pytest.mark.parametrize(
    ("field", "given", "value"),
    [
        ("tags", "a, b", ["a", "b"]),
        ("tags", "", []),
        ("tags", ["a", None, 7], ["a", "7"]),
        ("tags", {"0": "a"}, ["a"]),
        ("alternate_greetings", "Hello, you.", ["Hello, you."]),
        ("group_only_greetings", {}, []),
        ("mes_example", ["One.", "Two."], "One.\nTwo."),
        ("scenario", False, ""),
        ("scenario", "A river.\0", "A river."),
        ("character_book", {"scan_depth": float("nan"), "token_budget": "N/A"}, Lorebook()),
        ("extensions", [], {}),
        ("extensions", "", {}),
        ("character_book", "", None),
    ],
)
def test_a_loosely_typed_field_is_read_for_what_it_means(field, given, value):
    assert getattr(card(**{field: given}), field) == value


def test_a_loosely_typed_lorebook_is_read_for_what_it_means():
    entry = {"keys": "toll, /a{1,2}/i", "secondary_keys": "", "content": "A coin.", "enabled": "", "priority": " "}
    given = {"scan_depth": "", "token_budget": "300.4", "recursive_scanning": "true", "entries": {"0": entry}}
    book = card(character_book=given).character_book
    assert (book.scan_depth, book.token_budget, book.recursive_scanning) == (2, 300, True)
    assert [(one.keys, one.secondary_keys, one.enabled, one.priority) for one in book.entries] == [
        (["toll", "/a{1,2}/i"], [], True, 0)
    ]


def test_entries_may_have_sillytaverns_own_field_names():
    [entry] = card(character_book=[{"key": ["toll"], "order": 5, "disable": True}, None]).character_book.entries
    assert (entry.keys, entry.insertion_order, entry.enabled) == (["toll"], 5, False)


def test_a_field_with_no_plain_meaning_is_named():
    with pytest.raises(CoterieError, match=r"character_book\.scan_depth is wrong"):
        card(character_book={"scan_depth": "deep"})
