"""All commands, under the headings that help and the reference page give them."""

from types import ModuleType

from commands import (
    agents,
    briefings,
    cards,
    cast,
    channel,
    documents,
    forgetting,
    general,
    graph,
    inner,
    journal,
    loras,
    me,
    memory,
    models,
    questions,
    reflection,
    reminders,
    skills,
    steering,
    tools,
    training,
)
from commands.declare import Command


def _declared(*modules: ModuleType) -> tuple[Command, ...]:
    return tuple(value for module in modules for value in vars(module).values() if isinstance(value, Command))


GROUPS = {
    "General": _declared(general),
    "The cast": _declared(cast),
    "Steering": _declared(steering),
    "The channel": _declared(channel, briefings),
    "Memory": _declared(memory, forgetting, me),
    "Documents": _declared(documents),
    "Tools": _declared(tools, skills, reminders),
    "Reflection": _declared(reflection, graph, questions),
    "Inner life": _declared(inner, journal),
    "Characters": _declared(agents, cards),
    "Models": _declared(models, loras, training),
}
COMMANDS = tuple(command for group in GROUPS.values() for command in group)
BY_NAME = {name: command for command in COMMANDS for name in command.names}
"""With their aliases."""
