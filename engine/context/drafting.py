"""Asks a model to write a new character from a one-line description, in a sub-context."""

import re

from engine.chat.agents import ModelChoice
from engine.chat.cleaning import clean
from engine.chat.threads import Thread
from engine.context.prompt import wording
from engine.context.subcontext import CUT_MARK, SubContext
from engine.language.sentences import sentence_ends
from engine.models.usage import Meter
from engine.work.priority_lock import Priority

_PERSONA_CHARACTERS = 520  # about 120 tokens, all of which must be prefilled for every reply
_PERSONA_TOKENS = 140
_ENDED = re.compile(r"[.!?。][\"”]?\s*\Z")


def _drafter(meter: Meter, model: str, thread: Thread) -> SubContext:
    return SubContext(meter, ModelChoice(model), thread, wording("drafter"), Priority.REPLY)


async def draft_name(meter: Meter, model: str, thread: Thread, description: str) -> str:
    """Return a name that the model suggests for the described character."""
    return await _drafter(meter, model, thread).matching(wording("draft_name", description=description), "name")


async def draft_persona(meter: Meter, model: str, thread: Thread, name: str, description: str) -> str:
    """Return a short persona that begins "You are <name>", cut at the end of a sentence if possible."""
    opening, task = f"You are {name},", wording("draft_persona", name=name, description=description)
    text = await _drafter(meter, model, thread).text(task, opening=opening, max_tokens=_PERSONA_TOKENS)
    text = " ".join(clean(text.removesuffix(CUT_MARK), "", ()).text.split()).strip('"')
    ends = [end for end in sentence_ends(text) if end <= _PERSONA_CHARACTERS and _ENDED.search(text[:end])]
    text = text[: max(ends, default=_PERSONA_CHARACTERS)].rstrip()
    return text if text.startswith(f"You are {name}") else f"{opening} {description.rstrip('.')}. {text}"
