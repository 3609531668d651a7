"""Reading a request to study something, and the words for what is to be studied."""

import re

_IN_WORDS = re.compile(
    r"(?is)\s*@?(?P<name>[^,:\n]{1,40}?)[,:]? (?:please |(?:can|could|would) you (?:please )?)?"
    r"(?:(?:train|fine-?tune) (?:yourself )?on (?P<any>[^\n,]{1,200}?)"
    r"|study (?P<plain>(?:th(?:is|at|ese)|last)(?: \w+)?|(?:our|your) \w+(?: replies)?|it|yesterday"
    r"|(?:what|everything) [\w ]+ about [\w ]+"
    r"|#\S+|\S*[./]\S*\w/?))(?:,? please)?[.!?]*\s*"
)
_THIS = re.compile(r"(?:this|that|these|it)(?: (?!thread|channel|room|conversation|chat|week|month|year|morning)\w+)?|")
_THREAD = re.compile(r"(?:th(?:is|e) |our )?(?:thread|channel|room|conversation|chat|here)")
_PRAISED = re.compile(
    r"(?:your |the )?(?:praised|best|liked)(?: \w+)?|(?:the )?(?:replies|answers) (?:that )?\w+ praised"
)
_TOPIC = re.compile(r"(?:topic:?|about|(?:what|everything) (?:\w+ ){1,3}about) (.+)")


def study_request(text: str) -> tuple[str, str] | None:
    """Return the name and the source in a message such as "Ada, study this", or None if it says anything more."""
    return (found["name"], found["any"] or found["plain"]) if (found := _IN_WORDS.fullmatch(text)) else None


def means_this(text: str) -> bool:
    """Return True if the text is empty or a phrase such as "this file", which means the latest upload."""
    return bool(_THIS.fullmatch(text.strip().lower()))


def means_this_thread(source: str) -> bool:
    """Return True if a lower-case source means the present conversation."""
    return bool(_THREAD.fullmatch(source))


def means_praised(source: str) -> bool:
    """Return True if a lower-case source means the replies that people liked."""
    return bool(_PRAISED.fullmatch(source))


def means_all_documents(source: str) -> bool:
    """Return True if a lower-case source means every document."""
    return source in ("documents", "docs", "the documents", "all documents")


def runs_until_today(source: str) -> bool:
    """Return True if a lower-case source gives only the start of a period, as "since May" does."""
    return source.startswith("since")


def topic_of(source: str) -> str:
    """Return the topic in a lower-case source such as "everything you know about bees", or an empty string."""
    return found[1] if (found := _TOPIC.fullmatch(source)) else ""
