"""Hints that only memory could answer a question, and that a reply did not know the answer."""

import re

_POLITE = re.compile(
    r"(?i)\b(?:(?:can|could|would) you (?:please )?(?:tell|remind) (?:me|us)|do you (?:know|remember|recall))\b"
)
_NO_FACT = re.compile(
    r"(?i)\b(?:should|shall|would|could|can i|if|think|recommend|suggest|ideas?|tips?|mean|weather|your?|time is it)\b"
)
_OURS = r"(?:my|our|th(?:is|e) (?:server|channel|room|club|group|team|guild|campaign))"
_SURELY = re.compile(
    rf"(?i)\b(?:wh(?:at|en|ere|ich|o)|how (?:old|many|much))(?: \w+)??(?:['’]?s| is| are| was| were)? {_OURS}\b"
    r"|\b(?:wh\w+|how \w+)(?: \w+)? (?:did (?:i|we)|do we|are we)\b|\bwhere (?:do i (?:live|work)|we)\b|我的|我们的"
)
_IS_ADVICE = re.compile(r"(?i)\bwhat \w+[^i]s my\b|\bwhy\b|\bwrong with\b")
_MENTIONS_US = re.compile(rf"(?i)\b(?:{_OURS}|we|here)\b")
_OF_THE_WORLD = re.compile(r"(?i)\bthe (?:[\w-]+ ){1,2}(?:of|between|in) (?!the\b)|\b(?:most|least|best|\w{3,}est)\b")
_THE_THING = re.compile(r"\b(?i:wh(?:at|en|ere|ich|o))(?:['’]?s| is| are| was| time is)? the [a-z]")
_A_NAME = re.compile(r"\b(?:is|are|was|does|did|has) [A-Z][a-z]+\b")
_ADMITS = re.compile(
    r"(?i)\b(?:do(?:n['’]t| not) (?:\w+ )?(?:know|recall|remember|have (?:that|this|any|the|a|access|enough|info\w*))"
    r"|not (?:sure|aware|certain)|no (?:idea|information|record|clue|knowledge|memory|way)|unaware"
    r"|(?:haven['’]t|hasn['’]t|wasn['’]t|never|not) (?:been )?(?:told|mentioned|informed|shared)"
    r"|can(?:['’]t|not) (?:say|recall|remember|tell|find))\b"
    # The commonest forms in a few other languages.
    r"|\bno (?:lo )?(?:sé|recuerdo)\b|\bno tengo (?:ni )?idea\b|\bне (?:знаю|помню)\b|\bweiß (?:ich |es |das )?nicht\b"
    r"|\bne sais pas\b|不知道|不记得|わかりません"
)


def without_politeness(question: str) -> str:
    """Remove a phrase such as "could you tell me" from a question."""
    return _POLITE.sub("", question)


def asks_for_no_fact(question: str) -> bool:
    """Return True if the question asks for advice or an opinion, or is about the listener."""
    return bool(_NO_FACT.search(question))


def asks_about_us(question: str) -> bool:
    """Return True if the question asks for a fact about its writer or their group."""
    return bool(_SURELY.search(question) and not _IS_ADVICE.search(question))


def mentions_us_or_a_name(question: str) -> bool:
    """Return True if the question mentions its writer, their group or a proper name."""
    return bool(_MENTIONS_US.search(question) or _A_NAME.search(question))


def asks_about_a_known_thing(question: str) -> bool:
    """Return True for a question such as "where is the key?", and False for "what is the capital of Peru?"."""
    return bool(_THE_THING.search(question) and not _OF_THE_WORLD.search(question))


def admits_not_knowing(reply: str) -> bool:
    """Return True if the reply says something like "I don't know"."""
    return bool(_ADMITS.search(reply))
