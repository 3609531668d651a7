"""Splitting text into sentences."""

from itertools import accumulate

import sentencex


def _pieces(text: str) -> list[str]:
    # Its English rules know the common abbreviations, and it knows every script's sentence marks under any language.
    return [piece for line in text.splitlines(keepends=True) for piece in sentencex.segment("en", line) or [line]]


def sentences(text: str) -> list[str]:
    """Return the text's sentences, without the space around them. In chat, a new line ends a sentence too."""
    return [sentence for piece in _pieces(text) if (sentence := piece.strip())]


def sentence_ends(text: str, *, at_new_lines: bool = True) -> list[int]:
    """Return the index after each sentence and the space that follows it."""
    return list(accumulate(map(len, _pieces(text if at_new_lines else text.replace("\n", " ")))))
