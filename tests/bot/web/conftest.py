import pytest

from bot.web.service import dashboard
from tests.support.dashboard import chromium, client_at, link_for, logged_in


@pytest.fixture
async def served(world, monkeypatch):
    monkeypatch.setattr("bot.cli.setup.model.SERVERS", {})
    async with dashboard(world.app, 0):
        yield world


@pytest.fixture
async def browser():
    async with chromium() as browser:
        yield browser


@pytest.fixture
async def page(served, browser):
    page = await logged_in(browser, await link_for(served))
    yield page
    assert page.faults == []


@pytest.fixture
async def owner(served):
    async with client_at(await link_for(served)) as client:
        yield client
