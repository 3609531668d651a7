"""Reading the text in pictures with OCR, and preparing pictures for a vision model."""

import base64
import re
import warnings
import zipfile
from functools import cache
from io import BytesIO
from typing import Any

from PIL import Image, ImageOps, ImageSequence

from config.errors import CoterieError
from engine.documents import limits
from engine.documents.blocks import NOWHERE, Block, Blocks, Source, Spot
from engine.models.extras import has_extra, how_to_install

_OCR_PIXELS = 2000
_VISION_PIXELS = 1024
_ICON_PIXELS = 100
_MOST_EMBEDDED = 50
_GUTTER_CROSSINGS = 0.1
_COLUMN_CHARACTERS = 25
Image.MAX_IMAGE_PIXELS = limits.PIXELS
warnings.simplefilter("error", Image.DecompressionBombWarning)


def no_ocr() -> str:
    """Return a message that says how to install OCR, or "" if it is installed."""
    return "" if has_extra("ocr") else f"that needs OCR. {how_to_install('ocr').rstrip('.')}"


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    # Its models come inside its package. One thread, as the chat's model needs the rest.
    threads = "EngineConfig.onnxruntime.intra_op_num_threads", "EngineConfig.onnxruntime.inter_op_num_threads"
    return RapidOCR(params={"Global.log_level": "critical", **dict.fromkeys(threads, 1)})


def lines_in(image: Image.Image) -> list[str]:
    """Return the lines of text that OCR finds in an image, in reading order. A large image is shrunk in place."""
    image.thumbnail((_OCR_PIXELS, _OCR_PIXELS * 3))
    found = _engine()(image)
    if not getattr(found, "txts", None):
        return []
    boxes = [(*box.min(axis=0), *box.max(axis=0), text) for box, text in zip(found.boxes, found.txts, strict=True)]
    middle = (min(box[0] for box in boxes) + max(box[2] for box in boxes)) / 2
    left, right = [box for box in boxes if box[0] < middle], [box for box in boxes if box[0] >= middle]
    # Two columns of prose are read one after the other, and a table row by row.
    in_columns = sum(box[2] > middle for box in left) <= len(boxes) * _GUTTER_CROSSINGS and sum(
        len(box[4]) for box in right
    ) > _COLUMN_CHARACTERS * max(len(right), 8)
    return [line for column in ((left, right) if in_columns else (boxes,)) for line in _rows(column)]


def _rows(boxes: list[Any]) -> list[str]:
    rows: list[list[Any]] = []
    for box in sorted(boxes, key=lambda box: box[1] + box[3]):
        if rows and (box[1] + box[3]) / 2 < rows[-1][0][3]:
            rows[-1].append(box)
        else:
            rows.append([box])
    return [" ".join(box[4] for box in sorted(row)) for row in rows]


def _open(source: Source) -> Image.Image:
    source.file.seek(0)
    try:
        image = Image.open(source.file, formats=["PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP", "AVIF"])
        image.load()
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise CoterieError(f"It is over the limit of {limits.PIXELS // 10**6} million pixels.") from None
    except (OSError, ValueError, SyntaxError):
        raise CoterieError(
            "It is a damaged picture, or of a kind that cannot be read. Save it as PNG or JPEG."
        ) from None
    return image


def _upright(image: Image.Image) -> Image.Image:
    """Rotate an image upright and put it on white, since black text on a transparent background would vanish."""
    image = ImageOps.exif_transpose(image).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def for_vision(source: Source) -> str:
    """Return the picture as a small JPEG in base 64, without metadata such as a photo's location and camera."""
    image, out = _upright(_open(source)), BytesIO()
    image.thumbnail((_VISION_PIXELS, _VISION_PIXELS))
    image.save(out, "JPEG", quality=88)
    return base64.b64encode(out.getvalue()).decode()


def embedded_text(source: Source, data: bytes, place: str) -> str:
    """Return the text that OCR finds in a picture inside a file, and keep the picture for a vision model.

    An icon, or a logo that has come before, is passed over.
    """
    try:
        image = _open(Source("", BytesIO(data)))
    except CoterieError:
        source.miss("a picture that is damaged, huge or a drawing")
        return ""
    if max(image.size) < _ICON_PIXELS or any(data == known for known, _ in source.pictures):
        return ""
    if len(source.pictures) == _MOST_EMBEDDED:
        source.miss(f"the pictures after the first {_MOST_EMBEDDED}")
        return ""
    source.pictures.append((data, place))
    if reason := no_ocr():
        source.miss(f"the text in its pictures: {reason}")
        return ""
    return " ".join(lines_in(_upright(image)))


def in_archive(source: Source) -> Blocks:
    """Yield the text of the pictures in a workbook or an OpenDocument file, where their places are not worked out."""
    archive, has_hidden_parts = zipfile.ZipFile(source.file), any("hidden" in reason for reason in source.unread)
    for name in (name for name in archive.namelist() if re.match(r"(?:xl/media|Pictures)/.", name)):
        if has_hidden_parts:
            source.miss("its pictures, which may be in its hidden parts")
            return
        if text := embedded_text(source, archive.read(name), ""):
            yield Block(f"[Picture: {text}]", spot=Spot(number=-1, label="a picture"))


def read(source: Source) -> Blocks:
    """Yield the text that OCR finds in a picture, as one block for each page."""
    image = _open(source)
    if reason := no_ocr():
        source.miss(f"it is a picture, and images cannot be read here: {reason}")
        return
    pages = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1  # as from a scanner, unlike a GIF's frames
    limits.check_pages(pages)
    for number, frame in zip(range(1, pages + 1), ImageSequence.Iterator(image), strict=False):
        yield Block("\n".join(lines_in(_upright(frame))), spot=Spot("page", number) if pages > 1 else NOWHERE)
