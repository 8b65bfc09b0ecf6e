"""Diarization of mono recordings, with a trained system as the judge of doubtful splits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kaldiplug.arrays import Bools
from kaldiplug.data.sides import Side, encode_speech_runs
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.diarization.split import (
    CERTAIN_SEPARATION,
    MIN_SEPARATION,
    Split,
    Turn,
    list_turns,
    propose_split,
)
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.pipeline.trial_scoring import prepare_operands, score_trials
from kaldiplug.training.frame_embedding import read_joined_audio

# From here to `CERTAIN_SEPARATION`, the ratio between the parties moves the threshold. The bound is
# close to `MIN_SEPARATION`, since parts of a background call can get very negative ratios.
DOUBTFUL_SEPARATION = 6.0
LLR_WEIGHT = 0.1  # in log separation per nat


def split_parties(trained: TrainedSystem, dataset: CachedDataset, side: Side) -> list[Side]:
    """Return one side for each speaker in `side` of `dataset`, in the order of first speech.

    With one speaker, without audio or without `trained.frame_embedding`, the result is `[side]`.
    Otherwise it is two screened copies of `side` with disjoint `speech_runs`, each of at least
    `MIN_SPEECH_FRAMES`.
    """
    if trained.frame_embedding is None or not dataset.has_audio:
        return [side]
    (screened,) = trained.screener.screen(dataset, [side])
    samples, is_speech, lengths = read_joined_audio(dataset, screened, trained.screener.channel)
    split = propose_split(trained.frame_embedding, samples, is_speech)
    if split is None:
        return [side]
    parties = [_select_frames(screened, lengths, mask) for mask in split.masks]
    return parties if _confirm_split(trained, dataset, split, parties) else [side]


def find_turns(
    trained: TrainedSystem, dataset: CachedDataset, parties: Sequence[Side]
) -> tuple[Turn, ...]:
    """Return the turns of `parties`, a result of `split_parties(trained, dataset, ...)`."""
    screened = [
        side if side.speech_runs else trained.screener.screen(dataset, [side])[0]
        for side in parties
    ]
    return tuple(
        turn
        for key, runs in screened[0].speech_runs
        for turn in list_turns(
            [side.get_speech_mask(key, sum(runs)) for side in screened],
            dataset.data.segments[key].start,
        )
    )


def _select_frames(side: Side, lengths: dict[str, int], mask: Bools) -> Side:
    """Return `side` with the speech `mask`, which spans utterances of `lengths` audio frames.

    The result keeps the frame counts of `side`, which differ if it was screened on features.
    """
    selected = replace(side, speech_runs=encode_speech_runs(lengths, mask))
    frame_counts = {key: sum(runs) for key, runs in side.speech_runs}
    masks = [selected.get_speech_mask(key, count) for key, count in frame_counts.items()]
    return replace(side, speech_runs=encode_speech_runs(frame_counts, np.concatenate(masks)))


def _confirm_split(
    trained: TrainedSystem, dataset: CachedDataset, split: Split, parties: Sequence[Side]
) -> bool:
    llr = 0.0
    if trained.calibration and DOUBTFUL_SEPARATION <= split.separation < CERTAIN_SEPARATION:
        llr = _score_parties(trained, dataset, parties)
    return bool(split.separation >= MIN_SEPARATION * np.exp(LLR_WEIGHT * llr))


def _score_parties(
    trained: TrainedSystem, dataset: CachedDataset, parties: Sequence[Side]
) -> float:
    """Return the log-likelihood ratio that the two `parties` are one speaker."""
    keys = [
        ([side.key], [[side]], np.zeros(1, int)) for side in trained.with_gender(dataset, parties)
    ]
    first, second = prepare_operands(trained, dataset, *keys)
    return float(score_trials(trained, first, second).scores[0])
