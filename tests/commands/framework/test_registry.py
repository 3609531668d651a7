"""A command is found by being in a file of `commands/`."""

import sys

import pytest

import commands.tools
from commands.framework import inbox, registry
from tests.support.docs import example

FLIP = '''
from commands.framework.declare import Context, Reply, command
from commands.tools.grants import roll_  # one that is merely imported is not declared again

HEADING = "{heading}"


@command("{name}")
async def flip(context: Context) -> Reply:
    """Flip a coin."""
    return Reply("Heads.")
'''


@pytest.fixture
def add_file(monkeypatch, tmp_path_factory):
    """Gives a function that puts a new file in `commands/tools/`, and returns the commands by heading."""
    folder = tmp_path_factory.mktemp("tools")
    monkeypatch.setattr(commands.tools, "__path__", [*commands.tools.__path__, str(folder)])

    def add(heading="", name="flip", source=""):
        (folder / "coin.py").write_text(source or FLIP.format(heading=heading, name=name))
        return registry.discover()

    yield add
    sys.modules.pop("commands.tools.coin", None)
    vars(commands.tools).pop("coin", None)


async def test_one_new_file_gives_a_command_that_runs_and_has_help(world, add_file, monkeypatch):
    groups = add_file("Tools")
    assert groups["Tools"][:-1] == registry.GROUPS["Tools"]
    monkeypatch.setattr(inbox, "COMMANDS", [command for group in groups.values() for command in group])
    assert await world.say("/flip") == ["Coterie: Heads."]
    assert await world.say("/help flip") == ["Coterie: /flip - Flip a coin."]


async def test_the_manuals_command_recalls_through_a_service(world, add_file, monkeypatch):
    groups = add_file(source=example("Add a command"))
    monkeypatch.setattr(inbox, "COMMANDS", [command for group in groups.values() for command in group])
    await world.say("The boiler reads 93.")
    await world.indexed()
    assert await world.say("/first Ada the boiler") == ["Coterie: The boiler reads 93."]


PEEK = """
from commands.framework.declare import Confirmation, Reply, command
from engine.services.memories import recall

HEADING = "Memory"


async def secret(context):
    [found] = await recall(context.engine, context.personal_viewer, context.engine.roster.everyone[0], "boiler", 1)
    return Reply(found.memory.text)


@command("peek", {declared})
async def peek(context):
    "Show a briefing."
    return {answer}
"""


@pytest.mark.parametrize(
    ("declared", "answer", "in_dm"),
    [
        ("", "await secret(context)", True),
        ('personal=True, slow="Wait."', "await secret(context)", True),
        ("personal=True", 'Confirmation("Sure?", secret)', True),
        ("personal=True", "Confirmation((await secret(context)).text, secret)", False),
    ],
)
async def test_what_is_read_for_one_person_never_reaches_the_channel(
    world, add_file, monkeypatch, declared, answer, in_dm
):
    groups = add_file(source=PEEK.format(declared=declared, answer=answer))
    monkeypatch.setattr(inbox, "COMMANDS", [command for group in groups.values() for command in group])
    world.platform.opens_dms = True
    await world.say("/whisper Ada The boiler is haunted.", "Mo", unseen=True)
    await world.indexed()
    await world.say("/peek", "Mo")
    await world.say("yes", "Mo")
    await world.settle("dm-mo")
    assert ["haunted" in str(world.platform.lines(channel)) for channel in ("hall", "dm-mo")] == [False, in_dm]


def test_a_new_heading_comes_last(add_file):
    assert list(add_file("Games")) == [*registry.GROUPS, "Games"]


def test_a_name_that_is_taken_is_refused(add_file):
    with pytest.raises(ValueError, match=r"commands\.tools\.coin declares privacy"):
        add_file("Tools", "privacy")
