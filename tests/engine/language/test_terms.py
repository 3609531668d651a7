import pytest

from engine.language.sentences import sentence_ends, sentences
from engine.language.terms import may_be_english, may_be_foreign, word_count


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("where is my cat", True),
        ("locker code 4417", True),
        ("Quarterly revenue report northern region sales team summary draft", True),
        ("wo ist meine Katze", False),
        ("Gdzie położyłem wczoraj wieczorem klucze od naszego starego garażu?", False),
        ("Waar heb ik gisteravond onze sleutels van het schuurtje neergelegd?", False),
    ],
)
def test_a_text_is_taken_for_english_unless_it_plainly_is_not(text, expected):
    assert may_be_english(text) == expected


def test_sentences_end_at_their_marks_and_at_new_lines():
    text = "Hi Mr. Lee. what now?\n\nno mark\n我去了。你呢？"
    assert sentences(text) == ["Hi Mr. Lee.", "what now?", "no mark", "我去了。", "你呢？"]
    assert sentence_ends(text)[-1] == len(text)


@pytest.mark.parametrize("text", ["tira dos dados", "¿Dónde vivía antes?", "no me gusta", "привет", "掷骰子"])
def test_even_a_short_text_may_be_foreign(text):
    assert may_be_foreign(text)


@pytest.mark.parametrize("text", ["", "roll 2d6", "good morning", "is the café open?", "remind me at nine"])
def test_short_english_is_not_foreign(text):
    assert not may_be_foreign(text)


def test_length_is_comparable_across_scripts():
    assert [word_count(text) for text in ("roll two dice", "брось два кубика", "请掷两个骰子")] == [3, 3, 3]
