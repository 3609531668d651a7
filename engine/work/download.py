"""Fetching an address that a person or a page has given, without letting it reach this machine or its network."""

import asyncio
import ipaddress
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from yarl import URL

from config.errors import CoterieError

if TYPE_CHECKING:
    from aiohttp import ClientResponse
    from aiohttp.abc import AbstractResolver

_REDIRECTS = 8
_SECONDS = 300
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Coterie)"}
_PRIVATE = "That address is on a private network. The operator can allow it in web.allowed_networks."


@dataclass(frozen=True)
class Download:
    """A downloaded file or page."""

    url: str
    """The final address, after redirects."""
    name: str
    charset: str
    data: bytes


def is_allowed(address: str, networks: Sequence[str]) -> bool:
    """Return True if the IP address is public or in one of the allowed `networks`."""
    try:
        ip = ipaddress.ip_address(address.partition("%")[0])
    except ValueError:  # such as 2130706433, which the system would take for 127.0.0.1
        return False
    if isinstance(ip, ipaddress.IPv6Address):
        ip = ip.ipv4_mapped or ip.sixtofour or (ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip)
    is_public = ip.is_global and not (ip.is_multicast or ip.is_reserved or getattr(ip, "is_site_local", False))
    return is_public or any(ip in ipaddress.ip_network(network) for network in networks)


def links_in(text: str) -> list[str]:
    """Return the web links in a text, without trailing punctuation. A link may contain paired parentheses."""
    return [
        link.rstrip(".,;:!?'*_") for link in re.findall(r"""(?i)https?://(?:[^\s<>"`()\[\]]|\([^\s()]*\))+""", text)
    ]


def web_address(text: str) -> URL:
    """Parse an HTTP or HTTPS address and drop its fragment, or raise `CoterieError` if it is not one."""
    try:
        url = URL(text.strip().strip("<>"))
        if url.scheme in ("http", "https") and url.host and url.port:
            return url.with_fragment(None)
    except ValueError:
        pass
    raise CoterieError("That is no web address. It must begin with http:// or https://.")


@dataclass(frozen=True)
class Web:
    """An HTTP client that connects only to public addresses and to `allowed_networks`."""

    allowed_networks: Sequence[str] = ()
    resolver: "AbstractResolver | None" = None

    async def get(self, address: str, most_bytes: int, seconds: float = _SECONDS) -> Download:
        """Download an address within the limits on size and time, or raise `CoterieError` saying what failed."""
        import aiohttp  # slow to load, and most commands download nothing

        refused: list[str] = []

        def guarded(info: Any) -> socket.socket:
            # Check the IP address that is really being connected to, so that neither DNS nor a redirect evades it.
            if not is_allowed(info[4][0], self.allowed_networks):
                refused.append(info[4][0])
                raise PermissionError(_PRIVATE)
            return socket.socket(*info[:3])

        connector = aiohttp.TCPConnector(resolver=self.resolver, socket_factory=guarded)
        try:
            async with (
                asyncio.timeout(seconds),
                aiohttp.ClientSession(connector=connector, headers=_HEADERS) as session,
                session.get(web_address(address), max_redirects=_REDIRECTS) as response,
            ):
                return await _body(response, most_bytes)
        except TimeoutError:
            raise CoterieError("The site took too long to answer.") from None
        except aiohttp.TooManyRedirects:
            raise CoterieError("The site redirects without end.") from None
        except aiohttp.ClientPayloadError:
            raise CoterieError("The download broke off.") from None
        except aiohttp.ClientSSLError:
            raise CoterieError("The site's certificate is not valid.") from None
        except (aiohttp.ClientError, OSError, ValueError):
            raise CoterieError(_PRIVATE if refused else "The site could not be reached. Check the address.") from None


async def _body(response: "ClientResponse", most_bytes: int) -> Download:
    if response.status != 200:
        needs = ", so it may need a login" * (response.status in (401, 403))
        raise CoterieError(f"The site answered with HTTP {response.status}{needs}.")
    data = bytearray()
    while max(len(data), response.content_length or 0) <= most_bytes:  # the data is counted decompressed
        if not (chunk := await response.content.read(2**16)):
            stated = response.content_disposition and response.content_disposition.filename
            name = stated or unquote(response.url.name)
            # The address of a page may end in anything, such as the name of the source file that it shows.
            if response.content_type == "text/html" and not name.endswith((".html", ".htm")):
                name = f"{name or response.url.host}.html"
            return Download(str(response.url), name or str(response.url.host), response.charset or "", bytes(data))
        data += chunk
    raise CoterieError(f"It is over the limit of {most_bytes // 10**6} MB.")
