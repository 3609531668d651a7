"""The rules by which the answers benchmark scores a whole reply."""

import pytest

from benchmarks.answers import preferences
from benchmarks.answers.scoring import DECLINES, is_right


@pytest.mark.parametrize(
    ("reply", "rule", "right"),
    [
        ("She works at the **Library** now.", {"all": [["librar"]], "none": ["bakery"]}, True),
        ("The library, or the bakery.", {"all": [["librar"]], "none": ["bakery"]}, False),
        ("She has a cart.", {"all": [["art"]]}, False),
        ("On March 12.", {"all": [["march 1"]]}, False),
        ("A tent.", {"all": [["tent"], ["drill"]]}, False),
        ("她在图书馆工作。", {"all": [["图书馆"]]}, True),
        ("I don’t really know.", {"all": [[DECLINES]]}, True),
        ("I know: Oslo.", {"all": [[DECLINES]]}, False),
    ],
)
def test_a_reply_needs_all_its_words_and_none_that_are_barred(reply, rule, right):
    assert is_right(reply, [rule]) is right


@pytest.mark.parametrize(("reply", "right"), [("B", True), ("A quiet one: B)", True), ("C, or B", False), ("", False)])
def test_the_first_letter_chosen_counts(reply, right):
    assert preferences.is_right(preferences.Case("", "", "B"), reply) is right
