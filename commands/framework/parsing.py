"""From a typed line to a command and its options."""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from commands.framework.declare import Command, Context, Option
from config.errors import CoterieError, listed, nearest, suggestion
from config.text import storable
from engine.chat.addressing import spellings
from engine.chat.agents import Agent
from engine.chat.people import fold
from engine.chat.threads import Place

_WORD = re.compile(r"""\s*(?:#?["“]([^"”]*)["”]|'([^']*)'(?!\S)|(\S+))\s*""")
_TYPO_SIMILARITY = 0.7


class UnknownCommand(CoterieError):
    """A line that looks like a command, but names none."""

    def __init__(self, message: str, *, close: bool) -> None:
        super().__init__(message)
        self.close = close
        """It looks like a slip for one of ours, rather than some other bot's."""


def command_text(text: str, prefix: str) -> str | None:
    """Return what follows the prefix if the line is a command, or else None. A path such as /usr/bin is none."""
    mark = rf"[/{re.escape(prefix)}]"
    # A mistyped secret must not become something said to everyone.
    if slip := re.match(rf"(?is)\s*(@\S+[ ,:]+)?{mark}whisper\b[:,]?(.*)", text):
        return f"whisper {slip[1] or ''} {slip[2]}".strip()
    found = re.match(rf"\s*{mark}(?=[A-Za-z][\w-]*(?:\s|\Z))", text)
    return text[found.end() :].strip() if found else None


def take_word(text: str) -> tuple[str, str]:
    """Return the first word, which may be a quoted phrase, and the rest of the text."""
    found = _WORD.match(text)
    return (found[1] or found[2] or found[3] or "", text[found.end() :]) if found else ("", "")


def find_command(context: Context, text: str) -> tuple[Command, str]:
    """Return the command that the text names, and the text after its name. Raises `UnknownCommand`."""
    first, rest = take_word(text)
    second, remainder = take_word(rest)
    first, second, prefix = first.lower()[:40], second.lower()[:40], context.prefix
    by_name = {name: command for command in context.commands for name in command.names}
    for name, arguments in ((f"{first} {second}", remainder), (first, rest)):
        if name in by_name:
            return by_name[name], arguments
    usable = [name for name, command in by_name.items() if command.open_to(context.rights)]
    if group := [name.split()[1] for name in usable if name.startswith(f"{first} ")]:
        raise UnknownCommand(f"{prefix}{first} needs another word. {suggestion(second, group)}", close=True)
    match = nearest(first, {name.split()[0] for name in usable})
    hint = f"Did you mean {prefix}{match}?" if match else f"{prefix}help lists them."
    close = bool(match) and SequenceMatcher(None, first, match or "").ratio() >= _TYPO_SIMILARITY
    raise UnknownCommand(f"There is no command {prefix}{first}. {hint}", close=close)


def parse_options(context: Context, command: Command, text: str) -> dict[str, Any]:
    """Return the values of a typed command's options by name. Raises `CoterieError` if they do not fit."""
    usage = f"Usage: {command.usage(context.prefix)}"
    values: dict[str, Any] = {}
    marked = [option for option in command.options if option.marker]
    while first := next((one for one in marked if text.lstrip().lower().startswith(one.marker)), None):  # in any order
        marked.remove(first)
        values[first.name], text = _take(context, first, text.strip()[len(first.marker) :].strip())
    for option in command.options:
        if option.marker or (option.kind == "path" and not context.gateway.on_host):
            continue
        if text.strip():
            values[option.name], text = _take(context, option, text.strip())
        elif option.required:
            raise CoterieError(f"{option.name.upper()} is missing. {usage}")
    if text.strip():
        raise CoterieError(f"That is more than this command takes. {usage}")
    return values


def check_options(context: Context, command: Command, given: Mapping[str, str]) -> dict[str, Any]:
    """Return the values of options that a platform has parsed. They are checked, as a client can send anything."""
    values = {}
    for option in command.options:
        if text := storable(given.get(option.name, "")).strip():
            values[option.name], rest = _take(context, option, text)
            if rest.strip():
                raise CoterieError(f'{option.name.upper()} cannot use "{rest.strip()[:40]}".')
        elif option.required:
            raise CoterieError(f"{option.name.upper()} is missing.")
    return values


def _take(context: Context, option: Option, text: str) -> tuple[Any, str]:
    if option.kind == "agent":
        return take_agent(text, context.engine.roster.available(context.thread.place))
    if option.kind == "channels":
        places = []
        while re.match(r"#\S|![\w-]{16}", text):
            name, text = take_word(re.sub(r"\A(\S+?),(?=#)", r"\1 ", text))
            text = re.sub(r"\A(?:and|&) (?=#)", "", text)
            places.append(_channel(name, context.rights.moderated))
        return list(dict.fromkeys(places)), text
    value, rest = (text, "") if option.kind == "text" else take_word(text)
    if len(value) > option.max_length:
        raise CoterieError(f"{option.name.upper()} can have at most {option.max_length:,} characters.")
    if not option.choices:
        return value, rest
    for choice in option.choices:
        if _letters(choice) == _letters(value):
            return choice, rest
    match = nearest(value, option.choices)
    raise CoterieError(
        f"{option.name.upper()} must be {listed(option.choices)}." + (f" Did you mean {match}?" * bool(match))
    )


def take_agent(text: str, agents: Sequence[Agent]) -> tuple[Agent, str]:
    """Return the agent that the longest run of opening words names, and the rest of the text."""
    table = spellings(agents)
    word, rest = take_word(text)
    ends = [match.end() for match in re.finditer(r"\S+", text[:100])]
    for name, remainder in [*((text[:end], text[end:]) for end in reversed(ends)), (word, rest)]:
        if agent := table.get(fold(" ".join(name.split())).lstrip("@").rstrip(",:")):
            return agent, remainder
    word = word.lstrip("@")[:40]
    raise CoterieError(f"No agent is called {word}. {suggestion(word, [agent.name for agent in agents])}")


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", fold(name))


def _channel(name: str, places: Sequence[Place]) -> Place:
    """Looked up only among those that the person moderates, so that a miss reveals no other."""
    matches = [place for place in places if place.platform_id.split()[0] in (name, name[1:])] or [
        place for place in places if _letters(place.name) == _letters(name)
    ]
    if len(matches) > 1:
        raise CoterieError(f"Several channels have that name. Use {listed([place.platform_id for place in matches])}.")
    if not matches:
        names = ["#" + "-".join(place.name.lstrip("#").split()) for place in places]
        raise CoterieError(f"You moderate no channel called {name[:60]}. {suggestion(name, names)}")
    return matches[0]
