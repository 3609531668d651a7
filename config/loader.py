"""Reading coterie.toml, and saying exactly what is wrong with it."""

import re
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from config.errors import CoterieError, listed, nearest, suggestion
from config.fields import Table, check_agent_name
from config.models import EmbedderSettings
from config.paths import CONFIG_NAME
from config.schema import Settings, agent_name
from config.text import HOME_CHARSET, decode
from config.tools import external_tool_faults

_TYPE_FIXES = {
    "string_type": "must be text in quotes",
    "int_type": "must be a whole number, without quotes",
    "float_type": "must be a number, without quotes",
    "bool_type": "must be true or false, without quotes",
    "list_type": 'must be a list, as in ["one", "two"]',
    "dict_type": "must be a table",
    "model_type": "must be a table: put its name in [brackets], with its settings on the lines below",
    "string_too_short": "must not be empty",
    "too_short": "needs at least one entry",
    "string_pattern_mismatch": "must be the name of an environment variable, not the secret itself",
}


def load_settings(home: Path) -> Settings:
    """Read and validate the home's coterie.toml. Raise `CoterieError` if it is missing or wrong."""
    path = home / CONFIG_NAME
    try:
        text = decode(path.read_bytes(), str(path), HOME_CHARSET)
    except FileNotFoundError:
        raise CoterieError(f"{path} does not exist.") from None
    return parse_settings(text, path)


def parse_settings(text: str, path: Path) -> Settings:
    """Parse and validate a config's text. Raise `CoterieError` with a line for each problem."""
    try:
        settings = Settings.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise CoterieError(f"{path}: {error}. {_syntax_fix(text, str(error))}") from None
    except ValidationError as error:
        faults = [explain(detail) for detail in error.errors()]
    else:
        faults = list(_conflicts(settings))
    if faults:
        raise CoterieError("\n".join(f"{path}: {fault}" for fault in faults))
    return settings


def _syntax_fix(text: str, error: str) -> str:
    # The line itself is never quoted: it may hold a password.
    number = re.search(r"line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1 if number else -1]
    if re.search("=\\s*[“”‘’„]", line):
        return 'Use straight quotes ("), not curly ones.'
    if re.search("[\u00a0\u2007\u200b\u202f\ufeff]", line):
        return "That line has an invisible character, such as a no-break space. Type it again."
    if "\\" in line:
        return "Put a Windows path in single quotes, or write it with forward slashes."
    if "twice" in error or "overwrite" in error:
        return "Each table and key may appear only once."
    return 'Write each setting as key = "text", key = 12 or key = true, and text of several lines in """.'


def table_of(annotation: object) -> type[Table] | None:
    """Return the settings class inside an annotation such as `dict[str, X]` or `X | None`, if there is one."""
    options = (annotation, *get_args(annotation))
    return next((kind for kind in options if isinstance(kind, type) and issubclass(kind, Table)), None)


def _keys_at(location: tuple[int | str, ...]) -> list[str]:
    table: type[Table] = Settings
    named = False
    for step in location:  # in a table of named tables, every other step is a name of the user's own
        field = None if named else table.model_fields.get(str(step))
        named = field is not None and get_origin(field.annotation) is dict
        table = (field and table_of(field.annotation)) or table
    return list(table.model_fields)


def explain(detail: ErrorDetails) -> str:
    """Turn one of pydantic's validation errors into a sentence that names the key and the fix."""
    location, kind = detail["loc"], detail["type"]
    key = ".".join(part for part in location if isinstance(part, str))
    word = str(location[-1])
    named = get_origin(getattr(Settings.model_fields.get(str(location[0])), "annotation", None)) is dict
    if kind == "extra_forbidden":
        if len(location) > 1 and word in Settings.model_fields:
            return f"{key}: this belongs at the top of the file, before any [table]."
        return f"{key}: no such setting. {suggestion(word, _keys_at(location[:-1]))}"
    if kind == "missing":
        where = f"a [{key}.NAME] table" if len(location) == 1 else f"{word} = ... under [{key.rpartition('.')[0]}]"
        return f"{key}: missing. Add {where}."
    if kind == "model_type" and named and len(location) == 2:
        return f"{key}: settings go in a table with a name of its own, as in [{location[0]}.NAME]."
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", detail["ctx"]["expected"])
        match = nearest(str(detail["input"]), choices)
        quoted = listed([f'"{choice}"' for choice in choices])
        return f"{key}: must be {quoted}." + (f' Did you mean "{match}"?' if match else "")
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"{key}: {_TYPE_FIXES.get(kind, message)}."


def _undefined(key: str, name: str | None, defined: Collection[str]) -> Iterator[str]:
    if name and name not in defined:
        yield f'{key}: "{name}" is not defined. {suggestion(name, defined)}'


def _embedder_conflicts(embedder: EmbedderSettings) -> Iterator[str]:
    if embedder.backend == "default" and embedder.model:
        yield 'embedder.backend: missing. For a model of your own, add "sentence-transformers" or "openai".'
    if embedder.backend not in ("default", "multilingual") and not embedder.model:
        yield "embedder.model: missing. Add model = ... under [embedder]."
    if embedder.backend == "openai" and not embedder.base_url:
        yield 'embedder.base_url: missing. For Ollama, add base_url = "http://127.0.0.1:11434/v1".'
    if embedder.backend != "openai" and embedder.base_url:
        yield 'embedder.base_url: only a server has one. Remove it, or set backend = "openai".'


def _conflicts(settings: Settings) -> Iterator[str]:
    """Yield a message for each problem that involves more than one setting."""
    for key, model in settings.models.items():
        if model.backend == "openai" and not model.base_url:
            yield f'models.{key}.base_url: missing. For Ollama, add base_url = "http://127.0.0.1:11434/v1".'
        if model.backend != "openai" and model.base_url:
            yield f'models.{key}.base_url: only a server has one. Remove it, or set backend = "openai".'
        if model.context_tokens - model.reply_tokens < 256:
            yield f"models.{key}.reply_tokens: leaves no room for a prompt. Lower it, or raise context_tokens."
        if model.chat_template and not model.is_local:
            yield f"models.{key}.chat_template: a server applies its own. Set it there, and remove this."
    yield from _embedder_conflicts(settings.embedder)
    yield from external_tool_faults(settings.mcp, settings.endpoints)
    yield from _undefined("reflection.model", settings.reflection.model, settings.models)
    yield from _undefined("training.model", settings.training.model, settings.models)
    for key in settings.training.nightly:
        yield from _undefined("training.nightly", key, settings.agents)
    for key, lora in settings.loras.items():
        yield from _undefined(f"loras.{key}.model", lora.model, settings.models)
    names: dict[str, str] = {}
    for key, agent in settings.agents.items():
        yield from _undefined(f"agents.{key}.model", agent.model, settings.models)
        yield from _undefined(f"agents.{key}.fallback", agent.fallback, settings.models)
        yield from _undefined(f"agents.{key}.lora", agent.lora, settings.loras)
        if (active := settings.loras.get(agent.lora or "")) and active.model != agent.model:
            yield f"agents.{key}.lora: it is for models.{active.model}, and this agent is on models.{agent.model}."
        try:
            name = check_agent_name(agent_name(key, agent))
        except ValueError as error:
            yield f'agents.{key}: {error}. Add name = "...".'
            continue
        if (other := names.setdefault(name.casefold(), key)) != key:
            yield f'agents.{key}.name: agents.{other} is called "{name}" too. Give one another name.'
    if settings.discord and not (settings.discord.token or settings.discord.token_env):
        yield "discord.token: missing. Add token or token_env."
    for key, person in settings.api.keys.items() if settings.api else ():
        if not (person.key or person.key_env):
            yield f"api.keys.{key}.key: missing. Add key or key_env."
    if matrix := settings.matrix:
        logins = {"matrix": matrix} | {f"matrix.accounts.{key}": login for key, login in matrix.accounts.items()}
        for key, login in logins.items():
            if not (login.password or login.password_env or login.access_token or login.access_token_env):
                yield f"{key}.password: missing. Add password, password_env, access_token or access_token_env."
        if len({login.user_id for login in logins.values()}) < len(logins):
            yield "matrix.accounts: two logins have the same user_id. Give each agent an account of its own."
        for key in matrix.accounts.keys() - settings.agents.keys():
            yield f"matrix.accounts.{key}: there is no such agent. {suggestion(key, settings.agents)}"
