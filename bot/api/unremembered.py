"""Requests that are answered from their own messages alone, and of which nothing is stored."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from bot.api.gateway import places_of
from bot.api.wire import Answer, ApiError, Completion
from bot.requests import thread_at
from bot.wiring import App
from config.shipped import prompts
from engine.chat.agents import Agent
from engine.chat.macros import fill_macros
from engine.chat.people import Author
from engine.context.prompt import clip
from engine.forum.endings import new_part, unfinished_end, until_stop
from engine.models.pool import Lease
from engine.models.request import ChatMessage, ModelError, Part, Request, Role
from engine.work.priority_lock import Priority

SUFFIX = ":no-memory"
_TEMPLATE_TOKENS = 100


def is_client_task(asked: Completion) -> bool:
    """Return True for one of Open WebUI's own prompts, for a title, tags, follow-ups, search words or a completion.

    It sends no field that says so. Each is one message, with this heading and the chat or the draft in tags.
    """
    text = asked.conversation[0].text if len(asked.conversation) == 1 else ""
    return text.startswith("### Task:") and any(tag in text for tag in ("</chat_history>", "</type>"))


async def _request(app: App, lease: Lease, persona: str, asked: Completion) -> Request:
    """Return the client's messages as a request, without as many of the oldest as the window requires."""
    room = lease.settings.context_tokens - lease.settings.reply_tokens - _TEMPLATE_TOKENS
    system = await clip(lease.model, "\n".join(filter(None, [persona, asked.scene])), room // 2)
    room -= (await lease.model.count([system]))[0]
    turns: list[tuple[Role, str]] = [
        ("user" if one.role == "user" else "assistant", one.text) for one in asked.conversation
    ]
    own = asked.messages[-1].text if asked.messages[-1].role in ("system", "developer") else ""
    turns += [("user", own or prompts()["go_on"])] * asked.continues
    kept: list[ChatMessage] = []
    for role, text in reversed(turns):
        text = text if kept else await clip(lease.model, text, room)
        if (room := room - (await lease.model.count([text]))[0] - 8 * bool(kept)) < 0:
            break
        later = (Part("\n"), *kept.pop(0).parts) if kept and kept[0].role == role else ()
        kept.insert(0, ChatMessage(role, (Part(text), *later)))
    first = [ChatMessage("system", (Part(system),))] * bool(system) + [ChatMessage("user", (Part("."),))] * (
        kept[0].role != "user"
    )
    opening = unfinished_end(asked.conversation[-1].text) if asked.continues else ""
    return Request((*first, *kept), app.meter.now(), opening=opening, max_tokens=asked.options.max_tokens)


async def answer_alone(app: App, author: Author, agent: Agent, answer: Answer) -> AsyncGenerator[str]:
    """Yield the model's answer piece by piece. A client's own task gets no persona, and gives way to replies."""
    asked, drafts, sent = answer.asked, asyncio.Queue[str | None](), ""
    is_task, thread = is_client_task(asked), await thread_at(app, places_of(author.platform_id)[0])
    persona = "" if is_task else fill_macros(agent.persona, agent, author.name, app.meter.now())

    def shaped(text: str, *, final: bool) -> tuple[str, bool]:
        text, has_stopped = until_stop(text.lstrip(), asked.options.stop, final=final)
        return new_part(
            asked.conversation[-1].text, text, final=final or has_stopped
        ) if asked.continues else text, has_stopped

    async def write(lease: Lease) -> str:
        text = ""
        async with aclosing(app.meter.stream(lease, thread, await _request(app, lease, persona, asked))) as outputs:
            async for output in outputs:
                text, (draft, has_stopped) = output.text, shaped(output.text, final=False)
                answer.is_cut_off = output.cut_off and not has_stopped
                if has_stopped:
                    break
                drafts.put_nowait(draft if asked.stream and not is_task else "")
        return shaped(text, final=True)[0]

    choice = replace(agent.choice, sampling=agent.sampling.model_copy(update=asked.options.sampling))
    writing = asyncio.create_task(app.pool.use(choice, Priority.BACKGROUND if is_task else Priority.REPLY, write))
    writing.add_done_callback(lambda _: drafts.put_nowait(None))
    try:
        while (draft := await drafts.get()) is not None:
            if draft.startswith(sent) and (piece := draft[len(sent) :]):
                sent = draft
                yield piece
        yield writing.result()[len(sent) :]
    except ModelError as error:
        raise ApiError(502, str(error)) from None
    finally:
        writing.cancel()
        await asyncio.gather(writing, return_exceptions=True)
