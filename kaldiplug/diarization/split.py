"""The best split of a call's speech between two parties, and the turns of each."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Bools, Floats
from kaldiplug.diarization.clustering import cluster_frames, measure_separation
from kaldiplug.diarization.frame_embedding import FrameEmbedding, compute_features
from kaldiplug.feat.spectrogram import FRAME_SHIFT
from kaldiplug.feat.vad_regions import find_runs
from kaldiplug.scoring.reliability import FRAMES_PER_SECOND, MIN_SPEECH_FRAMES

MIN_SEPARATION = 7.5  # for two speakers, if there is no other evidence
CERTAIN_SEPARATION = 15.0  # one speaker almost never reaches it
MAX_LEVEL_DIFFERENCE_DB = 20.0  # a quieter cluster is echo or crosstalk
MAX_TURN_PAUSE_FRAMES = 30  # of 10 ms; as in NIST's references, shorter pauses do not end a turn
_MIN_CLUSTER_FRAMES = 50  # of 20 ms, without pauses


@dataclass(frozen=True)
class Turn:
    """Speech of `party` (0 or 1), from `start` to `end` in seconds."""

    start: float
    end: float
    party: int


@dataclass(frozen=True, eq=False)
class Split:
    """A hypothesis that a call has two speakers.

    Attributes:
        masks: Each party's 10 ms frames, (2, frame_count). Party 0 speaks first.
        centroids: Each party's mean embedding, (2, dim).
        separation: The evidence for it; see `measure_separation`. It is 0 if one party is over
            `MAX_LEVEL_DIFFERENCE_DB` below the other.
    """

    masks: Bools
    centroids: Floats
    separation: float


def propose_split(embedding: FrameEmbedding, samples: Floats, is_speech: Bools) -> Split | None:
    """Partition the frames `is_speech` (frame_count,) of `samples` (8 kHz, 16-bit scale) in two.

    Returns None unless each party gets `MIN_SPEECH_FRAMES`. Time and memory are linear in the
    length, and the result is deterministic.
    """
    if is_speech[::2].sum() < MIN_SPEECH_FRAMES:
        return None
    log_mel, relative_energy, indices = compute_features(samples, is_speech)
    if len(indices) < 2 * _MIN_CLUSTER_FRAMES:
        return None
    embeddings = embedding.embed_frames(log_mel, relative_energy, indices)
    labels = cluster_frames(embeddings, indices)
    labels ^= labels[0]
    # Each 10 ms frame takes the label of the nearest embedded frame, whose index counts 20 ms.
    nearest = np.searchsorted(indices[:-1] + indices[1:] + 0.5, np.arange(len(is_speech)))
    is_second = labels[nearest]
    masks = np.array([is_speech & ~is_second, is_speech & is_second])
    if (
        min(labels.sum(), (~labels).sum()) < _MIN_CLUSTER_FRAMES
        or masks.sum(1).min() < MIN_SPEECH_FRAMES
    ):
        return None
    centroids = np.array([embeddings[~labels].mean(0), embeddings[labels].mean(0)])
    frames = samples[: len(is_speech) * FRAME_SHIFT].reshape(-1, FRAME_SHIFT)
    powers = masks @ np.einsum("ij,ij->i", frames, frames) / masks.sum(1)
    is_echo = powers.max() > powers.min() * 10 ** (MAX_LEVEL_DIFFERENCE_DB / 10)
    return Split(masks, centroids, 0.0 if is_echo else measure_separation(embeddings, labels))


def list_turns(masks: Iterable[Bools], offset: float = 0.0) -> list[Turn]:
    """Return the turns in each party's mask of 10 ms frames, by start time.

    `offset` is the time of frame 0, in seconds.
    """
    runs = [(*run, party) for party, mask in enumerate(masks) for run in find_runs(mask).tolist()]
    merged: list[list[int]] = []
    for start, end, party in sorted(runs):
        if merged and merged[-1][2] == party and start - merged[-1][1] < MAX_TURN_PAUSE_FRAMES:
            merged[-1][1] = end
        else:
            merged.append([start, end, party])
    return [
        Turn(offset + start / FRAMES_PER_SECOND, offset + end / FRAMES_PER_SECOND, party)
        for start, end, party in merged
    ]
