"""Reading the text and relations of Matrix events, which come from a homeserver or from an export."""

import re
from collections.abc import Mapping
from typing import Any

AGENT_MARK = "coterie.agent"
"""A key on every agent's message, so that two installations in one room recognise each other as bots."""

_UNSTABLE_POLL = "org.matrix.msc3381.poll.start"


def thread_root(content: Mapping[str, Any]) -> str | None:
    """Return the id of the event that starts the message's thread, or None if it is in no thread."""
    root = field(content, "m.relates_to", "event_id")
    in_thread = field(content, "m.relates_to", "rel_type") == "m.thread"
    return root if in_thread and isinstance(root, str) and re.fullmatch(r"\$[!-~]{1,254}", root) else None


def field(content: object, *path: str) -> Any:
    """Return the nested value at `path`, or None. A sender can give content any shape."""
    for key in path:
        content = content.get(key) if isinstance(content, Mapping) else None
    return content


def reply_target(content: Mapping[str, Any]) -> str | None:
    """Return the id of the event that the message replies to, or None."""
    target = field(content, "m.relates_to", "m.in_reply_to", "event_id")
    # In a thread, every message points at the one before, for clients that have no threads.
    return target if isinstance(target, str) and not field(content, "m.relates_to", "is_falling_back") else None


def as_message(event: Mapping[str, Any], *, notices: bool = False) -> dict[str, Any] | None:
    """Return an event's content as message content, or None if the event is not a message.

    A sticker, poll or location becomes a quotation. With `notices`, so does another bot's notice, which is read only
    when someone refers to it.
    """
    kind, body = event.get("type"), event.get("content")
    if not isinstance(body, dict):
        return None
    if kind == "m.sticker":
        quoted = f"(sticker: {body.get('body') or 'unnamed'})"
    elif kind == "m.poll.start" or kind == _UNSTABLE_POLL:
        quoted = _poll_text(body.get("m.poll") or body.get(_UNSTABLE_POLL))
    elif kind != "m.room.message":
        return None
    elif body.get("msgtype") == "m.location":
        quoted = f"(location: {body.get('body')}, {body.get('geo_uri')})"
    elif body.get("msgtype") == "m.notice" and notices:
        quoted = str(body.get("body", ""))
    else:
        return body
    kept = {key: body[key] for key in ("m.relates_to", "m.mentions", AGENT_MARK) if key in body}
    return kept | {"msgtype": "m.text", "body": "\n".join(f"> {line}" for line in quoted.splitlines() if line)}


def _poll_text(poll: object) -> str:
    answers = field(poll, "answers")
    listed = [f"- {_plain_text(answer)}" for answer in answers] if isinstance(answers, list) else []
    return "\n".join([f"Poll: {_plain_text(field(poll, 'question'))}", *listed])


def _plain_text(block: object) -> str:
    """Return the text of a part of an extensible event (MSC1767), in any of the forms that clients send."""
    text = field(block, "m.text") or field(block, "org.matrix.msc1767.text") or field(block, "body")
    if isinstance(text, list):
        text = next((field(one, "body") for one in text if field(one, "mimetype") in (None, "text/plain")), "")
    return text if isinstance(text, str) else ""


def spoken_text(content: Mapping[str, Any]) -> str | None:
    """Return the text of a message, emote or caption, or else None. Notices are from bots, and are never answered."""
    body = content.get("body")
    captioned = (
        content.get("msgtype") in ("m.file", "m.image", "m.video", "m.audio") and content.get("filename", body) != body
    )
    if not isinstance(body, str) or not (captioned or content.get("msgtype") in ("m.text", "m.emote")):
        return None
    if field(content, "m.relates_to", "m.in_reply_to"):
        body = re.sub(r"\A> (?:\* )?<@[^\n]*\n(?:>[^\n]*\n)*\n?", "", body)  # older clients quote the target
    return f"*{body}*" if content["msgtype"] == "m.emote" else body
