"""Whether everyone who can read one channel can read another, from permissions alone.

Listing a server's members takes a privileged intent, so this reasons about every member there could be.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

VIEW = 1 << 10
HISTORY = 1 << 16
CONNECT = 1 << 20
_ADMINISTRATOR = 1 << 3

Overwrite = tuple[int, int]
"""The bits that it allows, and those that it denies."""


@dataclass(frozen=True)
class Access:
    roles: Mapping[int, Overwrite]
    members: Mapping[int, Overwrite]
    voice: bool = False
    adult: bool = False

    @property
    def needs(self) -> tuple[int, ...]:
        """A voice channel's chat is closed to whoever may see the channel but not join it."""
        return (VIEW, HISTORY, CONNECT) if self.voice else (VIEW, HISTORY)


@dataclass(frozen=True)
class Server:
    everyone: int
    """The id of the role that all members hold."""
    permissions: Mapping[int, int]
    """By role."""

    def grants(self, bit: int, channel: Access, roles: Collection[int], member: int | None) -> bool:
        held = 0
        for role in (self.everyone, *roles):
            held |= self.permissions.get(role, 0)
        if held & _ADMINISTRATOR:
            return True
        granted = bool(held & bit)
        for tier in (
            [channel.roles.get(self.everyone, (0, 0))],
            [channel.roles.get(role, (0, 0)) for role in roles],
            [channel.members.get(member or 0, (0, 0))],
        ):
            if any(allow & bit for allow, _ in tier):
                granted = True
            elif any(deny & bit for _, deny in tier):
                granted = False
        return granted

    def may_hear(self, here: Access, source: Access) -> bool:
        if source.adult and not here.adult:
            return False
        # If anyone can read here and not there, so can someone with just two roles: one that lets them in
        # here, and one that shuts them out there.
        by_default = self.permissions.get(self.everyone, 0) & VIEW
        letting_in = {*here.roles, *(() if by_default else self.permissions)} - {self.everyone}
        shutting_out = {role for role, (_, deny) in source.roles.items() if deny & sum(source.needs)} - {self.everyone}
        for member in (None, *here.members, *source.members):
            for one in (None, *letting_in):
                for other in (None, *shutting_out):
                    roles = [role for role in (one, other) if role]
                    reads_source = all(self.grants(bit, source, roles, member) for bit in source.needs)
                    if not reads_source and self.grants(VIEW, here, roles, member):
                        return False
        return True
