"""Applying edits to coterie.toml and secrets.env while Coterie runs."""

import asyncio
import logging
import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bot.logs import redact_secrets
from config.changes import NEED_RESTART, adopt
from config.errors import CoterieError, listed
from config.loader import parse_settings
from config.paths import CONFIG_NAME
from config.schema import Settings
from config.secrets import SECRETS_NAME, read_secrets, secret_keys, secret_values, write_privately
from config.text import HOME_CHARSET, decode
from engine.services.base import Engine

log = logging.getLogger(__name__)

LOOK_SECONDS = 1


class Reloader:
    """Keeps the running settings the same as the home's files, for as long as those are valid."""

    def __init__(self, engine: Engine, home: Path) -> None:
        self._engine, self._home, self.path = engine, home, home / CONFIG_NAME
        self._applied = self._stamps()
        self._secrets: dict[str, str] = {}
        with suppress(CoterieError):
            self._secrets = self._read_secrets()
        self._changing = asyncio.Lock()
        self.fault = ""
        """Why the file is not the one in use."""
        self.waiting: list[str] = []
        """The keys whose new values need a restart."""

    def _stamps(self) -> list[tuple[int, int]]:
        stats = [path.stat() for path in (self.path, self._home / SECRETS_NAME) if path.exists()]
        return [(stat.st_mtime_ns, stat.st_size) for stat in stats]

    def text(self) -> str:
        """Return the config as it is on the disk."""
        try:
            return decode(self.path.read_bytes(), CONFIG_NAME, HOME_CHARSET).replace("\r\n", "\n")
        except OSError as error:
            raise CoterieError(f"{CONFIG_NAME} cannot be read: {error.strerror}.") from None

    def checked(self, text: str, coming: Collection[str] = ()) -> Settings:
        """Return the settings in a config's text. Raise `CoterieError` with the line of each fault.

        `coming` are the variables that are about to be added to secrets.env.
        """
        try:
            settings = parse_settings(text, self.path)
            servers = dict.fromkeys(settings.mcp)  # one that is new counts, though it waits for a restart
            toolbox = replace(self._engine.tools.toolbox, settings=settings, servers=servers)  # type: ignore[arg-type]
            found = [*toolbox.config_faults(), *self._unset_secrets(settings, coming)]
            if faults := [f"{self.path}: {fault}" for fault in found]:
                raise CoterieError("\n".join(faults))
        except CoterieError as error:
            from config.editing import with_lines  # which loads tomlkit

            raise with_lines(error, text, self.path) from None
        return settings

    def _unset_secrets(self, settings: Settings, coming: Collection[str]) -> list[str]:
        """Name each secret whose variable would not be set, unless the running settings lack it too."""
        outside = {name for name, value in os.environ.items() if value and value != self._secrets.get(name)}
        is_set = {*outside, *coming, *(name for name, value in self._read_secrets().items() if value)}
        old, new = (
            {name: getattr(table, f"{key}_env") for name, table, key in secret_keys(one)}
            for one in (self._engine.settings, settings)
        )
        return [
            f"{name}_env: that variable is not set. Add it to {SECRETS_NAME}."
            for name, variable in new.items()
            if variable and variable not in is_set and (variable != old.get(name) or os.environ.get(variable))
        ]

    def _read_secrets(self) -> dict[str, str]:
        try:
            return read_secrets(self._home)
        except OSError as error:
            raise CoterieError(f"{SECRETS_NAME} cannot be read: {error.strerror}.") from None

    async def save(self, text: str) -> None:
        """Write a config and apply it. If it is not valid, raise `CoterieError` and change nothing."""
        settings = self.checked(text)
        write_privately(self.path.resolve(), text.rstrip() + "\n")
        await self._apply(settings)

    def _load_secrets(self) -> None:
        """Bring the environment up to date with the file, except for variables that were set from outside."""
        old, self._secrets = self._secrets, self._read_secrets()
        for name in old.keys() | self._secrets.keys():
            if os.environ.get(name, "") in ("", old.get(name)):
                os.environ[name] = self._secrets.get(name, "")

    async def _apply(self, settings: Settings) -> None:
        async with self._changing:
            self._applied = self._stamps()
            self._load_secrets()
            redact_secrets(secret_values(settings) | secret_values(self._engine.settings))
            await self._drop_overridden_edits(settings)
            is_served = bool(self._engine.logins.address)
            fixed = [key for key in NEED_RESTART if is_served or not key.startswith("dashboard.")]
            self.fault, self.waiting = "", adopt(self._engine.settings, settings, fixed)
            self._engine.pool.reconfigure()
            await self._engine.roster.load()
            self._engine.jobs.wake()

    async def _drop_overridden_edits(self, settings: Settings) -> None:
        """Let a new value in the file replace what was set in chat for the same field, which would hide it."""
        for agent in self._engine.roster.everyone:
            if (
                (old := self._engine.settings.agents.get(agent.key))
                and (new := settings.agents.get(agent.key))
                and old != new
            ):
                await self._engine.roster.edit(
                    agent, {name: None for name, value in new if value != getattr(old, name)}
                )

    async def watch(self) -> None:
        """Apply each edit to the files, until cancelled."""
        seen = self._applied
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            # Only once it has stopped changing: the first half of a config may well be valid.
            if seen != (seen := self._stamps()) or seen == self._applied:
                continue
            try:
                await self._apply(self.checked(self.text()))
            except CoterieError as error:
                self._applied, self.fault = seen, str(error)
                log.warning("%s\nThe running settings stay as they were.", error)
            else:
                log.info("%s is applied.", CONFIG_NAME)
                if self.waiting:
                    log.warning("Restart Coterie to apply %s.", listed(self.waiting, "and"))
