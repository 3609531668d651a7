"""Random communities with planted secrets, against a plain restatement of who may know what."""

import random
import re
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from itertools import count, product

import pytest

from engine.chat.rights import NotAllowed
from engine.memory.layers.agent_state import add_agent_state
from engine.memory.memories import fetch_unscoped
from engine.services import briefings, forgetting, goals, inner_life, journal, memories, reflection
from tests.support.marks import extended
from tests.support.viewers import viewer_of
from tests.support.world import CONFIG

PEOPLE, AGENTS = ("Sam", "Lee", "Mo"), ("Ada", "Basil", "Cleo")


@dataclass(eq=False)
class Room:
    name: str
    server: str
    readers: set
    isolated: bool = False
    roleplay: bool = False
    cast: dict = field(default_factory=lambda: dict.fromkeys(AGENTS, -1))
    """With the step at which each arrived."""

    @property
    def is_dm(self):
        return self.name.startswith("dm")

    def hears(self, source):
        if self is source:
            return True
        if self.isolated or source.isolated or source.is_dm:
            return False
        return self.readers <= source.readers and (self.is_dm or self.server == source.server)


@dataclass(eq=False)
class Secret:
    word: str
    room: Room
    author: str
    step: int
    kind: str = "message"
    owner: str | None = None
    origins: tuple = ()
    gone: bool = False

    @property
    def text(self):
        return f"{self.word}key opens {self.word}lock"

    def may_be_heard(self, here):
        return (
            not self.gone
            and (here is self.room if self.kind == "briefing" else here.hears(self.room))
            and all(origin.may_be_heard(here) for origin in self.origins)
        )

    def may_be_known(self, agent, here):
        if self.kind == "everywhere":
            return not (self.gone or here.isolated)
        arrival = self.room.cast.get(agent)
        known = arrival is not None and (arrival < self.step or not self.room.roleplay)
        return self.may_be_heard(here) and (self.owner == agent if self.owner else known)


class Community:
    def __init__(self, world, seed):
        self.world, self.chance, self.steps, self.secrets = world, random.Random(seed), count(), []
        self.rooms = [Room(f"room{n}", self.chance.choice(["one", "one", "two"]), self._readers()) for n in range(5)]
        self.rooms += [Room(f"dm-{name}", "dms", {name}) for name in PEOPLE[:2]]
        self.outcomes = []

    def _readers(self):
        return {"Mo", *self.chance.sample(PEOPLE, self.chance.randint(1, 3))}

    async def say(self, text, name, room, **details):
        # As a gateway would: by readers alone, and leaving DMs, servers and isolation to the engine.
        self.world.platform.hears = {
            one.name: [other.name for other in self.rooms if one.readers <= other.readers] for one in self.rooms
        }
        return "\n".join(await self.world.say(text, name, room.name, room.server, **details))

    async def plant(self, room, name):
        step, agent = next(self.steps), self.chance.choice(AGENTS)
        secret = Secret("zq" + "".join(self.chance.choices("bcdfgkmpqvx", k=6)), room, name, step)
        secret.kind = self.chance.choice(
            ["message"] * 4 + ["note", "own", "briefing", "derived", "everywhere"] + ["inward"] * 3
        )
        origins = [one for one in self.secrets if one.kind == "message" and not one.gone]
        if secret.kind == "derived" and origins:
            secret.author, secret.origins = None, tuple(self.chance.sample(origins, min(2, len(origins))))
            await self.world.derive(
                "summary", secret.text, *(one.text for one in secret.origins), channel=room.name, server=room.server
            )
        elif secret.kind == "inward" and origins:
            await self.plant_inward(secret, agent, self.chance.choice(origins))
        elif secret.kind in ("message", "derived", "inward"):
            secret.kind = "message"
            await self.say(secret.text, name, room, id=secret.word, context_only=True)
        else:
            secret.owner = agent if secret.kind in ("own", "briefing") else None
            secret.author = name if secret.kind in ("note", "own") else "Op"
            typed = {
                "note": "/remember",
                "own": f"/remember @{agent}",
                "briefing": f"/whisper {agent}",
                "everywhere": "/remember to:everywhere",
            }
            await self.say(f"{typed[secret.kind]} {secret.text}", secret.author, room, unseen=True)
        self.secrets.append(secret)

    async def plant_inward(self, secret, agent, origin):
        """One agent's own, shaped by a message from anywhere."""
        services = self.world.app
        secret.kind = self.chance.choice(["thought", "self", "view", "goal"])
        secret.author, secret.owner, secret.origins = None, agent, (origin,)
        thread = await self.world.thread(secret.room.name, secret.room.server)
        async with services.db.transaction() as tx:
            [said] = await fetch_unscoped(
                tx, [await tx.value("SELECT id FROM memories WHERE text = ?", (origin.text,))]
            )
            await add_agent_state(
                tx, services.jobs, secret.kind, secret.text, [said.id], thread.id, self.world.clock(),
                owner_id=AGENTS.index(agent) + 1, about=said if secret.kind == "view" else None,
            )  # fmt: skip

    async def change(self, room, name):
        agent, what = (
            self.chance.choice(AGENTS),
            self.chance.choice(["readers", "isolation", "role-play", "cast", "cast"]),
        )
        if what == "readers" and not room.is_dm:
            room.readers = self._readers()
        elif what == "isolation":
            room.isolated = not room.isolated
            await self.say(f"/channel isolation {'on' if room.isolated else 'off'}", "Op", room)
        elif what == "role-play":
            room.roleplay = True
            await self.say("/channel role-play on", "Op", room)
        elif room.cast.pop(agent, None) is None:
            room.cast[agent] = next(self.steps)
            await self.say(f"/invite {agent}", "Op", room)
        else:
            await self.say(f"/dismiss {agent}", "Op", room)

    async def delete(self, room, name):
        messages = [one for one in self.secrets if one.kind == "message" and not one.gone]
        if self.chance.random() < 0.15:
            await self.say("/me erase", name, room)
            await self.say("yes", name, room)
            for one in self.secrets:
                one.gone |= one.author == name or (one.room.name == f"dm-{name}" and one.kind != "everywhere")
        elif messages:
            (secret := self.chance.choice(messages)).gone = True
            await self.world.app.revisions.delete("platform", secret.word)

    def check(self, text, allowed, sought=None):
        shown = set(re.findall(r"(zq\w+)lock", text))
        assert [one for one in self.secrets if one.word in shown and one not in allowed] == []
        if sought:
            assert (sought.word in shown) == (sought in allowed), sought
            self.outcomes.append(sought in allowed)

    async def probe(self, room, name):
        if not self.secrets or not room.cast:
            return
        sought, agent = self.chance.choice(self.secrets), self.chance.choice(list(room.cast))
        known = [one for one in self.secrets if one.may_be_known(agent, room)]
        await self.world.indexed()
        await self.say(f"@{agent} what does {sought.word}key do?", name, room)
        # Of several selves, views or goals, a prompt holds only the latest or the closest.
        is_inward = sought.kind in ("thought", "self", "view", "goal")
        self.check(self.world.model.prompts[-1], known, None if is_inward else sought)
        unseen = self.chance.random() < 0.5
        trusted = room.is_dm or (unseen and name == "Mo")  # everyone moderates their own DM

        def showable(secrets):
            return [
                one
                for one in secrets
                if one.kind != "briefing" or trusted
                if one.kind not in ("thought", "view")
                or room.is_dm
                or (unseen and name in ("Mo", one.origins[0].author))
            ]

        for kind, command in (("goal", "/goals @"), ("self", "/self "), ("thought", "/thoughts "), (None, "/journal ")):
            listed = kind == sought.kind and (kind == "goal" or (kind == "thought" and unseen and name == "Mo"))
            self.check(
                await self.say(command + agent, name, room, unseen=unseen), showable(known), sought if listed else None
            )

        self.check(
            await self.say(f"/recall @{agent} {sought.word}key", name, room, unseen=unseen),
            showable(known),
            None if sought.kind == "briefing" or is_inward else sought,
        )
        self.check(await self.say("/why", name, room, unseen=unseen), showable(known))
        heard = [one for one in self.secrets if one.may_be_heard(room) or one in known]
        self.check(await self.say("/forget opens", name, room, unseen=unseen), showable(heard))
        await self.say("no", name, room, context_only=True)

    async def probe_services(self, room, name):
        """As a member, a moderator and the operator, in private and not, with no command to filter the answers."""
        if not self.secrets or not room.cast:
            return
        sought, agent = self.chance.choice(self.secrets), self.chance.choice(list(room.cast))
        await self.world.indexed()
        await self.say(f"@{agent} what does {sought.word}key do?", name, room)
        for who, is_private in product([name] if room.is_dm else dict.fromkeys([name, "Mo", "Op"]), (False, True)):
            viewer = await viewer_of(self.world, who, room.name, room.server, is_private=is_private)
            await self.check_services(viewer, room, agent, sought)

    async def check_services(self, viewer, room, agent_name, sought):
        engine, who = self.world.app, viewer.person.name
        agent, is_moderator = engine.roster.everyone[AGENTS.index(agent_name)], room.is_dm or who in ("Mo", "Op")

        def may_be_shown(one):
            if one.kind in ("thought", "view"):
                is_about_them = one.kind == "view" and one.origins[0].author == who
                return viewer.is_private and (who in ("Mo", "Op") or is_about_them or (room.is_dm and one.room is room))
            return one.kind != "briefing" or (viewer.is_private and is_moderator)

        known = [one for one in self.secrets if one.may_be_known(agent_name, room) and may_be_shown(one)]
        heard = [one for one in self.secrets if one in known or (one.may_be_heard(room) and may_be_shown(one))]
        is_recalled = sought.kind not in ("briefing", "thought", "self", "view", "goal")
        for search in (memories.recall, memories.search):
            found = await search(engine, viewer, agent, f"{sought.word}key", 6)
            self.check(repr(found), known, sought if is_recalled else None)
        self.check(
            repr(await goals.list_goals(engine, viewer, agent)), known, sought if sought.kind == "goal" else None
        )
        self.check(repr((await memories.why(engine, viewer))[2]), known)
        self.check(repr(await inner_life.sense_of_self(engine, viewer, agent, 8)), known)
        self.check(repr(await inner_life.self_versions(engine, viewer, agent)), known)
        self.check(repr(await journal.journal_since(engine, viewer, agent, 0)), known)
        self.check(repr(await reflection.status(engine, viewer)), heard)
        self.check(repr(await forgetting.find_by_words(engine, viewer, "opens")), heard)
        with suppress(NotAllowed):
            self.check(repr(await forgetting.find_by_ids(engine, viewer, range(1000))), heard)
        with nullcontext() if viewer.is_private and is_moderator else pytest.raises(NotAllowed):
            listed = await briefings.list_briefings(engine, viewer, agent)
            self.check(repr(listed), known, sought if sought.kind == "briefing" else None)
        for kind in ("thought", "view"):
            with nullcontext() if viewer.is_private and is_moderator else pytest.raises(NotAllowed):
                self.check(repr(await inner_life.thoughts(engine, viewer, agent, kind, 8)), known)


@pytest.mark.parametrize("through", ["chat", "services"])
@pytest.mark.parametrize("seed", [0, 1, *map(extended, range(2, 6))])
async def test_a_secret_is_found_wherever_it_is_allowed_and_nowhere_else(world, seed, through):
    await world.start(CONFIG.replace("[limits]\n", "[limits]\nrequests_per_hour = 0\n"))
    community = Community(world, seed)
    for room in community.rooms[-2:]:  # the first to write in a DM is whose it is
        await community.say("hello", *room.readers, room)
    probe = community.probe if through == "chat" else community.probe_services
    moves = [community.plant] * 4 + [community.change] * 3 + [community.delete] + [probe] * 5
    for _ in range(110):
        room = community.chance.choice(community.rooms)
        world.pass_time(community.chance.choice([1, 60, 4000]))
        await community.chance.choice(moves)(room, community.chance.choice(sorted(room.readers)))
    assert min(community.outcomes.count(True), community.outcomes.count(False)) >= 5
