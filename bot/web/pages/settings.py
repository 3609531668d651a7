"""Editing coterie.toml: a table at a time in a form, or all of it as text."""

import hashlib

from aiohttp import web
from yarl import URL

from bot.web import forms
from bot.web.visit import Routes, Visit
from config.changes import NEED_RESTART
from config.editing import masked, unmasked, with_values
from config.errors import CoterieError, listed
from config.secrets import add_secrets

routes = Routes()

_LONGEST = 10**6


def _version(config: str) -> str:
    return hashlib.sha256(masked(config).encode()).hexdigest()


def _unchanged_config(visit: Visit) -> str:
    if visit.text("version") != _version(config := visit.app.reloader.text()):
        raise CoterieError("The file has been changed since this page was loaded. Copy your edit, and load it again.")
    return config


def _saved(visit: Visit, address: str) -> web.Response:
    waiting = visit.app.reloader.waiting
    return visit.done(
        address, f"Saved. Restart Coterie to apply {listed(waiting, 'and')}." if waiting else "Saved, and in use."
    )


def _path(visit: Visit) -> tuple[str, ...]:
    return tuple(filter(None, [visit.request.query.get(part, "").strip()[:60] for part in ("table", "name")]))


@routes.get("/settings")
async def table(visit: Visit) -> web.Response:
    """Show a table's form."""
    config, path = visit.app.reloader.text(), _path(visit)
    fields = forms.fields(config, path)
    keys = {field.key: {".".join(path), ".".join([*path, field.key]), *path[:1]} for field in fields}
    return visit.page(
        "settings",
        tables=forms.tables(config),
        path=path,
        about=forms.plain(forms.table_class(path).__doc__),
        fields=fields,
        restart=[key for key, names in keys.items() if names.intersection(NEED_RESTART)],
        version=_version(config),
    )


@routes.post("/settings")
async def save_table(visit: Visit) -> web.Response:
    """Write what was changed in a table's form. A new secret goes to secrets.env."""
    config, path, reloader = _unchanged_config(visit), _path(visit), visit.app.reloader
    shown = forms.fields(config, path)
    values, secrets = forms.changes(shown, {one.key: visit.text(f".{one.key}", _LONGEST) for one in shown}, path)
    if not values and not any(field.value for field in shown):
        raise CoterieError("Nothing is filled in, so nothing was saved.")
    reloader.checked(text := with_values(config, path, values), secrets)
    if secrets:
        add_secrets(visit.app.home, secrets)
    await reloader.save(text)
    return _saved(visit, str(URL("/settings").with_query(dict(zip(("table", "name"), path, strict=False)))))


@routes.get("/settings/file")
async def file(visit: Visit) -> web.Response:
    """Show the file without its secrets."""
    config = visit.app.reloader.text()
    return visit.page("file", text=masked(config), version=_version(config))


@routes.post("/settings/file")
async def save_file(visit: Visit) -> web.Response:
    """Write the file, with its secrets put back."""
    await visit.app.reloader.save(unmasked(visit.raw("text"), _unchanged_config(visit)))
    return _saved(visit, "/settings/file")
