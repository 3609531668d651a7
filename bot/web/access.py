"""Who gets in: the checks that every request passes, logging in, and how a refusal is shown."""

import hmac
import logging
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.web.rendering import render
from bot.web.tasks import Tasks
from bot.web.visit import Form, Route, Visit, is_script, redirect
from bot.wiring import App
from config.errors import CoterieError
from engine.chat.gateway import Unreachable
from engine.chat.rate_limit import RateLimiter
from engine.chat.rights import NotAllowed
from engine.chat.terminal import TERMINAL
from engine.chat.threads import get_thread
from engine.importers.export_files import MOST_BYTES
from engine.services.base import viewer_zone
from engine.services.browsing import NotFound
from engine.services.logins import viewer_of
from engine.storage.database import DiskFull
from engine.work.clock import DAY_SECONDS

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}
_LOOPBACK = "localhost", "127.0.0.1", "::1"
_FORM_BYTES = 2 * 10**6
_MEMBER_REQUESTS = {60: 120}
"""Each of a member's requests may ask their platform for their roles."""
_HOW_TO_LOG_IN = "Run `coterie web` at the terminal, or send /web to an agent in chat, for a link that logs you in."


class LoggedOut(CoterieError):
    """The request has no valid session."""


_STATUSES = {LoggedOut: 401, NotAllowed: 403, NotFound: 404}
_TITLES = {401: "Log in", 403: "Not allowed", 404: "Not found"}


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Forbid all but the dashboard's own scripts and styles, and keep memories out of the browser's cache."""
    response.headers.update(_HEADERS)
    response.headers["Cache-Control"] = "no-cache" if request.path.startswith("/static/") else "no-store"


def _refusal(request: web.Request, status: int, text: str) -> web.Response:
    if is_script(request):
        return web.json_response({"error": text}, status=status)
    return render("refusal", status=status, title=_TITLES.get(status, "That did not work"), text=text)


class Gate:
    """Lets in the requests of people who are logged in."""

    def __init__(self, app: App, tasks: Tasks) -> None:
        self._app, self._tasks = app, tasks
        self._rate_limiter = RateLimiter(app.clock, lambda: _MEMBER_REQUESTS)
        self._notices: dict[int, str] = {}

    @property
    def _cookie(self) -> str:
        # Browsers share cookies between ports, and one machine may serve two homes.
        return f"coterie-{urlsplit(self._app.logins.address).port or 0}"

    def _check_address(self, request: web.Request) -> None:
        """Refuse a name that someone else has pointed at this machine, and a change that another site asks for."""
        own = urlsplit(self._app.logins.address)
        if request.url.host not in (*_LOOPBACK, own.hostname):
            raise NotAllowed("The dashboard is not served under that name. The operator can set dashboard.url.")
        origins = f"http://{request.host}", f"{own.scheme}://{own.netloc}"
        if request.method != "GET" and request.headers.get("Origin", origins[0]) not in origins:
            raise NotAllowed("That request came from another site, so nothing was changed.")

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Check where a request is from, and turn any failure into a page or a message."""
        try:
            self._check_address(request)
            return await handler(request)
        except CoterieError as error:
            return _refusal(request, _STATUSES.get(type(error), 400), str(error))
        except web.HTTPException as error:
            return _refusal(request, error.status, "That is too large." if error.status == 413 else f"{error.reason}.")
        except Unreachable:
            return _refusal(request, 503, "Your platform cannot be reached, so your rights cannot be checked.")
        except DiskFull as error:
            return _refusal(request, 507, f"{error.strerror}, and try again.")
        except ConnectionError:
            return _refusal(request, 400, "The connection was lost.")
        except Exception:
            log.exception("A request to the dashboard failed.")
            return _refusal(request, 500, "That failed unexpectedly. The home's coterie.log has the details.")

    async def login_page(self, request: web.Request) -> web.Response:
        """Show a button, so that a chat program's preview of the link does not use it up."""
        if not (token := request.query.get("token")):
            raise LoggedOut(_HOW_TO_LOG_IN)
        return render("login", token=token)

    async def log_in(self, request: web.Request) -> web.Response:
        """Exchange a link for a session."""
        logins, seconds = self._app.logins, self._app.settings.dashboard.session_days * DAY_SECONDS
        if not (token := await logins.spend_link(str((await _form(request)).get("token", "")), seconds)):
            raise LoggedOut(f"That link has been used, or has expired. {_HOW_TO_LOG_IN}")
        response, is_secure = redirect(request, "/"), request.headers.get("Origin", "").startswith("https:")
        response.set_cookie(self._cookie, token, max_age=int(seconds), httponly=True, samesite="Lax", secure=is_secure)
        return response

    def handler(self, route: Route) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        """Return a handler that runs the route's for whoever is logged in and may use it."""

        async def handle(request: web.Request) -> web.StreamResponse:
            app, token = self._app, request.cookies.get(self._cookie, "")
            if not (session := await app.logins.find(token)):
                raise LoggedOut(_HOW_TO_LOG_IN)
            if (await get_thread(app.db, session.thread_id)).place.gateway != TERMINAL:
                if route.for_owner:
                    raise NotAllowed("Only the operator, logged in from the terminal, may do that.")
                if too_fast := self._rate_limiter.take(session.person_id):
                    raise web.HTTPTooManyRequests(reason=f"Too many requests. Try again in {too_fast.seconds} seconds")
            viewer = await viewer_of(app, app.gateways, session)
            proof = hmac.new(token.encode(), b"form", "sha256").hexdigest()
            visit = Visit(
                request, app, viewer, session, token, proof, await viewer_zone(app, viewer), self._tasks, self._notices
            )
            if request.method == "POST":
                visit.form = await _form(
                    request.clone(client_max_size=MOST_BYTES if route.takes_files else _FORM_BYTES)
                )
                if not hmac.compare_digest(visit.text("proof").encode(), proof.encode()):
                    raise NotAllowed("That form is out of date, so nothing was changed. Load the page again.")
            return await route.handler(visit)

        return handle


async def _form(request: web.Request) -> Form:
    try:
        return await request.post()
    except (ValueError, LookupError, AssertionError):
        raise CoterieError("That form could not be read.") from None
