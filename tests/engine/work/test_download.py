"""The guard on addresses, with a stub resolver and servers of the test's own."""

import gzip
import socket

import pytest
from aiohttp import web
from aiohttp.abc import AbstractResolver

from config.errors import CoterieError
from engine.work.download import Web, is_allowed
from tests.support.site import run_site


class Resolver(AbstractResolver):
    async def resolve(self, host, port=0, family=socket.AF_INET):
        address = {"open.test": "127.0.0.1", "inner.test": "127.0.0.2"}[host]
        return [{"hostname": host, "host": address, "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}]

    async def close(self):
        pass


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.0.0.1",
        "192.168.1.1",
        "169.254.1.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "::",
        "fd00::1",
        "fe80::1%eth0",
        "::ffff:127.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
        "::127.0.0.1",
        "2130706433",
        "127.1",
    ],
)
def test_no_spelling_of_a_private_address_is_allowed(address):
    assert not is_allowed(address, ())


def test_public_and_listed_addresses_are_allowed():
    assert all(is_allowed(address, ["10.1.0.0/16"]) for address in ("93.184.216.34", "2606:4700::1", "10.1.2.3"))


async def test_neither_a_name_nor_a_redirect_leads_inside():
    async with run_site() as site, run_site("127.0.0.2") as inner:
        inner.pages["/"] = "secret"
        for number, host in enumerate(("127.0.0.2", "inner.test")):
            site.pages[f"/{number}"] = web.Response(status=302, headers={"Location": f"http://{host}:{inner.port}/"})
            for url in (f"http://open.test:{site.port}/{number}", f"http://{host}:{inner.port}/"):
                with pytest.raises(CoterieError, match="private network"):
                    await Web(["127.0.0.1/32"], Resolver()).get(url, 1000)
        with pytest.raises(CoterieError, match="private network"):
            await Web((), Resolver()).get(site.url, 1000)
        assert (site.asked, inner.asked) == (["/0", "/1"], [])
        assert (await Web(["127.0.0.0/8"]).get(inner.url, 1000)).data == b"secret"


async def test_a_page_is_read_and_read_again_as_a_new_version(world):
    world.web = Web(["127.0.0.1/32"])
    await world.start()
    async with run_site() as site:
        for fee, more in (("5", ""), ("6", " It replaces the older version.")):
            site.pages["/fees"] = f"<title>Club fees</title><nav>Home</nav><p>Mooring costs {fee} a night."
            assert await world.say(f"/read <{site.url}/fees>") == [f"Coterie: Read Club fees: 1 passage.{more}"]
        assert "costs 6" in await world.shown("what does mooring cost?")
        assert "HTTP 404" in (await world.say(f"/read {site.url}/gone"))[0]
        site.pages["/bomb"] = web.Response(body=gzip.compress(bytes(3 * 10**6)), headers={"Content-Encoding": "gzip"})
        with pytest.raises(CoterieError, match="limit of 1 MB"):
            await world.web.get(f"{site.url}/bomb", 10**6)
    assert "no web address" in (await world.say("/read file:///notes.txt"))[0]
