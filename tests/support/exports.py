"""Small exports in the shapes that their programs write, each with the same two messages, and ways to import them."""

import json
import zipfile
from contextlib import closing
from types import SimpleNamespace

from bot.cli.history_requests import Import
from bot.requests import Result, perform
from engine.importers.manifest import open_staged, read_manifest
from engine.importers.staging import Worker
from engine.language.timestamps import AmbiguousDates
from engine.work.worker import Call

TOLD, REPLY = "I keep bees on my roof in Ghent.", "That sounds lovely."
WHEN = 1772107200  # 26 February 2026, 12:00 UTC
ISO = "2026-02-26T12:00:00.000+00:00", "2026-02-26T12:01:00.000+00:00"


def write(path, content):
    """Text or bytes as they are, a dict of such for a zip archive, and anything else as JSON."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, inner in content.items():
                archive.writestr(name, inner if isinstance(inner, str | bytes) else json.dumps(inner))
    else:
        data = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def discord_message(id, name, text, time=ISO[0], user=None, **more):
    author = {"id": user or str(100 + len(name)), "name": name.lower(), "discriminator": "0000", "nickname": name}
    message = {"id": str(id), "type": "Default", "timestamp": time, "content": text, "attachments": [], "embeds": []}
    return message | {"author": author | {"isBot": False}, "mentions": []} | more


def discord(messages=None, guild="1", **channel):
    own = {"id": "20", "type": "GuildTextChat", "categoryId": "9", "category": "Text", "name": "hall"} | channel
    messages = messages or [discord_message(31, "Dana", TOLD), discord_message(32, "Lee", REPLY, ISO[1])]
    return {"guild": {"id": guild, "name": "Tavern"}, "channel": own, "messages": messages}


def matrix_event(id, sender, content, seconds=0, room="!hall:x", type="m.room.message", **more):
    content = {"msgtype": "m.text", "body": content} if isinstance(content, str) else content
    event = {"type": type, "sender": sender, "room_id": room, "event_id": id, "content": content}
    return event | {"origin_server_ts": (WHEN + seconds) * 1000} | more


def element(events=None):
    member = {"membership": "join", "displayname": "Dana"}
    events = events or [matrix_event("$1", "@d:x", TOLD), matrix_event("$2", "@lee:x", REPLY, 60)]
    joined = matrix_event("$0", "@d:x", member, type="m.room.member", state_key="@d:x")
    return {"room_name": "Hall", "room_creator": "Dana", "topic": "", "messages": [*events, joined]}


def slack(messages=None, secret="The raise is 4417."):
    def said(user, text, seconds=0):
        return {"type": "message", "user": user, "text": text, "ts": f"{WHEN + seconds}.000100"}

    return {
        "users.json": [{"id": "U1", "name": "d", "profile": {"real_name": "Dana"}}, {"id": "U2", "name": "Lee"}],
        "channels.json": [{"id": "C1", "name": "hall"}],
        "dms.json": [{"id": "D1", "members": ["U1", "U2"]}],
        "hall/2026-02-26.json": messages or [said("U1", TOLD), said("U2", REPLY, 60)],
        "D1/2026-02-26.json": [said("U2", secret)],
    }


def telegram(messages=None, **chat):
    def said(id, name, text):
        dates = {"date": "2026-02-26T13:00:00", "date_unixtime": str(WHEN + 60 * (id - 1))}
        return {"id": id, "type": "message", **dates, "from": name, "from_id": f"user{id}", "text": text}

    parts = ["I keep ", {"type": "bold", "text": "bees"}, " on my roof in Ghent."]
    messages = messages or [said(1, "Dana", parts), said(2, "Lee", REPLY)]
    return {"name": "Friends", "type": "private_group", "id": 7} | chat | {"messages": messages}


WHATSAPP = f"26/02/2026, 12:00 - Dana: {TOLD}\n26/02/2026, 12:01 - Lee: {REPLY}\n"


def chatgpt():
    def node(parent, role, text, seconds, **more):
        content = {"content_type": "text", "parts": [text]}
        message = {"author": {"role": role}, "create_time": WHEN + seconds, "content": content, "recipient": "all"}
        return {"parent": parent, "message": message | more}

    mapping = {
        "root": {"message": None, "parent": None},
        "system": node("root", "system", "Be brief.", 0),
        "told": node("system", "user", TOLD, 0),
        "tool": node("told", "assistant", "User keeps wasps.", 1, recipient="bio"),
        "kept": node("tool", "assistant", f"{REPLY}\ue200cite\ue202turn0search1\ue201", 60),
        "dropped": node("told", "assistant", "Wasps are better.", 90),
    }
    return [{"title": "Bees", "create_time": WHEN - 1, "mapping": mapping, "current_node": "kept", "id": "c1"}]


def claude():
    def said(id, parent, sender, time, *blocks):
        message = {"uuid": id, "text": "", "content": blocks, "sender": sender, "created_at": time}
        return message | {"parent_message_uuid": parent, "attachments": [], "files": []}

    thought = {"type": "thinking", "thinking": "Wasps?"}
    messages = [
        said("a", "00000000-0000-4000-8000-000000000000", "human", ISO[0], {"type": "text", "text": TOLD}),
        said("c", "a", "assistant", ISO[1], thought, {"type": "text", "text": REPLY}),
        said("b", "a", "assistant", "2026-02-26T12:00:30Z", {"type": "text", "text": "Wasps are better."}),
    ]
    return [{"uuid": "c1", "name": "Bees", "created_at": ISO[0], "chat_messages": messages}]


def sillytavern(*more):
    swipes = {"swipes": ["Wasps are better.", REPLY], "swipe_id": 1}
    lines = [
        {"user_name": "unused", "character_name": "unused", "chat_metadata": {}},
        {"name": "Dana", "is_user": True, "send_date": "February 26, 2026 12:00pm", "mes": TOLD},
        {"name": "Seraphina", "is_user": False, "send_date": "2026-02-26T12:01:00.000Z", "mes": REPLY} | swipes,
        *more,
    ]
    return "\n".join(map(json.dumps, lines))


EXPORTS = {
    "DiscordChatExporter": ("hall.json", discord()),
    "Element": ("room.json", element()),
    "Slack": ("slack.zip", slack(secret="")),
    "Telegram": ("result.json", telegram()),
    "WhatsApp": ("WhatsApp Chat with Lee.txt", WHATSAPP),
    "ChatGPT": ("conversations.json", chatgpt()),
    "Claude": ("conversations.json", claude()),
    "SillyTavern": ("Seraphina.jsonl", sillytavern()),
}


def read(path, zone="UTC", now=WHEN + 10**7, dates=None, most_bytes=10**9):
    """Stage an export in this process. Returns its manifest's fields, and its messages in order."""
    (target := path.parent / "staged.part").unlink(missing_ok=True)
    if doubt := Worker().stage(Call(lambda _: None), str(path), path.name, str(target), zone, now, dates, most_bytes):
        raise AmbiguousDates(*doubt).advising("It is {} or {}.")
    manifest = read_manifest(target)
    with closing(open_staged(target)) as db:
        rows = db.execute("SELECT chat, speaker, id, time, text, reply_to FROM said ORDER BY time, rowid").fetchall()
    messages = [
        SimpleNamespace(chat=manifest.chats[c], by=manifest.speakers[s], id=id, time=time, text=text, reply_to=to)
        for c, s, id, time, text, to in rows
    ]
    return SimpleNamespace(**vars(manifest), messages=messages, texts=[one.text for one in messages])


async def ask(world, request):
    """All that a subcommand's request prints, progress bars aside."""
    events = [event async for event in perform(world.app, request)]
    return "\n".join(one.text if isinstance(one, Result) else one.task for one in events if not getattr(one, "unit", 0))


async def imported(world, name, content, **options):
    (folder := world.home.with_name(f"{world.home.name}-exports")).mkdir(exist_ok=True)
    return await ask(world, Import(write(folder / name, content), **{"owner": "Sam"} | options))
