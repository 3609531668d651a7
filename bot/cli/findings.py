"""What the checks of `coterie doctor` yield: a level and a sentence."""

from collections.abc import AsyncIterator

OK, NOTE, FAULT = "ok", "note", "FAULT"
Finding = tuple[str, str]
Findings = AsyncIterator[Finding]
