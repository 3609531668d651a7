"""The cast, what they have been told before, and what they are asked."""

import itertools
import json
import tomllib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from config.shipped import starter_config

_THINGS = (
    "lantern",
    "compass",
    "telescope",
    "accordion",
    "typewriter",
    "barometer",
    "tapestry",
    "kettle",
    "canoe",
    "atlas",
)
_PEOPLE = ("Sam", "Lee", "Noor", "Ivo")
_NOTES = (
    "I found the old {} behind the boathouse, under some sailcloth.",
    "My grandmother brought that {} over from Trieste in 1951.",
    "The {} needs a new brass hinge, and nobody in town sells one.",
    "A collector offered me two hundred for the {} last spring.",
    "We could show the {} at the harbour fair in August.",
    "Somebody has scratched a date into the back of the {}.",
    "I keep the {} in the attic now, next to the winter coats.",
    "The museum asked whether they might borrow the {}.",
)
_QUESTIONS = (
    "what do you remember about the {}, and what should we do with it?",
    "do you think we ought to sell the {} or keep it in the family?",
    "where did the {} come from, and why does anyone care about it?",
    "how would you go about mending the {} before the summer?",
)


def cast() -> dict[str, str]:
    """Personas by name. Three characters are shipped, so the fourth agent is the first under another name."""
    shipped = {key.title(): agent["persona"] for key, agent in tomllib.loads(starter_config())["agents"].items()}
    name, persona = next(iter(shipped.items()))
    return shipped | {"Dora": persona.replace(name, "Dora")}


def history() -> str:
    """For `coterie import`, in a channel of its own, so that it can only come back by recall."""
    start = datetime.now(UTC) - timedelta(days=100)
    lines = (
        {
            "id": number,
            "channel": "earlier",
            "author": _PEOPLE[number % len(_PEOPLE)],
            "time": (start + timedelta(days=number)).isoformat(),
            "text": note.format(thing),
        }
        for number, (thing, note) in enumerate(itertools.product(_THINGS, _NOTES))
    )
    return "\n".join(map(json.dumps, lines))


def messages() -> Iterator[str]:
    for name, (question, thing) in zip(
        itertools.cycle(cast()), itertools.cycle(itertools.product(_QUESTIONS, _THINGS))
    ):
        yield f"{name}, {question.format(thing)}"


def unseen_text(number: int) -> str:
    """About 280 tokens that no cache holds."""
    notes = (note.format(thing) for thing, note in itertools.product(_THINGS[:2], _NOTES))
    return f"Text {number}. {' '.join(notes)} Retell all of this at length."
