"""The child process that reads and writes card pictures."""

import base64
from io import BytesIO

from PIL import Image, PngImagePlugin

from config.errors import CoterieError
from engine.work.worker import Call

_AVATAR_PIXELS = 1024
PngImagePlugin.MAX_TEXT_CHUNK = 20_000_000  # a large lorebook in a compressed chunk


def _open(picture: str) -> Image.Image:
    try:
        image = Image.open(BytesIO(base64.b64decode(picture)), formats=["PNG", "JPEG", "WEBP", "GIF"])
        image.load()  # text chunks may follow the pixels
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise CoterieError("That is not a whole PNG, JPEG, WebP or GIF picture of ordinary size.") from None
    return image


def _png(image: Image.Image, chunks: dict[str, str], pixels: int = _AVATAR_PIXELS) -> str:
    """Return a base64 PNG of only the pixels and `chunks`. Avatars are public, and must not carry a card's secrets."""
    image = image.convert("RGBA")
    image.thumbnail((pixels, pixels))
    image.info.clear()
    text, out = PngImagePlugin.PngInfo(), BytesIO()
    for key, value in chunks.items():
        text.add_text(key, value)
    image.save(out, "PNG", pnginfo=text)
    return base64.b64encode(out.getvalue()).decode()


class Worker:
    """Converts pictures, which travel to and from the parent process in base64."""

    def read(self, call: Call, picture: str, pixels: int = _AVATAR_PIXELS) -> tuple[str, str | None]:
        """Return the picture as a PNG without metadata, and the card that was embedded in it, if any."""
        image = _open(picture)
        chunks = {str(key).lower(): value for key, value in image.info.items() if isinstance(value, str)}
        return _png(image, {}, pixels), chunks.get("ccv3") or chunks.get("chara")

    def write(self, call: Call, picture: str, chunks: dict[str, str]) -> tuple[str, None]:
        """Return a PNG of the picture, or of a plain background, with these text chunks embedded."""
        return _png(_open(picture) if picture else Image.new("RGB", (400, 600), "slategray"), chunks), None
