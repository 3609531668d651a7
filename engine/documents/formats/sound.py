"""Decoding a recording into the segments of 16 kHz mono audio that Whisper takes."""

import base64
from collections.abc import Iterator

import av
import numpy as np

from config.errors import CoterieError
from engine.documents import limits
from engine.documents.blocks import Source, damaged

_RATE = 16_000
_SEGMENT_SAMPLES = 30 * _RATE
_PAUSE_SOUGHT = 5 * _RATE
_STEP = _RATE // 10
_SILENT = 60  # of 32,768. Whisper makes words up where there are none
# FFmpeg would also take a playlist, and open the files and addresses in it.
_SAFE = {"format_whitelist": "mp3,aac,ogg,wav,flac,mov,matroska", "protocol_whitelist": "none"}


def audio_segments(source: Source) -> Iterator[tuple[int, str]]:
    """Yield segments of up to 30 seconds, each as its start in seconds and its 16-bit samples in base 64.

    Each segment ends at a quiet moment, and silent ones are left out.
    """
    pending, start = bytearray(), 0
    for chunk in _decoded(source):
        pending += chunk
        while len(pending) >= _SEGMENT_SAMPLES * 2 or (pending and not chunk):
            samples = np.frombuffer(bytes(pending[: _SEGMENT_SAMPLES * 2]), "<i2")
            if len(samples) == _SEGMENT_SAMPLES:
                loudness = np.abs(samples[-_PAUSE_SOUGHT:].astype(float)).reshape(-1, _STEP).sum(axis=1)
                samples = samples[: _SEGMENT_SAMPLES - _PAUSE_SOUGHT + int(loudness.argmin()) * _STEP + _STEP // 2]
            if samples.std() > _SILENT:
                yield start // _RATE, base64.b64encode(samples.tobytes()).decode()
            del pending[: samples.nbytes]
            start += len(samples)
            source.done = start // _RATE // 60
            _check_length(start / _RATE)


def _check_length(seconds: float) -> None:
    if seconds > limits.SOUND_SECONDS:
        raise CoterieError(f"It is longer than the limit of {limits.SOUND_SECONDS // 3600} hours.")


def _decoded(source: Source) -> Iterator[bytes]:
    """Yield the recording's samples in pieces, followed by an empty piece that marks the end."""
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
