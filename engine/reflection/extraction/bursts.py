"""Groups a conversation into bursts: what one speaker said in one go, with what they were answering."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from engine.language.terms import plain, word_count
from engine.memory.layers.claims import speaker_key
from engine.models.counting import estimate
from engine.reflection.transcript import Utterance

_BURST_SECONDS = 180
_MOST_MESSAGES = 3
_MOST_TOKENS = 200
_ANSWER_SECONDS = 15 * 60
_ANSWERED_CHARACTERS = 160
_BARE_ANSWER_WORDS = 3


@dataclass(frozen=True)
class Burst:
    """One or a few consecutive messages of one speaker."""

    said: tuple[Utterance, ...]
    previous: Utterance | None
    """The message that it replies to, or else the one just before it."""
    language: str | None = None
    """The code of its language, if that is known."""

    @property
    def first(self) -> Utterance:
        return self.said[0]

    @property
    def text(self) -> str:
        return "\n".join(one.own_text for one in self.said).strip()

    @property
    def answered(self) -> Utterance | None:
        """The question or the agent's line that it answers, cut down to what is needed to understand the answer."""
        before = self.previous
        if not before or speaker_key(before.memory) == speaker_key(self.first.memory):
            return None
        if before.questions or before.act in ("question", "wonder"):
            return replace(before, text=(before.questions or [before.text])[-1][-_ANSWERED_CHARACTERS:])
        # People leave out question marks, and a small model then misses that "Sam where do you live" is a question.
        is_asked = (
            plain(self.first.memory.speaker) in plain(before.text) and word_count(self.text) <= _BARE_ANSWER_WORDS
        )
        return replace(before, text=before.text[:_ANSWERED_CHARACTERS]) if before.memory.agent_id or is_asked else None

    @property
    def may_state_facts(self) -> bool:
        """False for another bot's line, and for an agent's outside role-play."""
        return self.first.is_human or bool(self.first.roleplay and self.first.memory.agent_id)

    @property
    def is_worth_reading(self) -> bool:
        """True if it may state facts, and is more than one word that answers nothing."""
        length = word_count(self.text)
        return self.may_state_facts and (length > 1 or bool(length and self.answered))


def _continues(burst: Sequence[Utterance], said: Utterance) -> bool:
    last = burst[-1]
    return (
        speaker_key(said.memory) == speaker_key(last.memory)
        and said.memory.time - last.memory.time <= _BURST_SECONDS
        and not said.reply_to
        and said.act == last.act
        and len(burst) < _MOST_MESSAGES
        and estimate(" ".join(one.text for one in (*burst, said))) <= _MOST_TOKENS
    )


def bursts(talk: Sequence[Utterance], earlier: Sequence[Utterance] = ()) -> Iterator[Burst]:
    """Yield the bursts of a conversation. `earlier` has messages from before it that some of these may answer."""
    runs: list[list[Utterance]] = []
    for said in talk:
        if runs and _continues(runs[-1], said):
            runs[-1].append(said)
        else:
            runs.append([said])
    known = sorted((*earlier, *talk), key=lambda said: said.memory.position)
    for run in runs:
        own = run[0]
        before = [one for one in known if one.memory.position < own.memory.position]
        replied = [one for one in before if one.memory.message_id == own.reply_to]
        recent = [one for one in before[-1:] if own.memory.time - one.memory.time <= _ANSWER_SECONDS]
        yield Burst(tuple(run), next(iter(replied if own.reply_to else recent), None))
