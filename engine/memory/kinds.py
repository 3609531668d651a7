"""Every kind of derived memory, declared once. Recall, visibility, reports and rebuilding all follow from `KINDS`.

To add a kind, declare it here, and write the job that makes it in a new file in `reflection/jobs/`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class KindSpec:
    """How memories of one kind are stored, retrieved, shown and rebuilt."""

    name: str
    """The name is stored with each memory, so changing it takes a migration."""
    layer: str
    label: str = ""
    """What a prompt or a command calls one, if not by the kind's name."""
    visibility: Literal["open", "private"] = "open"
    """A private one is shown only in private, to a moderator of its thread or to the person whom it is about."""
    rebuild_job: str = ""
    """The reflection job that makes it, and makes it again from what is left when one of its origins is forgotten."""
    origin_kind: str | None = None
    """What that job reads: messages (None), or "conversation" for the summaries of conversations."""
    is_recalled: bool = True
    """Whether a search of memory can return it."""
    is_claim: bool = False
    """Whether it is a statement that ranks with the message it came from, and that a later one can replace."""
    in_overview: bool = False
    """Whether the newest ones are candidates for a request such as "catch me up"."""
    is_counted: bool = True
    """Whether reflection's report counts it among what is new."""
    noun: str = ""
    """What that report calls one, if not by the kind's name."""
    journal: str = ""
    """The heading under which an agent's journal lists it, if it does."""


_DECLARED = (
    KindSpec("fact", "fact", rebuild_job="digest", is_claim=True, journal="Learned"),
    KindSpec("retraction", "fact", is_recalled=False, is_counted=False),
    KindSpec("answer", "fact", is_counted=False),
    KindSpec("finding", "fact"),
    KindSpec("relation", "graph", rebuild_job="digest", is_claim=True),
    KindSpec("message", "summary", "summary", rebuild_job="summary", noun="summary"),
    KindSpec("conversation", "summary", "summary", rebuild_job="summary", in_overview=True, noun="summary",
             journal="Talked about"),
    KindSpec("week", "summary", "summary of a week", rebuild_job="week", origin_kind="conversation", in_overview=True,
             noun="summary"),
    KindSpec("running", "working", "summary", rebuild_job="running", origin_kind="conversation", is_recalled=False,
             is_counted=False),
    KindSpec("theme", "theme", rebuild_job="theme", origin_kind="conversation", in_overview=True, journal="Learned"),
    KindSpec("lesson", "theme", rebuild_job="lesson", journal="Learned"),
    KindSpec("thought", "self", "private thought", "private", is_counted=False),
    KindSpec("view", "self", visibility="private", rebuild_job="views", is_recalled=False, is_counted=False),
    KindSpec("self", "self", rebuild_job="growth", origin_kind="conversation", is_recalled=False,
             noun="self-description"),
    KindSpec("goal", "self", is_recalled=False),
    KindSpec("step", "self", is_recalled=False, is_counted=False),
    KindSpec("action", "self", is_recalled=False),
    KindSpec("reminder", "self", is_recalled=False),
    KindSpec("lora", "self", is_recalled=False),
    KindSpec("skill", "skill", is_recalled=False),
    KindSpec("file", "document", is_counted=False),
    KindSpec("passage", "document", is_counted=False),
    KindSpec("code", "document", is_counted=False),
    KindSpec("section", "document", "summary of a document", noun="summary"),
    KindSpec("chapter", "document", "summary of a document", noun="summary"),
    KindSpec("overview", "document", "summary of a document", noun="summary"),
)  # fmt: skip
KINDS = {spec.name: spec for spec in _DECLARED}
"""The kinds by name. Messages and notes have no kind. An older version has the kind "superseded" in its old layer."""


def kinds_that(test: Callable[[KindSpec], object]) -> list[str]:
    """Return the names of the kinds that pass a test, in the order of their declaration."""
    return [name for name, spec in KINDS.items() if test(spec)]


def kind_is(test: Callable[[KindSpec], object]) -> str:
    """Return an SQL condition on `memories` that holds for the kinds that pass a test."""
    return f"kind IN ({', '.join(map(repr, kinds_that(test)))})"
