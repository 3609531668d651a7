"""What the scripted model answers, and which files the platform holds, both when a home is made and when it is tested.

The jobs in a released home ask for these, so add to them and change none.
"""

import io
import json
import wave

from tests.support.notes import NoteTaker, fact

API_KEY = "invented-key-0123456789"
SPEECH_URL = "http://127.0.0.1:9/speech"
"""Stands in a home's config for the server that a test starts."""

HEARS = {name: ["hall"] for name in ("tavern", "cellar", "dm-sam", "lobby")}
"""The hall is open to these channels. Every other one is heard only in itself."""

CREW = {"cook": "Ines", "pilot": "Tomas", "diver": "Yara", "mate": "Olek", "purser": "Wen"}
CREW_TALK = " ".join(f"The ferry's {post} is called {name}." for post, name in CREW.items())

NOTES = {
    "My sister Noor": {"facts": ["Sam's sister Noor lives in Porto."]},
    "allergic to walnuts": {"facts": ["Sam is allergic to walnuts."]},
    "The safe's code": {"facts": ["The safe's code is 4417."]},
    "bees swarmed": {"summary": "Lee's bees swarmed from the orchard hive and gave heather honey."},
    "bees settled": {"summary": "Lee's bees settled in the orchard hive and made heather honey."},
    "bees crowded": {"summary": "Lee's bees crowded the orchard hive with heather honey."},
    "chain keeps slipping": {
        "problem": "the bicycle chain keeps slipping", "approach": "tighten the derailleur cable", "outcome": "fixed",
    },
    "Goal: I want to run": {"words": ["shoes", "jogging"]},
    "Goal: I'm saving": {"words": ["wheels", "camping"]},
    "Lanterns are lit": {"summary": "Lanterns are lit at dusk by the porter."},
    "Gates are locked": {"summary": "Gates are locked at midnight by the warden."},
    "kiln fired": {"summary": "Lee's kiln fired blue glaze bowls for the pottery fair."},
    "kiln cracked": {"summary": "Lee's kiln cracked blue glaze bowls before the pottery fair."},
    "kiln cooled": {"summary": "Lee's kiln cooled blue glaze bowls after the pottery fair."},
    "I teach geology": {"facts": ["Lee teaches geology in Bergen."]},
    "tap keeps dripping": {"problem": "the kitchen tap keeps dripping", "approach": "replace the rubber washer"},
    "dripping, help!": {"kind": "problem"},
    "That fixed it": {"kind": "solved"},
    "saving up for a camper van": {"facts": [fact("Lee is saving up for a camper van.", "goal", quote=None)]},
    "no jokes please": {"facts": [fact("Lee wants no jokes.", "style")]},
    "I play the oboe": {"summary": "Lee plays the oboe in the town band."},
    "I keep goats": {"facts": ["Lee keeps goats on the north meadow."]},
    "I collect stamps": {"facts": ["Lee collects stamps from Iceland."]},
    "The ferry's cook": {"facts": [f"The ferry's {post} is called {name}." for post, name in CREW.items()]},
}  # fmt: skip
_GROWTH = {
    "orchard": {"self": "I have come to care about the orchard hive.", "objective": "To learn about heather honey"},
    "pottery": {"self": "I have come to care about the pottery fair.", "objective": ""},
}
_THEMES = {
    "orchard": "Bees, the orchard hive and heather honey.",
    "pottery": "The kiln, blue glaze and the pottery fair.",
}


def play_script(world):
    """Have the world's model answer reflection, training and tool picks from this script. Returns its note taker."""
    taker = NoteTaker(world)
    taker.notes |= NOTES
    take_notes = world.model.fallback

    def answer(request):
        task = request.messages[-1].text
        if request.tools:
            return json.dumps({"name": "speak", "arguments": {"text": ""}}) if "out loud" in task else "none"
        fields = json.loads(request.grammar.schema)["properties"] if request.grammar else {}
        if "questions" in fields:
            statement = task.rpartition("Statement: ")[2]
            return json.dumps({"questions": [f"{lead} {statement}?" for lead in ("Is", "Why", "Really", "How")]})
        if "objective" in fields and (topic := next((word for word in _GROWTH if word in task), None)):
            return json.dumps(_GROWTH[topic]) if "You are Ada" in task else take_notes(request)
        if (
            task.startswith("- ")
            and "summary" in fields
            and (topic := next((word for word in _THEMES if word in task), None))
        ):
            return json.dumps({"summary": _THEMES[topic]})
        return take_notes(request)

    world.model.fallback = answer
    return taker


def waiting_files():
    """Return, by address, the uploads that a home's jobs have yet to fetch."""
    with wave.open(sound := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes(b"\x00\x20\x00\x20\x00\xe0\x00\xe0" * 4000)
    return {"timetable": b"The last tram leaves Alder Square at 23:40.", "voice": sound.getvalue()}
