"""The macros of character cards, such as {{char}} and {{user}}."""

import random
import re
from datetime import datetime

from engine.chat.agents import Agent

_OLD_FORMS = re.compile(r"<(bot|char|user)>", re.IGNORECASE)
# One level of nesting, as in {{random:{{user}},friend}}.
_MACRO = re.compile(r"\{\{ ?(//|\w{1,20}+)[: ]{0,2}+((?:[^{}]|\{\{\w{1,20}+\}\}){0,2000}+)\}\}")


def fill_macros(text: str, agent: Agent, user: str, now: datetime, seed: object = None) -> str:
    """Return the text with its macros expanded.

    With a `seed`, random choices stay the same from turn to turn, and so does the cached prompt. A substituted value is
    never expanded again, so a person's name cannot act as a macro.
    """
    rng = random.Random(None if seed is None else str(seed))
    char = (agent.card and agent.card.nickname) or agent.name
    fixed = {"char": char, "bot": char, "user": user, "newline": "\n"}
    fixed |= {"time": f"{now:%H:%M}", "date": f"{now.day} {now:%B %Y}", "weekday": f"{now:%A}"}

    def value(macro: re.Match[str]) -> str:
        name, argument = macro[1].lower(), macro[2]
        match name:
            case "//" | "comment" | "hidden_key" | "original" | "trim" | "noop":
                return ""
            case "random" | "pick":
                options = argument.split("::") if "::" in argument else re.split(r"(?<!\\),", argument)
                return _MACRO.sub(value, rng.choice(options).replace("\\,", ",").strip())
            case "reverse":
                return argument[::-1]
            case "roll" if dice := re.fullmatch(r"(?i)(?:(\d{1,2})?d)?([1-9]\d{0,5})([+-]\d{1,6})?", argument.strip()):
                return str(sum(rng.randint(1, int(dice[2])) for _ in range(int(dice[1] or 1))) + int(dice[3] or 0))
        return fixed.get(name, macro[0])

    return _MACRO.sub(value, _OLD_FORMS.sub(r"{{\1}}", text))
