"""Selects who answers a message, without a model call or the database."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from config.errors import listed
from engine.chat.addressing import GROUPS, addressed, at_words, called, misspelt, spellings
from engine.chat.agents import Agent
from engine.chat.gateway import Incoming
from engine.chat.messages import Message
from engine.chat.people import fold
from engine.chat.threads import Channel

# The fit that an agent of talkativeness 0 would need in order to join in unasked; one of 1 needs none.
_FIT_TO_JOIN = 0.42
_QUESTION_BONUS = 0.05
_QUIET_MESSAGES = 4
"""For this many messages after an agent has spoken, joining in is harder."""
_JUST_SPOKE_FACTOR = 1.3


@dataclass(frozen=True)
class SelectionInput:
    """Everything that speaker selection needs to know about one message."""

    incoming: Incoming
    channel: Channel
    cast: Sequence[Agent]
    available: Sequence[Agent]
    person_id: int = 0
    recent: Sequence[Message] = ()
    """The preceding messages, oldest first."""
    replied_to: Message | None = None
    follow_up_seconds: float = 300
    fit: Mapping[int, float] = field(default_factory=dict)
    own_rounds: Collection[int] = ()


@dataclass(frozen=True)
class Choice:
    """The agents selected to answer a message, and any notice to post."""

    agents: Sequence[Agent] = ()
    """The agents in speaking order. Any that is not in the cast is to be summoned."""
    named: bool = False
    """True if the message itself settles who answers, so that it does not simply continue its author's burst."""
    notice: str = ""


def needs_affinity(text: str, channel: Channel) -> bool:
    """Return True if selecting a speaker for this message needs affinity scores."""
    return channel.mode == "natural" or "any" in at_words(text)


def who_answers(setting: SelectionInput) -> Choice:
    """Select the agents that answer: those named or replied to, or else one chosen by the channel's mode."""
    incoming = setting.incoming
    unmuted = [agent for agent in setting.cast if agent.id not in setting.channel.muted]
    if incoming.author.bot:
        # By name only: platforms list a replied-to bot as mentioned, and answering that never ends.
        return Choice(addressed(incoming.text, unmuted), named=True)
    if incoming.addressee:
        return _select_named(setting, [agent for agent in setting.available if agent.id == incoming.addressee])
    named = _named(setting, unmuted)
    if not named and setting.replied_to:
        named = [agent for agent in setting.cast if agent.id == setting.replied_to.agent_id]
    if named:
        return _select_named(setting, named)
    people = sorted(map(fold, {message.speaker for message in setting.recent if message.person_id}))
    if not incoming.mentions_others and (typo := misspelt(incoming.text, setting.available, people)):
        return Choice(named=True, notice=f"No agent is called {typo[0]}. Did you mean @{typo[1].name}?")
    must = incoming.place.private or incoming.mentions_us
    to_a_person = incoming.mentions_others or (setting.replied_to and setting.replied_to.person_id != setting.person_id)
    if not must and not incoming.expects_answer and (to_a_person or called(incoming.text, people)):
        return Choice(named=True)
    must = must or (incoming.expects_answer and setting.channel.mode == "mention")
    if not unmuted:
        return Choice(notice="No agent can speak here: all are muted or dismissed." if must else "")
    agent = _select_by_mode(setting, unmuted) or (unmuted[0] if must else None)
    return Choice([agent] if agent else [])


def _named(setting: SelectionInput, unmuted: Sequence[Agent]) -> list[Agent]:
    """Return the agents that the message names, with @all, @others and @any expanded."""
    table = spellings(setting.available)
    # "Basil, come here" may be meant for a person; calling an agent in from outside takes an @.
    names = called(setting.incoming.text, list(spellings(setting.cast, short=False)), [*table, *GROUPS])
    excluded: Sequence[Agent | None] = [table[name] for name in names if name in table]
    excluded = excluded or [_last_speaker(setting)]
    groups = {
        "all": unmuted,
        "others": [agent for agent in unmuted if agent not in excluded],
        "any": sorted(unmuted, key=lambda agent: -setting.fit.get(agent.id, 0))[:1],
    }
    return list(dict.fromkeys(agent for name in names for agent in (groups[name] if name in groups else [table[name]])))


def _select_named(setting: SelectionInput, named: Sequence[Agent]) -> Choice:
    """Select the named agents that may speak here, with a notice about those that may not."""
    muted = [agent for agent in named if agent.id in setting.channel.muted]
    barred = [agent for agent in named if agent not in setting.cast and not setting.channel.summon]
    notices = [
        f"{listed([agent.name for agent in agents], 'and')} {'are' if agents[1:] else 'is'} {reason}"
        for agents, reason in (
            (muted, "muted here. A moderator can undo that."),
            (barred, "not in this channel, and only a moderator can invite agents here."),
        )
        if agents
    ]
    return Choice([agent for agent in named if agent not in (*muted, *barred)], named=True, notice=" ".join(notices))


def _last_speaker(setting: SelectionInput) -> Agent | None:
    said = [*setting.recent, *filter(None, [setting.replied_to])]
    last = next((message.agent_id for message in reversed(said) if message.agent_id), None)
    return next((agent for agent in setting.cast if agent.id == last), None)


def _select_by_mode(setting: SelectionInput, unmuted: Sequence[Agent]) -> Agent | None:
    """Return the agent that answers a message that names nobody, according to the channel's mode, or None."""
    if setting.channel.mode == "round-robin":
        last = _last_speaker(setting)
        after = setting.cast.index(last) + 1 if last else 0
        return next(agent for agent in [*setting.cast[after:], *setting.cast] if agent in unmuted)
    if follow_up := _follow_up(setting, unmuted):
        return follow_up
    return _volunteer(setting, unmuted) if setting.channel.mode == "natural" else None


def _follow_up(setting: SelectionInput, unmuted: Sequence[Agent]) -> Agent | None:
    """Return the agent that has just answered this person, unless the conversation has moved on.

    A DM never moves on.
    """
    private = setting.incoming.place.private
    askers = {message.id: message.person_id for message in setting.recent}
    for message in reversed(setting.recent):
        moved_on = message.person_id or setting.incoming.time - message.time > setting.follow_up_seconds
        if moved_on and not private:
            return None
        # Anyone can follow up a message that belongs to no round, such as a greeting.
        unprompted = message.reply_to is None and message.round_id in (None, *setting.own_rounds)
        if message.agent_id and (unprompted or askers.get(message.reply_to or 0) == setting.person_id):
            return next((agent for agent in unmuted if agent.id == message.agent_id), None)
    return None


def _volunteer(setting: SelectionInput, unmuted: Sequence[Agent]) -> Agent | None:
    """Return the agent keenest to join in unasked, by affinity and talkativeness, or None."""
    bonus = _QUESTION_BONUS if setting.incoming.text.rstrip().endswith(("?", "？")) else 0
    factor = _JUST_SPOKE_FACTOR if any(message.agent_id for message in setting.recent[-_QUIET_MESSAGES:]) else 1

    def score(agent: Agent) -> float:
        return max(setting.fit.get(agent.id, 0), 0) + bonus - _FIT_TO_JOIN * (1 - agent.talkativeness) * factor

    return max((agent for agent in unmuted if agent.talkativeness and score(agent) >= 0), key=score, default=None)
