"""Print a phone CTM of a Kaldi data directory, by aligning its transcripts with PocketSphinx.

usage: python phone_ctm.py DATA >phones.ctm
"""

import sys

import numpy as np
from pocketsphinx import Decoder

from kaldiplug import DataDir
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.io.text import read_lists

SAMPLE_RATE = 16000  # of the model that PocketSphinx bundles
FRAMES_PER_SECOND = 100


def align_phones(decoder: Decoder, audio: bytes, words: list[str]) -> list[tuple[int, int, str]]:
    """Each phone's first frame, length and name. One pass aligns words, and the next phones."""

    def decode() -> None:
        decoder.start_utt()
        decoder.process_raw(audio, full_utt=True)
        decoder.end_utt()

    in_vocabulary = [
        word if decoder.lookup_word(word) else "[SPEECH]" for word in map(str.lower, words)
    ]
    decoder.set_align_text(" ".join(in_vocabulary))
    decode()
    decoder.set_alignment()
    decode()
    return [(p.start, p.duration, p.name) for p in decoder.get_alignment().phones()]


def main(data_directory: str) -> None:
    decoder = Decoder(lm=None, bestpath=False, loglevel="FATAL")
    data = DataDir.read(data_directory)
    transcripts = read_lists(data.path / "text")
    with CachedDataset(data) as dataset:
        for side in data.sides.values():
            for key, samples in dataset.read_waveforms(side, SAMPLE_RATE).items():
                audio = samples.clip(-32768, 32767).astype(np.int16).tobytes()
                try:
                    phones = align_phones(decoder, audio, transcripts[key])
                except RuntimeError as error:
                    print(f"{key} is left out: {error}", file=sys.stderr)
                    continue
                for start, frames, name in phones:
                    print(key, 1, start / FRAMES_PER_SECOND, frames / FRAMES_PER_SECOND, name)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
