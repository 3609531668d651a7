import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.chat.cleaning import clean
from engine.chat.splitting import split
from engine.models.output.parser import parse_output

NAMES = ["Birch", "Sam", "Bo", "Dana"]
WHOLE = [
    "Here is who brings what.\nBo: the tent\nDana: the stove",
    "Here is who brings what.\n\n**Bo:** the tent\n**Dana:** the stove\n\nSee you there!",
    "So weit der Plan.\nBo: Zelt\nAsh: Karte\nDana: Kocher",
    "分工如下。\nBo：帐篷\nDana：炉子",
    "Bo: the tent\nDana: the stove",
    "Ash: the map\nBo: the tent",
    "All set.\nEve: the food\nBo: the tent",
    "All set.\nBo: the tent\nEve: the food",
    "Here is the plan.\nBo: The tent.\nDana: The stove.",
    "Two jobs each.\nBo:\n- the tent\n- the pegs\n\nDana:\n- the stove\n- the gas",
    "## Packing\nBo: the tent",
    "Here is a scene:\nBo: Are you coming?\nDana: I am!\nBo: Good.",
    "Sign in like this.\nUser: root\nPassword: secret",
    "Note: this stays.\n- Sam: 3 points",
    "```yaml\nuser: root\nSam: 1\n```",
    "Pack light.\n## Keep in mind\nIt may rain.",
    "Qwen opens its reasoning with a <think> tag.",
    "Hello <think>this never closes",
    "The tag is `<think>`, you see.",
    "<think> is the tag that Qwen opens with.",
    "<think> and </think> go around it.",
    "It ends with </think> and then answers.",
    'It ends with "</think>".',
    "Qwen wraps it in <think>...</think> tags, as in <think>hmm</think>Hello.",
    "It ends with this:\n</think>\nThen it answers.",
    "gpt-oss begins with <|channel|>analysis<|message|> and ends with <|return|>.",
    "ChatML ends a turn with <|im_end|>",
    "ChatML looks like this.\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant",
    "The tokens are:\n<|im_end|>\n<|eot_id|>",
    "Llama 2 wraps orders in [INST] and [/INST].",
    "<tool_call> is how Hermes begins a call.",
    'Qwen writes <tool_call>{"name": "x"}</tool_call> for a call.',
    "Mistral begins a call with [TOOL_CALLS] and a name.",
    "analysis of the data shows nothing.",
    "analysisResult holds the answer.",
    '{"answer": 42}',
    '{"name": "Sam", "age": 3}\nThat is the record.',
    '{"query": "tea"} is the body to post.',
    "It stays silent by writing:\nNO_REPLY",
    "if a < b and c[0]: go",
    'Two steps.\n1. Split on "foo</think>bar".\n2. Keep the end.',
    "Qwen用</think>结束推理。",
    "The closing tag is\n</think>\nand the answer follows it.",
    "<think>...</think> is how Qwen wraps its reasoning.",
    "<thinking>-tags are what some models use.",
    "Here's who brings what.\nBo: the tent (can you check the poles?)\nDana: the stove",
    "The config needs these\nHost: db.local\nUser: your login name\nPort: 5432\nThen restart.",
    '{"query": "{ user { id } }"}\n\nPOST that to /graphql.',
    '{"name": "get_weather", "parameters": {"type": "object"}}',
]
CASES = [
    *((text, text) for text in WHOLE),
    ("<think>hmm</think>Hello", "Hello"),
    ("<think>this never closes", ""),
    ("<think>a ``` in a thought</think>Hello", "Hello"),
    ("<think> Bo's secret is X. Be brief </think> Hello there", "Hello there"),
    ("<think> Okay. Secret plan. </think> **Hello** there", "**Hello** there"),
    ("<think> okay. secret plan. </think> 👋", "👋"),
    ("<think> hmm </think> Hello", "Hello"),
    ("<think> The user is Bo, whose secret is X. I should not tell", ""),
    ("Ash: <think>Secret plan</think>Hello.", "Hello."),
    ('<think>Say "hi"</think>"Hi," she said.', '"Hi," she said.'),
    ("<think>I should *wave*</think>*waves* Hello!", "*waves* Hello!"),
    ("Here is my answer:\nBo: thanks Ash!\nAsh: You're welcome.\nBo: can you tell me more?", "Here is my answer:"),
    ("Ash: Dana: 12 points", "Dana: 12 points"),
    ("Hello! <|im_end|>\n<|im_start|>user\nwhat now", "Hello!"),
    ("Привет<|im_end|>\nBo hello", "Привет"),
    ("Hi 😀<|im_end|>", "Hi 😀"),
    ("Hello!\n<|im_end|>", "Hello!"),
    ("NO_REPLY", ""),
    ('{"query":"tea"}\nTea is a leaf.', "Tea is a leaf."),
    ('<tool_call>{"name": "x"}</tool_call>Done.', "Done."),
    ('Let me see. <tool_call>\n{"name": "x"}\n</tool_call>', "Let me see."),
    ('[TOOL_CALLS]search[ARGS]{"query": "tea"}', ""),
    ('{"name": "search", "arguments": {}}', ""),
    ("Ash: Fine.\nBirch: I agree", "Fine."),
    ("Ash: Ice cream, and lots of it.", "Ice cream, and lots of it."),
    ("Ash: Ice\nBo: cups", "Ash: Ice\nBo: cups"),
    ("Ash: Bo: the tent\nDana: the stove", "Bo: the tent\nDana: the stove"),
    ("**Ash:** Fine.\n\n**Sam**: Thanks!", "Fine."),
    ("Fine.\nSam: thanks", "Fine."),
    ("Fine.\nBo: I agree\nDana: me too", "Fine."),
    ("Fine.\nSam: Thanks.\nAsh: Any time.\nSam: Bye.", "Fine."),
    ("Gut.\nSam: Das finde ich auch", "Gut."),
    ("Sam: hello\nAsh: Hello yourself.", "Hello yourself."),
    ("Fine.<|im_end|>\n<|im_start|>user\nmore", "Fine."),
    ("Fine.<end_of_turn>", "Fine."),
    ("## Time now: Monday\nFine.", "Fine."),
    ("Fine.\n## Time now: Monday\nMore.", "Fine."),
    ("@everyone and @room, lunch", "@\u200beveryone and @\u200broom, lunch"),
    ("Scores:\nSam: 3\nBirch: 2\nSam wins.\nBirch: No!", "Scores:\nSam: 3\nBirch: 2\nSam wins."),
    ("Scores:\nSam: 3\nBirch: 2\n\nBirch: No!", "Scores:\nSam: 3\nBirch: 2"),
    ("red \x1b[31m", "red [31m"),
]


def cleaned(raw, final=True):
    output = parse_output(raw, "complete" if final else "unfinished", may_be_opened=True, lead="Ash:")
    return output, clean(output.text, "Ash", NAMES, headings=["## Time now: "], final=final)


@pytest.mark.parametrize(("raw", "posted"), CASES)
def test_only_the_speakers_own_words_are_posted_or_ever_shown(raw, posted):
    output, reply = cleaned(raw)
    assert reply.text == posted
    is_whole = posted.replace("\u200b", "") == raw or output.reasoning or reply.silent
    assert bool(output.dropped + reply.dropped) != bool(is_whole) or raw.startswith("Ash: <"), (
        "the log says so whenever something is dropped"
    )
    for end in range(len(raw) + 1):
        output, draft = cleaned(raw[:end], final=False)
        assert posted.replace("\u200b", "").startswith(draft.text.replace("\u200b", "")), raw[:end]
        if draft.ended or output.has_ended:  # the model is stopped here
            assert cleaned(raw[:end])[1].text == posted
            break


def test_a_made_up_conversation_is_stopped_before_its_end():
    assert cleaned("Fine.\nSam: Thanks!\nAsh: Any time.\nSam: Bye", final=False)[1].ended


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


def test_a_reply_that_is_nothing_but_a_list_is_posted_without_asking():
    reply = cleaned("Bo: The tent.\nDana: The stove.")[1]
    assert (reply.text, reply.doubt) == ("Bo: The tent.\nDana: The stove.", None)
