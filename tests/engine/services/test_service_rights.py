"""The services refuse by themselves, whatever a front end has or has not checked."""

from functools import partial

import pytest

from engine.chat.rights import NotAllowed
from engine.memory.memories import add_memory
from engine.services import (
    agents,
    briefings,
    documents,
    exports,
    forgetting,
    imports,
    inner_life,
    journal,
    lines,
    loras,
    memories,
    privacy,
    reflection,
    skills,
    training,
)
from engine.tools.builtin.skills.drafting import from_words
from engine.tools.builtin.skills.store import add_skill
from engine.work.progress import ignore_progress
from tests.support.viewers import viewer_of

ADA = object()
"""Stands for that agent among a service's arguments."""

FOR_MODERATORS = [
    (agents.invite_agent, ADA),
    (agents.dismiss_agent, ADA),
    (briefings.add_briefing, ADA, (), "a secret"),
    (briefings.list_briefings, ADA),
    (briefings.erase_briefings, ADA),
    (forgetting.count_expiring, 1),
    (forgetting.set_retention, 1),
    (inner_life.thoughts, ADA, "thought", 8),
    (inner_life.roll_back, ADA),
    (lines.say, ADA, "hello"),
    (lines.edit, ADA, "hello"),
    (reflection.reflect_here, 1),
    (imports.catch_up, 0, 0, ""),
    (imports.list_imports,),
    (imports.undo, "1"),
]
FOR_THE_OPERATOR = [
    (agents.delete_agent, ADA),
    (documents.read_and_wait, [], None, None, ignore_progress),
    (documents.read_until_searchable, [], None, None, ignore_progress),
    (loras.active_version, ADA),
    (loras.list_versions, ADA),
    (loras.compare, ADA, [], "why?"),
    (loras.activate, ADA, "v1"),
    (loras.roll_back, ADA),
    (loras.deactivate_all, ADA),
    (loras.remove_version, ADA, "v1"),
    (memories.remember, "a rule", None, "everywhere"),
    (imports.stage_file, None, None, ignore_progress),
    (imports.start, None, imports.Wishes(owner="Op")),
    (imports.start, None, imports.Wishes()),
    (partial(exports.export_history, channel=None, with_dms=False, markdown=False), None),
    (reflection.reflect_everywhere, ignore_progress),
    (training.plan_training, ADA, "thread"),
    (training.start_training, None),
    (training.discard_sources, []),
    (training.list_trainings,),
    (training.cancel_training,),
]
ONLY_IN_PRIVATE = [
    (briefings.add_briefing, ADA, (), "a secret"),
    (briefings.list_briefings, ADA),
    (inner_life.thoughts, ADA, "thought", 8),
    (privacy.overview,),
    (privacy.export,),
    (privacy.new_link_code,),
]


@pytest.mark.parametrize(
    ("name", "is_private", "calls"),
    [("Sam", True, FOR_MODERATORS + FOR_THE_OPERATOR), ("Mo", True, FOR_THE_OPERATOR), ("Op", False, ONLY_IN_PRIVATE)],
    ids=["a member", "a moderator", "the operator in public"],
)
async def test_a_viewer_is_refused_what_is_not_theirs(world, name, is_private, calls):
    viewer, ada = await viewer_of(world, name, is_private=is_private), world.app.roster.everyone[0]
    for service, *arguments in calls:
        with pytest.raises(NotAllowed):
            await service(world.app, viewer, *(ada if one is ADA else one for one in arguments))


async def test_moderating_ones_own_dm_gives_no_say_in_a_channel(world):
    engine, viewer, hall = world.app, await viewer_of(world, "Sam", "dm-sam", is_private=True), world.place()
    ada = engine.roster.everyone[0]
    with pytest.raises(NotAllowed):
        await briefings.list_briefings(engine, viewer, ada, [hall])
    with pytest.raises(NotAllowed):
        await documents.read(engine, viewer, [], viewer.thread.place, ada, secret_in=[hall])


async def test_a_member_who_knows_an_id_cannot_have_anothers_note_forgotten(world):
    engine, sam, lee = world.app, await viewer_of(world, "Sam"), await viewer_of(world, "Lee")
    note_id, _ = await memories.remember(engine, sam, "The gate is green.")
    assert (await forgetting.forget(engine, lee, [note_id])).forgotten.chosen == 0
    assert (await forgetting.forget(engine, sam, [note_id])).forgotten.chosen == 1


@pytest.mark.parametrize(
    ("name", "is_private", "is_shown"), [("Mo", True, True), ("Mo", False, False), ("Sam", True, False)]
)
async def test_what_derives_from_a_briefing_is_hidden_in_every_listing(world, name, is_private, is_shown):
    engine, mo = world.app, await viewer_of(world, "Mo", is_private=True)
    ada, viewer = engine.roster.everyone[0], await viewer_of(world, name, is_private=is_private)
    await briefings.add_briefing(engine, mo, ada, (), "The butler did it.")
    [(_, briefing)] = await briefings.list_briefings(engine, mo, ada)
    sources = [("origin", briefing.id)]
    async with engine.db.transaction() as tx:
        await add_memory(
            tx,
            engine.jobs,
            "fact",
            mo.thread.id,
            "",
            "The butler is guilty.",
            world.clock(),
            kind="fact",
            sources=sources,
        )
        draft = from_words("accuse", "", "Name the butler.", ())
        await add_skill(tx, engine.jobs, draft, mo.thread, mo.person, world.clock(), None, sources)
    assert bool(await skills.list_skills(engine, viewer)) == is_shown
    assert bool((await reflection.status(engine, viewer)).results) == is_shown
    assert bool((await journal.journal_since(engine, viewer, ada, 0)).learned) == is_shown
