"""Reading reasoning and answer out of what each family of models writes."""

import re
from datetime import UTC, datetime

import pytest

from engine.models.local.generation import Generation, Layout, Limits
from engine.models.local.template import ChatTemplate
from engine.models.local.vocabulary import Vocabulary
from engine.models.output.parser import parse_output
from engine.models.request import ChatMessage, Part
from tests.support.templates import published_templates

THOUGHT, ANSWER = "The secret is 4417.", "Qwen writes a <think> tag."
GPT_OSS = "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}"
SERVED = [
    GPT_OSS,
    GPT_OSS + "<|return|>",
    "<|start|>assistant" + GPT_OSS,
    GPT_OSS.replace("final", "final <|constrain|>text"),
    "analysis{}assistantfinal{}",
    "<|channel>thought\n{}<channel|>{}",
    "<seed:think>{}</seed:think>\n{}",
    "\n<think>\n{}\n</think>\n\n{}",
    "<think> {} </think> {}",
    "<think>\n\n</think>\n<think>{}</think>{}",
    "[THINK]{}[/THINK]{}",
    "◁think▷{}◁/think▷{}",
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
]


@pytest.mark.parametrize("form", SERVED)
def test_the_answer_alone_is_shown_at_every_point_of_a_served_stream(form):
    raw = form.format(THOUGHT, ANSWER)
    output = parse_output(raw, "complete", may_be_opened=True)
    assert (output.text, output.reasoning, output.dropped) == (ANSWER, THOUGHT, ())
    for end in range(len(raw) + 1):
        assert ANSWER.startswith(parse_output(raw[:end], "unfinished", may_be_opened=True).text.strip()), raw[:end]
    assert parse_output(raw[: raw.index("4417")], "cut off").text == ""


def test_reasoning_that_mentions_its_own_end_marker_stays_private():
    output = parse_output("<think>They ask about the </think> tag. Say no.</think>No.", "complete")
    assert output.text == "No."


@pytest.mark.parametrize(
    "raw",
    [
        "hmm, well</think>Hello",
        "hmm, well\n</think>\n\nHello",
        "hmm, well.</think> Hello",
        "hmm, well:\n</think>\n\nHello",
    ],
)
def test_reasoning_that_a_servers_template_opened_is_dropped(raw):
    output = parse_output(raw, "complete", may_be_opened=True)
    assert (output.text, output.reasoning[:9], output.prompt_opened.reasoning_start) == (
        "Hello",
        "hmm, well",
        "<think>",
    )


def test_a_call_by_gpt_oss_is_dropped_from_a_reply_and_kept_where_one_was_asked_for():
    call = GPT_OSS.replace("final", "commentary to=functions.roll <|constrain|>json")
    raw = call.format("Hm.", '{"dice": "d6"}<|call|>')
    reply = parse_output(raw, "complete")
    assert (reply.text, reply.dropped) == ("", ("a tool call, since a reply cannot run one",))
    assert parse_output(raw, "complete", keep_calls=True).text == '{"name": "roll", "arguments": {"dice": "d6"}}'


class Bytes(Vocabulary):
    """Bytes, and a special token for each marker in a template."""

    bos_text, eos_text = "", "</s>"

    def __init__(self, source):
        found = re.findall(r"<[^<>\s{}'\"]{1,40}>|\[/?[A-Z_]{4,}\]|\[e~\[", source + self.eos_text)
        self._pieces = [bytes([byte]) for byte in range(256)] + [marker.encode() for marker in dict.fromkeys(found)]
        super().__init__({piece.decode(): token for token, piece in enumerate(self._pieces) if token > 255}, None)

    def _tokenize(self, text):
        return list(text.encode())

    def piece(self, token):
        return self._pieces[token]

    def ends_turn(self, token):
        return self._pieces[token] in (b"</s>", b"<|end|>", b"<|return|>", b"<|ifm|im_end|>")  # as with transformers

    for_grammars = None


# By published template: what the model writes after the prompt that the template makes for reasoning.
LOCAL = {
    "openai-gpt-oss-120b": GPT_OSS + "<|return|>",
    "google-gemma-4-31B-it": "<|channel>thought\n{}\n<channel|>{}<turn|>",
    "ByteDance-Seed-OSS": "<seed:think>{}</seed:think>{}</s>",
    "Qwen-Qwen3-0.6B": "<think>\n{}\n</think>\n\n{}<|im_end|>",
    "Qwen3.5-4B": "{}\n</think>\n\n{}<|im_end|>",
    "HuggingFaceTB-SmolLM3-3B": "<think>\n{}\n</think>\n{}<|im_end|>",
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B": "{}\n</think>\n\n{}<｜end▁of▁sentence｜>",
    "deepseek-ai-DeepSeek-V3.1": "{}</think>{}<｜end▁of▁sentence｜>",
    "GLM-4.6": "\n<think>{}</think>\n{}<|user|>",
    "NVIDIA-Nemotron-Nano-v2": "{}\n</think>\n\n{}\n<SPECIAL_12>",
    "MiniMax-M2": "{}\n</think>\n\n{}[e~[",
    "Kimi-K2-Thinking": "<think>{}</think>{}<|im_end|>",
    "mistralai-Ministral-3-14B-Reasoning-2512": "[THINK]{}[/THINK]{}</s>",
    "Cohere2MoE": "{}<|END_THINKING|><|START_TEXT|>{}<|END_TEXT|><|END_OF_TURN_TOKEN|>",
    # Coterie has no list of these families' markers, and finds them in the template.
    "IFM-K2-Horizon": "{}</ifm|think>{}<|ifm|im_end|>",
    "upstage-Solar-Open-100B": "<|think|>{}<|end|><|begin|>assistant<|content|>{}<|end|>",
    "muse-spark": " to=self<|message|>{}<|eom|><|start|>assistant to=user<|message|>{}<|eot|>",
    "Kimi-K3": "{}<|close|>think<|sep|><|open|>response<|sep|>{}<|close|>response<|sep|>",
    "Apriel-1.6-15b-Thinker-fixed": "{}\n[BEGIN FINAL RESPONSE]\n{}</s>",
}


@pytest.fixture(scope="module")
def templates():
    return published_templates()


def generate(source, form, *, may_reason, reasoning_tokens=500, answer_tokens=100):
    """Run a model that reasons until it has ended its reasoning, or has been made to, and then answers."""
    vocabulary = Bytes(source + form)
    template = ChatTemplate(source, "", "</s>")
    layout = Layout(vocabulary, template)
    question = [ChatMessage("user", (Part("Hi"),))]
    endings = {on: template.render(question, datetime.now(UTC), on)[-1].text for on in (True, False)}
    start = layout.start(endings[may_reason], "", may_reason=may_reason)
    before, between, after = form.split("{}")
    is_led_past = start.markup or endings[may_reason] != endings[True]
    reasoning = [] if is_led_past else vocabulary.encode_markup(before + THOUGHT + between)
    answer = vocabulary.encode_markup(ANSWER + after)
    generation, sampled, drafts = Generation(layout, start, Limits(900, answer_tokens, reasoning_tokens), None), [], []

    def sample():
        sampled.append((reasoning or answer).pop(0))
        return sampled[-1]

    while not generation.is_over:
        count = len(sampled)
        if (token := generation.next_token(sample)) is None:
            break
        if len(sampled) == count:  # it was forced
            reasoning.clear()
        generation.add(token)
        drafts.append(generation.output.text.strip())
    assert all(ANSWER.startswith(draft) for draft in drafts), drafts
    return generation.result()


@pytest.mark.parametrize("name", LOCAL)
def test_a_local_model_is_read_by_its_published_template(templates, name):
    source, form = templates[name], LOCAL[name]
    output = generate(source, form, may_reason=True)
    assert (output.text.strip(), output.reasoning.strip(), output.cut_off) == (ANSWER, THOUGHT, False)

    skipped = generate(source, form, may_reason=False)
    assert (skipped.text.strip(), skipped.reasoning.strip(), skipped.cut_off) == (ANSWER, "", False)

    hurried = generate(source, form, may_reason=True, reasoning_tokens=len(form.split("{}")[0]) + 5)
    assert (hurried.text.strip(), hurried.cut_off) == (ANSWER, False)

    cut = generate(source, form, may_reason=True, answer_tokens=16)
    assert (cut.cut_off, ANSWER.startswith(cut.text.strip()), len(cut.text.strip()) > 4) == (True, True, True)


class OneString:
    """Stands in for the matcher of a grammar that allows a single text."""

    def __init__(self, text):
        self.left = list(text.encode())

    def compute_ff_tokens(self):
        return list(self.left)

    def validate_tokens(self, tokens):
        return len(tokens)

    def consume_tokens(self, tokens):
        return tokens == [self.left.pop(0)]

    def is_stopped(self):
        return not self.left


@pytest.mark.parametrize(("limit", "written"), [(100, '{"a": 1}'), (4, '{"a"')])
def test_tokens_that_a_grammar_forces_are_added_at_once_and_count_against_the_limit(limit, written):
    source = "{% for message in messages %}{{ message.content }}</s>{% endfor %}"
    layout = Layout(Bytes(source), ChatTemplate(source, "", "</s>"))
    start = layout.start("", "", may_reason=False)
    generation = Generation(layout, start, Limits(900, limit, 0), OneString('{"a": 1}'))
    assert bytes(generation.add_forced()).decode() == written
    assert (generation.is_over, generation.result().cut_off) == (True, limit == 4)


@pytest.mark.parametrize("line", ["Today Date: {}\n", "Current date: {}\n", "Today's Date: {}.\n"])
def test_a_template_does_not_state_the_date_at_the_top_of_the_prompt(line):
    source = "<|system|>\n" + line.format('{{ strftime_now("%d %B %Y") }}') + "Be brief.\n{{ messages[0].content }}"
    typed = line.format("04 March 2026")
    parts = ChatTemplate(source, "", "").render(
        [ChatMessage("user", (Part(typed),))], datetime(2026, 3, 4, tzinfo=UTC), False
    )
    assert "".join(part.text for part in parts) == f"<|system|>\nBe brief.\n{typed}"
