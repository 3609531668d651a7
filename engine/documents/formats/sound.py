"""Decoding a recording into what Whisper takes."""

import base64
from collections.abc import Iterator

import av
import numpy as np

from config.errors import CoterieError
from engine.documents import limits
from engine.documents.blocks import Source, damaged

_RATE = 16_000
_STRETCH = 30 * _RATE
_PAUSE_SOUGHT = 5 * _RATE
_STEP = _RATE // 10
_SILENT = 60  # of 32,768. Whisper makes words up where there are none
# FFmpeg would also take a playlist, and open the files and addresses in it.
_SAFE = {"format_whitelist": "mp3,aac,ogg,wav,flac,mov,matroska", "protocol_whitelist": "none"}


def stretches(source: Source) -> Iterator[tuple[int, str]]:
    """The second at which each begins, and its 16-bit samples in base 64. Each ends at a quiet moment."""
    held, start = bytearray(), 0
    for chunk in _decoded(source):
        held += chunk
        while len(held) >= _STRETCH * 2 or (held and not chunk):
            samples = np.frombuffer(bytes(held[: _STRETCH * 2]), "<i2")
            if len(samples) == _STRETCH:
                loudness = np.abs(samples[-_PAUSE_SOUGHT:].astype(float)).reshape(-1, _STEP).sum(axis=1)
                samples = samples[: _STRETCH - _PAUSE_SOUGHT + int(loudness.argmin()) * _STEP + _STEP // 2]
            if samples.std() > _SILENT:
                yield start // _RATE, base64.b64encode(samples.tobytes()).decode()
            del held[: samples.nbytes]
            start += len(samples)
            source.done = start // _RATE // 60
            _check_length(start / _RATE)


def _check_length(seconds: float) -> None:
    if seconds > limits.SOUND_SECONDS:
        raise CoterieError(f"It is longer than the limit of {limits.SOUND_SECONDS // 3600} hours.")


def _decoded(source: Source) -> Iterator[bytes]:
    """The last is empty."""
    source.file.seek(0)
    try:
        with av.open(source.file, "r", options=_SAFE) as container:
            if not container.streams.audio:
                raise CoterieError("It is a video without sound, and only sound can be read.")
            seconds = (container.duration or 0) / av.time_base
            _check_length(seconds)
            source.unit, source.total = "minute", round(seconds / 60)
            resampler = av.AudioResampler("s16", "mono", _RATE)
            for frame in container.decode(audio=0):
                yield from (part.to_ndarray().tobytes() for part in resampler.resample(frame) if part.samples)
    except av.FFmpegError:
        raise damaged() from None
    yield b""
