"""How people and agents are named in one prompt, so that nobody can pass for anybody else."""

import re
from collections.abc import Collection

from config.shipped import headings
from engine.chat.messages import COTERIE, Message
from engine.chat.people import fold
from engine.memory.layers.briefings import BRIEFED
from engine.memory.memories import Memory

_LABEL = re.compile(r"[\W_]{0,6}(?P<name>[^:：\n]{1,60}?)[*_ ]{0,4}[:：]")
_ROLES = ("system", "user", "assistant")


class Speakers:
    def __init__(self, agents: Collection[str]) -> None:
        self.names = list(agents)
        """Every label in use. A reply may hold no line under any but its own."""
        self._taken = {fold(name) for name in (*agents, *_ROLES)}
        self._people: dict[tuple[int | None, str], str] = {}

    def label(self, said: Memory | Message) -> str:
        if said.agent_id is not None or (
            isinstance(said, Memory) and said.message_id is None and said.speaker == BRIEFED
        ):
            return said.speaker
        key = None if said.speaker == COTERIE else said.person_id, fold(said.speaker)
        if key not in self._people:
            label, number = said.speaker, 1
            while fold(label) in self._taken:
                number += 1
                label = f"{said.speaker} ({number})"
            self._people[key] = label
            self._taken.add(fold(label))
            self.names.append(label)
        return self._people[key]

    def contain(self, text: str) -> str:
        """Only a real line starts at the margin: a message's later lines are indented, and imitations quoted."""
        first, *rest = text.strip().splitlines() or [""]
        return "\n".join([first, *(f"  > {line}" if self._imitates(line) else f"  {line}" for line in rest)])

    def _imitates(self, line: str) -> bool:
        label = _LABEL.match(line)
        return bool(line.lstrip().startswith(headings()) or (label and fold(label["name"]) in self._taken))

    def line(self, said: Memory | Message, text: str | None = None) -> str:
        return f"{self.label(said)}: {self.contain(said.text if text is None else text)}"
