"""Ranks, and the rights that follow from them. Commands and services check against these."""

from dataclasses import dataclass
from enum import IntEnum

from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.gateway import Gateway
from engine.chat.people import Author
from engine.chat.threads import Place


class Rank(IntEnum):
    """A person's level of permission. Each rank includes those below it."""

    MEMBER = 0
    MODERATOR = 1
    OPERATOR = 2


_WHO = {Rank.MODERATOR: "a moderator or the operator", Rank.OPERATOR: "the operator"}


class NotAllowed(CoterieError):
    """The person lacks the permission for what they asked."""


@dataclass(frozen=True)
class Rights:
    """What one person may do in one thread."""

    person_id: int
    here: Rank
    """Their rank in this thread. Everyone moderates their own DM."""
    moderated: tuple[Place, ...]
    """The shared channels of this server that they may manage."""

    def allows(self, needed: Rank, *, beyond_thread: bool = False) -> bool:
        """Return True if they have the rank. Pass `beyond_thread` for an action that affects more than this thread."""
        # Moderating one's own DM gives no say in what the whole server shares.
        only_a_dm = beyond_thread and self.here == Rank.MODERATOR and not self.moderated
        return (Rank.MEMBER if only_a_dm else self.here) >= needed

    def require(self, needed: Rank, action: str, *, beyond_thread: bool = False) -> None:
        """Raise `NotAllowed` unless they have the rank. `action` completes the sentence "Only … may"."""
        if not self.allows(needed, beyond_thread=beyond_thread):
            raise NotAllowed(f"Only {_WHO[needed]} may {action}.")

    def moderates(self, place: Place) -> bool:
        """Return True if they are an operator, or manage that shared channel or the channel that it is a thread of."""
        own = {(one.realm, one.platform_id) for one in self.moderated}
        return self.here == Rank.OPERATOR or any((place.realm, id) in own for id in (place.platform_id, place.parent))

    def owns_turn(self, asker_id: int | None) -> bool:
        """Return True if they asked for the turn or are at least a moderator."""
        return self.allows(Rank.MODERATOR) or asker_id == self.person_id

    def require_own_turn(self, asker_id: int | None, verb: str) -> None:
        """Raise `NotAllowed` unless they asked for the turn or are at least a moderator."""
        if not self.owns_turn(asker_id):
            raise NotAllowed(f"Only the person who asked, {_WHO[Rank.MODERATOR]} may {verb} that turn.")

    def require_editor(self, agent: Agent) -> None:
        """Raise `NotAllowed` unless they are an operator, made the agent, or moderate the channel it was made in.

        On Matrix anyone can open a room and moderate it, so moderating just any room is not enough.
        """
        if agent.made_in is None:
            self.require(
                Rank.OPERATOR, f"change or export {agent.name}, who comes from coterie.toml and serves every server"
            )
        elif not (
            self.allows(Rank.OPERATOR)
            or agent.made_by == self.person_id
            or agent.made_in.platform_id in {place.platform_id for place in self.moderated}
        ):
            raise NotAllowed(f"Only whoever made {agent.name}, a moderator of that channel or the operator may.")


async def rights_of(gateway: Gateway, place: Place, author: Author, person_id: int) -> Rights:
    """Return an author's rights in a place, according to the platform's permissions."""
    channels = await gateway.channels(place.server)
    if author.operator:
        return Rights(person_id, Rank.OPERATOR, tuple(channels))
    moderated = tuple(channel for channel in channels if gateway.moderates(channel, author.platform_id))
    moderator = place.private or gateway.moderates(place, author.platform_id)
    return Rights(person_id, Rank.MODERATOR if moderator else Rank.MEMBER, moderated)
