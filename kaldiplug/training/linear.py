"""Training the linear verifier of a system with one kind of supervector."""

from collections.abc import Collection

import numpy as np

from kaldiplug.backend.chain import BackEnd
from kaldiplug.backend.nap import require_repeated_speakers
from kaldiplug.config.system import System
from kaldiplug.data.skips import SkipLog
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.scoring.reliability import MIN_SPEECH_FRAMES
from kaldiplug.supervector.vectors import Vectors
from kaldiplug.svm.models import Impostors
from kaldiplug.training.extractor import train_extractor
from kaldiplug.verifiers.linear import (
    LinearVerifier,
    Subsystem,
)


def train_svm_verifier(
    system: System, background: CachedDataset, skips: SkipLog, cohort: Collection[str] = ()
) -> LinearVerifier:
    """Train a system of one subsystem, and record unused speech in `skips`.

    The speakers in `cohort` train the models and the back end, but are not impostors.
    """
    sides, jobs = list(background.data.sides.values()), background.cache.executor.jobs
    config = system.backend_config
    if config.compensation != "none" and config.nap_rank != 0:
        with add_error_context(background.data.path):
            require_repeated_speakers([side.speaker for side in sides])
    extractor = train_extractor(system, background)
    vectors = select_usable_vectors(extractor.extract(background, sides), background, skips)
    with add_error_context(background.data.path):
        back_end = BackEnd.fit(
            vectors.values,
            [side.speaker for side in vectors.sides],
            compensation=config.compensation,
            nap_rank=config.nap_rank,
            speaker_weight=config.speaker_weight,
            scaling=config.scaling,
            jobs=jobs,
        )
    if cohort:
        vectors = vectors.select(np.flatnonzero([s.speaker not in cohort for s in vectors.sides]))
    genders = tuple(side.gender for side in vectors.sides)
    impostors = Impostors(back_end.transform(vectors.values, jobs), genders)
    return LinearVerifier((Subsystem("", extractor, back_end),), impostors)


def select_usable_vectors(vectors: Vectors, background: CachedDataset, skips: SkipLog) -> Vectors:
    """Drop the `background` sides with too little speech, and record them in `skips`.

    Their `vectors` are mostly estimation noise.
    """
    SkipLog(vectors.skipped).check(len(background.data.segments), background.data.path)
    skips.reasons.update(vectors.skipped)
    is_usable = vectors.frames >= MIN_SPEECH_FRAMES
    for row in np.flatnonzero(~is_usable):
        reason = f"background sides under {MIN_SPEECH_FRAMES} frames of speech"
        skips.add(vectors.sides[row].key, reason)
    if is_usable.sum() < 2:
        raise InputError(f"{background.data.path}: fewer than two sides have enough speech")
    return vectors.select(np.flatnonzero(is_usable))
