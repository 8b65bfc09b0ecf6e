"""Access to a dataset's audio by utterance key."""

from collections.abc import Callable
from functools import lru_cache

from kaldiplug.arrays import Floats
from kaldiplug.data.sides import Side
from kaldiplug.datasets.protocol import Dataset
from kaldiplug.datasets.waveforms import extract_waveforms

MAX_CACHED_RECORDINGS = 16  # consecutive utterances, on each thread, share a recording


def make_utterance_reader(dataset: Dataset) -> Callable[[str, int], Floats | None]:
    """Return a function from an utterance key and a rate in Hz to its samples (sample_count,).

    The function returns None if `dataset` has no readable audio, or does not list the utterance.
    """
    read_recording = lru_cache(MAX_CACHED_RECORDINGS)(dataset.read_recording)

    def read_samples(key: str, rate: int) -> Floats | None:
        if not dataset.lists_audio or dataset.find_audio_failure():
            return None
        side = Side(key, (key,))
        return extract_waveforms(dataset, side, rate, None, read_recording).get(key)

    return read_samples
