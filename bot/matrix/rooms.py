"""Work out who can read a room from its raw state events. This module does no I/O."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

Event = Mapping[str, Any]
_BRIDGES = ("m.bridge", "uk.half-shot.bridge")


@dataclass
class Room:
    """The state of one Matrix room, as the account `me` sees it."""

    id: str
    me: str
    meant_as_dm: bool = False
    ever_restricted: bool = False
    """Some of its messages were sent while history was hidden from later members."""
    accounts: frozenset[str] = frozenset()
    """The agents' own accounts."""
    incomplete: bool = False
    """The homeserver has left out some of its state, and would not give the rest."""
    _state: dict[tuple[str, str], Event] = field(default_factory=dict)
    _members: dict[str, Event] = field(default_factory=dict)

    def copy(self) -> "Room":
        """Return a copy whose state can be changed independently."""
        return replace(self, _state=dict(self._state), _members=dict(self._members))

    def apply(self, event: Event) -> None:
        """Update the state with an event. An event that is not a state event is ignored."""
        self._set(event, event.get("content"))

    def undo(self, event: Event) -> None:
        """Go back to the state before this event."""
        self._set(event, event.get("unsigned", {}).get("prev_content"))

    def _set(self, event: Event, content: object) -> None:
        if not isinstance(key := event.get("state_key"), str):
            return
        content = content if isinstance(content, dict) else {}
        kind = event.get("type", "")
        versions = (content, event.get("unsigned", {}).get("prev_content") or {})
        if kind == "m.room.member":
            self._members[key] = content
            self.meant_as_dm |= key == self.me and any(v.get("is_direct") is True for v in versions)
        else:
            self._state[kind, key] = {**content, "creator": event.get("sender")} if kind == "m.room.create" else content
        if kind == "m.room.history_visibility":
            self.ever_restricted |= any(v.get("history_visibility") in ("joined", "invited") for v in versions)

    def knows(self, event: Event) -> bool:
        """Return True if any version of that piece of state has been seen."""
        kind, key = event.get("type", ""), event.get("state_key", "")
        return key in self._members if kind == "m.room.member" else (kind, key) in self._state

    def lacks_state(self, joined: int | None, invited: int | None) -> bool:
        """Return True if state is missing, judging by the server's member counts where it has sent them."""
        known = Counter(content.get("membership") for content in self._members.values())
        return (
            ("m.room.create", "") not in self._state
            or known["join"] < (joined or 0)
            or known["invite"] < (invited or 0)
        )

    @property
    def hides_readers(self) -> bool:
        """True if the readers are unknown: state is missing, or a bridge copies the room to another network."""
        return self.incomplete or any(kind in _BRIDGES and content for (kind, _), content in self._state.items())

    def _get(self, kind: str, key: str) -> Any:
        return self._state.get((f"m.room.{kind}", ""), {}).get(key)

    def _with(self, *memberships: str) -> set[str]:
        """Return the users who have one of these memberships, except our own accounts."""
        found = {user for user, content in self._members.items() if content.get("membership") in memberships}
        return found - self.ours

    @property
    def ours(self) -> frozenset[str]:
        """The ids of the main account and the agents' accounts."""
        return self.accounts | {self.me}

    def membership(self, user: str) -> str | None:
        """Return a user's membership, such as "join" or "invite", or None if there is none."""
        return self._members.get(user, {}).get("membership")

    @property
    def my_membership(self) -> str | None:
        return self.membership(self.me)

    @property
    def encrypted(self) -> bool:
        return bool(self._get("encryption", "algorithm"))

    @property
    def predecessor(self) -> str | None:
        link = self._get("create", "predecessor")
        return str(link.get("room_id")) if isinstance(link, dict) else None

    @property
    def successor(self) -> str | None:
        return str(link) if (link := self._get("tombstone", "replacement_room")) else None

    @property
    def name(self) -> str:
        return str(self._get("name", "name") or self._get("canonical_alias", "alias") or "")

    def display_name(self, user: str) -> str:
        """Return a user's display name in this room, or else the local part of their id."""
        return str(self._members.get(user, {}).get("displayname") or user[1:].partition(":")[0])

    @property
    def audience(self) -> set[str]:
        """The other members and invitees. Invitees count because they can join at any moment, and get the keys."""
        return self._with("join", "invite")

    @property
    def _world_readable(self) -> bool:
        return bool(self._get("history_visibility", "history_visibility") == "world_readable")

    @property
    def _closed(self) -> bool:
        """True if nobody outside the audience can join or read without an invitation."""
        return self._get("join_rules", "join_rule") in ("invite", "knock", None) and not self._world_readable

    @property
    def _open_to_all(self) -> bool:
        """True if anyone who is not banned can join, whichever homeserver they are on."""
        acl = self._state.get(("m.room.server_acl", ""))
        shuts_out = self._get("create", "m.federate") is False or (
            acl and (acl.get("deny") or acl.get("allow") != ["*"])
        )
        return self._get("join_rules", "join_rule") == "public" and not shuts_out

    @property
    def partner(self) -> str | None:
        """The one other person, if this is a DM. A named room with two members is a channel that is still small."""
        if not self.incomplete and self._closed and len(self.audience) == 1 and (self.meant_as_dm or not self.name):
            return self.audience.pop()
        return None

    def moderated_by(self, user: str) -> bool:
        """Return True if the member may kick others, which is what clients call a moderator."""
        if self.membership(user) != "join":
            return False
        # From room version 12 on, creators outrank everyone and are left out of the power levels.
        version = str(self._get("create", "room_version") or "1")
        outranking = not (version.isdecimal() and int(version) < 12) or ("m.room.power_levels", "") not in self._state
        if outranking and user in [self._get("create", "creator"), *(self._get("create", "additional_creators") or ())]:
            return True
        try:  # old room versions allow a level to be text
            level = (self._get("power_levels", "users") or {}).get(
                user, self._get("power_levels", "users_default") or 0
            )
            needed = self._get("power_levels", "kick")
            return int(level) >= max(int(50 if needed is None else needed), 1)
        except (TypeError, ValueError, AttributeError):
            return False

    def can_see(self, source: "Room") -> bool:
        """Return True if everyone who can read this room can read all of `source`."""
        if source.ever_restricted or source.hides_readers or self.hides_readers:
            return False
        if source._world_readable:
            return True
        if source._open_to_all and not self._world_readable:
            banned = source._with("ban")
            return banned.isdisjoint(self.audience) if self._closed else banned <= self._with("ban")
        return self._closed and self.audience <= source._with("join")
