"""Augmentations of a side's audio. They preserve its frame count, so its lattices remain valid."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.feat.augment import augment, change_speed
from kaldiplug.feat.cepstra import Cepstra

# Speed perturbation shifts F0 and formants, so each factor simulates a new speaker.
SPEED_FACTORS = {"speed_perturbation_slow": 10 / 11, "speed_perturbation_fast": 10 / 9}
AUGMENTATIONS = (*SPEED_FACTORS, "random_channel")


def add_random_channel(utterances: Sequence[Floats], sample_rate: int) -> list[Floats]:
    """Apply one random channel, seeded by the audio, to all `utterances` of a side.

    Each utterance is (sample_count,) at `sample_rate` Hz, and keeps its length.
    """
    if not utterances:
        return []
    samples = np.concatenate(utterances)
    augmented = augment(samples, sample_rate, np.random.default_rng(zlib.crc32(samples.data)))
    return np.split(augmented, np.cumsum([len(samples) for samples in utterances])[:-1])


def compute_speed_perturbed(
    samples: Floats, cepstra: Cepstra, window_ms: float, speed: float
) -> Floats:
    """Return the cepstra (frame_count, dim) of `samples` at `speed` times the speed.

    The frame shift is scaled too, so frames align with those of a `window_ms` window on the
    original. `speed` is rounded so that the new shift is an integer number of samples.
    """
    sample_rate, shift = int(cepstra.sample_frequency), round(cepstra.shift_samples / speed)
    speed = cepstra.shift_samples / shift
    perturbed = replace(cepstra, frame_shift=1000 * (shift + 0.5) / sample_rate)
    return perturbed.compute(change_speed(samples, speed), window_ms / speed)
