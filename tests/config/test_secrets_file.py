"""secrets.env, and the secrets that are written in a config."""

import tomllib

import pytest

from config.errors import CoterieError
from config.redaction import without_secrets
from config.secrets import add_secrets, read_secrets

AWKWARD = ["a b", "a#b", "a #b", 'a"b', "a'b", r"a\nb", "a\\", r"a\\b", r"a\"b", "${HOME}", '"a"', 'a"#b', "é", " a "]
CONFIG = """# Mine.
[models.main]
backend = "openai"
model = "m"  # the small one
base_url = "http://127.0.0.1:1/v1"
[agents.ada]
model = "main"
persona = "The key is under the mat."
"""


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ('KEY="abc" # mine', "abc"),
        ("KEY='abc' # it's \"mine\"", "abc"),
        ('KEY="abc" # not "xyz"', "abc"),
        ("export KEY = abc  # mine", "abc"),
        ("KEY=abc#def", "abc#def"),
        ("KEY= # to do", ""),
        (r'KEY="C:\new" # a path', r"C:\new"),
    ],
)
def test_a_comment_is_no_part_of_a_secret(tmp_path, line, value):
    (tmp_path / "secrets.env").write_text(f"# keys\r\n\r\n{line}\r\n", "utf-8-sig")
    assert read_secrets(tmp_path) == {"KEY": value}


@pytest.mark.parametrize("value", AWKWARD)
def test_a_secret_that_was_written_with_no_escapes_reads_the_same(tmp_path, value):
    (tmp_path / "secrets.env").write_text(f'KEY="{value}"\n', "utf-8")
    assert read_secrets(tmp_path) == {"KEY": value}


@pytest.mark.parametrize("value", [*AWKWARD, 'a" #b'])
def test_an_added_secret_reads_back_and_comments_stay(tmp_path, value):
    (tmp_path / "secrets.env").write_text("# mine\nKEY=old\nOTHER=x # kept\n")
    add_secrets(tmp_path, {"KEY": value})
    assert read_secrets(tmp_path) == {"KEY": value, "OTHER": "x"}
    assert (tmp_path / "secrets.env").read_text("utf-8").startswith("# mine\nOTHER=x # kept\n")


@pytest.mark.parametrize("line", ["hunter2", "KEY hunter2", 'KEY="hunter2', "KEY: hunter2", "my-key=hunter2"])
def test_a_bad_line_is_named_and_never_quoted(tmp_path, line):
    (tmp_path / "secrets.env").write_text(f"A=b\n\n{line}\nB=c")
    with pytest.raises(CoterieError, match="line 3: write it as NAME=value") as error:
        read_secrets(tmp_path)
    assert "hunter2" not in str(error.value)


def test_only_the_secrets_of_a_valid_config_change():
    config = CONFIG + '[discord]\ntoken = "hunter2"  # mine\n# token = "hunter1"\n'
    config += "[api]\nkeys.me = { key = 'hunter2-hunter2-hunter2' }\n"
    text, count = without_secrets(config)
    assert count == 3
    assert text.startswith(CONFIG + '[discord]\ntoken = "LEFT-OUT"  # mine\n# token = "LEFT-OUT"\n')
    assert tomllib.loads(text)["api"]["keys"]["me"] == {"key": "LEFT-OUT"}


@pytest.mark.parametrize(
    "typo",
    [
        '[discord]\ntokn = "hunter2"',
        '[discrod]\ntoken = "hunter2"',
        '[discord]\nbot_token = "hunter2"',
        '[discord]\ntoken_env = "hunter2.x"',
        '[matrix]\npassword = ["hunter2"]',
        '[discord\ntoken = "hunter2"',
        '[discord]\ntoken = "hunter2',
        "[discord]\ntoken = hunter2",
        "[discord]\ntoken = “hunter2”",
        '[discord]\ntoken "hunter2"',
        "[discord]\ntoken: hunter2",
        '[discord]\ntoken =\n"hunter2"',
        '[discord\ntoken = """\nhunter2\n"""',
        '[discord]\ntoken = "hunter2"\ntoken = "hunter2"',
        '[api\nkeys.me = { name = "Sam", key = "hunter2" }',
        '[api\nkeys.me.key = "hunter2"',
    ],
)
def test_a_config_with_a_typo_loses_its_secrets_and_nothing_else(typo):
    text, count = without_secrets(f"{CONFIG}{typo}\n")
    assert count
    assert "hunter2" not in text
    assert text.startswith(CONFIG)
