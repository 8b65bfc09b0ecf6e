"""Phone name normalization and silence label detection."""

import re

NON_SPEECH_PATTERN = re.compile(
    r"|sil(ence)?\d*|sp|spn|nsn|lau|oov|unk|pau|epi|h#|noise|laughter|\||<.+>|\[.+\]|\+.+\+",
    re.IGNORECASE,
)


def strip_position(phone: str) -> str:
    """Return `phone` without Kaldi's word-position suffix."""
    return re.sub(r"_[BEIS]$", "", phone)


def strip_stress(phone: str) -> str:
    """Return `phone` without its word-position suffix and trailing digits."""
    return strip_position(phone).rstrip("0123456789")


def normalize_phone_name(phone: str) -> str:
    """Return `phone` without word position or ARPAbet stress; X-SAMPA's digits are kept."""
    return re.sub(r"(?i)^([aeiou][a-z]{1,2})[012]$", r"\1", strip_position(phone))


def is_silence(phone: str) -> bool:
    """Return whether `phone` is a standard label for silence, noise or an unknown word."""
    return bool(NON_SPEECH_PATTERN.fullmatch(strip_position(phone)))
