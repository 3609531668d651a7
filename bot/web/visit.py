"""What a page's handler is given, and how it is declared."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from aiohttp import web
from multidict import MultiDict, MultiDictProxy

from bot.web.rendering import render
from bot.web.tasks import Tasks
from bot.wiring import App
from config.errors import CoterieError
from config.text import storable
from engine.chat.agents import Agent
from engine.chat.logins import Session
from engine.documents.uploads import plain_file_name
from engine.memory.visibility import Viewer
from engine.services.browsing import NotFound
from engine.services.logins import viewer_in

Form = MultiDictProxy[str | bytes | bytearray | web.FileField]
_KEPT_SECONDS = 3600
_LONGEST_NUMBER = 15


def is_script(request: web.Request) -> bool:
    """Return True if the page's script has sent the request, and expects JSON."""
    return request.headers.get("Accept") == "application/json"


def redirect(request: web.Request, address: str) -> web.Response:
    """Return the response that leads to another page."""
    if is_script(request):
        return web.json_response({"location": address})
    return web.Response(status=303, headers={"Location": address})


def download_headers(name: str) -> dict[str, str]:
    """Return the headers that have a browser save a response, and never show it."""
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return {"Content-Disposition": disposition, "Content-Type": "application/octet-stream"}


@dataclass
class Visit:
    """One request of someone who is logged in."""

    request: web.Request
    app: App
    viewer: Viewer
    session: Session
    token: str
    proof: str
    """Every form holds this, which another site cannot know."""
    zone: tzinfo
    tasks: Tasks
    notices: dict[int, str]
    """What each session's next page says has been done."""
    form: Form = field(default_factory=lambda: MultiDictProxy(MultiDict()))

    @property
    def is_owner(self) -> bool:
        """Whether they have logged in from the terminal."""
        return self.viewer.threads is not None

    def raw(self, name: str) -> str:
        """Return a value of the path, the form or the query, or an empty string."""
        value = self.request.match_info.get(name) or self.form.get(name) or self.request.query.get(name, "")
        return storable(value).replace("\r\n", "\n") if isinstance(value, str) else ""

    def text(self, name: str, most: int = 2000) -> str:
        """Return a value without the space around it. Raise `CoterieError` if it is too long."""
        if len(text := self.raw(name).strip()) > most:
            raise CoterieError(f"The {name} may have {most:,} characters at most.")
        return text

    def texts(self, name: str) -> list[str]:
        """Return all the values of a form's field."""
        return [storable(value).replace("\r\n", "\n") for value in self.form.getall(name, ()) if isinstance(value, str)]

    def number(self, name: str) -> int:
        """Return a value that is an id, or 0 if there is none."""
        if (text := self.text(name)) and not (text.isascii() and text.isdecimal() and len(text) <= _LONGEST_NUMBER):
            raise NotFound
        return int(text or 0)

    @property
    def agents(self) -> list[Agent]:
        """The agents that they may know of."""
        return self.app.roster.everyone if self.is_owner else self.app.roster.available(self.viewer.thread.place)

    def agent(self, name: str = "agent") -> Agent:
        """Return the agent whose id is that value."""
        for agent in self.agents:
            if agent.id == self.number(name):
                return agent
        raise NotFound

    async def viewer_in(self, thread_id: int) -> Viewer:
        """Return the viewer for acting in a thread, or with 0, in their DM."""
        return await viewer_in(self.app, self.app.gateways, self.viewer, thread_id or self.viewer.thread.id)

    async def uploads(self) -> list[tuple[str, Path]]:
        """Copy the form's files into the home, and return their names and paths. They are deleted within the hour."""
        saved = []
        for file in (one for one in self.form.getall("file", ()) if isinstance(one, web.FileField)):
            path = self.app.importers.files.new_path()
            asyncio.get_running_loop().call_later(_KEPT_SECONDS, path.unlink, True)
            with file.file, path.open("xb") as target:
                await asyncio.to_thread(shutil.copyfileobj, file.file, target)
            saved.append((plain_file_name(storable(file.filename)), path))
        return saved

    async def upload(self) -> tuple[str, Path]:
        """Return the name and the path of the form's one file."""
        for saved in await self.uploads():
            return saved
        raise CoterieError("Choose a file.")

    def page(self, template: str, /, **values: Any) -> web.Response:
        """Return a page."""
        notice = "" if is_script(self.request) else self.notices.pop(self.session.id, "")
        return render(template, visit=self, notice=notice, **values)

    def done(self, address: str, notice: str = "") -> web.Response:
        """Lead to a page, which says what has been done."""
        self.notices[self.session.id] = notice
        return redirect(self.request, address)


Handler = Callable[[Visit], Awaitable[web.StreamResponse]]


class Route(NamedTuple):
    """An address, and who may use it."""

    method: str
    path: str
    handler: Handler
    for_owner: bool
    takes_files: bool


@dataclass
class Routes:
    """The routes of one module. They are for the owner alone, unless they are declared with `members`."""

    all: list[Route] = field(default_factory=list)

    def _add(self, method: str, path: str, members: bool, files: bool) -> Callable[[Handler], Handler]:
        def declare(handler: Handler) -> Handler:
            self.all.append(Route(method, path, handler, not members, files))
            return handler

        return declare

    def get(self, path: str, *, members: bool = False) -> Callable[[Handler], Handler]:
        """Declare a page."""
        return self._add("GET", path, members, False)

    def post(self, path: str, *, members: bool = False, files: bool = False) -> Callable[[Handler], Handler]:
        """Declare what a form does."""
        return self._add("POST", path, members, files)
