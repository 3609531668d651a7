"""Labels the speakers in a prompt so that nobody can impersonate anybody else."""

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
    """Gives each speaker in one prompt a unique label, and formats their messages."""

    def __init__(self, agents: Collection[str]) -> None:
        self.names = list(agents)
        """Every label in use. A reply may not contain a line under another speaker's label."""
        self._taken = {fold(name) for name in (*agents, *_ROLES)}
        self._people: dict[tuple[int | None, str], str] = {}

    def label(self, said: Memory | Message) -> str:
        """Return the speaker's label. A person whose name is already taken gets a number, as in "Sam (2)"."""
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
        """Indent every line after the first, and quote any that imitates a speaker or a heading.

        Only a real message then starts at the margin.
        """
        first, *rest = text.strip().splitlines() or [""]
        return "\n".join([first, *(f"  > {line}" if self._imitates(line) else f"  {line}" for line in rest)])

    def _imitates(self, line: str) -> bool:
        label = _LABEL.match(line)
        return bool(line.lstrip().startswith(headings()) or (label and fold(label["name"]) in self._taken))

    def line(self, said: Memory | Message, text: str | None = None) -> str:
        """Format a message as "label: text". If `text` is given, it replaces the message's own."""
        return f"{self.label(said)}: {self.contain(said.text if text is None else text)}"
