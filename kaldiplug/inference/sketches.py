"""SimHash sketches, from which the inner product of two long vectors is estimated.

A sketch holds the vector's length, and the signs of its coordinates after a pseudorandom rotation.
The share of differing signs estimates the angle between two vectors. With 32,768 bits, a cosine
near 0 has a standard error of 0.007, whatever the dimension.
"""

import hashlib
import math
from functools import cache

import numpy as np

from kaldiplug.arrays import Floats, Ints

# Speaker databases hold sketches, so a change to these needs a new database format version.
MIN_BIT_COUNT = 1 << 15
_ROTATION_SEED = b"kaldiplug sketches"
_ROUND_COUNT = 2  # one round leaves the coordinates of a sparse vector far from Gaussian


def compute_codes(vectors: Floats) -> Ints:
    """Return the sign bits of `vectors` (count, dim), as uint64 (count, bit_count / 64)."""
    dim = vectors.shape[1]
    bit_count = max(MIN_BIT_COUNT, 1 << (dim - 1).bit_length())
    rotated = np.pad(vectors.astype(np.float32), ((0, 0), (0, bit_count - dim)))
    for signs in _make_signs(bit_count):
        # Up to scale, the real FFT is orthogonal once its two real terms share one complex value.
        spectrum = np.fft.rfft(rotated * signs)
        spectrum[:, 0] = (spectrum[:, 0] + 1j * spectrum[:, -1]) / np.sqrt(2)
        rotated = spectrum[:, :-1].view(np.float32)
    return np.packbits(rotated > 0, axis=1).view(np.uint64)


def estimate_cosines(codes: Ints, query: Ints) -> Floats:
    """Estimate the cosines of the vectors behind `codes` and `query`, which broadcast.

    The last axis of both holds the same range of words of `compute_codes`.
    """
    bit_count = 64 * query.shape[-1]
    distances = np.bitwise_count(codes ^ query).sum(-1, dtype=np.min_scalar_type(bit_count))
    return np.cos(distances * (np.pi / bit_count))


def compute_cosine_error(word_count: int) -> float:
    """Return the standard error of a cosine near 0 that is estimated from `word_count` words."""
    # Independent directions would give pi^2 / 4; orthogonal ones get the linear term exactly.
    return math.sqrt((math.pi**2 / 4 - 1) / (64 * word_count))


@cache
def _make_signs(bit_count: int) -> Floats:
    # Unlike NumPy's generators, SHAKE gives the same stream in every version.
    stream = hashlib.shake_128(_ROTATION_SEED).digest(_ROUND_COUNT * bit_count // 8)
    bits = np.unpackbits(np.frombuffer(stream, np.uint8)).reshape(_ROUND_COUNT, bit_count)
    return bits.astype(np.float32) * 2 - 1
