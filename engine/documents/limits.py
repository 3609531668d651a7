"""What is refused at once. Each is set well above real use."""

from config.errors import CoterieError

FILE_BYTES = 100 * 10**6
UNPACKED_BYTES = 500 * 10**6
PAGES = 5000
TEXT_BYTES = 25 * 10**6
PIXELS = 100 * 10**6
SOUND_SECONDS = 3 * 3600
FILES_AT_ONCE = 5000


def too_large(size: int) -> str:
    return f"It is over the limit of {FILE_BYTES // 10**6} MB." if size > FILE_BYTES else ""


def check_pages(count: int, unit: str = "page") -> None:
    if count > PAGES:
        raise CoterieError(f"It has {count:,} {unit}s, and the limit is {PAGES:,}. Split it.")


def check_text(size: int) -> None:
    if size > TEXT_BYTES:
        raise CoterieError(f"It holds over {TEXT_BYTES // 10**6} MB of text, which is the limit. Split it.")
