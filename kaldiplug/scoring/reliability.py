"""Scores from almost no speech.

Two nearly empty recordings both give the identity transform, and so would match each other.
"""

import numpy as np

from kaldiplug.arrays import Floats

FRAMES_PER_SECOND = 100
MIN_SPEECH_FRAMES = 200


def neutralize_short_trials(
    scores: Floats, neutral_score: float, model_frames: Floats, test_frames: Floats
) -> Floats:
    """Replace `scores` with `neutral_score` in trials with too little speech.

    Those are the trials whose `model_frames` or `test_frames` is below `MIN_SPEECH_FRAMES`.
    """
    return np.where(
        np.minimum(model_frames, test_frames) < MIN_SPEECH_FRAMES, neutral_score, scores
    )
