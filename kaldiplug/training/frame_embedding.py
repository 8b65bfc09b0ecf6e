"""Training the frame embedding with which a system diarizes."""

import numpy as np

from kaldiplug.arrays import Bools, Floats, subsample
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.diarization.frame_embedding import FrameEmbedding
from kaldiplug.diarization.training import (
    MAX_TRAINING_SIDES,
    ChunkStatistics,
    accumulate_chunks,
    fit_frame_embedding,
)
from kaldiplug.feat.spectrogram import FRAME_SHIFT, SAMPLE_RATE
from kaldiplug.training.background import ScreenedBackground


def train_frame_embedding(screened: ScreenedBackground) -> FrameEmbedding | None:
    """Train on at most `MAX_TRAINING_SIDES` sides; None unless `screened` was screened on audio."""
    dataset, channel = screened.dataset, screened.screener.channel
    if not (screened.screener.prefers_audio and dataset.has_audio):
        return None
    sides = screened.list_usable_sides()
    sides = sides[subsample(len(sides), MAX_TRAINING_SIDES)]

    def accumulate(side: Side) -> ChunkStatistics:
        samples, is_speech, _ = read_joined_audio(dataset, side, channel)
        return accumulate_chunks(samples, is_speech)

    return dataset.cache.run_stage(
        "diarization",
        (dataset.compute_fingerprint(["wav.scp"]), sides, channel),
        lambda: fit_frame_embedding(
            dataset.cache.executor.run(accumulate, sides, "diarization", summed=True)
        ),
    )


def read_joined_audio(
    dataset: CachedDataset, side: Side, channel: int | None
) -> tuple[Floats, Bools, dict[str, int]]:
    """Concatenate the utterances of the screened `side`; `channel` is for segments with none.

    Returns:
        The samples at 8 kHz; the speech mask of their 10 ms frames; and each utterance's number of
        frames, which is 0 if it has no audio.
    """
    waveforms = dataset.read_waveforms(side, SAMPLE_RATE, channel)
    lengths = {key: len(waveforms.get(key, ())) // FRAME_SHIFT for key, _ in side.speech_runs}
    if not (parts := [waveforms[key][: n * FRAME_SHIFT] for key, n in lengths.items() if n]):
        return np.zeros(0, np.float32), np.zeros(0, bool), lengths
    masks = [side.get_speech_mask(key, length) for key, length in lengths.items()]
    return np.concatenate(parts), np.concatenate(masks), lengths
