"""Telling a goal, a step towards one, and a coming event from their wording. In doubt, it is none."""

import re
from datetime import date

from engine.language.terms import listed_terms, terms
from engine.memory.layers.agent_state import State
from engine.reflection.extraction.dating import coming_day, is_past
from engine.reflection.stance import FIRST_PERSON, is_denial
from engine.retrieval.goal_matching import cue_terms

_HARM = re.compile(r"(?i)\b(?:kill\w*|die|dead|suicid\w+|hurt|harm|overdose|starve|end (?:it|my life)|disappear)\b")
_UNDERTAKES = (
    r"(?:become|run|learn|write|finish|start|open|move|travel|visit|quit|give up|lose|save|build|pass"
    r"|study|publish|climb"
    r"|adopt|retire|graduate|improve|master|win|launch|pursue|live|work (?:in|with|as)|get (?:fit|into|better|a job|my)"
    r"|buy an? (?:house|flat|home|car|van|boat)|go back to)"
)
_STRIVES = re.compile(
    r"(?i)\b(?:my (?:\w+ )?(?:goal|dream|aim|ambition|resolution)(?: \w+ \w+)? is"
    r"|i(?:['’]?m| am) (?:really |currently )?(?:(?:training|saving(?: up)?|studying|preparing) (?:for|to)|learning"
    r"|working towards?|writing an?(?= (?:novel|book|thesis|screenplay|memoir)))"
    r"|(?:i(?:['’]?m| am) (?:really )?(?:trying|hoping|planning|determined|aiming|going) to|i(?:['’]ve"
    r"| have) decided to"
    rf"|i (?:really )?(?:(?:want|hope|plan|intend|aim) to|wanna)|i(?:['’]d| would) (?:really )?(?:love|like) to)"
    rf"(?= (?:\w+ly )?{_UNDERTAKES}\b))"
)
_A_SMALL_THING = re.compile(
    r"(?i)\b(?:right now|today|tonight|tomorrow|this (?:morning|afternoon|evening)|for (?:lunch|dinner)|you"
    r"|function|script|command|query|file|folder|window|tab|email|loop|program)\b"
)
_REACHED = re.compile(r"(?i)\b(?:finally (?:ran|got|did|made|won)|finished|completed|passed|achieved|reached|bought)\b")
_GIVEN_UP = re.compile(r"(?i)\b(?:g[ia]v(?:e|en|ing) up|abandoned|decided against)\b")
_NO_MORE = re.compile(r"(?i)\bno longer\b|\bany ?more\b|\bdecided not to\b")
_TO_STOP = re.compile(r"(?i)\b(?:quit|stop|give up)\b")
_UNDER_WAY = re.compile(r"(?i)\b(?:progress|halfway|so far|up to|getting (?:better|closer|there))\b")
_CLAUSE = re.compile(r"(?i)[;:]|,? (?:and|but|so) |, (?=i\b)")
_BEFORE_A_NOUN = re.compile(
    r"(?i)(?:^\W*|\b(?:an?|my|the|our|have|having|got) )(?:(?!(?:i|we|will|to)\b)[\w-]+ ){0,2}$"
)


def states_a_goal(text: str) -> bool:
    """Return True if the text states a lasting, harmless goal of its author's."""
    found = _STRIVES.search(text)
    if not found or _HARM.search(text) or _A_SMALL_THING.search(text):
        return False
    return bool(cue_terms(text[found.end() :])) and not is_denial(text[: found.end()])


def step_towards(goal: str, cues: str, text: str) -> State:
    """Return how the text changes a goal's state, or "" if it does not. Only the goal's own words can end it."""
    own, wanted = cue_terms(text), cue_terms(goal)
    named, denies = own & wanted, is_denial(text)
    if not FIRST_PERSON.search(text) and not is_past(text):
        return ""
    if named and (_NO_MORE.search(text) or (_GIVEN_UP.search(text) and not denies)):
        return "reached" if _TO_STOP.search(goal) else "given up"
    if denies or not (is_past(text) or _UNDER_WAY.search(text)):
        return ""
    # What was finished must be the thing itself: Portuguese homework is not Portuguese.
    done = _REACHED.search(text)
    what = (
        [term for term in terms(re.split(r"[,;]| (?:in|on|and|last) ", text[done.end() :])[0]) if term in own]
        if done
        else []
    )
    if what and what[-1] in wanted and not _UNDER_WAY.search(text):
        return "reached"
    return "advanced" if named or len(own & cue_terms(cues)) >= 2 else ""


def coming_events(text: str, today: date) -> list[tuple[str, date]]:
    """Return the noun and date of each of the speaker's own upcoming events in the text."""
    found = []
    for clause in _CLAUSE.split(text) if not _HARM.search(text) else ():
        events = [
            word[0].lower()
            for word in re.finditer(r"\w+", clause)
            if listed_terms("occasions").intersection(terms(word[0])) and _BEFORE_A_NOUN.search(clause[: word.start()])
        ]
        is_own = FIRST_PERSON.search(text) or not re.search(r"(?i)\b(?:the|your|his|her|their)\b|['’]s", clause)
        if events and is_own and not is_denial(clause) and (day := coming_day(clause, today)):
            found.append((" ".join(events), day))
    return found
