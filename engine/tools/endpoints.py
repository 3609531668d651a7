"""HTTP endpoints that the config declares."""

import base64
import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus

from yarl import URL

from config.errors import CoterieError
from config.tools import SECRET, EndpointSettings
from engine.tools.http import BadStatus, send
from engine.tools.tool import Result, Tool, ToolContext, brief, parameters, shown_call


def redacted(text: str, secret: str | None) -> str:
    """Return the text with the secret, in any common encoding, replaced by ***.

    Servers echo keys in their errors, and some do so in every response.
    """
    if not secret:
        return text
    encoded = base64.b64encode(secret.encode()).decode(), json.dumps(secret)[1:-1], secret.replace("/", "\\/")
    for form in (secret, quote(secret, safe=""), quote_plus(secret), quote(secret), *encoded):
        text = text.replace(form, "***")
    return text


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def endpoint_tool(name: str, settings: EndpointSettings) -> Tool:
    """Return a tool that calls a configured HTTP endpoint."""

    async def run(context: ToolContext, /, **arguments: Any) -> Result:
        secret, rest = settings.secret("key"), dict(arguments)

        def filled(found: re.Match[str]) -> str:
            value = (secret or "") if found[0] == SECRET else _plain(arguments[found[1]])
            if not value.strip("."):  # it would name another path
                raise CoterieError(f"{found[1]} must not be empty, or only dots.")
            rest.pop(found[1], None)
            return quote(value, safe="")

        # In one pass, so that an argument cannot ask for the secret.
        url = URL(re.sub(r"\{(\w+)\}", filled, settings.url), encoded=True)
        if in_query := settings.method in ("GET", "DELETE"):
            url = url.extend_query({key: _plain(value) for key, value in rest.items()})
        headers = {key: value.replace(SECRET, secret or "") for key, value in settings.headers.items()}
        try:
            data = await send(name, settings.method, url, headers=headers, body=None if in_query else rest)
        except BadStatus as error:
            reason = brief(redacted(error.body.decode(errors="replace"), secret), 300)
            may_have_worked = error.status >= 300 and error.status // 100 != 4 and settings.method != "GET"
            line = f"could not use {name}: {error}"
            return Result(f"It failed: {error} {reason}", line, failed=True, is_uncertain=may_have_worked)
        text, value = data.decode(errors="replace"), None
        with suppress(ValueError, RecursionError):  # without its padding and escapes, it takes fewer tokens
            text = redacted(json.dumps(json.loads(text), ensure_ascii=False), secret)
            value = json.loads(text)
        return Result(
            redacted(text, secret) or "It was done.", f"used {brief(shown_call(name, arguments))}", value=value
        )

    return Tool(name, settings.description, parameters(settings.parameters), run, (name,))
