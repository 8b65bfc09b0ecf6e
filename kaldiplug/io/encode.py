"""Serialization of Kaldi objects, in binary or text mode."""

import io
import os
import struct
from functools import cache
from itertools import pairwise
from types import ModuleType

import numpy as np

from kaldiplug._core import kaldi
from kaldiplug.arrays import Floats, Ints

BINARY_MARKER = b"\0B"

type Part = str | int | Floats | Ints


def encode(*parts: Part, text: bool = False) -> bytes:
    """Serialize and concatenate `parts`, in text mode if `text`, without `BINARY_MARKER`.

    A part is a token, an integer, a float matrix or vector, or an integer vector.
    """
    return b"".join(_encode_text(part).encode() if text else _encode_binary(part) for part in parts)


def encode_posteriors(offsets: Ints, ids: Ints, weights: Floats, text: bool = False) -> bytes:
    """Serialize a Kaldi Posterior from CSR arrays, in text mode if `text`.

    `offsets` (frame_count + 1,) delimits each frame in `ids` and `weights` (entry_count,).
    """
    if text:
        pairs = [f"{i} {w:.7g} " for i, w in zip(ids.tolist(), weights.tolist(), strict=True)]
        boundaries = offsets.tolist()
        frames = ("".join(pairs[start:end]) for start, end in pairwise(boundaries))
        return ("".join(f"[ {frame}] " for frame in frames) + "\n").encode()
    return kaldi.encode_posteriors((offsets, ids, weights))


def _encode_text(part: Part) -> str:
    if not isinstance(part, np.ndarray):
        return f"{part} "
    row_format = ("%d " if part.dtype.kind == "i" else "%.9g ") * part.shape[-1]
    template = (
        f" [ {row_format}]\n" if part.ndim == 1 else " [" + f"\n  {row_format}" * len(part) + "]\n"
    )
    return template % tuple(part.ravel().tolist())


def _encode_binary(part: Part) -> bytes:
    if isinstance(part, str):
        return f"{part} ".encode()
    if not isinstance(part, np.ndarray):
        return struct.pack("<bi", 4, part)
    if part.dtype.kind == "i":
        return _encode_binary(len(part)) + part.astype("<i4").tobytes()
    buffer = _WriteBuffer()
    write = _import_kaldi_io().write_mat if part.ndim == 2 else _import_kaldi_io().write_vec_flt
    # Kaldi rejects a matrix with exactly one zero dimension.
    write(
        buffer,
        part.astype(np.float32, copy=False) if part.size else np.zeros((0,) * part.ndim, "f"),
    )
    return buffer.getvalue()[len(BINARY_MARKER) :]


class _WriteBuffer(io.BytesIO):
    mode = "wb"  # kaldi-io checks this


@cache
def _import_kaldi_io() -> ModuleType:
    # The import edits PATH, expands KALDI_ROOT in a shell, and warns unless it is a directory.
    saved = {name: os.environ.get(name) for name in ("PATH", "KALDI_ROOT")}
    os.environ["KALDI_ROOT"] = os.sep
    try:
        import kaldi_io
    finally:
        for name, value in saved.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
    return kaldi_io
