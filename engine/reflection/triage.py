"""Classifies a conversation and decides what work it deserves, without calling a model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from engine.language.en.questions import TROUBLE
from engine.language.terms import terms
from engine.reflection.transcript import Utterance, substance

Class = Literal["small talk", "role-play", "task", "personal news", "plans", "story", "question", "discussion"]

LONG_CHARACTERS = 1500
_AGENT_CHARACTERS = 240
_WORTH_A_SUMMARY = 7
"""The fewest distinct content terms that deserve a summary. With fewer, the messages are short enough already."""

_OWN = re.compile(r"(?i)\b(?:i|i['’]?m|i['’]?ve|my|we|our)\b|[我私]")
_PLAN = re.compile(r"(?i)\b(?:let['’]s|going to|gonna|plan\w*|tomorrow|next (?:week|month|year|\w+day)|schedul\w+)\b")
_REQUEST = re.compile(
    r"(?i)(?:^|[,:] )(?:please |(?:can|could) you )?"
    r"(?:write|make|draft|translate|help me|list|create|explain|give me)\b"
)
_STORY = re.compile(r"(?i)\b(?:once upon|and then|story|years ago|back when|suddenly)\b")
SOLVED = re.compile(
    r"(?i)\b(?:that (?:fixed|solved|worked|did it|did the trick|was it)|(?:it |that )?works now|working (?:now|again)"
    r"|fixed (?:it|now)|solved|it worked|works again|sorted now|figured it out)\b"
)


@dataclass(frozen=True)
class Triage:
    """A conversation's kind, and whether to extract a summary, facts or a lesson from it."""

    kind: Class
    read: list[Utterance]
    """The utterances to show the model, if any. Greetings are left out, and agents' messages are shortened."""
    summary: bool = False
    facts: bool = False
    lesson: bool = False


def _has_substance(text: str, names: set[str]) -> bool:
    if substance(text) - names:
        return True
    # "I don't drink coffee" matters although its words are common, whereas "I'm so tired today" does not.
    return bool(
        re.search(r"(?i)\b(?:i (?:work|love|hate|never|always|don['’]?t (?:eat|like))|i(?:['’]?m| am) \d\d)\b", text)
    )


def triage(talk: Sequence[Utterance]) -> Triage:
    """Classify a conversation, and decide what to extract from it."""
    names = set(terms(" ".join({said.memory.speaker for said in talk})))
    roleplay = any(said.roleplay for said in talk)
    rich = [_has_substance(said.text, names) for said in talk]
    people = [said for said, is_rich in zip(talk, rich, strict=True) if is_rich and said.is_human]
    stated = [text for said in people for text in said.statements if _has_substance(text, names)]
    # Where people only chat, whatever the agents add comes from their persona or memory, so it is not new.
    if not people and not (sum(rich) >= 4 and (roleplay or not any(said.is_human for said in talk))):
        return Triage("small talk", [])
    read = [
        said if said.is_human or roleplay or len(said.text) > LONG_CHARACTERS else _gist(said)
        for number, said in enumerate(talk)
        if rich[number] or (said.questions and any(rich[number + 1 : number + 2])) or SOLVED.search(said.text)
    ]
    own = [text for text in stated if not (_REQUEST.search(text) or SOLVED.search(text))]
    summary = len(substance(" ".join(said.text for said in read)) - names) >= _WORTH_A_SUMMARY
    solved = any(said.is_human and SOLVED.search(said.text) for said in talk) and not roleplay
    facts = roleplay or bool(own)
    return Triage(_kind(people, stated, roleplay), read if summary or facts else [], summary, facts, solved)


def _gist(said: Utterance) -> Utterance:
    """Shorten an agent's message to its beginning and its last question."""
    if len(said.text) <= _AGENT_CHARACTERS:
        return said
    question = said.questions[-1][-_AGENT_CHARACTERS // 2 :] if said.questions else ""
    return replace(
        said, text=f"{said.text[:_AGENT_CHARACTERS].rpartition(' ')[0] or said.text[:80]}… {question}".strip()
    )


def _kind(people: Sequence[Utterance], stated: Sequence[str], roleplay: bool) -> Class:
    if roleplay:
        return "role-play"
    texts = [said.text for said in people]
    marks: dict[Class, float] = {
        "task": 2 * sum(bool(TROUBLE.search(text) or _REQUEST.search(text)) for text in texts),
        "story": 2 * sum(bool(_STORY.search(text)) for text in stated),
        "plans": 1.5 * sum(bool(_PLAN.search(text)) for text in stated),
        "personal news": sum(bool(_OWN.search(text)) for text in stated),
        "question": sum(bool(said.questions) for said in people),
        "discussion": 0.6 * sum(not _OWN.search(text) for text in stated) + 0.1,
    }
    return max(marks, key=lambda kind: marks[kind])
