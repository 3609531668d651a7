"""The markers that model families write around their reasoning and their answer."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class OutputFormat:
    """How one family lays out a turn: `reasoning_start`, reasoning, `reasoning_end`, answer, `answer_end`."""

    reasoning_start: str
    reasoning_end: str
    answer_start: str = ""
    """The marker before the answer, with or without reasoning, in a family that has one."""
    answer_end: str = ""


THINK = OutputFormat("<think>", "</think>")
HARMONY = OutputFormat("<|channel|>analysis<|message|>", "<|end|><|start|>assistant", "<|channel|>final<|message|>")
"""gpt-oss writes a series of messages, each with a header. `harmony.py` reads the headers that are not listed here."""

KNOWN_FORMATS = (
    THINK,  # Qwen, DeepSeek, GLM, SmolLM3, Nemotron, Phi-4-reasoning and most others
    HARMONY,
    OutputFormat("<|channel>thought", "<channel|>"),  # Gemma 4
    OutputFormat("<seed:think>", "</seed:think>"),  # Seed-OSS
    OutputFormat("[THINK]", "[/THINK]"),  # Magistral, Ministral
    OutputFormat("<mm:think>", "</mm:think>"),  # MiniMax M3
    OutputFormat("◁think▷", "◁/think▷"),  # Kimi-VL
    OutputFormat("<|inner_prefix|>", "<|inner_suffix|>"),  # Apertus
    OutputFormat("<|START_THINKING|>", "<|END_THINKING|>", "<|START_RESPONSE|>", "<|END_RESPONSE|>"),  # Command A
    OutputFormat("<|START_THINKING|>", "<|END_THINKING|>", "<|START_TEXT|>", "<|END_TEXT|>"),  # later Cohere models
    *(OutputFormat(f"<{tag}>", f"</{tag}>") for tag in ("thought", "thinking", "reasoning")),  # EXAONE, fine-tunes
)

_MARKER = re.compile(r"<[^<>\s]+>|\[[^\[\]]+\]")


def format_from_samples(prompt_end: str, with_reasoning: tuple[str, str, str], without: str) -> OutputFormat | None:
    """Work out the format of a family that is not listed, from turns that its chat template has rendered.

    `prompt_end` is how the template ends a prompt. `with_reasoning` is the same stretch up to a turn's reasoning, the
    text between that and its answer, and the text after the answer. `without` leads up to an answer with no reasoning.
    """
    before, between, after = with_reasoning
    if before.strip() != prompt_end.strip() and before.startswith(prompt_end):
        start = before.removeprefix(prompt_end)
    else:  # the prompt opens the reasoning itself, or skips it
        is_opened = prompt_end.startswith(before.rstrip()) and between.strip() not in prompt_end
        start = (prompt_end if is_opened else before).rstrip().rpartition("\n")[2]
        start = start[markers[-1].start() :] if (markers := [*_MARKER.finditer(start)]) else start
    if not (start.strip() and between.strip()):
        return None
    header = without.removeprefix(prompt_end).rstrip() if without.startswith(prompt_end) else ""
    header = header if between.rstrip().endswith(header) and header.strip() != between.strip() else ""
    end = _MARKER.match(after.lstrip())
    return OutputFormat(start.strip(), between.strip().removesuffix(header), header, end[0] if end else "")
