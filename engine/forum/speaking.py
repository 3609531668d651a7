"""Who answers a person's message. Pure: no model call and no database."""

from collections.abc import Sequence

from engine.chat.agents import Agent
from engine.chat.gateway import Incoming
from engine.forum.addressing import addressed


def who_answers(incoming: Incoming, cast: Sequence[Agent], replied_to: Agent | None) -> list[Agent]:
    if named := addressed(incoming.text, cast):
        return named
    if replied_to in cast and replied_to:
        return [replied_to]
    if incoming.place.private or incoming.mentions_us or incoming.expects_answer:
        return list(cast[:1])
    return []
