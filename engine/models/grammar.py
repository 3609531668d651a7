"""Grammars that constrain a model's output. llguidance enforces them in the same way on both local back ends."""

import json
from dataclasses import dataclass
from typing import Any

from config.errors import CoterieError

# Free white space would let a small model pad for ever.
_JSON_STYLE: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


@dataclass(frozen=True)
class Grammar:
    """A constraint on output. Exactly one of `gbnf` and `schema` is set."""

    gbnf: str = ""
    schema: str = ""
    """A JSON schema, as JSON."""
    least_certainty: float = 0.5
    """How likely a local model must find one more object in a list, for it to be written. A server ignores this."""

    def matcher(self, tokenizer: Any) -> Any:
        """Return a new llguidance matcher for this tokenizer, or raise `CoterieError` if the grammar is invalid."""
        from llguidance import LLMatcher, grammar_from

        try:
            if self.schema:
                source = LLMatcher.grammar_from_json_schema(json.loads(self.schema), defaults=_JSON_STYLE)
            else:
                source = grammar_from("gbnf", self.gbnf)
            matcher = LLMatcher(tokenizer, source, log_level=0)
            if matcher.is_error():
                raise ValueError(matcher.get_error())
        except Exception as error:  # its GBNF parser raises plain exceptions
            raise CoterieError(f"The grammar cannot be used: {' '.join(str(error).split())[:200]}") from None
        return matcher

    def allows(self, text: str) -> bool:
        """Return True if the whole text matches the grammar."""
        from llguidance import LLTokenizer

        matcher = self.matcher(LLTokenizer("byte"))
        return bool(matcher.consume_tokens(list(text.encode())) and matcher.is_accepting())
