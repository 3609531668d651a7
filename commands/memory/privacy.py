"""A person's say over what is held about them."""

import asyncio
import gzip
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from commands.framework.declare import Confirmation, Context, Option, Reply, command
from commands.framework.files import give_file
from commands.memory.forgetting import describe
from config.errors import CoterieError, counted, listed
from config.fields import check_zone
from engine.chat import profiles
from engine.chat.outbox import ANSWER
from engine.chat.people import fold
from engine.chat.threads import dms_of
from engine.memory import personal_data
from engine.memory.layers.agent_state import views_of_unscoped

_PLACES_SHOWN = 12
_PACKED_FROM_BYTES = 4_000_000  # platforms limit uploads


def _typed(context: Context) -> str:
    """The command as the person should type it. Discord's own /me would post what follows it in public."""
    return context.prefix + ("privacy" if context.thread.place.gateway == "discord" else "me")


async def _own(context: Context) -> list[profiles.Profile]:
    return await profiles.profiles(context.engine.db, context.person.id)


def _known_as(profile: profiles.Profile) -> str:
    return f"{profile.name} ({profile.platform_id}) on {profile.gateway}"


async def _show(context: Context, value: str) -> Reply:
    own, me = await _own(context), _typed(context)
    held = await personal_data.tally_unscoped(context.engine.db, [profile.id for profile in own])
    lines = [f"You are {listed([_known_as(profile) for profile in own], 'and')}."]
    lines += [f"- {place} ({gateway}): {counted(count, kind)}" for gateway, place, kind, count in held[:_PLACES_SHOWN]]
    if len(held) > _PLACES_SHOWN:
        lines.append(f"- elsewhere: {sum(row[3] for row in held[_PLACES_SHOWN:]):,} more")
    for _, agent_id, place, text in (await views_of_unscoped(context.engine.db, [profile.id for profile in own]))[
        -_PLACES_SHOWN:
    ]:
        lines += (
            [f"{agent.name}'s view, from {place}: {text}"] if (agent := context.engine.roster.get(agent_id)) else []
        )
    if not await profiles.may_be_profiled(context.engine.db, context.person.id):
        lines.append(f"No agent forms a view of you, unless you use {me} views on.")
    zone = next((profile.zone for profile in own if profile.zone), f"not set ({context.engine.settings.zone} is used)")
    return Reply(
        "\n".join(
            [
                *lines,
                *([] if held else ["None of your words are held."]),
                f"Time zone: {zone}.",
                "You have opted out: what you say is forgotten after an hour."
                if own[0].opted_out
                else "What you say is remembered.",
                f"{me} export gives you all of it, and {me} erase deletes it. {context.prefix}help me has the rest.",
            ]
        )
    )


async def _export(context: Context, path: str) -> Reply:
    own = await _own(context)
    held = await personal_data.everything_unscoped(context.engine.db, [profile.id for profile in own])
    whole = {"ids": [asdict(profile) | {"opted_out": bool(profile.opted_out)} for profile in own], "memories": held}
    name = (path if context.gateway.on_host else "") or "coterie-export.json"
    data = await asyncio.to_thread(lambda: json.dumps(whole, ensure_ascii=False, indent=1).encode())
    if len(data) > _PACKED_FROM_BYTES and not context.gateway.on_host:
        name, data = f"{name}.gz", await asyncio.to_thread(gzip.compress, data)
    return await give_file(context, name, data)


async def _erase(context: Context, value: str) -> Confirmation:
    async def proceed(now: Context) -> Reply:
        engine, ids = now.engine, await profiles.linked_ids(now.engine.db, now.person.id)
        async with engine.db.transaction() as tx:
            await engine.rounds.stop_for(tx, ids)
            # By the platform's clock, which is the one that dates their next message.
            forgotten = await engine.memory.forgetting.erase(tx, ids, now.incoming.time)
        later = (
            ""
            if (await _own(now))[0].opted_out
            else f" What you say from now on is remembered, unless you use {_typed(now)} optout."
        )
        return Reply(f"Erased: {describe(forgotten)}.{later}")

    return Confirmation(
        "Erase all that you have said, everywhere and under every linked id, with all of your DMs?", proceed
    )


async def _opt(context: Context, *, out: bool) -> Reply:
    async with context.engine.db.transaction() as tx:
        await profiles.set_opted_out(tx, context.person.id, out)
    if not out:
        return Reply("What you say is remembered again.")
    return Reply(
        "The agents still answer you, but what you say is never recalled, and is forgotten after an hour. "
        f"{_typed(context)} erase deletes what is already held."
    )


def _switch(context: Context, action: str, value: str) -> bool:
    if value.lower() not in ("on", "off"):
        raise CoterieError(f"Use {_typed(context)} {action} on, or {_typed(context)} {action} off.")
    return value.lower() == "on"


async def _views(context: Context, value: str) -> Reply:
    engine, on = context.engine, _switch(context, "views", value)
    ids = await profiles.linked_ids(engine.db, context.person.id)
    async with engine.db.transaction() as tx:
        await profiles.choose(tx, [context.person.id] if on else ids, "profiled", on)
        held = [] if on else [view[0] for view in await views_of_unscoped(tx, ids, older=True)]
        await engine.memory.forgetting.forget(tx, held, echoes=False)
    return Reply(
        f"Each agent that you talk with will form a view of you. {_typed(context)} shows it."
        if on
        else "The agents' views of you are erased, and they will form none."
    )


async def _speak_first(context: Context, value: str) -> Reply:
    on = _switch(context, "speak-first", value)
    async with context.engine.db.transaction() as tx:
        await profiles.choose(tx, await profiles.linked_ids(tx, context.person.id), "approachable", on)
    return Reply(
        "Agents may now write first in your DMs, when they have a reason."
        if on
        else "No agent will approach you, anywhere."
    )


async def _timezone(context: Context, name: str) -> Reply:
    if not name:
        raise CoterieError(f"Name one, as in {_typed(context)} timezone Europe/Paris, or use reset.")
    zone = None
    if name.lower() not in ("reset", "off", "none"):
        if re.fullmatch(
            r"(?i)[a-z]{1,3}[sd]t|[cew]et|(?:utc|gmt)? ?[+-].*", name
        ):  # most of these are wrong half the year
            raise CoterieError(
                "Name a city or a zone, such as New York or Europe/Paris, so that summer time is followed."
            )
        zones = sorted(await asyncio.to_thread(available_timezones))
        spellings = {
            fold(spelling): zone
            for zone in zones
            for spelling in (zone.rpartition("/")[2], zone)
            if not zone.startswith("Etc/GMT") or spelling == zone
        }
        try:
            zone = spellings.get(fold(name.replace(" ", "_"))) or check_zone(name[:60])
        except ValueError as error:
            raise CoterieError(f"{error}.") from None
    async with context.engine.db.transaction() as tx:
        await profiles.set_zone(tx, context.person.id, zone)
        await context.engine.tools.reminders.move(tx, context.person.id)
    now = datetime.fromtimestamp(context.engine.lines.clock(), ZoneInfo(zone) if zone else context.engine.settings.zone)
    return Reply(f"Your time zone is {now.tzinfo}, where it is {now:%H:%M}.")


async def _link(context: Context, code: str) -> Reply | Confirmation:
    engine, now = context.engine, context.engine.lines.clock()
    async with engine.db.transaction() as tx:
        if not code:
            return Reply(
                f"Within {profiles.CODE_SECONDS // 60} minutes, send this to me in a DM on the other platform, and "
                f"show it to nobody: /privacy link {await profiles.new_code(tx, context.person.id, now)} "
                "(on Matrix, begin with !)"
            )
        other = await profiles.spend_code(tx, code, now)
    if not context.is_alone:
        raise CoterieError("Everyone here can read that code, so it is no good now. Get another, and send it in a DM.")
    if not other:
        raise CoterieError(f"That code is wrong, used or expired. Get another with {_typed(context)} link.")
    if other.gateway == context.thread.place.gateway:
        raise CoterieError("That code was made on this platform. Get another, and use it on a different one.")

    async def proceed(later: Context) -> Reply:
        async with engine.db.transaction() as tx:
            await profiles.link(tx, later.person.id, other.id)
            own, *_ = await profiles.profiles(tx, later.person.id)
            notice = f"You are now linked with {_known_as(own)}. To end that, use /privacy unlink."
            for dm in await dms_of(tx, [other.id]):
                if not dm.place.parent:
                    await engine.lines.outbox.put(
                        tx, dm.id, f"{ANSWER}{dm.id}:{later.incoming.platform_id}:linked", notice
                    )
        return Reply("Linked. Your DMs on both now share one memory.")

    everyone = listed([_known_as(profile) for profile in await profiles.profiles(engine.db, other.id)], "and")
    return Confirmation(
        f"Are you {everyone}? Whoever that is will share your DMs, and can export or erase all that you have said.",
        proceed,
    )


async def _unlink(context: Context, value: str) -> Reply:
    if len(await _own(context)) < 2:
        return Reply("No other id is linked with this one.")
    async with context.engine.db.transaction() as tx:
        await profiles.unlink(tx, context.person.id)
    return Reply("Your ids are no longer linked. Each DM keeps what was said in it.")


_ACTIONS: dict[str, Callable[[Context, str], Awaitable[Reply | Confirmation]]] = {
    "show": _show,
    "export": _export,
    "erase": _erase,
    "optout": lambda context, value: _opt(context, out=True),
    "optin": lambda context, value: _opt(context, out=False),
    "views": _views,
    "speak-first": _speak_first,
    "timezone": _timezone,
    "link": _link,
    "unlink": _unlink,
}


@command(
    "me",
    Option("action", "word", required=False, choices=tuple(_ACTIONS)),
    Option("value", "text", required=False, max_length=300),
    personal=True,
    aliases=("privacy",),
)
async def me(context: Context, action: str = "show", value: str = "") -> Reply | Confirmation:
    """See, export or erase what is held about you. optout stops your being remembered, and optin undoes that. timezone
    takes a zone or a large city. link gives a one-time code; sent with that code on another platform, it makes your DMs
    on both share one memory. views and speak-first are on or off: whether agents form a view of you, and whether they
    may approach you. It is also called privacy: use that on Discord, whose own /me posts in public."""
    if value and action not in ("export", "timezone", "link", "views", "speak-first"):
        raise CoterieError(f"{_typed(context)} {action} takes nothing more.")
    return await _ACTIONS[action](context, value)
