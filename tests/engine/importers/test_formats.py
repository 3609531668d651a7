"""What each reader makes of its format, as its program writes it and as people then save it."""

import json
import zipfile
from datetime import UTC, datetime

import pytest

from config.errors import CoterieError
from engine.importers.formats import declared_formats
from tests.support import exports
from tests.support.exports import EXPORTS, REPLY, TOLD, WHEN, discord_message, matrix_event, read, write


@pytest.mark.parametrize("format", EXPORTS)
@pytest.mark.parametrize("saved", ["as it is", "zipped", "in a folder", "utf-8-sig", "utf-16"])
def test_a_format_is_recognised_however_it_was_saved(tmp_path, format, saved):
    name, content = EXPORTS[format]
    files = content if name.endswith(".zip") else {name: content}
    texts = {inner: one if isinstance(one, str) else json.dumps(one, indent=1) for inner, one in files.items()}
    if saved == "as it is":
        path = write(tmp_path / name, content)
    elif saved == "in a folder":
        for inner, text in texts.items():
            (tmp_path / "export" / inner).parent.mkdir(parents=True, exist_ok=True)
            write(tmp_path / "export" / inner, text)
        path = tmp_path / "export"
    else:
        encoded = {f"x/{k}": v.replace("\n", "\r\n").encode(saved.replace("zipped", "utf-8")) for k, v in texts.items()}
        path = write(tmp_path / "export.zip", encoded | {f"__MACOSX/x/._{name}": b"\0\5", "x/photo.jpg": b"\xff"})
    found = read(path)
    assert {declared_formats()[key].name for key in found.formats} == {format}
    assert [(one.text, round(one.time)) for one in found.messages] == [(TOLD, WHEN), (REPLY, WHEN + 60)]
    assert not found.damaged.count


@pytest.mark.parametrize(
    ("line", "moment"),
    [
        ("2/26/26, 9:05\u202fPM - Dana: hi", "21:05:00"),
        ("2/26/26, 12:05 AM - Dana: hi", "00:05:00"),
        ("26/2/2026, 12:05 p.\xa0m. - Dana: hi", "12:05:00"),
        ("26.02.26, 21:05 - Dana: hi", "21:05:00"),
        ("26.02.26, 9:05 abends - Dana: hi", "21:05:00"),
        ("26/02/2026, 9:05 in the evening - Dana: hi", "21:05:00"),
        ("26/02/2026 à 09:05 - Dana\xa0: hi", "09:05:00"),
        ("26.2.2026 klo 9.05 - Dana: hi", "09:05:00"),
        ("26-02-2026 21:05 - Dana: hi", "21:05:00"),
        ("2026-02-26, 9:05 p.m. - Dana: hi", "21:05:00"),
        ("2026. 2. 26. 오후 9:05 - Dana: hi", "21:05:00"),
        ("2026/2/26 晚上9:05 - Dana: hi", "21:05:00"),
        ("2026/2/26 凌晨12:05 - Dana: hi", "00:05:00"),
        ("26.02.2026 ÖS 9:05 - Dana: hi", "21:05:00"),
        ("۱۴۰۴/۱۲/۷،\u200f ۲۱:۰۵ - Dana: hi", "21:05:00"),
        ("\u200e[26/02/2026, 21:05:07] ~\u202fDana: hi", "21:05:07"),
        ("[21:05:07, 26/2/26] Dana: hi", "21:05:07"),
        ("[2/26/2569 BE, 9:05:07] Dana: hi", "09:05:07"),
        ("[26/2/69 21:05:07] Dana: hi", "21:05:07"),
        ("[2/26/R8, 21:05:07] Dana: hi", "21:05:07"),
        ("[٢٦\u200f/٢\u200f/٢٠٢٦، ٩:٠٥:٠٧\xa0م] Dana: hi", "21:05:07"),
        ("2/26/26, 9:05:07 PM: Dana: hi", "21:05:07"),
    ],
)
def test_whatsapp_dates_in_any_locale(tmp_path, line, moment):
    [said] = read(write(tmp_path / "chat.txt", line)).messages
    assert (str(datetime.fromtimestamp(said.time, UTC))[:19], said.by.name) == (f"2026-02-26 {moment}", "Dana")


@pytest.mark.parametrize(
    ("dates", "flag", "first"),
    [
        (["03/04/25", "13/04/25"], None, "2025-04-03"),
        (["03/04/25", "03/13/25"], None, "2025-03-04"),
        (["12/01/25", "01/02/25"], None, "2025-01-12"),  # the other way, time would run backwards
        (["01/12/26"], None, "2026-01-12"),  # the other way, it is in the future
        (["03/04/25", "04/04/25"], "month-first", "2025-03-04"),
        (
            ["03/04/25", "04/04/25"],
            None,
            "03/04/25 is 2025-04-03 or 2025-03-04. It is day-first or month-first",
        ),
        (["23/04/15", "23/04/16"], None, "or year-first"),
        (["13/04/25"], "month-first", "not month-first: it has 13/04/25"),
    ],
)
def test_the_order_of_a_date_is_settled_from_the_whole_file(tmp_path, dates, flag, first):
    path = write(tmp_path / "chat.txt", "".join(f"{date}, 10:00 - Dana: hi\n" for date in dates))
    if first.startswith("20"):
        assert str(datetime.fromtimestamp(read(path, dates=flag).messages[0].time, UTC).date()) == first
    else:
        with pytest.raises(CoterieError, match=first):
            read(path, dates=flag)


def test_whatsapp_notices_media_and_lines(tmp_path):
    android = [
        "Messages and calls are end-to-end encrypted.",
        'Dana changed the subject to "Plan: bees"',
        "Dana: one\ntwo\n[26/02/2026, 09:00:00] Lee: pasted",
        "Dana: ok",
        "Dana: ok",
        "Dana: <Médias omis>",
        "Dana: IMG-20260226-WA0001.jpg (Datei angehängt)\nthe hive",
        "Dana: see example.com (not mine)",
        "Dana: This message was deleted",
        "Dana: time: 9 <This message was edited>",
    ]
    found = read(write(tmp_path / "a.txt", "".join(f"26/02/2026, 12:00 - {line}\n" for line in android)))
    assert found.texts == [
        "one\ntwo\n[26/02/2026, 09:00:00] Lee: pasted", "ok", "ok", "the hive\n> (attached: IMG-20260226-WA0001.jpg)",
        "see example.com (not mine)", "time: 9",
    ]  # fmt: skip
    assert (found.empty, found.attachments.count) == (3, 2)
    stamp = "[26/02/2026, 12:00:00]"
    ios = f"{stamp} Hive: \u200eDana added you\n\u200e{stamp} Dana: \u200eimage omitted\n"
    found = read(write(tmp_path / "_chat.txt", f"{ios}\u200e{stamp} Dana: Rules \u200e<attached: 01-rules.pdf>\n"))
    assert (found.texts, found.empty, found.attachments.count) == (["Rules\n> (attached: 01-rules.pdf)"], 1, 2)


def test_a_legacy_encoding_is_read_even_if_its_first_accent_comes_late(tmp_path):
    filler = "".join(f"26/02/2026, 12:00 - Dana: {'plain ' * 200}{n}\n" for n in range(1000))
    last = "Déjà vu: le café de la forêt est fermé à cause de la fête, désolé."
    found = read(write(tmp_path / "chat.txt", f"{filler}26/02/2026, 12:01 - Dana: {last}".encode("cp1252")))
    assert (found.texts[-1], "not UTF-8" in found.notices[0]) == (last, True)


def test_discord_threads_replies_webhooks_and_notices(tmp_path):
    webhook = {"id": "55", "name": "Marta", "discriminator": "0000", "isBot": True}
    messages = [
        discord_message(1, "Dana", "Pinned a message.", type="ChannelPinnedMessage", reference={"messageId": "9"}),
        discord_message(
            2, "Dana", "hi <@7>", mentions=[{"id": "7", "name": "lee"}], attachments=[{"fileName": "a.pdf"}]
        ),
        discord_message(3, "", "Ahoy", author=webhook, type="Reply", reference={"messageId": "2"}),
        discord_message(4, "Dana", "", forwardedMessage={"content": "I am rich.", "attachments": []}),
    ]
    found = read(
        write(tmp_path / "t.json", exports.discord(messages, type="GuildPrivateThread", categoryId="20", id="21"))
    )
    assert [text.replace("\u200b", "").replace("\u2060", "") for text in found.texts] == [
        "hi @lee\n> (attached: a.pdf)", "Ahoy", "> Forwarded:\n> I am rich.",
    ]  # fmt: skip
    assert (found.messages[1].by.id, found.messages[1].reply_to, found.empty) == ("55:Marta", "2", 1)
    assert (found.chats[0].place.platform_id, found.chats[0].place.parent) == ("21 private", "20")


def test_element_edits_redactions_threads_and_locked_messages(tmp_path):
    def edit(sender, text):
        relation = {"rel_type": "m.replace", "event_id": "$1"}
        content = {"body": "*", "m.new_content": {"msgtype": "m.text", "body": text}, "m.relates_to": relation}
        return matrix_event(f"${text}", sender, content)

    in_thread = {"msgtype": "m.text", "body": "inside", "m.relates_to": {"rel_type": "m.thread", "event_id": "$1"}}
    events = [
        matrix_event("$1", "@d:x", "old"), edit("@d:x", "new"), edit("@lee:x", "forged"),
        matrix_event("$2", "@d:x", {}, unsigned={"redacted_because": {"type": "m.room.redaction"}}),
        matrix_event("$3", "@d:x", {"msgtype": "m.bad.encrypted", "body": "** Unable to decrypt **"}),
        matrix_event("$4", "@lee:x", in_thread, 5),
    ]  # fmt: skip
    found = read(write(tmp_path / "room.json", exports.element(events)))
    assert [(one.by.name, one.text, one.chat.place.platform_id) for one in found.messages] == [
        ("Dana", "new", "!hall:x"), ("lee", "inside", "!hall:x $1"),
    ]  # fmt: skip
    assert found.encrypted == 1


def test_slack_markup_and_threads(tmp_path):
    text = "<@U2> see <#C1> &lt;b&gt; &amp; <https://a.example|this> <!here>"
    messages = [
        {"type": "message", "subtype": "channel_join", "user": "U1", "text": "joined", "ts": f"{WHEN}.1"},
        {"type": "message", "user": "U1", "text": text, "ts": f"{WHEN}.3", "thread_ts": f"{WHEN}.2"},
    ]
    said = read(write(tmp_path / "s.zip", exports.slack(messages))).messages[-1]
    assert (said.text, said.reply_to) == ("@Lee see #hall <b> & this (https://a.example) @here", f"{WHEN}.2")
    with pytest.raises(CoterieError, match="whole archive"):
        read(write(tmp_path / "2026-02-26.json", messages))


def test_a_telegram_account_has_an_owner_and_chats_of_several_kinds(tmp_path):
    saved = {key: value for key, value in exports.telegram(type="saved_messages", id=1).items() if key != "name"}
    chats = {"list": [exports.telegram(type="public_supergroup"), saved]}
    account = {"about": "…", "personal_information": {"user_id": 1}, "chats": chats}
    found = read(write(tmp_path / "result.json", account | {"left_chats": {"list": [exports.telegram(id=8)]}}))
    assert [(chat.name, chat.is_private) for chat in found.chats] == [
        ("Friends", False), ("saved messages", True), ("Friends", True),
    ]  # fmt: skip
    assert [(one.name, one.role) for one in found.speakers[:2]] == [("Dana", "owner"), ("Lee", "person")]


@pytest.mark.parametrize("date", [(WHEN + 120) * 1000, "2026-2-26@12h02m00s", "2026-02-26 @12h 02m 00s 120ms"])
def test_a_sillytavern_group_with_its_dates_and_hidden_lines(tmp_path, date):
    chat = exports.sillytavern(
        {"name": "Marta", "is_user": False, "is_system": True, "send_date": date, "mes": "Hidden, but said."},
        {"name": "System", "is_user": False, "send_date": date, "mes": "Night falls.", "extra": {"type": "narrator"}},
        {"name": "Note", "is_system": True, "send_date": date, "mes": "fix later", "extra": {"type": "comment"}},
    )
    found = read(write(tmp_path / "group.jsonl", chat)).messages[2:]
    assert [(one.by.name, round(one.time)) for one in found] == [("Marta", WHEN + 120), ("Narrator", WHEN + 120)]


def test_damaged_records_are_named_and_the_rest_is_read(tmp_path):
    messages = [
        discord_message(1, "Dana", "cut \ude00 emoji 😀"),
        {"id": "2"},
        discord_message(3, "Dana", "x", "2999-01-01"),
    ]
    messages += [discord_message(4, "Dana", "a" * 40_000), discord_message(5, "Dana", "lost")]
    found = read(write(tmp_path / "hall.json", json.dumps(exports.discord(messages))[:-40]))
    assert found.texts == ["cut \ufffd emoji 😀", "a" * 32_000, "a" * 8_000]
    assert [name.removeprefix("hall.json, ")[:11] for name in found.damaged.names] == [
        "message 2",
        "message 3",
        "the rest of",
    ]


def test_what_is_no_export_or_too_large_is_refused_with_the_cause(tmp_path):
    whole = write(tmp_path / "whole.zip", {"chat.txt": exports.WHATSAPP * 50})
    cases = {
        "no chat export.*Choose JSON": write(tmp_path / "chat.html", "<html>"),
        "no chat export": write(tmp_path / "other.json", {"a": [1]}),
        "over 200 times": write(tmp_path / "bomb.zip", {"chat.txt": " " * 20_000_000}),
        "cut off or damaged": write(tmp_path / "cut.bin", whole.read_bytes()[:-30]),
    }
    for cause, path in cases.items():
        with pytest.raises(CoterieError, match=cause):
            read(path)
    with pytest.raises(CoterieError, match="of text, which is the limit"):
        read(whole, most_bytes=1000)


def test_a_name_in_an_archive_writes_nothing(tmp_path):
    (folder := tmp_path / "inner").mkdir()
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr("../chat.txt", exports.WHATSAPP)
    assert read(folder / "a.zip").texts == [TOLD, REPLY]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.zip", "inner", "staged.part"]


@pytest.mark.parametrize(
    ("line", "name", "text"),
    [
        ("[26/02/2026, 12:00:00] Dana: \u200fשלום", "Dana", "שלום"),
        ("[26/02/2026, 12:00:00] Dana: \u200e@Bob are you in?", "Dana", "@Bob are you in?"),
        ("\u200e[26/02/2026, 12:00:00] Dana: our new house \u200eimage omitted", "Dana", "our new house"),
        ('26/02/2026, 12:00 - Bob "the builder" Jr.: <sarcasm>', 'Bob "the builder" Jr.', "<sarcasm>"),
        ('26/02/2026, 12:00 - Al "Bo": hi', 'Al "Bo"', "hi"),
    ],
)
def test_whatsapp_keeps_messages_that_look_like_notices(tmp_path, line, name, text):
    [message] = read(write(tmp_path / "chat.txt", line)).messages
    assert (message.by.name, message.text) == (name, text)


def test_one_greeting_in_two_whatsapp_chats_is_two_messages(tmp_path):
    chats = {f"{n}.txt": f"30/12/2025, 1{n}:00 - Sam: hi\n31/12/2025, 23:59 - Sam: Happy new year!" for n in (1, 2)}
    assert len({one.id for one in read(write(tmp_path / "chats.zip", chats)).messages}) == 4


def test_a_greeting_with_a_late_date_does_not_move_the_story(tmp_path):
    old = {"name": "Dana", "is_user": True, "send_date": "2025-05-01T00:00:00Z", "mes": "old"}
    found = read(write(tmp_path / "chat.jsonl", exports.sillytavern(old)))
    assert (found.texts, found.messages[-1].time) == ([exports.TOLD, exports.REPLY, "old"], 1746057600)
