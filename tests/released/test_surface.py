"""Every subcommand, flag, chat command, setting, route and metric of a release still works."""

import inspect
import json
import re
import tomllib

import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel, SecretStr

from bot.cli.main import coterie
from commands.framework.declare import Reply
from commands.framework.registry import COMMANDS
from config.loader import load_settings
from tests.released.homes import RELEASES, api_client
from tests.released.script import API_KEY
from tests.support.world import CONFIG

PEOPLE = {"member": "Sam", "moderator": "Mo", "operator": "Op"}


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def surface(release):
    return json.loads((release / "surface.json").read_text())


def uses_of(parameter, file):
    """Yield each way to type a subcommand's parameter, with the value that it must arrive as."""
    samples = {"text": ["word"], "integer": [7], "file": [file], "path": [file], "flag": [True]}
    for value in parameter.get("choices") or samples[parameter["kind"]]:
        for flag in parameter.get("flags", [None]):
            typed = [flag] if value is True else [*filter(None, [flag]), str(value)]
            yield (typed * 2, (value, value)) if parameter["many"] else (typed, value)


def test_each_subcommand_takes_its_flags_and_arguments(surface, tmp_path, monkeypatch):
    (file := tmp_path / "file").touch()
    given = {}
    for name, parameters in surface["subcommands"].items():
        monkeypatch.setattr(coterie.get_command(None, name), "callback", lambda **values: given.update(values))
        arguments = [one for one in parameters if "argument" in one]
        uses = [(None, [], None)] + [(one, *use) for one in parameters for use in uses_of(one, file)]
        for parameter, typed, value in uses:
            ahead = arguments[: arguments.index(parameter)] if parameter in arguments else []
            others = [one for one in arguments if one != parameter and (one["required"] or one in ahead)]
            line = ["--home", str(tmp_path), name, *[str(file)] * len(others), *typed]
            given.clear()
            done = CliRunner().invoke(coterie, line)
            assert done.exit_code == 0, (line, done.output)
            assert not parameter or value in given.values(), (line, given)


def test_the_home_help_and_version_flags_work(tmp_path):
    for flag, printed in (("-h", "Commands:"), ("--help", "Commands:"), ("--version", "version")):
        assert printed in CliRunner().invoke(coterie, [flag]).output
    for flags, variables in ((["--home", str(tmp_path)], {}), ([], {"COTERIE_HOME": str(tmp_path)})):
        done = CliRunner().invoke(coterie, [*flags, "backup", "any.zip"], env=variables)
        assert f"{tmp_path / 'coterie.db'} does not exist" in str(done.exception)


def typings_of(options):
    """Yield ways to type a chat command's options, with their values: the required, all, and each choice in turn."""
    samples = {"agent": "Ada", "channels": "#hall", "path": "card.json", "word": "word", "text": "two words"}
    usual = {one["name"]: (one["choices"] or [samples[one["kind"]]])[0] for one in options}
    varied = [{one["name"]: choice} for one in options for choice in one["choices"][1:]]
    required = {one["name"]: usual[one["name"]] for one in options if one["required"]}
    in_order = sorted(options, key=lambda one: not one["marker"])
    for values in (required, usual, *(usual | change for change in varied)):
        typed = " ".join(one["marker"] + values[one["name"]] for one in in_order if one["name"] in values)
        yield typed, values
        if "-" in typed:  # a choice may be typed without its hyphen
            yield typed.replace("-", ""), values


def as_typed(value):
    if isinstance(value, list):
        return " ".join(f"#{place.name}" for place in value)
    return getattr(value, "name", value)


async def test_each_chat_command_reaches_its_handler_with_its_options_for_those_who_could_use_it(
    world, surface, monkeypatch
):
    reached = []
    for command in COMMANDS:

        async def record(context, /, *, _own=command.handler, **values):
            inspect.signature(_own).bind(context, **values)
            reached.append({option: as_typed(value) for option, value in values.items()})
            return Reply()

        monkeypatch.setitem(vars(command), "handler", record)
    world.platform.command_prefix = "!"  # as on Matrix, where both marks work
    for name, declared in surface["chat_commands"].items():
        has_path = any(option["kind"] == "path" for option in declared["options"])
        for number, (typed, values) in enumerate(typings_of(declared["options"])):
            reached.clear()
            if has_path:  # which only the terminal takes
                answer = await world.type(f"/{name} {typed}")
            else:
                # Only a moderator can name channels.
                person = "Mo" if "#hall" in typed else PEOPLE[declared["who"]]
                answer = await world.say(f"{'!/'[number % 2]}{name} {typed}", person, unseen=True)
            assert reached == [values], (name, typed, answer)


def differences(written, loaded, path=""):
    """Yield the keys of a config whose values the loaded settings do not have."""
    if isinstance(written, dict):
        for key, value in written.items():
            own = getattr(loaded, key) if isinstance(loaded, BaseModel) else loaded[key]
            yield from differences(value, own, f"{path}.{key}")
    elif (loaded.get_secret_value() if isinstance(loaded, SecretStr) else loaded) not in (written, [written]):
        yield path


def test_a_config_that_has_every_setting_loads_with_its_values(release, surface, tmp_path):
    (tmp_path / "coterie.toml").write_text(text := (release / "settings.toml").read_text())
    assert list(differences(tomllib.loads(text), load_settings(tmp_path))) == []
    assert [key for key in surface["settings"] if not re.search(rf"(?m)^{key.rpartition('.')[2]} = ", text)] == []


async def test_each_route_answers_and_each_metric_is_exported(world, surface):
    await world.start(f'{CONFIG}[api.keys.sam]\nkey = "{API_KEY}"\n')
    asked = {"model": "ada", "messages": [{"role": "user", "content": "hello"}]}
    expected = {
        "POST /v1/chat/completions": '"content": "Reply 1."',
        "GET /v1/models": '"id": "basil"',
        "GET /v1/models/{name}": '"id": "ada"',
        "GET /health": '"status": "ok"',
        "GET /metrics": "coterie_",
    }
    async with api_client(world) as http:
        for route in surface["routes"]:
            method, path = route.format(name="ada").split()
            response = await http.request(method, path, json=asked if method == "POST" else None)
            assert (response.status, expected[route] in await response.text()) == (200, True), route
        exported = {one.name: one for one in text_string_to_metric_families(await (await http.get("/metrics")).text())}
    for name, metric in surface["metrics"].items():
        labels = {label for sample in exported[name].samples for label in sample.labels}
        assert (exported[name].type, labels >= set(metric["labels"])) == (metric["type"], True), name
