import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.chat.cleaning import clean
from engine.chat.splitting import split

CASES = [
    ("<think>hmm</think>Hello", "Hello"),
    ("Hello <think>this never closes", "Hello"),
    ("<think>a ``` in a thought</think>Hello", "Hello"),
    ("The tag is `<think>`, you see.", "The tag is `<think>`, you see."),
    ("NO_REPLY", ""),
    ('{"query":"tea"}\nTea is a leaf.', "Tea is a leaf."),
    ('<tool_call>{"name": "x"}</tool_call>Done.', "Done."),
    ('{"name": "search", "arguments": {}}', ""),
    ('{"answer": 42}', '{"answer": 42}'),
    ("Ash: Fine.\nBirch: I agree", "Fine."),
    ("**Ash:** Fine.\n\n**Sam**: Thanks!", "Fine."),
    ("Sam: hello\nAsh: Hello yourself.", "Hello yourself."),
    ("Fine.<|im_end|>\n<|im_start|>user\nmore", "Fine."),
    ("## Time now: Monday\nFine.", "Fine."),
    ("Note: this stays.\n- Sam: 3 points", "Note: this stays.\n- Sam: 3 points"),
    ("```yaml\nuser: root\nSam: 1\n```", "```yaml\nuser: root\nSam: 1\n```"),
    ("@everyone and @room, lunch", "@\u200beveryone and @\u200broom, lunch"),
    ("Scores:\nSam: 3\nBirch: 2\nSam wins.\nBirch: No!", "Scores:\n- Sam: 3\n- Birch: 2\nSam wins."),
    ("red \x1b[31m", "red [31m"),
]


@pytest.mark.parametrize(("raw", "posted"), CASES)
def test_only_the_speakers_own_words_are_posted_or_ever_shown(raw, posted):
    assert clean(raw, "Ash", ["Birch", "Sam"]).text == posted
    for end in range(len(raw) + 1):
        draft = clean(raw[:end], "Ash", ["Birch", "Sam"], final=False).text
        assert posted.replace("\u200b", "").startswith(draft.replace("\u200b", "")), raw[:end]


def test_a_thought_that_the_template_opened_is_dropped():
    assert clean("hmm, well</think>Hello", "Ash", []).text == "Hello"


def test_a_long_code_block_is_closed_and_reopened_with_no_line_lost():
    code = [f"    print('line number {number}')" for number in range(300)]
    parts = split("\n".join(["Here:", "```python", *code, "```", "Done."]), lambda text: len(text) <= 2000)
    assert all(len(part) <= 2000 and part.count("```python") == 1 and part.count("```") == 2 for part in parts)
    assert [line for part in parts for line in part.split("\n") if "print" in line] == code


@given(st.lists(st.sampled_from(["```", "```py", "~~~", "\n", "\n\n", " ", "1", "2" * 90, "三"]), max_size=60))
def test_any_text_splits_into_parts_that_fit_and_keep_its_content(pieces):
    text = " ".join(pieces)
    parts = split(text, lambda part: len(part) <= 120)
    assert all(len(part) <= 120 for part in parts)
    assert "".join(parts).count("2") == text.count("2")
