"""Size limits for files. Each is set well above normal use."""

from config.errors import CoterieError

FILE_BYTES = 100 * 10**6
UNPACKED_BYTES = 500 * 10**6
PAGES = 5000
TEXT_BYTES = 25 * 10**6
PIXELS = 100 * 10**6
SOUND_SECONDS = 3 * 3600
FILES_AT_ONCE = 5000


def too_large(size: int) -> str:
    """Return an error message if a file of this many bytes is over the limit, and otherwise ""."""
    return f"It is over the limit of {FILE_BYTES // 10**6} MB." if size > FILE_BYTES else ""


def check_pages(count: int, unit: str = "page") -> None:
    """Raise `CoterieError` if a file has too many pages, slides or parts."""
    if count > PAGES:
        raise CoterieError(f"It has {count:,} {unit}s, and the limit is {PAGES:,}. Split it.")


def check_text(size: int) -> None:
    """Raise `CoterieError` if a file has too many bytes of text."""
    if size > TEXT_BYTES:
        raise CoterieError(f"It holds over {TEXT_BYTES // 10**6} MB of text, which is the limit. Split it.")
