"""The data set: examples in the form of the prompts that the agent really gets, and a part that is held out."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from config.shipped import general_knowledge, prompts
from engine.chat.agents import Agent
from engine.chat.macros import fill_macros
from engine.context.dates import day
from engine.language.terms import words
from engine.training.chats import LONGEST_CHARACTERS, Line

_ASKERS = "Sam", "Alex", "Mira", "Jon"
_HELD_OUT_EVERY = 8
_RUN_LINES = 12
_CONTEXT_LINES = 3

Messages = list[tuple[str, str]]


class Example(NamedTuple):
    """One training example: a prompt and the answer to learn."""

    messages: Messages
    """The prompt, as pairs of role and text. It is empty for an example of plain text."""
    answer: str
    """The loss is computed on this alone. If it is empty, the base model's own answer is taken."""

    @property
    def asked(self) -> str:
        """The text of the message that the example answers."""
        return self.messages[-1][1].rpartition("## Message for you")[2].partition("\n")[2].partition(": ")[2]


@dataclass
class DataSet:
    """The examples to train on, those that are held out, and the checks of general ability."""

    train: list[Example] = field(default_factory=list)
    held_out: list[Example] = field(default_factory=list)
    checks: list[Example] = field(default_factory=list)
    """Questions that test general ability. Their answers are regular expressions."""


@dataclass(frozen=True)
class Framing:
    """Wraps training questions in prompts like those that the agent gets in chat."""

    agent: Agent
    others: Sequence[str]
    now: datetime

    def frame(self, text: str, number: int = 0, speaker: str = "", earlier: Sequence[Line] = ()) -> Messages:
        """Return the prompt for one question.

        `number` varies the asker, the wording and the earlier messages. There are few different prefixes, since
        examples that share one are processed together.
        """
        shipped, name = prompts(), self.agent.name
        company = shipped["company"].format(names=" and ".join(self.others[:8])) * bool(self.others)
        system = f"{fill_macros(self.agent.persona, self.agent, _ASKERS[0], self.now)}\n{shipped['rules']}{company}"
        if number % 2:  # the answer must also be learned for the middle of a conversation
            earlier = [Line(_ASKERS[1], f"Hello, {name}.", False), Line("", "Hello. What can I do for you?", True)]
        turns = [
            ("assistant", one.text) if one.is_own else ("user", f"{one.speaker or _ASKERS[0]}: {one.text}")
            for one in earlier
        ]
        text = f"{name}, {text[:1].lower()}{text[1:]}" if number % 3 == 1 else text
        time = shipped["now"].format(time=f"{day(self.now)}, {self.now:%H:%M}")
        asker = speaker or _ASKERS[number // 2 % len(_ASKERS)]
        messages = [("system", system)]
        for role, said in (*turns, ("user", f"{time}\n{shipped['cue'].format(name=name)}\n{asker}: {text}")):
            if role == messages[-1][0]:
                messages[-1] = role, f"{messages[-1][1]}\n{said}"
            elif role == "user" or messages[1:]:  # many templates insist that a user begins
                messages.append((role, said))
        return messages


def _dialogue(framing: Framing, chats: Sequence[Sequence[Line]]) -> list[list[Example]]:
    """Return the chats' examples, grouped by conversation.

    If there are too few conversations to hold any out, each is cut into several that share no context.
    """
    cut = [chat[start : start + _RUN_LINES] for chat in chats for start in range(0, len(chat), _RUN_LINES)]
    runs = chats if len(chats) >= _HELD_OUT_EVERY else cut
    seen, sources = set[str](), []
    for run in runs:
        own = []
        for number, (asked, line) in enumerate(pairwise(run)):
            earlier, same = run[max(number - _CONTEXT_LINES, 0) : number], " ".join(words(line.text)) or line.text
            if line.is_own and not asked.is_own and same not in seen and len(line.text) <= LONGEST_CHARACTERS:
                seen.add(same)
                earlier = [one._replace(text=one.text[:300]) for one in earlier]
                own.append(
                    Example(framing.frame(asked.text[-LONGEST_CHARACTERS:], 0, asked.speaker, earlier), line.text)
                )
        sources += [own] * bool(own)
    return sources


def build(
    framing: Framing, questions: Mapping[str, Sequence[str]], texts: Sequence[str], chats: Sequence[Sequence[Line]]
) -> DataSet:
    """Build the data set.

    `questions` maps each statement to its questions. For a fact, one wording of its question is held out. For chats,
    whole conversations are.
    """
    data, seen = DataSet(), set[str]()
    for place, (statement, wordings) in enumerate(questions.items()):
        own = [one for one in wordings if " ".join(words(one)) not in seen]
        seen.update(" ".join(words(one)) for one in own)
        if len(own) > 2:
            data.held_out.append(Example(framing.frame(own.pop(place % len(own))), statement))
        data.train += [Example(framing.frame(one, place + number), statement) for number, one in enumerate(own)]
    sources, general = _dialogue(framing, chats), general_knowledge()
    random.Random(0).shuffle(sources)
    for number, source in enumerate(sources):
        (data.held_out if sources[1:] and number % _HELD_OUT_EVERY == 0 else data.train).extend(source)
    if not sources:  # chats teach a style, which rehearsing the base model's own answers would undo
        rehearsed = general["rehearsal"][: len(data.train) // 3]
        data.train += [Example(framing.frame(one, number), "") for number, one in enumerate(rehearsed)]
    for number, text in enumerate(texts, 1):  # code has no questions, so some of it is held out itself
        is_held = not questions and not sources and number % _HELD_OUT_EVERY == 2
        (data.held_out if is_held else data.train).append(Example([], text))
    data.checks = [Example(framing.frame(question), pattern) for question, pattern in general["checks"]]
    return data
