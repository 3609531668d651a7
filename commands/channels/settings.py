"""A channel's settings, scene and working context."""

from typing import get_args

from commands.framework.declare import Context, Option, Reply, command
from config.errors import CoterieError, suggestion
from engine.chat.casts import cast_arrivals
from engine.chat.messages import end_of_thread
from engine.chat.rights import Rank
from engine.chat.threads import Channel, Mode, set_channel

HEADING = "The channel"
ORDER = 40

_MODES = get_args(Mode)
_SWITCHES = {
    "isolation": "isolated",
    "role-play": "roleplay",
    "summon": "summon",
    "proxies": "proxies",
    "speak-first": "speak_first",
}


def _describe(channel: Channel) -> str:
    switches = [f"{name} {'on' if getattr(channel, key) else 'off'}" for name, key in _SWITCHES.items()]
    state = "on here" if channel.on else "off here, and neither stores nor answers messages"
    return f"Coterie is {state}: mode {channel.mode}, {', '.join(switches)}."


@command(
    "channel",
    Option("setting", "word", required=False, choices=("mode", *_SWITCHES, "on", "off")),
    Option("value", "word", required=False, max_length=40),
    rank=Rank.MODERATOR,
)
async def channel(context: Context, setting: str = "", value: str = "") -> Reply:
    """Show or change this channel's settings. mode is mention, natural or round-robin; isolation, role-play, summon,
    proxies and speak-first are on or off. A channel that is off stores and answers nothing."""
    if not setting:
        return Reply(_describe(context.thread.channel))
    value = value.lower().replace("_", "-")
    allowed = _MODES if setting == "mode" else ("on", "off") if setting in _SWITCHES else ("",)
    if value not in allowed:
        raise CoterieError(
            f"Nothing was changed. {suggestion(value, allowed) if allowed[0] else 'Leave out the value.'}"
        )
    changes: dict[str, object] = {"mode": value} if setting == "mode" else {"on": setting == "on"}
    if setting in _SWITCHES:
        changes = {_SWITCHES[setting]: value == "on"}
    if changes.get("roleplay"):  # the cast is fixed now, so that an agent made later is seen to arrive later
        changes["cast"] = cast_arrivals(context.engine.roster, context.thread)
    async with context.engine.db.transaction() as tx:
        thread = await set_channel(tx, context.thread, **changes)
        if not thread.channel.on:
            await context.engine.rounds.stop_all(tx, context.thread.id)
    return Reply(_describe(thread.channel))


@command("scene", Option("text", "text", required=False), rank=Rank.MODERATOR)
async def scene(context: Context, text: str = "") -> Reply:
    """Set a standing instruction for every agent in this thread. With no text it is shown, and "clear" removes it."""
    if not text:
        return Reply(
            f"The scene: {context.thread.channel.scene}" if context.thread.channel.scene else "No scene is set."
        )
    text = "" if text.lower() in ("clear", "off") else text
    async with context.engine.db.transaction() as tx:
        await set_channel(tx, context.thread, scene=text)
    return Reply("The scene is set." if text else "The scene is cleared.")


@command("new", rank=Rank.MODERATOR, announced=True)
async def new(context: Context) -> Reply:
    """Start a fresh working context. What was said before stays in memory, and comes back only when relevant."""
    async with context.engine.db.transaction() as tx:
        await context.engine.rounds.stop_all(tx, context.thread.id)
        await set_channel(tx, context.thread, fresh_after=await end_of_thread(tx, context.thread.id))
    return Reply("A fresh start. Earlier talk is still in memory.")
