"""Saving a skill, and each skill as a tool. Its body is run in a sandbox or a sub-context, never in a turn's prompt."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from config.errors import CoterieError
from engine.chat.people import Person
from engine.chat.profiles import linked_ids
from engine.context.prompt import wording
from engine.context.subcontext import SubContext
from engine.language.en import tool_cues
from engine.language.en.tool_requests import asks_to_keep_that, introduces_a_skill
from engine.language.terms import word_count, words
from engine.memory.layers.derived import origin_ids
from engine.models.usage import Meter
from engine.storage.database import Database
from engine.tools.builtin.origins import ties
from engine.tools.builtin.python import Python, as_result, code_in
from engine.tools.builtin.skills.drafting import entry, from_code, from_words
from engine.tools.builtin.skills.store import Draft, Skill, add_skill, count_use, skill_name, skills_in
from engine.tools.calls import calls_for
from engine.tools.steps import Steps
from engine.tools.tool import Result, Tool, ToolContext, brief, parameters, run_inner, shown_call
from engine.work.download import links_in
from engine.work.jobs import Jobs
from engine.work.priority_lock import Priority

_NOT_CALLABLE = "save_skill", "run_python"
_FEW_WORDS = 25


def _as_meant(value: Any, field: dict[str, Any]) -> Any:
    """Convert an argument to the number that was meant. Models quote untyped numbers, and `range` refuses 4.0."""
    if isinstance(value, str) and not field and re.fullmatch(r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?", value):
        value = float(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclass(frozen=True)
class SkillTools:
    """The tools with which an agent saves skills and runs them."""

    db: Database
    meter: Meter
    jobs: Jobs
    python: Python
    steps: Steps
    reserved: set[str] = field(default_factory=set)
    """The names of the built-in tools and their groups, which no skill may take."""

    async def _draft(
        self,
        context: ToolContext,
        name: str,
        description: str,
        inputs: Sequence[str],
        copied: list[int],
        *,
        earlier: bool,
    ) -> Draft:
        """Draft a skill from the message or from earlier code.

        `earlier` is the model's judgement that earlier code is meant. If it uses an earlier message, add that id
        to `copied`.
        """
        if code := code_in(context.text):
            return from_code(name, description, code)
        lead, colon, rest = context.text.replace("：", ":", 1).partition(":")
        if (earlier or asks_to_keep_that(context.text)) and not colon and word_count(context.text) < _FEW_WORDS:
            calls = await calls_for(
                self.db, context.scope, context.agent.id, [one.message_id or 0 for one in context.talk]
            )
            worked = {call.message_id: call for call in calls if (call.tool, call.stage) == ("run_python", "done")}
            for said in reversed(context.talk):
                if call := worked.get(said.message_id or 0):
                    context.drawn_on.update((await origin_ids(self.db, [call.id]))[call.id] - {said.id})
                    copied.append(said.id)
                    return from_code(name, description, call.arguments.get("code") or code_in(said.text), said.text)
                if said.person_id and (code := code_in(said.text)):
                    copied.append(said.id)
                    return from_code(name, description, code)
            raise CoterieError("No code has worked here lately. Give the steps after a colon, or a Python function.")
        names_it = f" {' '.join(words(name))} " in f" {' '.join(words(lead))} "
        is_lead = colon and not rest.startswith("//") and (names_it or introduces_a_skill(lead))
        return from_words(name, description, rest if is_lead else context.text, inputs)

    async def _save(
        self, context: ToolContext, name: str, description: str, inputs: Sequence[str] = (), earlier: bool = False
    ) -> Result:
        name = skill_name(name, {*self.reserved, *(tool.name for tool in context.tools.values() if not tool.is_skill)})
        draft = await self._draft(context, name, description, inputs, copied := list[int](), earlier=earlier)
        if draft.form == "python" and "run_python" not in context.tools:
            raise CoterieError(f"{context.agent.name} has no Python, and so could not run that.")
        async with self.db.transaction() as tx:
            old = (await skills_in(tx, context.scope)).get(name)
            if (
                old
                and old.person_id not in await linked_ids(tx, context.person_id)
                and not context.thread.place.private
            ):
                raise CoterieError(f"{name} is {old.author}'s skill. Choose another name.")
            by = Person(context.person_id, context.said.speaker)
            version = await add_skill(
                tx, self.jobs, draft, context.thread, by, context.now.timestamp(), old, await ties(tx, context, copied)
            )
        text = f"The skill {draft.signature} is saved. It has not been run."
        return Result(text, f"saved the skill {draft.signature}, version {version}.", is_last=True)

    async def _run(self, skill: Skill, context: ToolContext, /, **arguments: Any) -> Result:
        context.drawn_on.add(skill.id)
        context.links.update(links_in(skill.body))  # these predate this turn, so they cannot leak its data
        arguments = {name: _as_meant(value, skill.schema["properties"][name]) for name, value in arguments.items()}
        did = f"used the skill {brief(shown_call(skill.name, arguments))}"
        if skill.form == "python":
            function = entry(skill.body, skill.name)
            assert function
            code = f"{skill.body}\n{function.name}(**{arguments!r})"
            result = as_result(await self.python.execute(context, code, context.tools.keys() - _NOT_CALLABLE), did)
        else:
            result = Result(await self._follow(skill, context, arguments), f"{did}.")
        if not result.failed:
            async with self.db.transaction() as tx:
                await count_use(tx, skill)
        return result

    async def _follow(self, skill: Skill, context: ToolContext, arguments: dict[str, Any]) -> str:
        """Carry out a skill's written steps, calling tools as needed, and return the model's answer."""
        text = re.sub(r"\{(\w+)\}", lambda found: str(arguments.get(found[1], found[0])), skill.body)
        text += "".join(f"\n{name}: {value}" for name, value in arguments.items() if f"{{{name}}}" not in skill.body)
        tools = {name: tool for name, tool in context.tools.items() if name not in ("save_skill", skill.name)}
        inner = replace(context, text=text, talk=(), tools=tools)
        offered = await self.steps.offered(inner, skill.uses_of(tools))
        done = await self.steps.take(inner, offered, lambda pick: run_inner(inner, *pick))
        writer = SubContext(self.meter, context.agent.choice, context.thread, wording("follow_steps"), Priority.REPLY)
        return await writer.text(wording("steps", text=text, given=done))

    def saving(self) -> Tool:
        """Return the `save_skill` tool."""
        return Tool(
            "save_skill",
            "Save steps or code as a skill for later, when someone teaches one or asks to keep it.",
            parameters(
                {
                    "name": "Short.",
                    "description": "What it does.",
                    "inputs": "array: What it needs each time.",
                    "earlier?": "boolean: True to save code from an earlier message.",
                }
            ),
            self._save,
            cue=tool_cues.SAVE_SKILL,
            likes=("learn this as a new skill",),
            examples=[
                (
                    "learn a skill, honey yield: multiply the hives by 12 and take off the waste",
                    {
                        "name": "honey_yield",
                        "description": "Work out how much honey hives give",
                        "inputs": ["hives", "waste"],
                    },
                )
            ],
        )

    async def saved(self, context: ToolContext, others: Collection[str]) -> list[Tool]:
        """Return the skills in scope as tools.

        `others` names the agent's other tools, which must include `run_python` for Python skills to be offered.
        """
        skills = {name: one for name, one in (await skills_in(self.db, context.scope)).items() if name not in others}
        return [
            Tool(
                skill.name, skill.description, skill.schema, partial(self._run, skill), ("skills",), is_skill=True,
                calls=(*skill.uses_of([*skills, *others]), *["run_python"] * (skill.form == "python")), patience=5,
            )
            for skill in skills.values()
            if skill.form == "steps" or "run_python" in others
        ]  # fmt: skip
