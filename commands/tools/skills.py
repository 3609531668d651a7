"""Seeing, editing and removing skills."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from commands.framework.declare import Confirmation, Context, Option, Reply, command
from commands.framework.formatting import at_most, day
from config.errors import CoterieError, counted, listed, suggestion
from engine.services.skills import list_skills, remove_skill, require_may_change, save_skill
from engine.tools.builtin.python import code_in
from engine.tools.builtin.skills.drafting import from_code, from_words
from engine.tools.builtin.skills.store import BODY_CHARACTERS, Draft, Skill, skill_name

HEADING = "Tools"
ORDER = 71

_LINES = 60


def _tree(skills: Mapping[str, Skill]) -> list[str]:
    """What a skill calls stands under it. One that is met again is only named."""
    calls = {name: skill.uses_of(skills) for name, skill in skills.items()}
    lines, seen = list[str](), set[str]()

    def add(name: str, depth: int) -> None:
        skill, is_new = skills[name], name not in seen
        seen.add(name)
        told = f" v{skill.version}, used {counted(skill.uses, 'time')}: {skill.description}" * is_new
        lines.append(f"{'  ' * depth}- {skill.signature}{told}")
        for called in calls[name] if is_new else ():
            add(called, depth + 1)

    for name in sorted(skills, key=lambda name: (any(name in own for own in calls.values()), -skills[name].uses)):
        if name not in seen:
            add(name, 0)
    return at_most(_LINES, lines)


async def _show(context: Context, versions: Sequence[Skill], wanted: str) -> Reply:
    skill = next((one for one in versions if str(one.version) == wanted.lstrip("v")), None) if wanted else versions[-1]
    numbers = listed([str(one.version) for one in versions], "and")
    if not skill:
        raise CoterieError(f"Its versions are {numbers}.")
    body = f"```python\n{skill.body}\n```" if skill.form == "python" else re.sub(r"(?m)^", "> ", skill.body)
    by = f"by {skill.author}, {day(skill.time, await context.zone())}"
    others = f"\nVersions: {numbers}." * (len(versions) > 1)
    return Reply(f"{skill.signature} v{skill.version}, {by}: {skill.description}\n{body}{others}")


def _drafted(name: str, text: str, versions: Sequence[Skill]) -> Draft:
    old = versions[-1] if versions else None
    if earlier := next((one for one in versions if text.lstrip("v") == str(one.version)), None):
        return earlier
    if re.fullmatch(r"v?\d+", text):
        raise CoterieError(f"Its versions are {listed([str(one.version) for one in versions], 'and') or 'none yet'}.")
    if old and text.lower().startswith("description:"):
        return replace(old, description=text.partition(":")[2])
    if code := code_in(text) or (text if re.search(r"(?m)^def \w+\(", text) else ""):
        words = text.partition("```")[0].strip() if code != text else ""
        return from_code(name, words or (old.description if old else ""), code)
    return from_words(name, old.description if old else "", text, [*old.schema["properties"]] if old else ())


async def _edit(context: Context, name: str, text: str, versions: Sequence[Skill]) -> Reply:
    if not text:
        raise CoterieError("Give its steps, a Python function, description: TEXT, or a version to go back to.")
    if versions:
        await require_may_change(context.engine, context.viewer, versions[-1])
    draft = _drafted(name, text, versions)
    version = await save_skill(context.engine, context.viewer, draft)
    where = " for this DM alone" if context.thread.place.private else ""
    return Reply(f"Saved {draft.signature}, version {version}{where}.")


async def _remove(context: Context, versions: Sequence[Skill], callers: Sequence[str]) -> Confirmation:
    async def proceed(now: Context) -> Reply:
        count = await remove_skill(now.engine, now.viewer, versions)
        return Reply(f"Removed {counted(count, 'version')} of {versions[-1].name}.")

    await require_may_change(context.engine, context.viewer, versions[-1])
    needed = f" {listed(callers, 'and')} will fail without it." * bool(callers)
    return Confirmation(f"Remove {versions[-1].name} for good?{needed}", proceed)


@command(
    "skills",
    Option("action", "word", required=False, choices=("show", "edit", "remove")),
    Option("name", "word", required=False, max_length=60),
    Option("text", "text", required=False, max_length=BODY_CHARACTERS),
)
async def skills(context: Context, action: str = "", name: str = "", text: str = "") -> Reply | Confirmation:
    """Show the tree of skills with their use counts, or show, edit or remove one. edit also makes one, from steps or a
    Python function, and goes back to a version by its number."""
    known = await list_skills(context.engine, context.viewer)
    current = {skill.name: skill for skill in known}
    if not action:
        return Reply("\n".join(_tree(current)) or "There are no skills here. Teach one to an agent that has skills.")
    if not name:
        raise CoterieError(f"Name a skill. {suggestion('', current)}")
    name = skill_name(name, {*context.engine.tools.toolbox.built_in, *context.engine.settings.endpoints})
    versions = [one for one in known if one.name == name]
    if action == "edit":
        return await _edit(context, name, text.strip(), versions)
    if not versions:
        raise CoterieError(f"No skill here is called {name}. {suggestion(name, current)}")
    if action == "show":
        return await _show(context, versions, text.strip())
    own = [one for one in versions if one.thread_id == context.thread.id and context.thread.place.private]
    return await _remove(context, own or versions, [one.name for one in current.values() if one.uses_of([name])])
