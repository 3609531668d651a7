"""The same scenarios on Discord, Matrix and encrypted Matrix. Names such as C1 are those of known failures."""

import json
import random
import re
import threading
import time

import pytest

from benchmarks.synapse import wait_for
from tests.support.cards import CARD
from tests.support.command_line import query
from tests.support.documents import pdf
from tests.support.marks import extended
from tests.support.model_server import whole


@pytest.fixture(params=["discord_stage", extended("matrix_stage"), "encrypted_stage"])
def stage(request, model_server):
    stage = request.getfixturevalue(request.param)
    stage.configure(model_server.config("[limits]\nrequests_per_minute = 0\nrequests_per_hour = 0"))
    if "rate_limit" in request.node.name:
        stage.allow_rate_limits()
    stage.bot.start()
    return stage


def test_talk_replies_threads_files_and_commands(stage, model_server):
    hall = stage.channel("hall")
    asked = threading.Event()
    model_server.pages["/api/ps"] = lambda body: asked.set()
    stage.type("Lee", hall)
    assert asked.wait(30), "a typing notice gets the model ready"
    alert = stage.tell("Lee", hall, "The boiler reads 93 degrees.")
    stage.tell("Sam", hall, "@Basil hello")
    stage.tell("Lee", hall, "and you?", reply_to=next(iter(stage.lines(hall))))
    assert stage.texts(hall) == ["Basil: Noted."] * 2

    take_back = stage.react("Lee", hall, next(iter(stage.lines(hall))), "👍🏽")
    wait_for(lambda: query(stage.bot.home, "SELECT mark, value FROM feedback") == [(":👍", 1)])
    take_back()
    wait_for(lambda: not query(stage.bot.home, "SELECT 1 FROM feedback"))

    thread = stage.thread(hall, alert)
    stage.tell("Sam", thread, "Ada, what broke?")
    assert "Lee: The boiler reads 93 degrees." in model_server.prompts[-1]
    assert "and you?" not in model_server.prompts[-1]
    assert (stage.texts(thread), len(stage.texts(hall))) == (["Ada: Noted."], 2)

    stage.tell(
        "Sam", hall, "Ada, when is the gate shut?", file=("rules.pdf", pdf(["Hello.", "The gate shuts at dusk."]))
    )
    assert "[rules.pdf, page 2]\n  The gate shuts at dusk." in model_server.prompts[-1]
    assert {"Read rules.pdf: 2 pages.", "Ada: Noted.\nSource: rules.pdf, page 2"} <= {*stage.texts(hall)}
    stage.tell("Sam", hall, "/agent import", file=("card.json", json.dumps(CARD).encode()))
    wait_for(lambda: "Old Marta: Step aboard, Sam." in stage.texts(hall))

    assert "Only a moderator" in stage.command("Lee", hall, "say", agent="Ada", text="I quit")
    stage.command("Sam", hall, "say", agent="Ada", text="Helo")
    stage.command("Sam", hall, "edit", agent="Ada", text="Hello")
    assert ("Ada: Hello" in stage.texts(hall), "Ada: Helo" in stage.texts(hall)) == (True, False)
    stage.command("Sam", hall, "undo")
    assert "Ada: Hello" not in stage.texts(hall)


def test_secrets_edits_and_deletions(stage, model_server):
    hall, staff, dm = stage.channel("hall"), stage.channel("staff", staff=True), stage.dm("Sam")
    party = stage.tell("Lee", hall, "The party is at the boathouse.")
    stage.tell("Sam", staff, "The party budget is 4417.")
    stage.tell("Sam", dm, "The party is really for Smarch.")
    assert stage.texts(dm) == ["Ada: Noted."]

    def known(channel):
        stage.tell("Sam", channel, "Ada, tell me about the party.")
        return [word for word in ("boathouse", "lighthouse", "4417", "Smarch") if word in model_server.prompts[-1]]

    assert known(hall) == ["boathouse"]
    assert known(staff) == ["boathouse", "4417"]
    assert known(dm) == ["boathouse", "4417", "Smarch"]
    stage.edit("Lee", hall, party, "The party is at the lighthouse.")
    assert known(hall) == ["lighthouse"]
    assert known(staff) == ["lighthouse", "4417"]
    why = stage.command("Sam", staff, "why")
    assert re.search(r"Lee: The party is at the lighthouse. https://(discord.com/channels|matrix.to/#)/", why)
    assert "will remember" in stage.command("Lee", hall, "remember", text="Bring a torch.")
    stage.delete("Lee", hall, party)
    assert known(hall) == []
    stage.delete("Sam", hall, list(stage.lines(hall))[-1])
    stage.tell("Lee", hall, "hm")
    assert stage.stored()[-2:] == ["Ada, tell me about the party.", "hm"]


def test_long_code_is_split_whole_and_pings_nobody(stage, model_server):
    code = [f"print('line {number} of a program that goes on and on and on')" for number in range(300)]
    model_server.answer = lambda body: whole("\n".join(["@everyone @room lunch", "```python", *code, "```"]))
    hall = stage.channel("hall")
    stage.tell("Sam", hall, "Ada, go")
    parts = stage.texts(hall)
    assert len(parts) > 1
    assert all(part.count("```python\n") == 1 and part.endswith("\n```") for part in parts)
    assert [line for part in parts for line in part.split("\n") if line.startswith("print")] == code
    assert not re.search("@(everyone|room)", parts[0])


def test_catching_up_stores_what_was_missed_and_repeats_nothing(stage, model_server):
    hall, dm = stage.channel("hall"), stage.dm("Sam")
    changed, removed = stage.tell("Lee", hall, "before"), stage.tell("Lee", hall, "regretted")
    stage.tell("Sam", hall, "/say Basil once")
    stage.tell("Sam", dm, "hello")
    wait_for(lambda: stage.texts(hall))
    stage.bot.kill()
    stage.edit("Lee", hall, changed, "after")
    stage.delete("Lee", hall, removed)
    stage.say("Sam", hall, "Ada, are you back?")
    for number in range(110):
        stage.say("Lee", hall, f"filler {number}")
    last = [stage.say("Sam", dm, text) for text in ("one", "two", "three")][-1]
    for _ in range(2):
        stage.bot.start()
        stage.bot.caught_up(last)
        assert (stage.texts(hall), stage.texts(dm)) == (["Basil: once", "Ada: Noted."], ["Ada: Noted."] * 2)
        stage.bot.kill()
    stored = stage.stored()
    assert [text in stored for text in ("after", "before", "regretted")] == [True, False, False]
    assert [text for text in stored if "filler" in text] == [f"filler {number}" for number in range(110)]

    # An old mention is stored and left alone, and only the last message of an old DM is answered.
    stage.say("Sam", hall, "Ada, long ago")
    last = [stage.say("Sam", dm, text) for text in ("@Ada four", "@Basil five")][-1]
    config = stage.bot.home / "coterie.toml"
    config.write_text(config.read_text().replace("[forum]", "[forum]\ncatch_up_seconds = 0"))
    stage.bot.start()
    stage.bot.caught_up(last)
    assert "Ada, long ago" in stage.stored()
    assert (len(stage.texts(hall)), stage.texts(dm)[2:]) == (2, ["Basil: Noted."])


def test_kills_at_random_moments_lose_no_message_and_double_no_reply(stage, model_server):
    """200 messages: a hundred from people, and an answer to each."""
    chance, hall = random.Random(4), stage.channel("hall")
    model_server.answer = lambda body: whole("Answer " + body["messages"][-1]["content"].rpartition(" ")[2])
    kills = set(chance.sample(range(100), 6))
    for number in range(100):
        stage.say("Sam" if number % 2 else "Lee", hall, f"Ada, question {number}")
        if number in kills:
            time.sleep(chance.uniform(0, 0.15))
            stage.bot.kill()
            stage.bot.start()
        # Only until it is in the record: its delivery is still under way when the next kill may come.
        wait_for(lambda: query(stage.bot.home, "SELECT 1 FROM messages WHERE text = ?", f"Answer {number}"))  # noqa: B023
    stage.tell("Lee", hall, "Sam, done.")
    assert stage.texts(hall) == [f"Ada: Answer {number}" for number in range(100)]
    assert stage.stored()[:-1] == [text for n in range(100) for text in (f"Ada, question {n}", f"Answer {n}")]


def test_catchup_reads_the_past_once_through_a_kill_and_a_rate_limit(stage, model_server):
    hall, other = stage.channel("hall"), stage.channel("staff", staff=True)
    stage.command("Lee", hall, "me", action="optout")
    stage.bot.kill()
    starter = stage.say("Sam", hall, "The spare key is in the boathouse.")
    stage.edit("Sam", hall, starter, "The spare key is in the lighthouse.")
    stage.say("Sam", stage.thread(hall, starter, archived=True), "The lighthouse door sticks.")
    stage.delete("Sam", hall, stage.say("Sam", hall, "regretted"))
    for who, text in (("Lee", "Leave me out."), ("Sam", "Ada, are you there?"), ("Sam", "/say Ada stale")):
        stage.say(who, hall, text)
    stage.say("Sam", other, "The budget is 4417.")
    for number in range(205):
        stage.say("Sam", hall, f"filler {number}")
    stage.forget_the_downtime()
    stage.bot.start()
    stage.tell("Sam", hall, "met live")
    assert "Only a moderator" in stage.command("Lee", hall, "catchup")

    pages, held = [], threading.Event()

    def on_page():
        pages.append(time.monotonic())
        if len(pages) == 3:
            held.set()
            stage.bot.kill()
        return len(pages) == 1

    stage.limit_older_pages(on_page)
    assert "Everyone here will be told" in stage.confirm("Sam", hall, "catchup", period="2 years")
    assert held.wait(60)
    stage.bot.process.join()
    assert pages[1] - pages[0] >= 0.5
    assert 0 < len(stage.stored()) < 205
    stage.bot.start()
    [outcome] = wait_for(lambda: [text for text in stage.texts(hall) if text.startswith("Imported")])
    assert outcome.startswith("Imported 208 messages; 1 already stored; 1 left out as")
    assert sum("Sam has asked the agents to read" in text for text in stage.texts(hall)) == 1
    assert sorted(text for text in stage.stored() if "filler" not in text) == [
        "Ada, are you there?", "The lighthouse door sticks.", "The spare key is in the lighthouse.", "met live",
    ]  # fmt: skip
    assert not model_server.prompts
    stage.tell("Sam", hall, "Ada, where is the spare key?")
    assert "in the lighthouse" in model_server.prompts[-1]
    stage.confirm("Sam", hall, "imports", what="undo", number="1")
    wait_for(lambda: "filler 7" not in stage.stored())


def test_an_agent_offers_to_catch_up_once_where_there_is_a_past(stage):
    hall = stage.channel_with_past([f"old news {number}" for number in range(6)])
    for _ in range(2):
        stage.command("Sam", hall, "dismiss", agent="Basil")
        stage.command("Sam", hall, "invite", agent="Basil")
    offers = [text for text in stage.texts(hall) if "a moderator can send" in text]
    assert (len(offers), stage.stored()) == (0 if getattr(stage, "encrypted", False) else 1, [])
    stage.confirm("Sam", hall, "catchup")
    [outcome] = wait_for(lambda: [text for text in stage.texts(hall) if text.startswith("Imported")])
    assert "6 could not be decrypted" in outcome if not offers else outcome.startswith("Imported 6 messages")


def test_a_story_is_played_with_a_persona_lore_and_reactions_and_a_lesson_follows(stage, model_server):
    hall, replies = stage.channel("hall"), iter(["First.", "Second.", "And more."])
    stage.command("Sam", hall, "channel", setting="role-play", value="on")
    stage.command("Lee", hall, "persona", character="Thorn: a scarred ranger")
    stage.command("Sam", hall, "narrate", text="Snow falls.")
    stage.command("Sam", hall, "note", text="Keep it eerie.")
    stage.command("Sam", hall, "style", text="past tense")
    stage.tell("Sam", hall, f"{'/' if hasattr(stage, 'discord') else '!'}lore add bridge: A troll keeps it.")
    model_server.answer = lambda body: whole(next(replies))
    stage.tell("Lee", hall, "Ada, to the bridge!")
    shown = "Thorn: a scarred ranger", "Narrator: Snow falls.", "Keep it eerie.", "past tense", "A troll", "Thorn: Ada,"
    assert [text for text in shown if text not in model_server.prompts[-1]] == []
    for emoji, ending in (("🔄", ["Second."]), ("◀️", ["First."]), ("⏩", ["First.", " And more."])):
        line = wait_for(lambda: [id for id, text in stage.lines(hall).items() if text.endswith(stage.stored()[-1])])
        stage.react("Lee", hall, line[-1], emoji)
        wait_for(lambda: stage.stored()[2:] == ending)  # noqa: B023
    assert "since you last wrote here" in str([stage.command("Sam", hall, "recap"), stage.texts(hall)])

    stage.tell("Sam", hall, "The old mill on the river was built in 1742.")
    model_server.answer = lambda body: whole('{"answer": "1742", "question": "When was the old mill built?"}')
    stage.command("Lee", hall, "quiz", source="talk")
    wait_for(lambda: "When was the old mill built?" in str(stage.texts(hall)))
    stage.say("Lee", hall, "1742")
    wait_for(lambda: "✅ 1742" in str(stage.texts(hall)))
