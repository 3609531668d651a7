"""Convert between Matrix's message content and Coterie's text."""

import html
import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt

from engine.chat.gateway import Post
from engine.chat.matrix_events import AGENT_MARK, field, spoken_text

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
