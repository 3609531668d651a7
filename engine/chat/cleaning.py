"""Cleaning an agent's answer before it is shown or stored, by removing name labels, others' turns and pings."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from engine.chat.markers import BREAK
from engine.chat.people import fold
from engine.chat.speaker_lines import Kind, is_introduction, judge, labelled, run_end
from engine.chat.splitting import fence_after

SILENCE = "NO_REPLY"

_MASS_PING = re.compile(r"@(?=(?:everyone|here|room)\b)|(?<=<)@(?=&\d)", re.IGNORECASE)
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_OWN_LABEL = "the agent's own name as a label, since the post shows who speaks"
_OTHERS_TURN = "lines under another speaker's name, since an agent speaks only for itself"


@dataclass(frozen=True)
class AmbiguousLines:
    """Lines that could be either a list or other speakers' turns, with the text that comes before them."""

    before: str
    lines: str


@dataclass(frozen=True)
class Cleaned:
    """An answer as it may be posted."""

    text: str
    ended: bool = False
    """True if the model has gone on to someone else's turn, so that generation can stop."""
    silent: bool = False
    """True if the agent chose to say nothing, as opposed to failing to answer."""
    dropped: tuple[str, ...] = ()
    """Each kind of thing that was left out, and why, for the log."""
    doubt: AmbiguousLines | None = None


def block_pings(text: str) -> str:
    """Return the text with its mass mentions made harmless. It looks the same."""
    return _MASS_PING.sub("@" + BREAK, text)


def clean(
    answer: str,
    speaker: str,
    others: Collection[str],
    *,
    headings: Sequence[str] = (),
    final: bool = True,
    doubt_is_list: bool | None = None,
) -> Cleaned:
    """Return only the speaker's own words. Unless `final`, lines that may yet be dropped are held back.

    `headings` are the headings of the notes in the prompt. `doubt_is_list` says whether the lines in `Cleaned.doubt`
    are a list. Without it, the likelier interpretation is used.
    """
    # A model may copy the zero-width spaces that were put into the markers in its prompt.
    text, controls = _CONTROLS.subn("", answer.replace("\r\n", "\n").replace("\r", "\n").replace(BREAK, ""))
    if text.strip("*`.\"' \n") == SILENCE:
        return Cleaned("", silent=True)
    scan = _Scan({fold(speaker), "assistant"}, {*map(fold, others), "user"}, tuple(headings), final, doubt_is_list)
    scan.dropped += ["control characters, since they could garble a screen"] * bool(controls)
    scan.read(text.strip().split("\n") + [""] * (text.rstrip(" ").endswith("\n") and not final))
    kept = "\n".join(scan.kept[: scan.certain]).strip()
    if kept.endswith("\n" + SILENCE) and not kept.removesuffix(SILENCE).rstrip().endswith(":"):
        kept = kept.removesuffix(SILENCE).strip()
        scan.dropped.append(f"{SILENCE}, since it came after a reply")
    return Cleaned(block_pings(kept), scan.ended, dropped=tuple(dict.fromkeys(scan.dropped)), doubt=scan.doubt)


@dataclass
class _Scan:
    """One pass over an answer's lines."""

    own_names: set[str]
    other_names: set[str]
    headings: tuple[str, ...]
    final: bool
    doubt_is_list: bool | None
    kept: list[str] = field(default_factory=list)
    certain: int | None = None
    """The number of kept lines that are sure to stay in an unfinished answer. None means all of them."""
    dropped: list[str] = field(default_factory=list)
    doubt: AmbiguousLines | None = None
    ended: bool = False

    @property
    def _names(self) -> set[str]:
        return self.own_names | self.other_names

    @property
    def _last_kept(self) -> str:
        return next((line for line in reversed(self.kept) if line.strip()), "")

    def read(self, lines: list[str]) -> None:
        if not self.final and self._may_become_a_label(lines[-1]):
            lines[-1] = ""
        elif not self.final and self._is_own_line(lines[-1]) and not lines[-1].endswith(" "):
            lines[-1] = lines[-1].rpartition(" ")[0]  # its last word may be unfinished, as "I" is in "Ice"
        index, fence = 0, None
        while index < len(lines) and not self.ended:
            line = lines[index]
            item = None if fence else labelled(line, self._names)
            if not fence and line.startswith(self.headings):
                self._drop("a copy of the prompt's notes, since it begins with one of their headings")
                index += 1
            elif item and item.name in self._names:
                index = self._read_run(lines, index)
            else:
                fence = fence_after(line, fence)
                self.kept.append(line)
                index += 1

    def _may_become_a_label(self, line: str) -> bool:
        start = fold(line.strip(" *_:"))
        return any(fold(opening).startswith(start) for opening in (*self._names, SILENCE, *self.headings))

    def _read_run(self, lines: list[str], start: int) -> int:
        """Deal with the labelled lines at `start`, and return the index to go on from."""
        end, earlier = run_end(lines, start, self._names), self._items_before()
        before = next((line for line in reversed(self.kept[: len(self.kept) - len(earlier)]) if line.strip()), "")
        items = [item for line in (*earlier, *lines[start:end]) if (item := labelled(line, self._names))]
        items = [item for item in items if item.name in self._names or item.may_be_item]  # "Note: …" is no speaker
        first, is_introduced = items[len(earlier)], is_introduction(before)
        kind = judge(items, self.own_names, is_introduced=is_introduced)
        is_open = not self.final and not any(line.strip() for line in lines[end:-1])
        opens_reply = not self._last_kept
        if first.name in self.own_names and opens_reply and not (first.may_be_item and (is_open or kind == Kind.LIST)):
            return self._drop_label(lines, start, first.text)
        if is_open and not (kind == Kind.TURNS and len(items) > 2):  # more lines could still change what these are
            self._hold_back()
            kind = Kind.LIST
        elif first.name in self.own_names and not is_introduced and (kind == Kind.TURNS or len(items) == 1):
            return self._drop_label(lines, start, first.text)
        elif opens_reply and len(items) == 1:  # an echo of the question, unless the agent's own name stood before it
            kind = Kind.LIST if _OWN_LABEL in self.dropped else Kind.TURNS
        if self._is_list(kind, lines[start:end]):
            self.kept += lines[start:end]
            return end
        self._drop(_OTHERS_TURN)
        return next((index for index in range(start + 1, len(lines)) if self._is_own_line(lines[index])), len(lines))

    def _drop_label(self, lines: list[str], index: int, rest: str) -> int:
        self.dropped.append(_OWN_LABEL)
        lines[index] = rest
        return index

    def _is_own_line(self, line: str) -> bool:
        item = labelled(line, self._names)
        return item is not None and item.name in self.own_names

    def _items_before(self) -> list[str]:
        """Return the last kept lines, as far back as they look like list items with a label."""
        count = 0
        for line in reversed(self.kept):
            if not ((item := labelled(line, self._names)) and item.text and item.may_be_item):
                break
            count += 1
        return self.kept[len(self.kept) - count :]

    def _is_list(self, kind: Kind, run: list[str]) -> bool:
        if kind in (Kind.LIST, Kind.TURNS):
            return kind == Kind.LIST
        if not self.final:
            self._hold_back()
            return True
        if not self._last_kept:  # the model would be asked whether nothing introduces them
            return kind == Kind.PROBABLY_LIST
        self.doubt = self.doubt or AmbiguousLines("\n".join(self.kept).strip(), "\n".join(run))
        return kind == Kind.PROBABLY_LIST if self.doubt_is_list is None else self.doubt_is_list

    def _hold_back(self) -> None:
        self.certain = len(self.kept) if self.certain is None else self.certain

    def _drop(self, what: str) -> None:
        """Record that something was dropped. If the agent has already said something, the answer ends here.

        Otherwise the model is echoing its prompt, and the agent's own words may still follow.
        """
        self.dropped.append(what)
        self.ended = bool(self._last_kept)
