"""Finding the agents that a message calls by name."""

import re
from collections import Counter
from collections.abc import Sequence

from engine.chat.agents import Agent
from engine.chat.people import UNSPACED, fold

_LETTER = rf"[^\W{UNSPACED}]"
_NOT_SPEECH = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|^>[^\n]*|https?://\S+", re.DOTALL | re.MULTILINE)
_GREETING = r"(?:hey|hi|hello|thanks|thank you|good (?:morning|evening|night))\b[ ,]*"
_AND = r"\s*(?:[,、&]|\band\b|,\s*and\b)\s*"
# "@ada:example.org" and "@ada.b" are somebody's account.
AT = rf"(?<!{_LETTER})@"
_END = rf"(?:(?<=[{UNSPACED}])|(?!{_LETTER}|[-.]{_LETTER}|:[\w-]+[.:]\w))"


def spoken(text: str) -> str:
    """Folded, and without the code, quotations and links in which a name calls nobody."""
    return fold(_NOT_SPEECH.sub(" ", text)).strip()


def spellings(agents: Sequence[Agent]) -> dict[str, Agent]:
    """Each agent's name, also without its spaces, and its first word where no other shares it."""
    first_words = Counter(fold(agent.name).split()[0] for agent in agents)
    table = {}
    for agent in agents:
        words = fold(agent.name).split()
        if first_words[words[0]] == 1 and words[0] not in ("the", "a", "mr", "mrs", "ms", "dr", "dr."):
            table[words[0]] = agent
        table |= dict.fromkeys(("".join(words), "_".join(words), "-".join(words)), agent)
    return table | {fold(agent.name): agent for agent in agents}


def _patterns(names: Sequence[str]) -> tuple[str, list[str]]:
    name = f"(?:{'|'.join(map(re.escape, sorted(names, key=len, reverse=True))) or '(?!)'})"
    several = rf"{name}(?:{_AND}{name}){{0,8}}"
    return name, [
        rf"{AT}{name}{_END}",
        rf"\A(?:{_GREETING}|(?:ok|okay|so|and|well)[ ,]+)?{several}\s*(?:[,:、!?]|[.\s]*\Z)",  # Ada, ...
        rf"\A{_GREETING}{several}{_END}(?!['’])",  # hey Ada ...
        rf"[,、] ?{name} ?[?!]+\Z",  # ..., Ada?
    ]


def called(text: str, names: Sequence[str]) -> list[str]:
    """Those of the folded `names` that the text addresses, in its order."""
    speech = spoken(text)
    name, patterns = _patterns(names)
    found = {
        address.start() + match.start(): match[0]
        for pattern in patterns
        for address in re.finditer(pattern, speech)
        for match in re.finditer(rf"(?<!{_LETTER}){name}{_END}", address[0])
    }
    return list(dict.fromkeys(found[position] for position in sorted(found)))


def addressed(text: str, agents: Sequence[Agent]) -> list[Agent]:
    table = spellings(agents)
    return list(dict.fromkeys(table[name] for name in called(text, list(table))))


def without_address(text: str, agent: Agent) -> str:
    """What is asked, apart from who is asked: the name would match every message ever sent to that agent."""
    _, patterns = _patterns([agent.name, *spellings([agent])])
    return re.sub("|".join(patterns), " ", text.strip(), flags=re.IGNORECASE).strip(" ,:")
