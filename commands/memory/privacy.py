"""A person's say over what is held about them."""

import asyncio
import gzip
import json
import re
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

from commands.framework.declare import Confirmation, Context, Option, Reply, command
from commands.framework.files import give_file
from commands.memory.forgetting import describe
from config.errors import CoterieError, counted, listed
from config.fields import check_zone, zone_names
from engine.chat.people import fold
from engine.chat.profiles import CODE_SECONDS, Profile
from engine.services import privacy

HEADING = "Memory"
ORDER = 53

_PLACES_SHOWN = 12
_PACKED_FROM_BYTES = 4_000_000  # platforms limit uploads


def _command_name(context: Context) -> str:
    """The command as the person should type it. Discord's own /me would post what follows it in public."""
    return context.prefix + ("privacy" if context.thread.place.gateway == "discord" else "me")


def _known_as(profile: Profile) -> str:
    return f"{profile.name} ({profile.platform_id}) on {profile.gateway}"


async def _show(context: Context, value: str) -> Reply:
    held, me = await privacy.overview(context.engine, context.personal_viewer), _command_name(context)
    lines = [f"You are {listed([_known_as(account) for account in held.accounts], 'and')}."]
    for gateway, place, kind, count in held.counts[:_PLACES_SHOWN]:
        lines.append(f"- {place} ({gateway}): {counted(count, kind)}")
    if rest := held.counts[_PLACES_SHOWN:]:
        lines.append(f"- elsewhere: {sum(count for *_, count in rest):,} more")
    lines += [f"{by.name}'s view, from {place}: {text}" for by, place, text in held.views[-_PLACES_SHOWN:] if by]
    if not held.may_be_profiled:
        lines.append(f"No agent keeps a profile or forms a view of you, unless you use {me} profile on.")
    if not held.counts:
        lines.append("None of your words are held.")
    zone = next((one.zone for one in held.accounts if one.zone), f"not set ({context.engine.settings.zone} is used)")
    opted_out = "You have opted out: what you say is forgotten after an hour."
    lines += [f"Time zone: {zone}.", opted_out if held.accounts[0].opted_out else "What you say is remembered."]
    lines.append(f"{me} export gives you all of it, and {me} erase deletes it. {context.prefix}help me has the rest.")
    return Reply("\n".join(lines))


async def _export(context: Context, path: str) -> Reply:
    whole = await privacy.export(context.engine, context.personal_viewer)
    name = (path if context.gateway.on_host else "") or "coterie-export.json"
    data = await asyncio.to_thread(lambda: json.dumps(whole, ensure_ascii=False, indent=1).encode())
    if len(data) > _PACKED_FROM_BYTES and not context.gateway.on_host:
        name, data = f"{name}.gz", await asyncio.to_thread(gzip.compress, data)
    return await give_file(context, name, data)


async def _erase(context: Context, value: str) -> Confirmation:
    async def proceed(now: Context) -> Reply:
        forgotten, opted_out = await privacy.erase(now.engine, now.viewer, now.incoming.time)
        later = (
            "" if opted_out else f" What you say from now on is remembered, unless you use {_command_name(now)} optout."
        )
        return Reply(f"Erased: {describe(forgotten)}.{later}")

    return Confirmation(
        "Erase all that you have said, everywhere and under every linked id, with all of your DMs?", proceed
    )


async def _opt(context: Context, *, out: bool) -> Reply:
    await privacy.set_opted_out(context.engine, context.viewer, out=out)
    if not out:
        return Reply("What you say is remembered again.")
    return Reply(
        "The agents still answer you, but what you say is never recalled, and is forgotten after an hour. "
        f"{_command_name(context)} erase deletes what is already held."
    )


def _switch(context: Context, action: str, value: str) -> bool:
    if value.lower() not in ("on", "off"):
        raise CoterieError(f"Use {_command_name(context)} {action} on, or {_command_name(context)} {action} off.")
    return value.lower() == "on"


async def _profile(action: str, context: Context, value: str) -> Reply:
    on = _switch(context, action, value)
    await privacy.allow_views(context.engine, context.viewer, on=on)
    return Reply(
        f"The agents will keep in mind what you tell them about yourself, and each will form a view of you. "
        f"{context.prefix}memories shows the first, and {_command_name(context)} the second."
        if on
        else "The agents' views of you are erased, and they will form none. "
        "They keep in mind only your pins and notes, though what you have said can still be recalled."
    )


async def _speak_first(context: Context, value: str) -> Reply:
    on = _switch(context, "speak-first", value)
    await privacy.allow_speaking_first(context.engine, context.viewer, on=on)
    return Reply(
        "Agents may now write first in your DMs, when they have a reason."
        if on
        else "No agent will approach you, anywhere."
    )


async def _timezone(context: Context, name: str) -> Reply:
    if not name:
        raise CoterieError(f"Name one, as in {_command_name(context)} timezone Europe/Paris, or use reset.")
    zone = None
    if name.lower() not in ("reset", "off", "none"):
        # Most abbreviations and offsets are wrong for half of the year.
        if re.fullmatch(r"(?i)[a-z]{1,3}[sd]t|[cew]et|(?:utc|gmt)? ?[+-].*", name):
            raise CoterieError(
                "Name a city or a zone, such as New York or Europe/Paris, so that summer time is followed."
            )
        zones = sorted(await asyncio.to_thread(zone_names))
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
    await privacy.set_zone(context.engine, context.viewer, zone)
    now = datetime.fromtimestamp(context.engine.clock(), ZoneInfo(zone) if zone else context.engine.settings.zone)
    return Reply(f"Your time zone is {now.tzinfo}, where it is {now:%H:%M}.")


def _linked_notice(account: Profile) -> str:
    return f"You are now linked with {_known_as(account)}. To end that, use /privacy unlink."


async def _link(context: Context, code: str) -> Reply | Confirmation:
    if not code:
        code = await privacy.new_link_code(context.engine, context.personal_viewer)
        return Reply(
            f"Within {CODE_SECONDS // 60} minutes, send this to me in a DM on the other platform, and "
            f"show it to nobody: /privacy link {code} (on Matrix, begin with !)"
        )
    if not (spent := await privacy.spend_link_code(context.engine, context.viewer, code)):
        raise CoterieError(f"That code is wrong, used or expired. Get another with {_command_name(context)} link.")
    other, accounts = spent

    async def proceed(now: Context) -> Reply:
        await privacy.link(now.engine, now.viewer, other, now.incoming.platform_id, _linked_notice)
        return Reply("Linked. Your DMs on both now share one memory.")

    everyone = listed([_known_as(account) for account in accounts], "and")
    return Confirmation(
        f"Are you {everyone}? Whoever that is will share your DMs, and can export or erase all that you have said.",
        proceed,
    )


async def _unlink(context: Context, value: str) -> Reply:
    if not await privacy.unlink(context.engine, context.viewer):
        return Reply("No other id is linked with this one.")
    return Reply("Your ids are no longer linked. Each DM keeps what was said in it.")


_ACTIONS: dict[str, Callable[[Context, str], Awaitable[Reply | Confirmation]]] = {
    "show": _show,
    "export": _export,
    "erase": _erase,
    "optout": lambda context, value: _opt(context, out=True),
    "optin": lambda context, value: _opt(context, out=False),
    "profile": partial(_profile, "profile"),
    "views": partial(_profile, "views"),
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
    on both share one memory. profile (or views) and speak-first are on or off: whether agents keep a profile and form
    a view of you, and whether they may approach you. It is also called privacy: use that on Discord, whose own /me
    posts in public."""
    if value and action not in ("export", "timezone", "link", "profile", "views", "speak-first"):
        raise CoterieError(f"{_command_name(context)} {action} takes nothing more.")
    return await _ACTIONS[action](context, value)
