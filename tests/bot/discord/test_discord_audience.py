from itertools import chain, combinations

from hypothesis import given
from hypothesis import strategies as st

from bot.discord.audience import HISTORY, VIEW, Access, Server

EVERYONE, ROLES, MEMBERS = 1, (2, 3, 4, 5), (10, 11)
bits = st.sampled_from([0, VIEW, HISTORY, VIEW | HISTORY])
overwrite = st.tuples(bits, bits).map(lambda pair: (pair[0], pair[1] & ~pair[0]))
access = st.builds(
    Access,
    st.dictionaries(st.sampled_from((EVERYONE, *ROLES)), overwrite),
    st.dictionaries(st.sampled_from(MEMBERS), overwrite),
)


@given(st.fixed_dictionaries(dict.fromkeys((EVERYONE, *ROLES), bits)), access, access)
def test_the_shortcut_agrees_with_trying_every_possible_member(permissions, here, source):
    server = Server(EVERYONE, permissions)
    every_set = list(chain.from_iterable(combinations(ROLES, size) for size in range(5)))
    assert server.can_see(here, source) == all(
        server.grants(VIEW, source, roles, member) and server.grants(HISTORY, source, roles, member)
        for roles in every_set
        for member in (None, *MEMBERS)
        if server.grants(VIEW, here, roles, member)
    )


def test_a_members_own_overwrite_counts():
    server = Server(EVERYONE, {EVERYONE: VIEW | HISTORY, 2: 0})
    open_, staff = Access({}, {}), Access({EVERYONE: (0, VIEW), 2: (VIEW, 0)}, {})
    assert (server.can_see(staff, open_), server.can_see(open_, staff)) == (True, False)
    assert not server.can_see(Access(staff.roles, {10: (VIEW, 0)}), staff)
    assert not server.can_see(open_, Access({}, {10: (0, VIEW)}))
