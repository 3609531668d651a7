"""Open questions: listing them, passing one on from a DM, and answering."""

from collections.abc import Sequence

from commands.framework.declare import Confirmation, Context, Option, Reply, command
from config.errors import CoterieError, counted, listed
from engine.chat.rights import Rank
from engine.services import questions
from engine.services.questions import Question

HEADING = "Reflection"
ORDER = 82

_SHOWN = 15


async def _share(context: Context) -> Confirmation:
    memory_id, text = await questions.last_asked(context.engine, context.viewer)

    async def proceed(now: Context) -> Reply:
        filed = await questions.share(now.engine, now.viewer, memory_id)
        return Reply("Filed. You will be told here when it is answered." if filed else "That is no longer remembered.")

    return Confirmation(f'Show "{text}", without your name, to the operator and your servers\' moderators?', proceed)


@command(
    "questions",
    Option("action", "word", required=False, choices=("share", "drop")),
    Option("number", "word", required=False, max_length=20),
)
async def questions_(context: Context, action: str = "", number: str = "") -> Reply | Confirmation:
    """List what the agents were asked and could not answer. In a DM, share passes your last question to the moderators.
    A moderator can drop one by its number."""
    if action == "share":
        return await _share(context)
    if action == "drop":
        if not number:
            raise CoterieError(f"Give its number, as in {context.prefix}questions drop 3.")
        await questions.drop(context.engine, context.viewer, number)
        return Reply("That question is dropped.")
    if not (groups := await questions.list_questions(context.engine, context.viewer)):
        return Reply("No question is open here.")
    lines = [_line(group) for group in groups[:_SHOWN]]
    lines += [f"- and {len(groups) - _SHOWN} more"] if len(groups) > _SHOWN else []
    return Reply("\n".join([*lines, f"A moderator answers with {context.prefix}answer NUMBER TEXT."]))


def _places(group: Sequence[Question]) -> str:
    return listed(list(dict.fromkeys(one.place.name if one.place else "a DM" for one in group)), "and")


def _line(group: Sequence[Question]) -> str:
    first = min(group, key=lambda one: one.place is None)
    return f"- {first.number}: {first.text} (asked {counted(len(group), 'time')}, in {_places(group)})"


@command(
    "answer", Option("number", "word", max_length=20), Option("text", "text", max_length=1000), rank=Rank.MODERATOR
)
async def answer(context: Context, number: str, text: str) -> Reply | Confirmation:
    """Answer an open question. The agents remember it where it was asked, and whoever asked is told."""
    asked = await questions.answerable(context.engine, context.viewer, number)

    async def proceed(now: Context) -> Reply:
        told = await questions.answer(now.engine, now.viewer, number, text, asked)
        return Reply(f"Remembered, and passed on to {counted(told, 'asker')}.")

    if len({one.thread_id for one in asked}) == 1:
        return await proceed(context)
    # The same question may have been asked among the staff and in public.
    return Confirmation(f"Post that answer in {_places(asked)}, and have it known there?", proceed)
