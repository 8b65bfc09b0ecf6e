"""Truncation checks of audio containers. libsndfile reads most truncated files as shorter ones."""

import re
import struct
from collections.abc import Callable
from typing import NamedTuple

from kaldiplug.errors import InputError
from kaldiplug.io import mpeg
from kaldiplug.log import log

_SPHERE_HEADER_BYTES = 1024
_OGG_HEADER_BYTES = 27
_OGG_FIRST_PAGE, _OGG_LAST_PAGE = 2, 4  # header flags
_WAV_GSM_FORMAT = 0x31
_WAV_GSM_BYTES, _WAV_GSM_SAMPLES = 65, 320  # per block
# A writer that cannot seek back declares a size of zero, or one of at least this many bytes.
_UNKNOWN_SIZE = 0x7E000000

# For the rarer formats: the declared number of samples, in libsndfile's header log.
_LOGGED_SAMPLE_COUNTS = {
    "AVR": r"Frames\s*: (\d+)",
    "MAT4": r"Cols\s*: (\d+)",
    "MAT5": r"Cols\s*: (\d+)",
    "MPC2K": r"Frames\s*: (\d+)",
    "WVE": r"Data length (\d+)",
}


class Container(NamedTuple):
    """Encoded audio for the decoder. Counts are in samples per channel.

    `min_sample_count` is the least that decoding must give; None if the decoder's own count is
    that bound. Samples past `max_sample_count` are padding. `gsm_offset` is the index in `data` of
    the first block of a GSM WAV file, and None for other audio.
    """

    data: bytes
    min_sample_count: int | None = None
    max_sample_count: int | None = None
    gsm_offset: int | None = None


class _ChunkLayout(NamedTuple):
    first_offset: int
    header_format: str  # of the name and the size, for `struct`
    alignment: int
    size_includes_header: bool = False


_RIFF_CHUNKS = _ChunkLayout(12, "<4sI", 2)
_IFF_CHUNKS = _ChunkLayout(12, ">4sI", 2)
_CAF_CHUNKS = _ChunkLayout(8, ">4sQ", 1)
_W64_CHUNKS = _ChunkLayout(40, "<4s12xQ", 8, size_includes_header=True)


def has_known_header(data: bytes) -> bool:
    """Return whether `data` starts with the signature of a common container or an ID3 tag."""
    return data[:4] in _CHECKS or data.startswith((b"ID3", b"fLaC"))


def check_container(data: bytes, name: str) -> Container:
    """Check that the encoded audio `data` is complete, and fill in a length that it lacks.

    `name` is its file name or `command |`. Raises InputError if the container is truncated. As in
    Kaldi, a WAV from a successful command only gets a warning: its header may be an estimate.
    """
    tag_bytes = mpeg.skip_id3_tags(data)
    if tag_bytes >= len(data):
        raise InputError("ends before its samples begin; copy or convert it again")
    data = data[tag_bytes:]
    if check := _CHECKS.get(data[:4]):
        try:
            return check(data, name)
        except struct.error:
            raise InputError("ends before its samples begin; copy or convert it again") from None
    if has_known_header(data):
        return Container(data)
    is_mpeg = tag_bytes or name.lower().endswith(".mp3") or mpeg.is_stream_start(data)
    if is_mpeg and (offset := mpeg.find_first_frame(data)) is not None:
        frames, sample_count = mpeg.normalize_stream(data[offset:])
        return Container(frames, sample_count - mpeg.MAX_DECODER_DELAY)
    return Container(data)


def check_header_log(format_name: str, header_log: str, sample_count: int) -> None:
    """Raise InputError if libsndfile's `header_log` shows that a file is truncated.

    `format_name` is libsndfile's, and `sample_count` is the number of samples per channel found.
    """
    pattern = _LOGGED_SAMPLE_COUNTS.get(format_name)
    if pattern and (counts := re.findall(pattern, header_log)):
        require_complete(sample_count, int(counts[-1]), "samples")
    if format_name == "VOC" and "truncated" in header_log:
        raise InputError("is cut short inside a block; copy or convert it again")


def require_complete(actual: int, expected: int, unit: str) -> None:
    """Raise InputError if the count `actual` is below `expected`; `unit` names what is counted."""
    if actual < expected:
        raise InputError(
            f"is cut short, with {actual:,} of {expected:,} {unit}; copy or convert it again"
        )


def _find_chunk(data: bytes, layout: _ChunkLayout, *names: bytes) -> tuple[int, int]:
    """Return the offset and the declared size, in bytes, of the body of the first such chunk."""
    offset, header_bytes = layout.first_offset, struct.calcsize(layout.header_format)
    while True:
        name, size = struct.unpack(layout.header_format, data[offset : offset + header_bytes])
        offset += header_bytes
        size = max(size - header_bytes * layout.size_includes_header, 0)
        if name in names:
            return offset, size
        offset += size + -size % layout.alignment


def _check_size(data: bytes, offset: int, size: int) -> Container:
    if size < _UNKNOWN_SIZE:
        require_complete(max(len(data) - offset, 0), size, "bytes of samples")
    return Container(data)


def _check_wav(data: bytes, name: str) -> Container:
    layout, byte_order = (_RIFF_CHUNKS, "<") if data.startswith(b"RIFF") else (_IFF_CHUNKS, ">")
    offset, size = _find_chunk(data, layout, b"data")
    actual_size = len(data) - offset
    if not 0 < size <= actual_size:
        if not name.rstrip().endswith("|"):
            _check_size(data, offset, size)
        elif 0 < size < _UNKNOWN_SIZE:
            log.warning(f"{name}: gave {actual_size:,} of the {size:,} bytes in its header")
        size = actual_size
        data = data[: offset - 4] + struct.pack(f"{byte_order}I", size) + data[offset:]
    (coding,) = struct.unpack_from(f"{byte_order}H", data, _find_chunk(data, layout, b"fmt ")[0])
    if coding != _WAV_GSM_FORMAT:
        return Container(data)
    # libsndfile decodes the padding after an odd number of GSM blocks as another block.
    sample_count = size // _WAV_GSM_BYTES * _WAV_GSM_SAMPLES
    return Container(data, sample_count, sample_count, offset)


def _check_rf64(data: bytes, name: str) -> Container:
    (size,) = struct.unpack_from("<8xQ", data, _find_chunk(data, _RIFF_CHUNKS, b"ds64")[0])
    return _check_size(data, _find_chunk(data, _RIFF_CHUNKS, b"data")[0], size)


def _check_w64(data: bytes, name: str) -> Container:
    return _check_size(data, *_find_chunk(data, _W64_CHUNKS, b"data"))


def _check_iff(data: bytes, name: str) -> Container:
    return _check_size(data, *_find_chunk(data, _IFF_CHUNKS, b"SSND", b"BODY"))


def _check_caf(data: bytes, name: str) -> Container:
    offset, size = _find_chunk(data, _CAF_CHUNKS, b"data")
    if size == 2**64 - 1:  # CAF's marker of an unknown size, which libsndfile rejects
        data = data[: offset - 8] + struct.pack(">Q", len(data) - offset) + data[offset:]
    return _check_size(data, offset, size)


def _check_au(data: bytes, name: str) -> Container:
    return _check_size(data, *struct.unpack_from(">II" if data[:1] == b"." else "<II", data, 4))


def _check_sphere(data: bytes, name: str) -> Container:
    header = data[:_SPHERE_HEADER_BYTES]
    if b"shorten" in header:
        raise InputError(
            "is shorten-coded SPHERE; convert it first: sph2pipe -f wav -p FILE out.wav"
        )
    require_complete(len(header), _SPHERE_HEADER_BYTES, "header bytes")
    sample_count = re.search(rb"sample_count -i (\d+)", header)
    return Container(data, int(sample_count[1]) if sample_count else None)


def _check_ogg(data: bytes, name: str) -> Container:
    offset = flags = 0
    while data.startswith(b"OggS", offset) and offset + _OGG_HEADER_BYTES <= len(data):
        if flags & _OGG_LAST_PAGE and data[offset + 5] & _OGG_FIRST_PAGE:
            raise InputError(
                "is a chain of Ogg streams, of which only the first can be decoded; "
                "convert it to one stream"
            )
        flags, segment_count = data[offset + 5], data[offset + _OGG_HEADER_BYTES - 1]
        offset += _OGG_HEADER_BYTES
        offset += segment_count + sum(data[offset : offset + segment_count])
    if offset > len(data) or not flags & _OGG_LAST_PAGE:
        raise InputError("is cut short before its last Ogg page ends; copy or convert it again")
    return Container(data[:offset])


_CHECKS: dict[bytes, Callable[[bytes, str], Container]] = {
    b"RIFF": _check_wav,
    b"RIFX": _check_wav,
    b"RF64": _check_rf64,
    b"riff": _check_w64,
    b"FORM": _check_iff,
    b"caff": _check_caf,
    b".snd": _check_au,
    b"dns.": _check_au,
    b"NIST": _check_sphere,
    b"OggS": _check_ogg,
}
