"""Recognising binary files by their first bytes."""

import re

ZIP = b"PK\x03\x04"
_PICTURE = rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|\0...ftyp(?:avif|hei.|mif1)"
_SOUND = rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf1-\xf3\xf9-\xfb]|OggS\0|fLaC[\0\x80]|RIFF....WAVE|\0...ftyp|\x1aE\xdf\xa3"
_HEAD_BYTES = 4096


def is_binary(data: bytes) -> bool:
    """Return True if the start of a file has control bytes, other than those that old programs end a text with."""
    return bool(re.search(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]", data[:_HEAD_BYTES].rstrip(b"\0\x1a")))


def _matches(signature: bytes, data: bytes) -> bool:
    # A text can begin with a signature too: "GIF89a is a format", or "ясно" in Windows-1251, which is an MP3 frame's.
    return bool(re.match(signature, data, re.DOTALL)) and is_binary(data)


def is_picture(data: bytes) -> bool:
    """Return True if a file that begins with `data` is a picture."""
    return _matches(_PICTURE, data)


def is_sound(data: bytes) -> bool:
    """Return True if a file that begins with `data` is a recording or a video. Ask `is_picture` first."""
    return _matches(_SOUND, data)
