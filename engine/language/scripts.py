"""Writing systems that need their own handling."""

UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
"""The body of a regex character class for the scripts in which a word or name need not end at a space."""
