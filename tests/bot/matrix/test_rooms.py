"""Which Matrix rooms may hear which."""

import pytest

from bot.matrix.rooms import Room


def room(joined, invited="", banned="", rule="invite", history="shared", name="A room"):
    made = Room("!r", "me")
    for users, membership in [(f"me {joined}", "join"), (invited, "invite"), (banned, "ban")]:
        for user in users.split():
            made.apply({"type": "m.room.member", "state_key": user, "content": {"membership": membership}})
    for kind, key, value in [("join_rules", "join_rule", rule), ("name", "name", name)]:
        made.apply({"type": f"m.room.{kind}", "state_key": "", "content": {key: value}})
    made.apply({"type": "m.room.history_visibility", "state_key": "", "content": {"history_visibility": history}})
    return made


@pytest.mark.parametrize(
    ("here", "source", "heard"),
    [
        (room("a"), room("a b"), True),
        (room("a b"), room("a"), False),
        (room("a", invited="b"), room("a"), False),
        (room("a b"), room("a", invited="b"), False),
        (room("a", rule="public"), room("a b"), False),
        (room("a", rule="restricted"), room("a b"), False),
        (room("a", history="world_readable"), room("a b", rule="public"), False),
        (room("a"), room("a b", history="joined"), False),
        (room("a c"), room("b", rule="public"), True),
        (room("a c"), room("b", rule="public", banned="c"), False),
        (room("a", rule="public"), room("b", history="world_readable"), True),
    ],
)
def test_a_room_hears_another_only_if_all_its_readers_can_read_it(here, source, heard):
    assert here.can_see(source) == heard


def test_what_counts_as_a_dm():
    assert room("a", name="").partner == "a"
    for other in [room("a"), room("a", invited="b", name=""), room("a", rule="public", name="")]:
        assert other.partner is None


@pytest.mark.parametrize(
    ("kind", "content"), [("create", {"m.federate": False}), ("server_acl", {"allow": ["*"], "deny": ["c.example"]})]
)
def test_a_public_room_that_shuts_out_other_servers_informs_only_its_members(kind, content):
    source = room("a b", rule="public")
    source.apply({"type": f"m.room.{kind}", "state_key": "", "content": content})
    assert (room("a c").can_see(source), room("a").can_see(source)) == (False, True)
