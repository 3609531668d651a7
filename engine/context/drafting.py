"""A sub-context: the model writes a character from one line."""

import re
from contextlib import aclosing
from datetime import datetime

from engine.chat.cleaning import clean
from engine.chat.threads import Thread
from engine.context.prompt import wording
from engine.models.request import ChatMessage, ModelError, Part, Request
from engine.models.usage import Meter
from engine.work.gate import Priority

_PERSONA_CHARACTERS = 520  # about 120 tokens, all read before each first word


async def _ask(meter: Meter, model: str, thread: Thread, task: tuple[Part, ...], opening: str, enough: int) -> str:
    messages = ChatMessage("system", wording("drafter")), ChatMessage("user", task)
    request = Request(messages, datetime.fromtimestamp(meter.clock(), meter.zone), opening=opening)
    raw = ""
    async with meter.pool.gate(model).enter(Priority.REPLY), aclosing(meter.stream(model, thread, request)) as pieces:
        async for piece in pieces:
            raw += piece
            if len(clean(raw, "", ()).text) > enough:
                break
    if text := clean(raw, "", ()).text:
        return text
    raise ModelError("The model wrote nothing.")


async def draft_name(meter: Meter, model: str, thread: Thread, description: str) -> str:
    text = await _ask(meter, model, thread, wording("draft_name", description=description), "Name:", 30)
    found = re.search(r"[^\W\d_][\w'’-]*", re.sub(r"(?i)^\W*(?:(?:first )?name\W*:|you are)", "", text))
    return found[0] if found else ""


async def draft_persona(meter: Meter, model: str, thread: Thread, name: str, description: str) -> str:
    opening = f"You are {name},"
    task = wording("draft_persona", name=name, description=description)
    text = " ".join((await _ask(meter, model, thread, task, opening, _PERSONA_CHARACTERS)).split()).strip('"')
    if len(text) > _PERSONA_CHARACTERS:
        whole_sentences = re.match(r".*[.!?。](?=\s|$)", text[:_PERSONA_CHARACTERS])
        text = whole_sentences[0] if whole_sentences else text[:_PERSONA_CHARACTERS]
    return text if text.startswith(f"You are {name}") else f"{opening} {description.rstrip('.')}. {text}"
