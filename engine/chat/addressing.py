"""Finds the agents that a message addresses by name."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

from config.fields import RESERVED_NAMES
from engine.chat.agents import Agent
from engine.chat.people import fold
from engine.language.en.vocatives import AND, GREETING, OPENER, TITLES
from engine.language.scripts import UNSPACED

GROUPS = ("all", "others", "any")

_LETTER = rf"[^\W{UNSPACED}]"
_NOT_SPEECH = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|^>[^\n]*|https?://\S+", re.DOTALL | re.MULTILINE)
_AND = rf"\s*+(?:,\s*+{AND}\b|[,、&]|\b{AND}\b)\s*+"
_SENTENCE = r"(?:\A|(?<=[.!?。] )|(?<=\n))[*_]{0,2}[¿¡]?"
# "@ada:example.org" and "@ada.b" are somebody's account.
AT = rf"(?<!{_LETTER})@"
_END = rf"(?:(?<=[{UNSPACED}])|(?!{_LETTER}|[-.]{_LETTER}|:[\w-]+[.:]\w))"


def spoken(text: str) -> str:
    """Return the folded text without code, quotations and links, where a name addresses nobody."""
    return fold(_NOT_SPEECH.sub(" ", text)).strip()


def spellings(agents: Sequence[Agent], *, short: bool = True) -> dict[str, Agent]:
    """Map each accepted spelling of a name to its agent.

    The spellings are the name, the name with its spaces removed or replaced, and, with `short`, its first word if that
    is unique. The short form is only for use after an @: otherwise "No, ..." would address No Face.
    """
    first_words = Counter(fold(agent.name).split()[0] for agent in agents)
    table = {}
    for agent in agents:
        words = fold(agent.name).split()
        if short and first_words[words[0]] == 1 and words[0] not in (*TITLES, *RESERVED_NAMES):
            table[words[0]] = agent
        table |= dict.fromkeys(("".join(words), "_".join(words), "-".join(words)), agent)
    return table | {fold(agent.name): agent for agent in agents}


def _one_of(names: Sequence[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, sorted(set(names), key=len, reverse=True))) or '(?!)'})"


def _patterns(names: Sequence[str], at_names: Sequence[str] = ()) -> tuple[str, list[str]]:
    """Return a pattern that matches any of the names, and the patterns for the ways to address someone."""
    name, any_name = _one_of(names), _one_of([*names, *at_names])
    several = rf"{name}(?:{_AND}{name}){{0,8}}"
    return any_name, [
        rf"{AT}{any_name}{_END}",
        rf"{_SENTENCE}(?:{GREETING}|{OPENER})?{several}[*_]{{0,2}} ?[,、!?]",  # Ada, ...
        rf"\A[*_]{{0,2}}{several}[*_]{{0,2}} ?(?::|[.\s]*+\Z)",  # Ada: ...
        rf"\A{GREETING}{several}{_END}(?!['’])",  # hey Ada ...
        rf"[,、] ?{name} ?(?:\?|!++\Z)",  # ..., Ada?
    ]


def called(text: str, names: Sequence[str], at_names: Sequence[str] = ()) -> list[str]:
    """Return the folded `names` that the text addresses, in order. `at_names` count only after an @."""
    speech = spoken(text)
    if not any(name in speech for name in (*names, *at_names)):
        return []
    name, patterns = _patterns(names, at_names)
    found = {
        address.start() + match.start(): match[0]
        for pattern in patterns
        for address in re.finditer(pattern, speech)
        for match in re.finditer(rf"(?<!{_LETTER}){name}{_END}", address[0])
    }
    return list(dict.fromkeys(found[position] for position in sorted(found)))


def addressed(text: str, agents: Sequence[Agent]) -> list[Agent]:
    """Return the agents that the text addresses, in order."""
    table = spellings(agents)
    return list(dict.fromkeys(table[name] for name in called(text, list(spellings(agents, short=False)), list(table))))


def at_words(text: str) -> list[str]:
    """Return the first 20 words that follow an @, folded."""
    return re.findall(rf"{AT}(\w{{1,40}}){_END}", spoken(text))[:20]


def misspelt(text: str, agents: Sequence[Agent], people: Sequence[str]) -> tuple[str, Agent] | None:
    """Return an @word that is nobody's name but is close to an agent's, with that agent, or None."""
    table = spellings(agents)
    for word in at_words(text):
        if word not in (*table, *RESERVED_NAMES) and not any(word in name.split() for name in people):
            for match in get_close_matches(word, table, n=1, cutoff=0.75):
                return word, table[match]
    return None


def without_address(text: str, agent: Agent) -> str:
    """Remove the words that address the agent. In a search, its name would match every message sent to it."""
    _, patterns = _patterns([agent.name, *spellings([agent], short=False)], [*spellings([agent]), *GROUPS])
    return re.sub("|".join(patterns), " ", text.strip(), flags=re.IGNORECASE).strip(" ,:")


def without_mentions(text: str, agents: Sequence[Agent]) -> str:
    """Remove the @mentions of these agents and of groups such as @all."""
    names = [*spellings(agents), *(agent.name for agent in agents), *GROUPS]
    return re.sub(rf"{AT}{_one_of(names)}{_END}[\s,:]*(?:{AND} (?=@))?", "", text, flags=re.IGNORECASE).strip()


def in_character(text: str) -> str:
    """Remove ((asides)) and lines that start with //. Return "" if only punctuation and mentions remain."""
    plain = re.sub(r"(?m)^[ \t]*+//.*\n?", "", text)
    kept, position, start, depth = "", 0, 0, 0
    for bracket in re.finditer(r"[()]", plain):
        if depth:
            depth += 1 if bracket[0] == "(" else -1
            position = position if depth else bracket.end()
        elif plain.startswith("((", bracket.start()):
            kept, start, depth = kept + plain[position : bracket.start()], bracket.start(), 1
    if not depth:
        kept += plain[position:]
    elif plain[start - 1 : start] in (":", ";"):  # a sad face; any other aside that is left open runs to the end
        kept += plain[start:]
    return kept.strip() if kept == text or re.search(r"\w", re.sub(r"@\w+", "", kept)) else ""
