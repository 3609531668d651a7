"""Reading the names of a document's parts, such as "chapter 3" or "page xii", in its headings and in messages.

The words for "chapter" and "page" are known in a few other languages too.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

_COUNTING = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty"
)
_ORDERING = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_SPELT = {word: str(n) for words in (_COUNTING, _ORDERING) for n, word in enumerate(words.split(), 1)}
_DECADES = "twenty thirty forty fifty sixty seventy eighty ninety"
_TENS = {word: n * 10 for n, word in enumerate(_DECADES.split(), 2)}
_LARGE = re.compile(rf"(?i)\b({'|'.join(_TENS)})(?:[ -]({'|'.join(_COUNTING.split()[:9])}))?\b")
_ROMAN = {"i": 1, "v": 5, "x": 10, "l": 50, "c": 100}
_SYNONYMS = {
    "ch": "chapter", "chap": "chapter", "kapitel": "chapter", "chapitre": "chapter", "capítulo": "chapter",
    "capitolo": "chapter", "глава": "chapter", "sec": "section", "§": "section", "ex": "exercise", "fig": "figure",
    "problem": "exercise", "p": "page", "pp": "page", "pg": "page", "seite": "page", "página": "page", "tab": "sheet",
    "capitulo": "chapter", "главе": "chapter", "главу": "chapter", "главы": "chapter", "pagina": "page",
    "страница": "page", "странице": "page", "страницу": "page", "стр": "page",
}  # fmt: skip
_DIVISIONS = (
    "chapter|part|section|appendix|unit|lesson|lecture|module|act|scene|book|kapitel|chapitre|capítulo|capitolo|глава"
)
_ITEMS = "exercise|problem|question|example|figure|fig|table|theorem|lemma|definition|rule|article|clause|plate|listing"
_PAGES = "page|pp|pg|p|seite|página|pagina|страница|странице|страницу|стр|slide|sheet|line|row"
_IS_ROMAN = r"(?=[ivxlc])c{0,3}(?:xc|xl|l?x{0,3})(?:ix|iv|v?i{0,3})(?<=[ivxlc])"
_NUMBER = (
    rf"(?:(?:[a-z][.-]?)?\d{{1,6}}(?:[.-]\d{{1,3}}){{0,3}}[a-z]?|{_IS_ROMAN}|{'|'.join(_SPELT)}|(?-i:[A-Z]))(?![\w'’])"
)
_LABELLED = re.compile(rf"(?i)\W{{0,4}}({_DIVISIONS}|{_ITEMS}|§)\.? *({_NUMBER})")
_NUMBERED = re.compile(r"\W{0,4}(\d{1,3}(?:\.\d{1,3}){0,3}|[IVX]{1,6}(?=[.)]|$))(?:[.):]|\s|$)")
_COUNTED = re.compile(r"第\s*(\d{1,4}|[一二三四五六七八九十]{1,3})\s*([章页頁节節])")
_HAN = {"章": "chapter", "页": "page", "頁": "page", "节": "section", "節": "section"}
_PAGE_NUMBER = rf"(?:(?:[a-z]-?)?\d{{1,6}}|{_IS_ROMAN}|{'|'.join(_SPELT)})(?![\w'’])"
_ASKED_PAGES = re.compile(
    rf"(?i)(?<![\w.])({_PAGES})s?(?:\. ?| #?|(?=\d))({_PAGE_NUMBER})(?: ?(-|–|to|and|,) ?(\d{{1,6}})\b)?"
)
_AND_MORE = r"((?:(?: ?– ?| to | through |,? and |, )\d{1,3}(?:\.\d{1,3}){0,3}\b){0,3})"
_ASKED = re.compile(
    rf"(?i)(?:\b({_DIVISIONS}|{_ITEMS}|ch|chap|sec|ex|capitulo|глав[еуы])(s)?|(§))(?:\. ?| #?|(?=\d))({_NUMBER})"
    + _AND_MORE
)
_PASTED = re.compile(r'(?s)```.*?(?:```|\Z)|File "[^"\n]+", line \d+|\bline \d+,? col(?:umn)? \d+')
_ASKED_IN_ORDER = re.compile(
    rf"(?i)\b({_ORDERING.replace(' ', '|')}|\d+(?=st|nd|rd|th))\w{{0,2}} (chapter|page|slide|sheet)\b"
)
_EXERCISES_HEADING = re.compile(r"(?i)\b(?:exercises|problems)\b")
_MOST_PAGES = 30


class Part(NamedTuple):
    """A part of a document that a message names."""

    name: str
    kinds: Sequence[str] = ()
    """What it may be called in the document, the likeliest first."""
    numbers: Sequence[str] = ()
    lines: tuple[int, int] | None = None


def _to_digits(number: str) -> str:
    """Convert a number in words, Chinese characters or Roman numerals to digits."""
    if (number := number.casefold()) in _SPELT:
        return _SPELT[number]
    if re.fullmatch("[一二三四五六七八九十]+", number):
        tens, ten, ones = (
            ("一二三四五六七八九十".find(part[0]) + 1 if part else 0) for part in number.rpartition("十")
        )
        return str((tens or 1) * ten + ones)
    if not re.fullmatch(_IS_ROMAN, number) or number in "lc":  # appendix C
        return number.replace("-", ".")
    values = [_ROMAN[letter] for letter in number]
    return str(sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True)))


def _kind(word: str) -> str:
    return _SYNONYMS.get(word.casefold(), word.casefold())


def label_of(text: str) -> tuple[str, str] | None:
    """Return the kind and number that a text begins with, as in "Exercise 4.12". A bare "3.2" has the kind ""."""
    if found := _LABELLED.match(text[:80]):
        return _kind(found[1]), _to_digits(found[2])
    if found := _COUNTED.match(text[:80]):
        return _HAN[found[2]], _to_digits(found[1])
    return ("", _to_digits(found[1])) if (found := _NUMBERED.match(text[:80])) else None


def is_division(text: str) -> bool:
    """Return True if the text begins with the label of a chapter, part, section or the like."""
    return bool((label := label_of(text)) and label[0] in _DIVISIONS.split("|"))


def heads_exercises(heading: str) -> bool:
    """Return True if the numbered items under this heading are exercises."""
    return bool(_EXERCISES_HEADING.search(heading))


def _pages(word: str, first: str, joint: str = "", last: str = "") -> Part:
    kind, labels = _kind(word), [_SPELT.get(first.casefold(), first), *filter(None, [last])]
    name = f"{kind} {'–'.join(labels)}"
    if kind in ("line", "row") and labels[0].isdecimal():
        return Part(name, lines=(int(labels[0]), int(labels[-1])))
    if last and joint not in ("and", ",") and labels[0].isdecimal():
        labels = [str(n) for n in range(int(labels[0]), int(last) + 1)[:_MOST_PAGES]] or labels[:1]
    kinds = (kind, "leaf", "slide") if kind == "page" else (kind, "leaf") if kind == "slide" else (kind,)
    return Part(name, kinds, labels)


def _division(word: str, number: str, more: str = "", plural: str = "") -> Part:
    kind, figure = _kind(word), _to_digits(number)
    others = ["heading", *["item"] * ("." in figure or kind not in _DIVISIONS.split("|"))]
    figures = [figure, *re.findall(r"\d[\d.]*", more)]
    if plural and re.fullmatch(r"\d+-\d+", number):  # "exercise 4-12" is one, "chapters 3-5" are three
        figures, more = number.split("-"), "to"
    (stem, _, first), (last_stem, _, last) = figures[0].rpartition("."), figures[-1].rpartition(".")
    if re.search("–|to|through", more) and stem == last_stem and first.isdecimal():
        figures = [f"{stem}.{n}".lstrip(".") for n in range(int(first), int(last) + 1)[:_MOST_PAGES]] or figures
    return Part(f"{kind} {number}", (kind, *others), figures)


def parts_named(text: str) -> tuple[list[Part], str]:
    """Return the parts that a message asks for, and the message's text without them."""
    wanted: list[Part] = []

    def take(word: str, number: str, *more: str) -> str:
        if (
            number.casefold() == "i" and _kind(word) != "chapter" and not re.search(r"(?i)\bi\W*$", text)
        ):  # "the part I liked"
            return f"{word} {number}"
        wanted.append(
            _pages(word, number, *more) if _kind(word) in _PAGES.split("|") else _division(word, number, *more)
        )
        return ""

    def take_division(found: re.Match[str]) -> str:
        if found[0].lower().startswith("book") and re.match(r"(?i) (?!of|in|about|say|chap)[a-z]", text[found.end() :]):
            return found[0]  # "book 2 tickets"
        return take(found[1] or found[3], found[4], found[5], found[2] or "")

    text = re.sub(r"(?i)(?<=page )(\d),(?=\d{3}\b)", r"\1", _PASTED.sub("", text[:20_000])[:2000])
    text = _LARGE.sub(lambda found: str(_TENS[found[1].lower()] + int(_SPELT.get((found[2] or "").lower(), 0))), text)
    text = _ASKED_IN_ORDER.sub(lambda found: take(found[2], _to_digits(found[1])), text)
    text = _ASKED_PAGES.sub(lambda found: take(*found.groups("")), text)
    text = _ASKED.sub(take_division, text)
    text = _COUNTED.sub(lambda found: take(_HAN[found[2]], _to_digits(found[1])), text)
    return wanted, text
