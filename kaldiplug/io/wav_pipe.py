"""wav.scp entries that give Kaldi's programs one channel as 16-bit WAV at one sample rate.

`python -m kaldiplug.io.wav_pipe ENTRY RATE CHANNEL` converts the audio that sox may not read.
"""

import io
import shlex
import sys

import numpy as np
import soundfile

from kaldiplug.errors import InputError
from kaldiplug.io.audio import FULL_SCALE, read_audio

SOX_SUFFIXES = (".wav", ".flac", ".sph")


def make_wav_pipe(entry: str, rate: int, channel: int) -> str:
    """Return a `command |` that writes `channel` (from 0) of the wav.scp `entry` at `rate` Hz."""
    if entry.endswith("|"):
        source = f"{entry} sox -D -t wav -"
    elif entry.lower().endswith(SOX_SUFFIXES):
        source = f"sox -D {shlex.quote(entry)}"
    else:
        return f"{shlex.join([sys.executable, '-m', __name__, entry, str(rate), str(channel)])} |"
    return f"{source} -t wav -e signed -b 16 -r {rate} - remix {channel + 1} |"


def main() -> None:
    """Write the audio that the command line names to standard output."""
    entry, rate, channel = sys.argv[1:]
    try:
        samples = read_audio(entry, int(rate), int(channel))
    except InputError as error:
        sys.exit(f"ERROR: {error}")
    wav = io.BytesIO()
    pcm = np.rint(samples).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
    soundfile.write(wav, pcm, int(rate), format="WAV")
    sys.stdout.buffer.write(wav.getbuffer())


if __name__ == "__main__":
    main()
