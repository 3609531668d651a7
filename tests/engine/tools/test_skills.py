"""Teaching, finding, running and changing skills."""

import pytest

from config.errors import CoterieError
from engine.tools.builtin.skills.drafting import from_code

TIP = "```python\ndef tip(bill: float):\n    return round(bill * 0.18, 2)  # quokka\n\nprint(tip(5))\n```"


async def test_a_skill_is_found_by_meaning_after_a_restart_and_runs_unseen(world, caller):
    world.embedder = None  # the real one
    await caller.start("skills", "python")
    description = "Work out the gratuity on a restaurant bill"
    posts = await caller.ask(f"learn this skill\n{TIP}", "save_skill", name="Tip", description=description, inputs=[])
    assert posts[0] == "Coterie: Ada saved the skill tip(bill), version 1."
    await world.say("/skills edit knots Convert a boat's speed\n```python\ndef knots(kmh): return kmh / 1.852\n```")
    await world.start()
    world.platform.hears["tavern"] = ["hall"]
    posts = await caller.ask("dinner was 80, how much extra should the waiter get?", "tip", channel="tavern", bill=80)
    assert posts[0] == "Coterie: Ada used the skill tip(bill=80): `14.4`"
    assert "knots" not in caller.offered
    assert "quokka" not in str(caller.picks[-1]) + caller.shown


@pytest.mark.parametrize(
    ("code", "asked", "body"),
    [
        ("f = 70\nk = 32\nprint((f - k) / 1.8)", "70F?", "def it(f: int):\n    k = 32\n    return (f - k) / 1.8"),
        ("x = (70 - 32) / 1.8", "70F?", "def it(number1: float):\n    x = (number1 - 32) / 1.8\n    return x"),
        ("t = -40\nprint(t + 40)", "-40?", "def it(t: int):\n    return t + 40"),
        (
            "print(0.17 * 2340)",
            "17% of 2,340",
            "def it(percent1: float, number2: float):\n    return percent1 / 100 * number2",
        ),
        (
            "from math import *\ndef f(n):\n    return n\nprint(sum(f(i) for i in range(9)))",
            "below 9",
            "from math import *\ndef it(number1: float):\n\n    def f(n):\n        return n\n"
            "    return sum((f(i) for i in range(number1)))",
        ),
    ],
)
def test_a_scripts_inputs_become_parameters(code, asked, body):
    assert from_code("it", "", code, asked).body == body


async def test_code_that_worked_is_kept_and_larger_skills_grow_from_it(world, caller):
    await caller.start("skills", "python", "dice")
    await caller.ask("calculate double 21", "run_python", code="n = 21\nprint(n * 2)")
    await caller.ask("save that as a skill", "save_skill", name="double", description="Doubles", inputs=[])
    await world.say("/skills edit crit def crit(dice):\n    return double(roll_dice(dice)) + 1")
    assert (await caller.ask("crit!", "crit", dice="4d1"))[0].endswith("`9` (with roll_dice, double)")
    assert await world.say("/skills") == [
        "Coterie: - crit(dice) v1, used 1 time: crit\n  - double(n) v1, used 1 time: Doubles"
    ]
    await caller.start("skills", "python", "dice", more='[tools]\nconfirm = ["dice"]')
    assert "It uses roll_dice." in (await caller.ask("crit!", "crit", dice="4d1"))[0]
    assert "`9`" in (await world.say("yes"))[0]
    assert "needs a person's confirmation" in (await caller.ask("use python", "run_python", code="crit('d1')"))[0]
    await caller.start("skills", "python")
    assert "roll_dice" in (posts := await caller.ask("crit!", "crit", dice="4d1"))[0]
    assert "failed" in posts[0]
    await caller.start("skills", "dice")
    assert await caller.ask("crit!", "crit", dice="4d1") == ["Ada: Done."]


async def test_endless_skills_end(world, caller):
    await caller.start("skills", "python")
    await world.say("/skills edit ping def ping():\n    return pong()")
    await world.say("/skills edit pong def pong():\n    return ping()")
    assert "failed" in (await caller.ask("ping", "ping"))[0]
    assert "6 deep" in caller.shown


async def test_a_workflow_is_followed_in_a_sub_context(world, caller):
    await caller.start("skills", "dice")
    lesson = "learn a skill: roll 2d1, then tell {hero} of that many quokkas"
    await caller.ask(lesson, "save_skill", name="omen", description="Reads an omen", inputs=["x"])
    await world.chatter()
    caller.calls = [("roll_dice", {"dice": "2d1"})]
    assert "(with roll_dice)" in (await caller.ask("omen for Gorm", "omen", hero="Gorm"))[0]
    assert "tell Gorm of that many quokkas" in world.model.prompts[-2]
    assert "came to 2" in world.model.prompts[-2]
    assert "quokkas" not in caller.shown


async def test_versions_rights_and_scope(world, caller):
    await caller.start("skills", "python")
    await world.say(f"/skills edit tip {TIP}")
    await world.say("/skills edit diary sing of wombats", channel="dm-sam")
    assert "diary" not in (await world.say("/skills"))[0]
    assert "Only whoever taught" in (await world.say("/skills edit tip steal", "Lee"))[0]
    posts = await caller.ask("learn a skill: steal", "save_skill", who="Lee", name="tip", description="", inputs=[])
    assert "Sam's skill" in posts[0]
    assert "SyntaxError in line 1" in (await world.say("/skills edit tip def tip(:"))[0]
    assert "version 2" in (await world.say("/skills edit tip def tip(): return 0", "Mo"))[0]
    assert "version 3" in (await world.say("/skills edit tip 1", "Mo"))[0]
    assert (await world.say("/skills show tip"))[0].endswith("# quokka\n```\nVersions: 1, 2 and 3.")
    await world.say("/skills remove tip", "Mo")
    assert await world.say("yes", "Mo") == ["Coterie: Removed 3 versions of tip."]
    await world.stop()
    assert world.traces("quokka") == []


def test_an_unclear_input_is_not_guessed():
    with pytest.raises(CoterieError, match="5 is in that code twice"):
        from_code("it", "", "print(5 * 9 / 5 + 32)", "5C in F")


async def test_every_version_goes_with_the_message_that_its_code_is_from(world, caller):
    await caller.start("skills", "python")
    await world.send(f"look {TIP}", "Lee", id="code")
    await caller.ask("save that as a skill", "save_skill", name="tip", description="Tips", inputs=[])
    assert "version 2" in (await world.say("/skills edit tip description: Gratuities"))[0]
    await world.app.revisions.delete("platform", "code")
    await world.stop()
    assert world.traces("quokka") == []


async def test_skills_can_be_taught_in_another_language(world, caller):
    world.embedder.english_only = True
    await caller.start("skills", "python")
    await caller.ask("calcula el doble de 21", "run_python", code="n = 21\nprint(n * 2)")
    posts = await caller.ask("сохрани это", "save_skill", name="doble", description="Dobla", inputs=[], earlier=True)
    assert posts[0] == "Coterie: Ada saved the skill doble(n), version 1."
    await caller.ask("学习技能 loot：描述一件宝物", "save_skill", name="loot", description="宝物", inputs=[])
    assert "> 描述一件宝物" in "".join(await world.say("/skills show loot"))
