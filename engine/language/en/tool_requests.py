"""Hints about how a request for a tool relates to the conversation, and about what it involves."""

import re

_REFERS_BACK = re.compile(r"(?i)\b(?:it|that|this|there|them|those|him|her|above|same|again)\b")
_GOES_ON = re.compile(r"(?i)\b(?:again|another|(?:once|one) more|instead|(?:what|how) about|open)\b|^\W*(?:and|now)\b")
_SEVERAL = re.compile(r"(?i)\b(?:then|also|as well|both|after that|and)\b|;|\?.+\?|\n")
_KEEPS_THAT = re.compile(r"(?i)\b(?:save|keep|store|remember|make|turn) (?:that|it|the|this)\b")
_PLOTS = re.compile(r"(?i)\b(?:plot|chart|graph|histogram)\b")
_DAYS = re.compile(r"(?i)\bdays?\b|week")
_SKILL = re.compile(r"(?i)skill|workflow|routine|learn")


def refers_back(text: str) -> bool:
    """Return True if the text needs earlier messages to be understood."""
    return bool(_REFERS_BACK.search(text))


def goes_on(text: str) -> bool:
    """Return True if the text continues the last request, as "again" or "and in Oslo?" does."""
    return bool(_GOES_ON.search(text))


def asks_for_several(text: str) -> bool:
    """Return True if the text seems to ask for more than one thing."""
    return bool(_SEVERAL.search(text))


def mentions_a_plot(text: str) -> bool:
    """Return True if the text mentions a plot or a chart."""
    return bool(_PLOTS.search(text))


def mentions_days(text: str) -> bool:
    """Return True if the text mentions days or weeks."""
    return bool(_DAYS.search(text))


def asks_to_keep_that(text: str) -> bool:
    """Return True if the text asks to keep something from before, as "save that" does."""
    return bool(_KEEPS_THAT.search(text))


def introduces_a_skill(text: str) -> bool:
    """Return True if the text announces a skill, rather than being one of its steps."""
    return bool(_SKILL.search(text))
