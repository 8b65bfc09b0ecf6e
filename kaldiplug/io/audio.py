"""The audio of a wav.scp entry: a file, a `command |` pipe or an `archive:offset`."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr

from kaldiplug._core.signal import decode_gsm
from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.containers import (
    Container,
    check_container,
    check_header_log,
    has_known_header,
    require_complete,
)
from kaldiplug.io.sox_pipe import resolve_sox_pipe
from kaldiplug.io.streams import open_input
from kaldiplug.log import log

FULL_SCALE = 32768
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 1000, 768_000
CHANNEL_NAMES = {"a": 0, "b": 1, "left": 0, "right": 1}
MIN_SAME_SIGNAL_CORRELATION = 0.999

_BLOCK_SAMPLES = 1 << 22  # over all channels
_UNKNOWN_SAMPLE_COUNT = 2**63 - 1  # libsndfile's SF_COUNT_MAX
_GSM_FRAME_BYTES = 33
# The coding and the sample rate that libsndfile assumes for a headerless file, by suffix.
_HEADERLESS_FORMATS = {
    ".gsm": ("GSM610", 8000),
    ".vox": ("VOX_ADPCM", 8000),
    ".vox8": ("VOX_ADPCM", 8000),
    ".vox6": ("VOX_ADPCM", 6000),
    ".au": ("ULAW", 8000),
    ".snd": ("ULAW", 8000),
}

_reported_upsamplings: dict[tuple[int, int], object] = {}


def parse_channel(text: str | int) -> int:
    """Return the 0-based index of the channel `text`: a number, or A, B, left or right in any case.

    Raises InputError for anything else.
    """
    name = str(text).strip().lower()
    if name in CHANNEL_NAMES:
        return CHANNEL_NAMES[name]
    if not re.fullmatch(r"[0-9]{1,4}", name):
        raise InputError(f"channel must be 0, A or left, or 1, B or right, got '{text}'")
    return int(name)


def read_audio(
    entry: str,
    rate: int,
    channel: int | None = None,
    infer_channel: Callable[[Floats, int], int | None] | None = None,
) -> Floats:
    """Return one channel of `entry` at `rate` Hz: float32 (sample_count,) on the 16-bit scale.

    `channel` counts from 0. It may be None if all channels hold the same signal, or if
    `infer_channel`, given the results of `decode_audio`, returns an index.
    """
    samples, native_rate = decode_audio(entry)
    channel_count = samples.shape[1]
    if channel is None and _has_one_signal(samples):
        channel = 0
    if channel is None and infer_channel:
        channel = infer_channel(samples, native_rate)
    with add_error_context(entry):
        if channel is None:
            raise InputError(
                f"has {channel_count} channels that differ; select 0 (A) or 1 (B) with `channel` "
                "(--channel), or for a data directory with a fifth column in segments or "
                "the setting audio_channel (run --set audio_channel=N)"
            )
        if not 0 <= channel < channel_count:
            raise InputError(f"has no channel {channel}; the last is {channel_count - 1}")
    return resample_recording(samples[:, channel], native_rate, rate, entry)


def decode_audio(entry: str) -> tuple[Floats, int]:
    """Return the samples of `entry` and their rate in Hz.

    The samples are float32 (sample_count, channel_count) on the 16-bit scale. Raises InputError if
    the audio is truncated, damaged, or in a format that libsndfile does not read.
    """
    with _open_decoder(entry) as (decoder, container):
        if container.gsm_offset is not None:
            samples = decode_gsm(
                np.frombuffer(container.data, np.uint8, offset=container.gsm_offset)
            )
            return samples[: container.max_sample_count, None], decoder.samplerate
        # In blocks, since the declared length may be unknown or damaged.
        block_size = min(_BLOCK_SAMPLES // decoder.channels, decoder.frames + 2)
        blocks = [decoder.read(block_size, "float32", always_2d=True)]
        while len(blocks[-1]) == block_size:
            blocks.append(decoder.read(block_size, "float32", always_2d=True))
        samples = np.concatenate(blocks)[: container.max_sample_count]
        if container.min_sample_count is not None:
            require_complete(len(samples), container.min_sample_count, "samples")
        elif decoder.frames != _UNKNOWN_SAMPLE_COUNT:
            require_complete(len(samples), decoder.frames, "samples")
        samples *= FULL_SCALE
        if not np.isfinite(samples).all():
            raise InputError("holds samples that are NaN or infinite; convert the audio again")
        return samples, decoder.samplerate


def read_duration(entry: str) -> float:
    """Return the length of `entry` in seconds. It is decoded only if its header lacks a length."""
    with _open_decoder(entry) as (decoder, container):
        if decoder.frames != _UNKNOWN_SAMPLE_COUNT:
            require_complete(decoder.frames, container.min_sample_count or 0, "samples")
            return (container.max_sample_count or decoder.frames) / decoder.samplerate
    samples, rate = decode_audio(entry)
    return len(samples) / rate


def count_channels(entry: str) -> int:
    """Return the number of channels of `entry`, without decoding it."""
    with _open_decoder(entry) as (decoder, _):
        return int(decoder.channels)


def resample(samples: Floats, rate: float, new_rate: float) -> Floats:
    """Resample `samples` (sample_count,) from `rate` to `new_rate` Hz, band-limited, no delay."""
    if min(rate, new_rate) <= 0:
        raise InputError(f"cannot resample from {rate} to {new_rate} Hz; rates must be positive")
    samples = np.ascontiguousarray(samples, np.float32)
    return samples if rate == new_rate else soxr.resample(samples, rate, new_rate)


def resample_recording(samples: Floats, rate: int, new_rate: int, name: str) -> Floats:
    """As `resample`, with a warning for the first recording `name` upsampled between two rates."""
    resampled, token = resample(samples, rate, new_rate), object()
    if rate < new_rate and _reported_upsamplings.setdefault((rate, new_rate), token) is token:
        log.warning(
            f"{name}: upsampled from {rate} Hz to the features' sample rate of {new_rate} Hz, so "
            f"mel bins above {rate / 2:g} Hz are empty; other such recordings are not reported"
        )
    return resampled


class _SequentialDecoder(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after each read of a seekable file, which fails if the length is unknown."""

    def seekable(self) -> bool:
        return False


@contextmanager
def _open_decoder(entry: str) -> Iterator[tuple[soundfile.SoundFile, Container]]:
    data, suffix = _read_entry(resolve_sox_pipe(entry)), Path(entry).suffix.lower()
    with add_error_context(entry):
        if not data:
            raise InputError("gave no audio at all")
        try:
            if suffix in _HEADERLESS_FORMATS and not has_known_header(data):
                container = Container(data)
                decoder = _open_headerless(data, *_HEADERLESS_FORMATS[suffix])
            elif suffix == ".sd2":  # its header is in a second file
                container, decoder = Container(data), _SequentialDecoder(entry)
            else:
                container = check_container(data, entry)
                decoder = _SequentialDecoder(io.BytesIO(container.data))
            with decoder:
                if not MIN_SAMPLE_RATE <= decoder.samplerate <= MAX_SAMPLE_RATE:
                    raise InputError(
                        f"claims {decoder.samplerate:,} Hz, and the limits are "
                        f"{MIN_SAMPLE_RATE:,} and {MAX_SAMPLE_RATE:,}; its header is damaged"
                    )
                check_header_log(decoder.format, decoder.extra_info, decoder.frames)
                yield decoder, container
        except soundfile.LibsndfileError as error:
            cause = error.error_string.removeprefix("Error : ").rstrip(".")
            if has_known_header(data):
                raise InputError(
                    f"is cut short or damaged, or its coding is not supported ({cause}); "
                    "copy or convert it again"
                ) from None
            raise InputError(
                f"is damaged, or in a format that libsndfile does not read ({cause}); "
                "convert it to a WAV file first, such as with: ffmpeg -i FILE out.wav"
            ) from None


def _open_headerless(data: bytes, coding: str, rate: int) -> soundfile.SoundFile:
    if coding == "GSM610":
        if any(byte >> 4 != 0xD for byte in data[::_GSM_FRAME_BYTES]):
            raise InputError("is damaged, or not GSM 06.10: a frame lacks its signature")
        require_complete(len(data), len(data) + -len(data) % _GSM_FRAME_BYTES, "bytes")
    return _SequentialDecoder(io.BytesIO(data), "r", rate, 1, coding, format="RAW")


def _read_entry(entry: str) -> bytes:
    member = None if Path(entry).is_file() else re.fullmatch(r"(.+):(\d{1,18})", entry)
    with open_input(member[1] if member else entry) as file, add_error_context(entry):
        if not member:
            return file.read()
        if not file.seekable():
            raise InputError("an offset needs a plain, uncompressed file")
        file.seek(int(member[2]))
        header = file.read(8)
        if not header.startswith(b"RIFF"):
            raise InputError("no WAV starts there; was the archive written again?")
        return header + file.read(int.from_bytes(header[4:], "little"))


def _has_one_signal(samples: Floats) -> bool:
    """Return whether every channel equals the first, up to gain, dither and coding noise."""
    if (samples[:, 1:] == samples[:, :1]).all():
        return True
    with np.errstate(invalid="ignore", divide="ignore"):  # a silent channel gives NaN
        return len(samples) > 2 and bool(
            (abs(np.corrcoef(samples.T)[0]) >= MIN_SAME_SIGNAL_CORRELATION).all()
        )
