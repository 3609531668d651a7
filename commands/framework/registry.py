"""All commands, under the headings that help and the reference page give them."""

from types import ModuleType

from commands.agents import cards, journal
from commands.agents import inner_life as inner
from commands.agents import manage as agents
from commands.channels import cast, steering
from commands.channels import help as general
from commands.channels import settings as channel
from commands.framework.declare import Command
from commands.memory import briefings, documents, forgetting, graph, questions, reflection
from commands.memory import privacy as me
from commands.memory import search as memory
from commands.models import loras, training
from commands.models import pool as models
from commands.tools import grants as tools
from commands.tools import reminders, skills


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
