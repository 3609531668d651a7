"""Following a local model's output token by token: where its reasoning ends, and when it has to stop."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from config.errors import CoterieError
from engine.models.local.template import ChatTemplate
from engine.models.local.vocabulary import Vocabulary
from engine.models.output.formats import KNOWN_FORMATS, OutputFormat
from engine.models.output.parser import Ending, parse_output
from engine.models.request import Output


@dataclass(frozen=True)
class Start:
    """How a prompt ends, after its template has been rendered."""

    markup: str
    """The markers to append so that the model begins with its answer."""
    opening: str
    """The first words of that answer."""
    may_reason: bool
    is_reasoning: bool
    """True if the template has opened the reasoning and it stays open."""


@dataclass(frozen=True)
class Limits:
    """The most tokens to write in all, for the answer, and for reasoning."""

    total: int
    answer: int
    reasoning: int


class Layout:
    """The markers that one model's turns are made of, read from its chat template and its vocabulary."""

    def __init__(self, vocabulary: Vocabulary, template: ChatTemplate) -> None:
        self.vocabulary = vocabulary
        self.format = template.output_format(vocabulary.is_special)
        self.boundary = vocabulary.special_tokens(template.turn_boundary())
        """The special tokens that end one turn and begin the next."""

    def start(self, prompt_end: str, opening: str, *, may_reason: bool) -> Start:
        """Return how to continue a rendered prompt. If reasoning is not wanted, markers are added to skip it."""
        own = self.format
        is_open = bool(own and prompt_end.rstrip().endswith(own.reasoning_start))
        if may_reason or not own:
            return Start("", opening, may_reason, is_open)
        markup = own.reasoning_end * is_open + own.answer_start * (not prompt_end.rstrip().endswith(own.answer_start))
        if markup == own.reasoning_end and prompt_end.endswith("\n"):  # as such models write an empty reasoning
            markup = f"\n{markup}\n\n"
        return Start(markup, opening, may_reason=False, is_reasoning=False)


class Generation:
    """One request's output. Reasoning has a limit of its own, at which the model is made to begin its answer."""

    def __init__(self, layout: Layout, start: Start, limits: Limits, matcher: Any) -> None:
        self._layout, self._start, self._limits, self._matcher = layout, start, limits, matcher
        self._vocabulary = layout.vocabulary
        self._formats = (*filter(None, [layout.format]), *KNOWN_FORMATS)
        self._decoder = codecs.getincrementaldecoder("utf-8")("ignore")  # a character may span tokens
        self._raw = start.opening
        self._forced: list[int] = []
        self._was_closed = False
        self._reasoned = self._answered = 0
        self._dropped: tuple[str, ...] = ()
        self._has_stopped = False
        self.output = self._parse("unfinished")

    @property
    def is_over(self) -> bool:
        """Whether the output is complete or has reached its limit."""
        limits = self._limits
        return self._is_complete or self._answered >= limits.answer or self._reasoned + self._answered >= limits.total

    @property
    def _is_complete(self) -> bool:
        return self._has_stopped or self.output.has_ended or bool(self._matcher and self._matcher.is_stopped())

    @property
    def _is_before_answer(self) -> bool:
        """Whether the model is in its reasoning, or in the markers between that and its answer."""
        own = self._layout.format
        if not (own and own.answer_start) or self._matcher or own.answer_start in self._start.markup:
            return self.output.is_reasoning
        return self.output.is_reasoning or not (self.output.text.strip() or own.answer_start.strip() in self._raw)

    def result(self) -> Output:
        """Return the whole output, once `is_over` or `next_token` has said that there is no more."""
        output = self._parse("complete" if self._is_complete else "cut off")
        return replace(output, dropped=output.dropped + self._dropped)

    def mask(self, logits: NDArray[np.float32]) -> NDArray[np.float32]:
        """Rule out the tokens that the grammar does not allow next."""
        if self._matcher:
            allowed = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)
            logits[allowed[: len(logits)] == 0] = -np.inf
        return logits

    def next_token(self, sample: Callable[[], int]) -> int | None:
        """Return the token to write, which is the sampled one unless the reasoning has to end. None ends the turn."""
        current = self._open_format()
        is_unwanted = current == self._layout.format and not self._start.may_reason
        if current and (is_unwanted or self._reasoned >= self._limits.reasoning):
            self._close(current)
        if self._forced:
            return self._forced.pop(0)
        token = sample()
        if not (self._vocabulary.ends_turn(token) or token in self._layout.boundary):
            return token
        own = self._layout.format
        if (
            self._is_before_answer
            and own
            and token in self._vocabulary.special_tokens(own.reasoning_end + own.answer_start)
        ):
            return token  # gpt-oss ends its reasoning with the <|end|> that also ends a turn
        if current and current == own and self._close(current):  # it would stop with no answer
            return self._forced.pop(0)
        if not self._vocabulary.ends_turn(token) and token != self._layout.boundary[0]:
            self._dropped = ("another speaker's turn, since the model wrote the token that begins one",)
        self._has_stopped = True
        return None

    def add(self, token: int) -> None:
        """Append a token that has been written."""
        if self._matcher and not self._matcher.consume_tokens([token]):
            raise CoterieError("The model's output could not be held to its grammar.")
        was_before_answer = self._is_before_answer
        self._raw += self._decoder.decode(self._vocabulary.piece(token))
        self.output = self._parse("unfinished")
        if was_before_answer and self._is_before_answer:
            self._reasoned += 1
        else:
            self._answered += 1

    def add_forced(self) -> list[int]:
        """Append and return the tokens that the grammar leaves no choice about, which can be processed in one batch."""
        added = []
        forced = self._matcher.compute_ff_tokens() if self._matcher and not self.is_over else []
        for token in forced[: self._matcher.validate_tokens(forced)] if forced else ():
            if not self.is_over:
                self.add(token)
                added.append(token)
        return added

    def allowed_length(self, tokens: list[int]) -> int:
        """Return how many of these tokens, from their start, could be written next without ending the turn."""
        going_on = list(takewhile(lambda token: not self._vocabulary.ends_turn(token), tokens))
        return int(self._matcher.validate_tokens(going_on)) if self._matcher and going_on else len(going_on)

    def _open_format(self) -> OutputFormat | None:
        """Return the format of the reasoning in progress, or None if there is none or its end marker has begun."""
        if not self.output.is_reasoning or self._forced:
            return None
        raw = self._raw.removeprefix(self._start.opening).lstrip()
        started = (one for one in self._formats if raw.startswith(one.reasoning_start))
        current = self._layout.format if self._start.is_reasoning else next(started, None)
        first_marker = current and current.reasoning_end.partition(">")[0] + ">"
        return None if current and current.answer_start and str(first_marker) in raw else current

    def _close(self, current: OutputFormat) -> bool:
        """Force the tokens that end the reasoning, and return True if any are pending.

        This happens only once, so that a model which starts reasoning again cannot loop.
        """
        if not self._was_closed:
            gap = "\n" * (not current.answer_start)
            self._forced = self._vocabulary.encode_markup(f"{gap}{current.reasoning_end}{current.answer_start}{gap}")
            self._was_closed = True
        return bool(self._forced)

    def _parse(self, ending: Ending) -> Output:
        if self._matcher:
            return Output(self._raw, cut_off=ending == "cut off")
        own, start = self._layout.format, self._start
        # Even if the prompt skips the reasoning, a model that always reasons may do so, and write an end marker.
        is_led = own is not None and own.reasoning_end in start.markup
        opened = own if start.is_reasoning else None
        return parse_output(
            self._raw, ending, formats=self._formats, opened=opened, may_be_opened=is_led, lead=start.opening
        )
