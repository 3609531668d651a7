"""Store skills. Each version is a memory, and so can be used only where its channel is visible."""

import builtins
import json
import keyword
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from config.errors import CoterieError
from engine.chat.people import Person
from engine.chat.threads import Thread
from engine.language.terms import terms
from engine.memory.memories import Sources, add_memory
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader, Transaction
from engine.tools.builtin.python import called_names
from engine.tools.tool import Schema
from engine.work.jobs import Jobs

BODY_CHARACTERS = 10_000
_MOST_A_PERSON = 100


@dataclass(frozen=True)
class Draft:
    """The definition of a skill, which is either Python code or written steps."""

    name: str
    description: str
    form: Literal["python", "steps"]
    schema: Schema
    body: str

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(self.schema['properties'])})"

    def uses_of(self, names: Collection[str]) -> list[str]:
        """Return those of the names that the skill's body calls."""
        if self.form == "python":
            return sorted(called_names(self.body).intersection(names) - {self.name})
        spelt = {name: name.replace("_", "[_ ]") for name in names if name != self.name}
        return [name for name, pattern in spelt.items() if re.search(rf"(?i)\b{pattern}\b", self.body)]


@dataclass(frozen=True)
class Skill(Draft):
    """A stored version of a skill."""

    id: int
    version: int
    uses: int
    thread_id: int
    person_id: int
    author: str
    time: float


def skill_name(text: str, taken: Collection[str]) -> str:
    """Return a name that is fit for a function, and that is none of the `taken` ones."""
    name = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")[:40]
    if not name or name[0].isdigit():
        raise CoterieError("A skill's name needs Latin letters, and begins with one.")
    is_taken = name in (*taken, "none") or keyword.iskeyword(name) or hasattr(builtins, name)
    return f"{name}_skill" if is_taken else name


async def versions_in(db: Reader, scope: Scope) -> list[Skill]:
    """Return every skill version in scope, oldest first.

    Those from a DM come last, so that what a person taught there overrides a skill of the same name.
    """
    rows = await db.all(
        f"""SELECT skills.name, description, form, schema, body, memories.id, version, uses, thread_id, author_id,
                speaker, time FROM skills CROSS JOIN memories ON memories.id = memory_id
            JOIN threads ON threads.id = thread_id WHERE {IN_SCOPE} ORDER BY private, memory_id""",
        scope.parameters,
    )
    return [Skill(row[0], row[1], row[2], json.loads(row[3]), *row[4:]) for row in rows]


async def skills_in(db: Reader, scope: Scope) -> dict[str, Skill]:
    """Return the current version of each skill in scope, by name."""
    return {skill.name: skill for skill in await versions_in(db, scope)}


async def add_skill(
    tx: Transaction,
    jobs: Jobs,
    draft: Draft,
    thread: Thread,
    by: Person,
    now: float,
    old: Skill | None,
    ties: Sources = (),
) -> int:
    """Store a skill and return its version number. The old version is an origin, since the new one may repeat it."""
    if len(draft.body) > BODY_CHARACTERS:
        raise CoterieError(f"A skill can have {BODY_CHARACTERS:,} characters. Split it into skills that call others.")
    sql = "SELECT count(DISTINCT name) FROM skills JOIN memories ON id = memory_id WHERE author_id = ?"
    if not old and await tx.value(sql, (by.id,)) >= _MOST_A_PERSON:
        raise CoterieError(f"One person can have {_MOST_A_PERSON} skills. Remove one first.")
    sources: Sources = [*ties, ("origin", old.id)] if old else ties
    description, version = " ".join(draft.description.split())[:300], old.version + 1 if old else 1
    uses = old.uses if old else 0
    skill_id = await add_memory(
        tx, jobs, "skill", thread.id, by.name, f"{draft.name}: {description}", now, author_id=by.id, kind="skill",
        sources=sources, marks=terms(draft.body),
    )  # fmt: skip
    await tx.run(
        "INSERT INTO skills VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (skill_id, draft.name, version, description, draft.form, json.dumps(draft.schema), draft.body, uses),
    )
    return version


async def count_use(tx: Transaction, skill: Skill) -> None:
    """Count one more successful use of a skill."""
    await tx.run("UPDATE skills SET uses = uses + 1 WHERE memory_id = ?", (skill.id,))
