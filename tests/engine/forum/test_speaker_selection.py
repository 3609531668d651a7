"""Who answers, as named situations."""

from dataclasses import replace

import pytest

from engine.chat.agents import Agent
from engine.chat.gateway import Incoming
from engine.chat.messages import Message
from engine.chat.people import Author
from engine.chat.threads import Channel, Place
from engine.forum.speaker_selection import SelectionInput, who_answers

ADA, BASIL, CLEO, DORA = (Agent(n, name, name, "m", "") for n, name in enumerate(["Ada", "Basil", "Cleo", "Dora"], 1))
SAM, LEE = 1, 2
HALL = Place("p", "s", "hall", "hall")
DM = replace(HALL, private=True)


def said(id, person=None, agent=None, reply_to=None):
    return Message(
        id, 1, None, person, agent and agent.id, "Lee" if person == LEE else "Sam", "", 0, id, reply_to, None
    )


BASIL_ANSWERED_SAM = [said(1, SAM), said(2, agent=BASIL, reply_to=1)]
NATURAL, IN_TURN = Channel(mode="natural"), Channel(mode="round-robin")

CASES = {
    "nobody is named": ("hello", {}, []),
    "several in order": ("@cleo then @ADA", {}, [CLEO, ADA]),
    "all": ("@all hello", {}, [ADA, BASIL, CLEO]),
    "all, one first": ("@Cleo first, then @all", {}, [CLEO, ADA, BASIL]),
    "all but the muted": ("@all hello", {"channel": Channel(muted={2})}, [ADA, CLEO]),
    "all without an @": ("All, hello", {}, []),
    "others": ("@others?", {"recent": BASIL_ANSWERED_SAM}, [ADA, CLEO]),
    "any": ("@any soup?", {"fit": {1: 0.1, 2: 0.4, 3: 0.2}}, [BASIL]),
    "a reply": ("why?", {"replied_to": said(9, agent=CLEO), "recent": BASIL_ANSWERED_SAM}, [CLEO]),
    "a name beats a reply": ("@Ada why?", {"replied_to": said(9, agent=CLEO)}, [ADA]),
    "a follow-up": ("why?", {"recent": BASIL_ANSWERED_SAM}, [BASIL]),
    "someone else's follow-up": ("why?", {"recent": BASIL_ANSWERED_SAM, "person_id": LEE}, []),
    "too late for one": ("why?", {"recent": BASIL_ANSWERED_SAM, "time": 1000}, []),
    "never too late in a DM": ("why?", {"recent": BASIL_ANSWERED_SAM, "time": 1e6, "place": DM}, [BASIL]),
    "talk has moved on": ("why?", {"recent": [*BASIL_ANSWERED_SAM, said(3, LEE)]}, []),
    "turning to a person": ("Lee, see that?", {"recent": [said(0, LEE), *BASIL_ANSWERED_SAM]}, []),
    "mentioning a person": ("see that?", {"recent": BASIL_ANSWERED_SAM, "mentions_others": True}, []),
    "a summons": ("@Dora come in", {}, [DORA]),
    "a summons takes an @": ("Dora, come in", {}, []),
    "no summons here": ("@Dora @Ada", {"channel": Channel(summon=False)}, [ADA]),
    "natural and relevant": ("soup", {"channel": NATURAL, "fit": {2: 0.5, 3: 0.4}}, [BASIL]),
    "natural and not": ("soup", {"channel": NATURAL, "fit": {2: 0.1}}, []),
    "natural, silent type": ("x", {"channel": NATURAL, "fit": {1: 0.9}, "cast": [replace(ADA, talkativeness=0)]}, []),
    "natural, chatterbox": ("x", {"channel": NATURAL, "cast": [replace(ADA, talkativeness=1)]}, [ADA]),
    "round-robin starts": ("x", {"channel": IN_TURN}, [ADA]),
    "round-robin goes on": ("x", {"channel": IN_TURN, "recent": BASIL_ANSWERED_SAM}, [CLEO]),
    "round-robin skips": (
        "x",
        {"channel": Channel(mode="round-robin", muted={3}), "recent": BASIL_ANSWERED_SAM},
        [ADA],
    ),
    "a bot by name": ("@Ada @all @Dora", {"author": Author("b", "b", bot=True)}, [ADA]),
}


@pytest.mark.parametrize(("text", "details", "expected"), CASES.values(), ids=CASES)
def test_who_answers(text, details, expected):
    own = {key: value for key, value in details.items() if key in Incoming.__annotations__}
    incoming = replace(Incoming(HALL, Author("sam", "Sam"), "id", text, 10), **own)
    setting = SelectionInput(incoming, Channel(), [ADA, BASIL, CLEO], [ADA, BASIL, CLEO, DORA], SAM)
    setting = replace(setting, **{key: value for key, value in details.items() if key not in own})
    assert [agent.name for agent in who_answers(setting).agents] == [agent.name for agent in expected]
