"""Salted hashes, which test a key's membership in a set without storing the set's keys."""

import hashlib
import secrets
from collections.abc import Iterable

import numpy as np

from kaldiplug.arrays import Ints
from kaldiplug.io.keys import normalize_nfc


def generate_salt() -> str:
    """Return 128 random bits in hexadecimal."""
    return secrets.token_hex(16)


def hash_keys(keys: Iterable[str], salt: str) -> Ints:
    """Return the 64-bit BLAKE2b hash under `salt` of each key's NFC form, shape (key_count,).

    Files hold these hashes, so the function is part of the stored format.
    """
    salt_bytes = salt.encode()
    encoded = (normalize_nfc(key).encode(errors="surrogateescape") for key in keys)
    digests = (hashlib.blake2b(key, digest_size=8, key=salt_bytes).digest() for key in encoded)
    return np.frombuffer(b"".join(digests), "<u8")
