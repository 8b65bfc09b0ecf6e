"""wav.scp entries in which sox only decodes a WAV file, and which therefore need no process."""

import re
import struct
from pathlib import Path

# The file name holds no character that the shell or sox would interpret.
_COMMAND = re.compile(r"\s*sox +(?!-)([\w./+-]+\.wav)((?: +-[a-z] +[\w-]+)+) +- *\|\s*")
_HEADER = struct.Struct("<4sI8s4xHHI6xH")
# WAV's format tag and bits per sample for PCM, A-law, µ-law and GSM, which sox decodes exactly.
_EXACT_CODINGS = {(1, 16), (6, 8), (7, 8), (0x31, 0)}


def resolve_sox_pipe(entry: str) -> str:
    """Return the file that the wav.scp `entry` decodes without changing a sample, else `entry`.

    Such an entry is `sox FILE.wav -t wav -e signed -b 16 - |`, with the options in any order, and
    optionally with the file's own `-r` and `-c`. The file must have the length in its header.
    """
    if not (match := _COMMAND.fullmatch(entry)) or not (path := Path(match[1])).is_file():
        return entry
    with path.open("rb") as file:
        fields = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
    magic, size, form, coding, channel_count, rate, bit_count = fields
    words = match[2].replace("signed-integer", "signed").split()
    options = set(zip(words[::2], words[1::2], strict=True))
    options -= {("-r", str(rate)), ("-c", str(channel_count))}
    is_exact = (
        (magic, size + 8, form) == (b"RIFF", path.stat().st_size, b"WAVEfmt ")
        and (coding, bit_count) in _EXACT_CODINGS
        and options == {("-t", "wav"), ("-e", "signed"), ("-b", "16")}
    )
    return match[1] if is_exact else entry
