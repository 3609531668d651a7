"""A scripted model that gives the labelled answers, to show how many true facts the checks let through."""

import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager
from difflib import get_close_matches
from typing import Any

from benchmarks.understanding.cases import Case, Label
from engine.models.counting import estimate
from engine.models.request import OnUsage, Output, Request

CONFIG = """
[memory]
rerank = false
[reflection]
sub_models = false
[models.main]
backend = "openai"
model = "labelled"
base_url = "http://127.0.0.1:9/v1"
strength = "capable"
[agents.ada]
model = "main"
persona = "You are Ada."
"""


def _note(label: Label) -> dict[str, str]:
    subject, answer = label.subjects[0], label.answer
    # Of someone outside the chat, the labels have only word stems, so this takes the statement up to the last of them.
    starts = [re.match(rf"(?i).*?{re.escape(name)}", answer["statement"]) for name in subject.names]
    named = max((start[0] for start in starts if start), key=len, default="")
    about = subject.names[0] if subject.is_member or not named else named
    return {"quote": answer["quote"], "field": answer["topic"], "text": answer["statement"], "about": about}


class LabelledModel:
    """Stands in for a `Model`. Set `case` before each one is read."""

    case: Case

    def _reading(self, number: int, line: str) -> dict[str, Any]:
        said = {one.id for one in self.case.lines if " ".join(one.text.split()) in " ".join(line.split())}
        notes = [_note(label) for label in self.case.labels if label.is_lasting and label.message in said]
        return {"line": number, "profile": notes, "kind": "statement"}

    def _verdict(self, task: str) -> str:
        # Some facts are stored as their quote.
        labels = {label.answer[key]: label for label in self.case.labels for key in ("quote", "statement")}
        later, earlier = (labels[get_close_matches(line, labels, 1, 0)[0]] for line in task.splitlines())
        return (
            {"change": "no longer", "same": "confirmed"}[later.relation]
            if later.earlier == earlier.id
            else "unaffected"
        )

    async def stream(self, request: Request, on_usage: OnUsage | None = None) -> AsyncGenerator[Output]:
        assert request.grammar
        fields, task = json.loads(request.grammar.schema)["properties"], request.messages[-1].text
        answer: dict[str, Any] = dict.fromkeys(fields, "")
        if "messages" in fields:
            lines = enumerate(re.split(r"(?m)^\d+\. ", task)[1:], 1)
            answer = {"messages": [self._reading(number, line) for number, line in lines]}
        elif "fact" in fields:
            answer = {"fact": self._verdict(task)}
        yield Output(json.dumps(answer))

    @asynccontextmanager
    async def loaded(self, *arguments: object) -> AsyncIterator[int]:
        yield 4096

    async def count(self, texts: Sequence[str]) -> list[int]:
        return [estimate(text) for text in texts]

    async def count_request(self, request: Request) -> int:
        return sum(estimate(message.text) for message in request.messages)

    def reasoning_tokens(self, request: Request) -> int:
        return 0

    async def _nothing(self, *arguments: object) -> None:
        pass

    prepare = forget = aclose = _nothing
