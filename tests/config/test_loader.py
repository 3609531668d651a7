import codecs

import pytest

from config.errors import CoterieError
from config.loader import load_settings
from config.shipped import starter_config

GOOD = """
[models.main]
backend = "openai"
model = "some-model"
base_url = "http://127.0.0.1:11434/v1"

[agents.ada]
model = "main"
persona = "You are Ada. Crème brûlée, 7 €."
"""
MATRIX = '[matrix]\nhomeserver = "http://127.0.0.1"\nuser_id = "@c:x"\nallowed_users = ["@a:x"]\n'


def load(home, content):
    (home / "coterie.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_settings(home)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_every_way_that_notepad_saves(tmp_path, encoding):
    data = (codecs.BOM_UTF16_BE if encoding == "utf-16-be" else b"") + GOOD.replace("\n", "\r\n").encode(encoding)
    assert load(tmp_path, data).agents["ada"].persona == "You are Ada. Crème brûlée, 7 €."


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (GOOD.replace("persona", "presona"), "agents.ada.presona: no such setting. Did you mean persona?"),
        (GOOD.replace("[agents.", "[agent."), "agent: no such setting. Did you mean agents?"),
        (GOOD.replace('= "main"', '= "mian"'), 'agents.ada.model: "mian" is not defined. Did you mean main?'),
        (GOOD.replace('"openai"', '"llamacpp"'), 'Did you mean "llama.cpp"?'),
        (GOOD.replace("http://", ""), "models.main.base_url: must be a web address"),
        (GOOD.replace("base_url", "#"), "models.main.base_url: missing"),
        (GOOD.replace("[models.main]", "[models]"), "as in [models.NAME]"),
        (GOOD + '[memory]\nrecall_limit = "3"', "memory.recall_limit: must be a whole number, without quotes"),
        (GOOD + "[memory]\nrecall_limit = -1", "memory.recall_limit: must be greater than or equal to 0"),
        (GOOD + 'timezone = "UTC"', "agents.ada.timezone: this belongs at the top"),
        ('timezone = "Paris"' + GOOD, '"Europe/Paris"'),
        (GOOD + '[agents.two]\nname = "ADA"\nmodel = "main"\npersona = "x"', "agents.two.name: agents.ada is called"),
        (GOOD.replace("agents.ada", "agents.all"), "@all has a meaning of its own"),
        (GOOD.replace('"some-model"', "“some-model”"), "straight quotes"),
        (GOOD.replace("some-model", r"C:\Users\m.gguf"), "single quotes"),
        (GOOD + MATRIX, "matrix.password: missing"),
        (GOOD + MATRIX.replace("@a:x", "sam"), 'matrix.allowed_users: "sam" is not a Matrix id'),
        (GOOD.replace("base_url", "extra_body = { day = 2026-03-04 }\nbase_url"), "extra_body.day: JSON has no dates"),
        (GOOD.replace("persona =", "persona\u00a0="), "no-break space"),
        ("", "Add a [models.NAME] table"),
        (GOOD.encode() + b"# caf\xe9", "line 10: this is not valid UTF-8"),
    ],
)
def test_a_wrong_setting_names_the_file_the_key_and_the_fix(tmp_path, config, expected):
    with pytest.raises(CoterieError) as error:
        load(tmp_path, config)
    assert str(tmp_path / "coterie.toml") in str(error.value)
    assert expected in str(error.value)


@pytest.mark.parametrize(
    "line", ["password = hunter-2", 'password = ["hunter-2"]', 'pasword = "hunter-2"', 'password_env = "hunter-2"']
)
def test_a_secret_is_never_echoed(tmp_path, line):
    with pytest.raises(CoterieError) as error:
        load(tmp_path, GOOD + MATRIX + line)
    assert "hunter" not in str(error.value)


def test_the_starter_config_has_three_agents_on_the_default_model_with_reasoning_off(tmp_path):
    settings = load(tmp_path, starter_config())
    assert list(settings.agents) == ["ada", "basil", "cleo"]
    assert (settings.models["main"].model, settings.models["main"].reasoning) == ("HuggingFaceTB/SmolLM3-3B", False)
