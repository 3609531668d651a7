"""How a running Coterie is doing, for a machine to read."""

import shutil

from prometheus_client import generate_latest

from bot.wiring import App
from engine.reflection import backlog
from engine.work.priority_lock import Priority

LEAST_DISK_BYTES = 50 * 10**6


def is_connected(app: App, gateway: str) -> bool:
    """Return True if the gateway with that name is running and online."""
    return bool(getattr(app.gateways.get(gateway), "online", False))


async def faults(app: App) -> list[str]:
    """Return what keeps people from being answered. An index that is down does not: keyword search goes on."""
    settings, pool = app.settings, app.pool
    await app.memory.indexing.progress()  # it raises if the record cannot be read
    found = [
        f"{name} is not connected"
        for name in ("discord", "matrix")
        if getattr(settings, name) and not is_connected(app, name)
    ]
    plans = {agent.model: pool.plan(agent.choice) for agent in app.roster.everyone}
    found += [f"models.{key} is failing" for key, routes in plans.items() if all(map(pool.is_cooling_down, routes))]
    return found + ["the disk is full"] * (shutil.disk_usage(app.home).free < LEAST_DISK_BYTES)


async def metrics(app: App) -> bytes:
    """Return the present metrics in Prometheus's text format."""
    own, tally = app.pool.metrics, await app.jobs.tally()
    embedded, fed, newest = await app.memory.indexing.progress()
    unread = sum(count for count, _ in (await backlog.unread(app.db)).values())
    own.jobs.clear()
    for (kind, is_set_aside), count in ({("turn", False): 0} | tally).items():
        own.jobs.labels(kind, "set aside" if is_set_aside else "queued").set(count)
    for key, routes in app.pool.routes.items():
        own.waiting.labels(key).set(sum(route.gate.count(Priority.REPLY) for route in routes))
    for step, count in (("embed", newest - embedded), ("index", newest - fed), ("reflect", unread)):
        own.backlog.labels(step).set(count)
    return generate_latest(own.registry)
