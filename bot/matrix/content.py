"""Convert between Matrix's message content and Coterie's text."""

import html
import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt

from engine.chat.gateway import Post

AGENT_MARK = "coterie.agent"
"""A key on every agent's message, so that two installations in one room recognise each other as bots."""

_UNSTABLE_POLL = "org.matrix.msc3381.poll.start"
# An event may have 65,536 bytes, and encryption adds a third.
_MAX_CONTENT_BYTES = 45_000
# No raw HTML, and no pictures: a reply must not make a client fetch an address.
_markdown = (
    MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"]).disable("image")
)


def message_content(post: Post, avatar_url: str | None, *, own_account: bool = False) -> dict[str, Any]:
    """Return the event content for a post. It names the speaker, unless the agent has its `own_account`."""
    rendered = _markdown.render(post.text).strip()
    if rendered.startswith("<p>") and rendered.endswith("</p>") and rendered.count("<p>") == 1:
        rendered = rendered[3:-4]
    content: dict[str, Any] = {
        "msgtype": "m.text" if post.speaker or post.ping else "m.notice",
        "body": post.text,
        "format": "org.matrix.custom.html",
        "formatted_body": rendered,
        # Without it, older clients notify everyone whose name appears.
        "m.mentions": {"user_ids": [post.ping]} if post.ping else {},
    }
    if post.speaker and not own_account:  # MSC4144, with the prefix for clients that lack it
        prefix = f"<strong data-mx-profile-fallback>{html.escape(post.speaker)}: </strong>"
        opening = "<p>" if rendered.startswith("<p>") else ""
        content["body"] = f"{post.speaker}: {post.text}"
        content["formatted_body"] = opening + prefix + rendered.removeprefix(opening)
        content["com.beeper.per_message_profile"] = {
            "id": post.speaker,
            "displayname": post.speaker,
            "has_fallback": True,
        } | ({"avatar_url": avatar_url} if avatar_url else {})
    return content | ({AGENT_MARK: True} if post.speaker else {})


def relation(reply_to: str | None, root: str | None) -> dict[str, Any]:
    """Return the content that makes a message a reply, puts it in the thread `root`, or both."""
    if not root:
        return {"m.relates_to": {"m.in_reply_to": {"event_id": reply_to}}} if reply_to else {}
    in_thread = {"rel_type": "m.thread", "event_id": root, "is_falling_back": not reply_to}
    return {"m.relates_to": in_thread | {"m.in_reply_to": {"event_id": reply_to or root}}}


def thread_root(content: Mapping[str, Any]) -> str | None:
    """Return the id of the event that starts the message's thread, or None if it is in no thread."""
    root = field(content, "m.relates_to", "event_id")
    in_thread = field(content, "m.relates_to", "rel_type") == "m.thread"
    return root if in_thread and isinstance(root, str) and re.fullmatch(r"\$[!-~]{1,254}", root) else None


def edit_content(post: Post, event_id: str, avatar_url: str | None, *, own_account: bool = False) -> dict[str, Any]:
    """Return the content of an event that replaces the text of `event_id` with the post."""
    new = message_content(post, avatar_url, own_account=own_account)
    return {
        "msgtype": new["msgtype"],
        "body": f"* {new['body']}",
        "m.mentions": {},
        "m.new_content": new,
        "m.relates_to": {"rel_type": "m.replace", "event_id": event_id},
    }


def fits(post: Post) -> bool:
    """Return True if the post fits in one event.

    It is measured as an edit, which is larger, so that it can be edited.
    """
    return len(json.dumps(edit_content(post, "$" * 64, "m" * 255))) <= _MAX_CONTENT_BYTES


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


def mentions(content: Mapping[str, Any], user_id: str) -> bool:
    """Return True if the message mentions the user."""
    listed = field(content, "m.mentions", "user_ids")
    if "m.mentions" in content:
        return isinstance(listed, list) and user_id in listed
    text = f"{spoken_text(content)} {str(content.get('formatted_body')).rpartition('</mx-reply>')[2]}"
    return bool(re.search(rf"{re.escape(user_id)}(?![\w-]|\.\w)", unquote(text)))


def mentions_others(content: Mapping[str, Any], ours: frozenset[str]) -> bool:
    """Return True if the message mentions anyone besides our own accounts."""
    listed = field(content, "m.mentions", "user_ids")
    return isinstance(listed, list) and any(str(user) not in ours for user in listed)


def without_pill(text: str, user_id: str, display_name: str) -> str:
    """Remove an opening mention such as "Coterie: " if a name or command follows, so that this is recognised.

    Otherwise the mention stays, since the account may have an agent's name.
    """
    rest = re.sub(rf"\A(?:{re.escape(user_id)}|@?{re.escape(display_name)})[:,]?\s+", "", text)
    return rest if re.match(r"!|[^\n,:]{1,40}[,:]", rest) else text
