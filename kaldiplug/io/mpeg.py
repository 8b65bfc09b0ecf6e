"""The frames of an MPEG audio stream (MP3, MP2), which determine its true length.

Without a Xing header libsndfile estimates the length from the first frame's bit rate, and stops
decoding there. The frames are therefore counted here.
"""

import struct
from functools import lru_cache
from typing import NamedTuple

from kaldiplug.errors import InputError

MAX_DECODER_DELAY = 4608  # samples that a gapless decoder may trim from the two ends together

_HEADER_BYTES = 4
_ID3V1_BYTES = 128
_SYNC_FRAME_COUNT = 3  # consecutive frames that distinguish a stream from other data
_MPEG1_RATES = (44100, 48000, 32000)
_RATE_DIVISORS = {3: 1, 2: 2, 0: 4}  # by version field: MPEG-1, MPEG-2, MPEG-2.5
_LOW_BIT_RATES = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
# In kbit/s for the indices 1 to 14, by whether the stream is MPEG-1 and by layer.
_BIT_RATES = {
    (True, 1): tuple(range(32, 449, 32)),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (False, 1): (32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    (False, 2): _LOW_BIT_RATES,
    (False, 3): _LOW_BIT_RATES,
}


class _FrameHeader(NamedTuple):
    byte_count: int
    sample_count: int
    layer: int
    xing_offset: int  # bytes from the start of the frame


def skip_id3_tags(data: bytes, offset: int = 0) -> int:
    """Return the byte offset in `data` after the ID3v2 tags that start at `offset`, if any."""
    while data.startswith(b"ID3", offset) and len(header := data[offset : offset + 10]) == 10:
        size = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(header[:5:-1]))
        has_footer = header[5] & 0x10
        offset += size + (20 if has_footer else 10)
    return offset


def find_first_frame(data: bytes, offset: int = 0) -> int | None:
    """Return the byte offset of the first run of frames at or after `offset`, or None."""
    while (offset := data.find(b"\xff", offset)) >= 0:
        if is_stream_start(data, offset):
            return offset
        offset += 1
    return None


def is_stream_start(data: bytes, offset: int = 0) -> bool:
    """Return whether consecutive MPEG audio frames start at byte `offset` of `data`."""
    for _ in range(_SYNC_FRAME_COUNT):
        if (header := _parse_header(data[offset : offset + _HEADER_BYTES])) is None:
            return False
        offset += header.byte_count
    return True


def normalize_stream(data: bytes) -> tuple[bytes, int]:
    """Return the frames of `data` without tags, and their number of samples per channel.

    `data` starts with a frame. A layer III result starts with a Xing header that has the true
    frame count. Raises InputError if the stream is truncated or damaged.
    """
    frames = _split_frames(data)
    header = _parse_header(frames[0][:_HEADER_BYTES])
    assert header is not None
    if header.layer == 3:
        tag, flags, declared_count = struct.unpack_from(
            ">4sII", frames[0].ljust(64), header.xing_offset
        )
        first_frame = frames.pop(0) if tag in (b"Xing", b"Info") else b""
        declared_count = declared_count if first_frame and flags & 1 else 0
        if frames[0][36:40] == b"VBRI":
            declared_count = int.from_bytes(frames.pop(0)[50:54])
        if len(frames) < declared_count - 1:  # some encoders count the header's own frame
            raise InputError(
                f"is cut short, with {len(frames):,} of {declared_count:,} MPEG frames; "
                "copy or convert it again"
            )
        if not first_frame or len(frames) > declared_count:
            first_frame = _make_xing_frame(frames[0], len(frames))
    else:
        first_frame = b""
    return first_frame + b"".join(frames), len(frames) * header.sample_count


def _split_frames(data: bytes) -> list[bytes]:
    frames: list[bytes] = []
    offset = 0
    while (offset := skip_id3_tags(data, offset)) < len(data):
        header = _parse_header(data[offset : offset + _HEADER_BYTES])
        is_partial_header = data[offset] == 0xFF and len(data) - offset < _HEADER_BYTES
        if is_partial_header or (header and offset + header.byte_count > len(data)):
            raise InputError(
                f"is cut short inside MPEG frame {len(frames) + 1:,}; copy or convert it again"
            )
        if header:
            frames.append(data[offset : offset + header.byte_count])
            offset += header.byte_count
        elif data.startswith(b"TAG", offset):
            offset += _ID3V1_BYTES
        elif find_first_frame(data, offset) is None:
            break  # trailing padding, or an APE or Lyrics3 tag
        else:
            raise InputError(
                f"is damaged after MPEG frame {len(frames):,}; copy or convert it again"
            )
    return frames


def _make_xing_frame(template: bytes, frame_count: int) -> bytes:
    # No CRC, and bit rate index 9, which leaves enough bytes for the tag at every sample rate.
    fields = bytes([0xFF, template[1] | 1, template[2] & 0x0C | 0x90, template[3]])
    header = _parse_header(fields)
    assert header is not None
    tag = struct.pack(">4sII", b"Xing", 1, frame_count)
    return (fields.ljust(header.xing_offset, b"\0") + tag).ljust(header.byte_count, b"\0")


@lru_cache(1024)
def _parse_header(fields: bytes) -> _FrameHeader | None:
    if len(fields) < _HEADER_BYTES or fields[0] != 0xFF or fields[1] < 0xE0:
        return None
    version, layer = fields[1] >> 3 & 3, 4 - (fields[1] >> 1 & 3)
    bit_rate_index, rate_index, padding = fields[2] >> 4, fields[2] >> 2 & 3, fields[2] >> 1 & 1
    if version == 1 or layer == 4 or bit_rate_index in (0, 15) or rate_index == 3:
        return None
    is_mpeg1, is_mono = version == 3, fields[3] >> 6 == 3
    sample_rate = _MPEG1_RATES[rate_index] // _RATE_DIVISORS[version]
    bit_rate = 1000 * _BIT_RATES[is_mpeg1, layer][bit_rate_index - 1]
    sample_count = 384 if layer == 1 else 1152 if layer == 2 or is_mpeg1 else 576
    slot_bytes = 4 if layer == 1 else 1
    slot_count = sample_count * bit_rate // (8 * slot_bytes * sample_rate) + padding
    side_info_bytes = (17 if is_mono else 32) if is_mpeg1 else (9 if is_mono else 17)
    return _FrameHeader(
        slot_count * slot_bytes, sample_count, layer, _HEADER_BYTES + side_info_bytes
    )
