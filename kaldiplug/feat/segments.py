"""Segmentation of a side into utterances for decoding."""

import numpy as np

from kaldiplug.arrays import Bools, Floats
from kaldiplug.feat.speech import detect_speech

# In frames of 10 ms.
PADDING_FRAMES = 25  # before and after speech; pauses of up to twice this do not split
MIN_UTTERANCE_SPEECH_FRAMES = 15
MAX_UTTERANCE_FRAMES = 2000


def find_utterances(log_energy: Floats, in_region: Bools) -> list[tuple[int, int]]:
    """Return the half-open frame range (start, end) of each utterance.

    `log_energy` and the VAD decisions `in_region` have shape (frame_count,). Overlong utterances
    are split at an energy minimum.
    """
    is_speech = in_region.copy()
    is_speech[in_region] = detect_speech(log_energy[in_region])
    if not is_speech.any():
        return []
    padded = (
        np.convolve(is_speech, np.ones(2 * PADDING_FRAMES + 1))[PADDING_FRAMES:-PADDING_FRAMES] > 0
    )
    edges = np.flatnonzero(np.diff(padded, prepend=False, append=False)).reshape(-1, 2).tolist()
    utterances = []
    for start, end in edges:
        if is_speech[start:end].sum() < MIN_UTTERANCE_SPEECH_FRAMES:
            continue
        while end - start > MAX_UTTERANCE_FRAMES:
            first, last = start + MAX_UTTERANCE_FRAMES // 4, start + 3 * MAX_UTTERANCE_FRAMES // 4
            split_index = (
                first + int(np.convolve(log_energy[first:last], np.ones(11), "valid").argmin()) + 5
            )
            utterances.append((start, split_index))
            start = split_index
        utterances.append((start, end))
    return utterances
