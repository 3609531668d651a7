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


def test_a_new_heading_comes_last(add_file):
    assert list(add_file("Games")) == [*registry.GROUPS, "Games"]


def test_a_name_that_is_taken_is_refused(add_file):
    with pytest.raises(ValueError, match=r"commands\.tools\.coin declares privacy"):
        add_file("Tools", "privacy")
