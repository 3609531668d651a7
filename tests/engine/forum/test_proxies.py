import pytest

from engine.forum.proxies import is_repost


@pytest.mark.parametrize("original", ["no", "e: no", "e:no", "[no]", "no -e", "🦊 no", "Old Marta: no"])
def test_a_repost_is_its_original_less_a_tag(original):
    assert is_repost("no", original)


@pytest.mark.parametrize("original", ["yes or no", "oh no", "piano", "Is it open? no idea", "yes"])
def test_a_message_that_merely_holds_the_same_words_is_not(original):
    assert not is_repost("no", original)
