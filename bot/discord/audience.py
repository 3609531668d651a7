"""Decide from permissions alone whether everyone who can read one channel can read another.

Listing a server's members takes a privileged intent, so this reasons about every member there could be.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

VIEW = 1 << 10
HISTORY = 1 << 16
CONNECT = 1 << 20
_ADMINISTRATOR = 1 << 3

Overwrite = tuple[int, int]
"""A permission overwrite: the bits that it allows, and the bits that it denies."""


@dataclass(frozen=True)
class Access:
    """A channel's permission overwrites, by role id and member id, and whether it is a voice or age-restricted one."""

    roles: Mapping[int, Overwrite]
    members: Mapping[int, Overwrite]
    voice: bool = False
    adult: bool = False

    @property
    def needs(self) -> tuple[int, ...]:
        """The permission bits needed to read the channel. Reading a voice channel's chat also takes Connect."""
        return (VIEW, HISTORY, CONNECT) if self.voice else (VIEW, HISTORY)


@dataclass(frozen=True)
class Server:
    """A Discord server's roles and their server-wide permissions."""

    everyone: int
    """The id of the role that all members hold."""
    permissions: Mapping[int, int]
    """The server-wide permission bits of each role, by role id."""

    def grants(self, bit: int, channel: Access, roles: Collection[int], member: int | None) -> bool:
        """Return True if a member with these roles has the permission `bit` in the channel."""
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

    def can_see(self, here: Access, source: Access) -> bool:
        """Return True if everyone who can read `here` can also read `source`."""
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
