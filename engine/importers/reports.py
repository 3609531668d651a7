"""The sentences in which an import's outcome is told."""

from engine.importers.imports import Import

_ENDINGS = {"running": " It is still running.", "stopped": " It was stopped early.", "failed": " The rest failed."}


def outcome_text(entry: Import, where: str = "") -> str:
    """Return how many messages an import has added, and why others were not. `where` follows the first count."""
    counts = entry.counts
    others = (
        (counts["known"], "already stored"),
        (counts["empty"] + counts["skipped"], "without text skipped"),
        (counts["unwanted"], "left out as forgotten, expired or opted out"),
        (counts["encrypted"], "could not be decrypted"),
        (counts["unserved"], "left out as from people whom Coterie is not set to hear"),
    )
    parts = [f"Imported {counts['added']} message{'s' * (counts['added'] != 1)}{where}"]
    text = "; ".join([*parts, *(f"{count} {reason}" for count, reason in others if count)]) + "."
    if counts["learned"] or counts["learned unwanted"]:
        text += f" Notes, facts and summaries: {counts['learned']} restored"
        text += f"; {counts['learned unwanted']} left out" * bool(counts["learned unwanted"]) + "."
    return text + _ENDINGS.get(entry.state, "")
