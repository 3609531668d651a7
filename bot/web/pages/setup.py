"""Setting a home up: its model, its cast and its platforms. These are the checks of `coterie init`."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import tomlkit
from aiohttp import web

from bot.cli.setup.model import choose_model, running_models
from bot.cli.setup.prompter import Prompter
from bot.cli.setup.writing import Flags, add_discord, add_matrix
from bot.requests import Prepare
from bot.web.visit import Routes, Visit
from config.editing import parsed, with_table
from config.errors import CoterieError
from config.secrets import add_secrets
from config.shipped import examples, starter_config
from engine.models.extras import has_extra, how_to_install
from engine.services.browsing import NotFound
from engine.work.progress import Progress, Report

routes = Routes()

STEPS = {"model": "Model", "cast": "Cast", "platform": "Discord or Matrix", "history": "History"}
_PREPARING = "Getting the models ready"


@dataclass
class _Form(Prompter):
    """Gives the setup a form's answers, and keeps what it says."""

    is_interactive: bool = False
    told: list[str] = field(default_factory=list)

    def tell(self, text: str) -> None:
        self.told.append(text)


@asynccontextmanager
async def _with_secret(visit: Visit, variable: str) -> AsyncIterator[str | None]:
    """Yield the variable that holds the form's secret, if it has one. The secret is kept only if the block succeeds."""
    if not (value := visit.text("secret")):
        yield None
        return
    trial = f"{variable}_TRIAL"  # the running one stays in use until this one has been checked
    os.environ[trial] = value
    try:
        yield trial
    finally:
        del os.environ[trial]


async def _save(visit: Visit, text: str, trial: str | None) -> None:
    """Apply a config, with the secret that was tried under its lasting name."""
    if trial:
        variable = trial.removesuffix("_TRIAL")
        visit.app.reloader.checked(text := text.replace(trial, variable), [variable])
        add_secrets(visit.app.home, {variable: visit.text("secret")})
    await visit.app.reloader.save(text)


def prepare_models(visit: Visit) -> None:
    """Begin to download and convert the models, unless that is under way. Every page shows its progress."""

    async def work(report: Report) -> str:
        await Prepare().run(visit.app, lambda event: report(event) if isinstance(event, Progress) else None)
        return "The models are ready."

    if all(task.title != _PREPARING for task in visit.tasks.running):
        visit.tasks.start(_PREPARING, "/chat", work)


def _casts() -> dict[str, str]:
    return {"starter": starter_config(), **examples()}


@routes.get("/setup/{step}")
async def step(visit: Visit) -> web.Response:
    """Show one step."""
    if (name := visit.text("step")) not in STEPS:
        raise NotFound
    casts = {key: text[2:].partition("\n")[0].partition(". ")[0].rstrip(".") for key, text in examples().items()}
    return visit.page(
        "setup",
        steps=STEPS,
        step=name,
        found=await running_models() if name == "model" else [],
        install="" if has_extra("llama") else how_to_install("llama"),
        casts={"starter": "Ada, Basil and Cleo, who are good company for anything", **casts},
    )


@routes.post("/setup/model")
async def model(visit: Visit) -> web.Response:
    """Check the chosen model, and make it that of the config's first agent and of those who share it."""
    parsed(visit.app.reloader.text())
    choice, form = visit.text("choice"), _Form()
    url, _, name = (f"{visit.text('url')} {visit.text('model')}" if choice == "other" else choice).partition(" ")
    if choice != "local" and not url.startswith(("http://", "https://")):
        raise CoterieError("Choose a model, or give a server's address, such as http://127.0.0.1:11434/v1.")
    if choice == "other" and not name:
        raise CoterieError("Give the model's name, as its server lists it.")
    async with _with_secret(visit, "COTERIE_MODEL_KEY") as variable:
        variable = variable if choice == "other" else None
        table = await choose_model(
            form, None if choice == "local" else url, name or None, variable, local=choice == "local"
        )
        text = with_table(visit.app.reloader.text(), ("models", visit.app.roster.default_model), table)
        if visit.text("multilingual"):
            text = with_table(text, ("embedder",), {"backend": "multilingual"})
            form.tell("Restart Coterie for memory in any language.")
        await _save(visit, text, variable)
    prepare_models(visit)
    return visit.done("/setup/cast", " ".join(form.told))


@routes.post("/setup/cast")
async def cast(visit: Visit) -> web.Response:
    """Put a shipped cast in the place of the config's agents, if those are a shipped cast too, or else beside them."""
    if not (chosen := _casts().get(visit.text("cast"))):
        raise CoterieError("Choose a cast.")
    document, new = parsed(visit.app.reloader.text()), tomlkit.parse(chosen)
    model, own = visit.app.roster.default_model, document.unwrap()["agents"]
    shipped = [tomlkit.parse(text).unwrap()["agents"] for text in _casts().values()]
    is_shipped = {key: agent | {"model": "main"} for key, agent in own.items()} in shipped
    text = tomlkit.dumps(document)
    for key, agent in new.unwrap()["agents"].items():
        text = text if key in own else with_table(text, ("agents", key), agent | {"model": model})
    document = tomlkit.parse(text)
    for key in own.keys() - new.unwrap()["agents"].keys() if is_shipped else ():
        del document["agents"][key]
    await visit.app.reloader.save(tomlkit.dumps(document))
    return visit.done("/setup/platform", f"The cast is {', '.join(agent.name for agent in visit.agents)}.")


@routes.post("/setup/{platform:discord|matrix}")
async def platform(visit: Visit) -> web.Response:
    """Check a bot's token or an account's password, and serve that platform."""
    is_discord, form, reloader = visit.text("platform") == "discord", _Form(), visit.app.reloader
    parsed(reloader.text())
    if getattr(visit.app.settings, visit.text("platform")):
        raise CoterieError("That is set up already. Change it under Settings.")
    if not all(map(visit.text, ["secret"] if is_discord else ["secret", "user", "operator"])):
        raise CoterieError("Give the bot's token." if is_discord else "Give both accounts, and the password.")
    async with _with_secret(visit, "COTERIE_DISCORD_TOKEN" if is_discord else "COTERIE_MATRIX_PASSWORD") as variable:
        flags = Flags(
            discord_token_env=variable, matrix_password_env=variable, matrix_user=visit.text("user"),
            matrix_operator=visit.text("operator"), matrix_homeserver=visit.text("homeserver"),
        )  # fmt: skip
        text = await (add_discord if is_discord else add_matrix)(form, flags, reloader.text(), reloader.path)
        await _save(visit, text, variable)
    return visit.done("/setup/history", " ".join(form.told))
