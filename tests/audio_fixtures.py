"""The demo's audio as arrays, and data directories made from arrays."""

from pathlib import Path

import numpy as np
import soundfile
from tables import read_rows, write_rows

RATE = 8000


def read_side(key):
    """Return the samples of the demo's side `key`, on the 16-bit scale."""
    subset = "background" if key.startswith("b") else "dev"
    return soundfile.read(f"audio/{subset}/{key}.wav", dtype="int16")[0].astype(np.float32)


def write_wav(path, samples, rate=RATE):
    """Write `samples`, with one column per channel, as 16-bit PCM, and return `path`."""
    soundfile.write(path, np.clip(samples, -32768, 32767).round().astype(np.int16), rate)
    return path


def write_audio_directory(directory, recordings):
    """Write a data directory with one unsegmented side for each `SPEAKER-N` key of `recordings`."""
    Path(directory).mkdir(parents=True)
    keys = sorted(recordings)
    paths = [write_wav(Path(directory, f"{key}.wav"), recordings[key]) for key in keys]
    write_rows(Path(directory, "wav.scp"), zip(keys, paths, strict=True))
    write_rows(Path(directory, "utt2spk"), [(key, key) for key in keys])
    write_rows(Path(directory, "side2spk"), [(key, key.rpartition("-")[0]) for key in keys])
    return directory


def copy_speakers(source, destination, speakers):
    """Copy the entries of `speakers` in the demo's data directory `source` to `destination`."""
    Path(destination).mkdir()
    for name in ("wav.scp", "feats.scp", "segments", "utt2spk", "side2spk", "spk2gender"):
        entries = [row for row in read_rows(Path(source, name)) if row[0].split("-")[0] in speakers]
        write_rows(Path(destination, name), entries)
    return destination
