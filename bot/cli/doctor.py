"""`coterie doctor`: each part is tried, and each fault comes with its fix."""

import os
import re
import shutil
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from bot.cli.findings import FAULT, NOTE, OK, Findings
from bot.cli.model_check import check_model
from bot.health import LEAST_DISK_BYTES, is_connected
from bot.requests import Emit, Result, thread_at
from bot.wiring import App
from config.errors import CoterieError, counted
from config.paths import model_cache, repository_folder
from config.secrets import secret_keys
from config.tools import ToolSettings
from engine.chat.terminal import channel
from engine.services.maintenance import embedder_advice, record_damage
from engine.storage.home import CONTROL_NAME
from engine.tools.builtin.sandbox.small import run_small
from engine.work.progress import ignore_progress, size


async def _outcome(work: Awaitable[object], text: str) -> tuple[str, str]:
    try:
        await work
    except CoterieError as error:
        return FAULT, str(error)
    return OK, text


async def config(app: App) -> Findings:
    """Check that every secret that the config names is set."""
    settings = app.settings
    yield OK, f"{counted(len(settings.agents), 'agent')} on {counted(len(settings.models), 'model')}."
    for name, table, key in secret_keys(settings):
        try:
            table.secret(key)
        except CoterieError as error:
            yield FAULT, f"{name}: {error} Set it, or add it to secrets.env in the home."


def _is_here(name: str, home: Path) -> bool:
    """Or at least it is nothing that would be downloaded."""
    is_on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+(?<!\.gguf)", name) and not (home / name).exists()
    return not is_on_hub or repository_folder(name).exists()


async def models(app: App) -> Findings:
    """Try each model that needs no download, and each LoRA."""
    pool, thread = app.pool, await thread_at(app, channel("general"))
    for key, routes in pool.routes.items():
        settings = pool.settings[key]
        is_here = _is_here(settings.model, app.home)
        for route in routes:
            try:
                if route.model and settings.is_local and not is_here:
                    yield NOTE, f"{key} has not been downloaded, so it was not tried. `coterie chat` fetches it."
                    continue
                async for finding in check_model(app, route, thread):
                    yield finding
            except CoterieError as error:
                yield FAULT, str(error)
                continue
            if learned := route.model.capabilities():
                yield NOTE, f"{key}: {'; '.join(learned)}."
    for key, lora in pool.loras.items():
        yield await _outcome(pool.prepare(lora.model, ignore_progress, key), f"The LoRA {key} fits.")


async def index(app: App) -> Findings:
    """Check the embedder, the vector index, the record and the job queue."""
    memory = app.memory
    yield await _outcome(memory.embedding.embed(["hello"]), f"{memory.embedding.embedder.name} embeds.")
    if advice := await embedder_advice(app):
        yield NOTE, advice
    embedded, fed, newest = await memory.indexing.progress()
    name = "The embedded index" if memory.indexing.is_in_home else "Weaviate"
    yield await _outcome(
        memory.indexing.purge(), f"{name} works. {newest - min(embedded, fed):,} memories wait for it."
    )
    if check := await record_damage(app):
        yield FAULT, f"coterie.db is damaged ({' '.join(check.split())[:100]}). Restore a backup into a fresh home."
    if failed := sorted({kind for kind, is_set_aside in await app.jobs.tally() if is_set_aside}):
        yield (
            NOTE,
            f"Some jobs are set aside ({', '.join(failed)}). coterie.log says why; `coterie reflect` tries again.",
        )


async def gateways(app: App) -> Findings:
    """Check that some gateway is configured, and that Discord accepts the bot."""
    settings = app.settings
    if not (settings.discord or settings.matrix or settings.api):
        yield NOTE, "There is only the terminal. `coterie init` adds Discord, Matrix or the API."
    if settings.discord:
        from bot.discord.probe import probe

        found = await probe(settings.discord)
        yield OK, f"Discord takes the token, as {found.name}."
        none = ["No server is served. Add its id to discord.allowed_servers."] * (not settings.discord.allowed_servers)
        for fault in (*found.faults, *none):
            yield FAULT, fault


async def matrix(app: App) -> Findings:
    """Check that each Matrix account can sign in."""
    if not (settings := app.settings.matrix):
        return
    if (app.home / CONTROL_NAME).exists():  # its key store must not be opened twice
        is_up = is_connected(app, "matrix")
        yield (OK, "It is connected.") if is_up else (FAULT, "It is not connected. coterie.log says why.")
        return
    from bot.matrix.account import check_login

    for key, login in {
        "matrix": settings,
        **{f"matrix.accounts.{key}": one for key, one in settings.accounts.items()},
    }.items():
        yield await _outcome(check_login(settings.homeserver, login, app.home, key), f"{login.user_id} signs in.")


async def api(app: App) -> Findings:
    """Check that the API can listen on its port."""
    if not (settings := app.settings.api):
        return
    try:
        if "api" not in app.gateways:
            socket.create_server(
                (settings.host, settings.port), family=socket.AF_INET6 if ":" in settings.host else socket.AF_INET
            ).close()
        yield OK, f"It has port {settings.port} and {counted(len(settings.keys), 'key')}."
    except OSError as error:
        yield FAULT, f"It cannot listen ({os.strerror(error.errno or 0)}). Change api.host or api.port."


async def permissions(app: App) -> Findings:
    """Check that nobody but its owner can read the home."""
    if os.name != "nt" and app.home.stat().st_mode & 0o077:
        yield FAULT, f"Others can read the home. Have its owner run: chmod 700 {app.home}"
    else:
        yield OK, "Only its owner can read the home."


async def sandbox(app: App) -> Findings:
    """Check that the Python sandboxes, the tool servers and the speech program start."""
    toolbox = app.tools.toolbox
    grants = {grant for agent in app.roster.everyone for grant in agent.tools}
    ran = await run_small("6 * 7", ToolSettings(), {})
    yield (OK, "Monty runs Python.") if ran.value == 42 else (FAULT, "Monty does not start. Install Coterie again.")
    fault = await toolbox.python.full.fault()
    yield (NOTE, f"Code cannot read uploads or plot: {fault}.") if fault else (OK, "bubblewrap runs full Python.")
    await toolbox.served(grants)
    for server in (one for one in toolbox.servers.values() if one.fault):
        yield FAULT, server.fault
    if grants & {"speech", "speak"} and not app.settings.speech.base_url:
        app.tools.speech.program()


async def disk(app: App) -> Findings:
    """Check that there is enough free space, and that the model cache can be written."""
    free, needed = shutil.disk_usage(app.home).free, 2 * await app.db.size() + LEAST_DISK_BYTES
    if free < needed:
        yield FAULT, f"{size(free)} is free, and forgetting and backups need {size(needed)}. Make room."
    else:
        yield OK, f"{size(free)} is free."
    if model_cache().exists() and not os.access(model_cache(), os.W_OK):
        yield FAULT, f"{model_cache()} cannot be written. Set COTERIE_CACHE to a folder that can."


_PARTS: tuple[Callable[[App], Findings], ...] = (
    config,
    models,
    index,
    gateways,
    matrix,
    api,
    permissions,
    sandbox,
    disk,
)


@dataclass(frozen=True)
class Doctor:
    """The request of `coterie doctor`."""

    async def run(self, app: App, emit: Emit) -> None:
        """Emit each check's findings, and raise `CoterieError` if any is a fault."""
        faults = 0
        for part in _PARTS:
            findings = []
            try:
                async for finding in part(app):
                    findings.append(finding)
            except CoterieError as error:
                findings.append((FAULT, str(error)))
            for level, text in findings:
                faults += level == FAULT
                emit(Result(f"{level:5} {part.__name__}: {text}", {}))
        if faults:
            raise CoterieError(f"There {'is' if faults == 1 else 'are'} {counted(faults, 'fault')} to mend.")
