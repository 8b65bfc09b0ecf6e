"""Domain mismatch: how far recordings lie from the background's conditions.

Two recordings that deviate from the background in the same way resemble each other, whoever
speaks. A trial's confidence therefore falls with a geometric mean of its two distances.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.io.store import serializable

# Confidence falls from 1 to 0 between these distances, which are in units of the tolerances.
TRIAL_DISTANCE_RANGE = (1.15, 1.45)
RECORDING_DISTANCE_RANGE = (2.4, 3.0)
NEARER_END_WEIGHT = 0.7  # in a trial's geometric mean; one odd end alone causes no false match
SAMPLING_NOISE_FRAMES = 300  # at this length, sampling noise doubles a condition's variance
_FOLD_COUNT = 8
# The usual level of each band of telephone speech, in dB over the mean of 375 to 2,970 Hz.
_TELEPHONE_SPECTRUM = [
    -8.0, -3, 6, 10, 10, 13, 11, 5, 0, -3, -4, -5, -7, -10, -11, -15, -18, -20, -21, -22,
]  # fmt: skip


class _Condition(NamedTuple):
    min_stddev: float  # keeps a uniform background from making trivial differences significant
    tolerance: float  # in RMS distances of held-out background speakers
    description: str


_CONDITIONS = {
    "spectrum": _Condition(
        1.0, 1.6, "its spectrum differs; check the sample rate in its header, and any filtering"
    ),
    "noise": _Condition(0.05, 1.2, "its noise level or reverberation differs"),
    # Spectrum and noise together show a codec or a source that neither shows alone.
    "channel": _Condition(
        0.3, 1.13, "its channel, codec or noise differs; check the sample rate in its header too"
    ),
    "clipping": _Condition(0.12, 2.5, "it is clipped; record at a lower gain"),
    "tempo": _Condition(0.1, 2.8, "it plays at another speed; check the sample rate in its header"),
    "tones": _Condition(0.05, 2.5, "music or a tone runs under the speech"),
    "energy": _Condition(0.1, 2.5, "its noise level differs"),
    "cepstra": _Condition(0.05, 1.6, "its features differ; check their configuration"),
}


@serializable("condition model")
@dataclass(frozen=True, eq=False)
class ConditionModel:
    """A Gaussian for each named condition of `feat/conditions.py`.

    Attributes:
        means: Each condition's mean, shape (dim,).
        whitening: A matrix (dim, dim) after which a deviation of length 1 is at the tolerance.
        sampling_noise_frames: Shorter recordings get more tolerance; see `measure_distances`.
    """

    means: Mapping[str, Floats]
    whitening: Mapping[str, Floats]
    sampling_noise_frames: int = SAMPLING_NOISE_FRAMES

    @classmethod
    def fit(
        cls, conditions: Sequence[Mapping[str, Floats]], speakers: Sequence[str], frames: Floats
    ) -> ConditionModel:
        """Fit to each background side's conditions, speaker and count of speech frames."""
        side_to_fold = np.unique(speakers, return_inverse=True)[1] % _FOLD_COUNT
        noise_scale = _get_noise_scale(frames, SAMPLING_NOISE_FRAMES)
        means, whitening = {}, {}
        for name in conditions[0]:
            min_stddev, tolerance, _ = _CONDITIONS[name]
            values = np.array([side[name] for side in conditions], np.float64)
            held_out = np.empty(len(values))
            for fold in np.unique(side_to_fold):
                mean, matrix = _fit_gaussian(values[side_to_fold != fold], min_stddev)
                deviations = (values[side_to_fold == fold] - mean) @ matrix
                held_out[side_to_fold == fold] = np.square(deviations).sum(1)
            means[name], matrix = _fit_gaussian(values, min_stddev)
            squared_distance = max(held_out.mean(), len(matrix))
            whitening[name] = matrix * np.median(noise_scale) / tolerance / squared_distance**0.5
        return cls(means, whitening)

    @classmethod
    def for_any_telephone_speech(cls) -> ConditionModel:
        """Return wide tolerances, for a system that did not record its background's conditions."""
        means = {
            "spectrum": _TELEPHONE_SPECTRUM,
            "clipping": [0.02],
            "tempo": [-1.5],
            "tones": [0.04],
        }
        limits = {"spectrum": 55.0, "clipping": 0.3, "tempo": 0.4, "tones": 0.15}
        return cls(
            {name: np.array(mean, np.float64) for name, mean in means.items()},
            {name: np.eye(len(means[name])) / limit for name, limit in limits.items()},
        )

    def measure_distances(self, conditions: Mapping[str, Floats], frame_count: int) -> Floats:
        """Return one recording's distance in each condition, in the order of `means`.

        A condition that `conditions` lacks has the distance 0.
        """
        distances = [
            np.linalg.norm((conditions[name] - mean) @ self.whitening[name])
            if name in conditions
            else 0.0
            for name, mean in self.means.items()
        ]
        return np.array(distances) / _get_noise_scale(frame_count, self.sampling_noise_frames)

    def describe_mismatch(self, distances: Floats) -> str:
        """Return the cause and the remedy for the largest of `distances`."""
        cause = _CONDITIONS[list(self.means)[distances.argmax()]].description
        return (
            f"unlike the background's recordings ({cause}). If such recordings are normal, train "
            "with a background from their source"
        )


def compute_confidence(model_distances: Floats, test_distances: Floats) -> Floats:
    """Return the factor in [0, 1] on each trial's log-likelihood ratio; 0 means no decision.

    Both arguments have shape (trial_count, condition_count).
    """
    nearer = np.minimum(model_distances, test_distances)
    farther = np.maximum(model_distances, test_distances)
    joint = nearer**NEARER_END_WEIGHT * farther ** (1 - NEARER_END_WEIGHT)
    return np.minimum(
        np.interp(joint.max(1, initial=0), TRIAL_DISTANCE_RANGE, [1, 0]),
        np.interp(farther.max(1, initial=0), RECORDING_DISTANCE_RANGE, [1, 0]),
    )


def _get_noise_scale(frame_count: Floats | int, sampling_noise_frames: int) -> Floats:
    return np.sqrt(1 + sampling_noise_frames / np.maximum(frame_count, 1))


def _fit_gaussian(values: Floats, min_stddev: float) -> tuple[Floats, Floats]:
    """Return the mean of the rows of `values`, and a matrix that whitens deviations from it."""
    deviations = values - values.mean(0)
    covariance = deviations.T @ deviations / len(values) + min_stddev**2 * np.eye(values.shape[1])
    return values.mean(0), np.linalg.inv(np.linalg.cholesky(covariance)).T
