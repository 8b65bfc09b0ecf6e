"""Extraction of utterance waveforms from recordings."""

from collections.abc import Callable

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.data.sides import Side
from kaldiplug.datasets.protocol import Dataset
from kaldiplug.errors import InputError

MAX_OVERSHOOT_SECONDS = 0.5  # of a segment past its recording's end, as in extract-segments


def extract_waveforms(
    dataset: Dataset,
    side: Side,
    rate: int,
    channel: int | None = None,
    read_recording: Callable[[str, int | None, int], Floats] | None = None,
) -> dict[str, Floats]:
    """Return the samples (sample_count,) of each utterance of `side` that has a recording.

    Args:
        dataset: The dataset that holds `side`.
        side: The side to read.
        rate: The sample rate of the result, in Hz.
        channel: The channel index for segments that specify none.
        read_recording: A replacement for `dataset.read_recording`, such as a caching wrapper.
    """
    read_recording = read_recording or dataset.read_recording
    recordings: dict[tuple[str, int | None], Floats] = {}
    waveforms = {}
    for key in side.utterances:
        segment = dataset.data.segments[key]
        if not dataset.has_recording(segment.recording):
            continue
        track = (segment.recording, channel if segment.channel is None else segment.channel)
        if track not in recordings:
            recordings[track] = read_recording(*track, rate)
        samples = recordings[track]
        seconds = len(samples) / rate
        if seconds + MAX_OVERSHOOT_SECONDS < segment.end < np.inf or segment.start > seconds:
            raise InputError(
                f"{dataset.data.path / 'segments'}: key {key}: it runs from {segment.start} to "
                f"{segment.end} s, but {segment.recording} lasts {seconds:.2f} s"
            )
        waveforms[key] = samples[
            round(segment.start * rate) : round(min(segment.end, seconds) * rate)
        ]
    return waveforms
