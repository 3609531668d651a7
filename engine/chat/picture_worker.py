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
    """Only the pixels and `chunks`: an avatar is shown to everyone, and must not carry the card's secrets."""
    image = image.convert("RGBA")
    image.thumbnail((pixels, pixels))
    image.info.clear()
    text, out = PngImagePlugin.PngInfo(), BytesIO()
    for key, value in chunks.items():
        text.add_text(key, value)
    image.save(out, "PNG", pnginfo=text)
    return base64.b64encode(out.getvalue()).decode()


class Worker:
    def read(self, call: Call, picture: str, pixels: int = _AVATAR_PIXELS) -> tuple[str, str | None]:
        image = _open(picture)
        chunks = {str(key).lower(): value for key, value in image.info.items() if isinstance(value, str)}
        return _png(image, {}, pixels), chunks.get("ccv3") or chunks.get("chara")

    def write(self, call: Call, picture: str, chunks: dict[str, str]) -> tuple[str, None]:
        return _png(_open(picture) if picture else Image.new("RGB", (400, 600), "slategray"), chunks), None
