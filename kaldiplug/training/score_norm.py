"""Choosing a cohort from the background, and wrapping a verifier in a score norm."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kaldiplug.config.system import System
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError
from kaldiplug.scoring.norm import needs_cohort_models, needs_cohort_scores, needs_cohort_tests
from kaldiplug.training.channel_gmms import train_channel_gmms
from kaldiplug.training.front_end import train_front_end
from kaldiplug.verifiers.normed import HandsetLabeller, NormedVerifier
from kaldiplug.verifiers.protocol import Verifier

COHORT_SIDES = 100  # of each gender
MIN_SPEAKERS = 3  # so that each has two others
SVM_SHARE = 4  # one speaker in this many leaves an SVM's impostors for its cohort


def add_score_norm(
    raw: Verifier, system: System, background: CachedDataset, sides: Sequence[Side]
) -> NormedVerifier:
    """Wrap `raw` in the norm of `system`, with `sides` of `background` as the cohort."""
    norm, labeller = system.scoring_config.norm, None
    if norm == "h":
        front_end = train_front_end(system, background)
        labeller = HandsetLabeller(front_end, train_channel_gmms(front_end, background))
        sides = labeller(background, sides)
    as_models, as_tests = needs_cohort_models(norm), needs_cohort_tests(norm)
    verifier = NormedVerifier(
        raw, norm, raw.represent_cohort(background, sides, as_models, as_tests), {}, labeller
    )
    cohort_scores = {}
    for gender in sorted({side.gender for side in sides}) if needs_cohort_scores(norm) else ():
        cohort = verifier.get_cohort(gender)
        speakers = np.array([side.speaker for side in cohort.first_sides.values()])
        scores = verifier.score_all_pairs(cohort, cohort, background.cache.executor.jobs)
        cohort_scores[gender] = np.where(speakers[:, None] == speakers, np.nan, scores)
    return replace(verifier, cohort_scores=cohort_scores)


def choose_cohort(system: System, background: Sequence[Side]) -> list[Side]:
    """Evenly spaced sides of each gender, with handsets in the background's proportions."""
    if system.scoring_config.norm == "h" and not any(side.handset for side in background):
        raise InputError("H-norm needs a side2handset in the background; add one, or use Z-norm")
    cohort: list[Side] = []
    for gender in (
        sorted({side.gender for side in background}) if system.scoring_config.norm != "none" else ()
    ):
        sides = [side for side in background if side.gender == gender]
        speakers = sorted({side.speaker for side in sides})
        is_svm = system.scoring_config.classifier == "svm"
        if len(speakers) < MIN_SPEAKERS + is_svm:
            raise InputError(
                f"a cohort needs {MIN_SPEAKERS + is_svm} background speakers of each gender, but "
                f"there are {len(speakers)}; add some, or use the setting norm=none "
                "(--set norm=none)"
            )
        if is_svm:
            speaker_count = max(len(speakers) // SVM_SHARE, MIN_SPEAKERS)
            cohort_speakers = {
                speakers[row] for row in _list_spaced_indices(len(speakers), speaker_count)
            }
            sides = [side for side in sides if side.speaker in cohort_speakers]
        sides.sort(key=lambda side: (side.handset, side.speaker))
        size = (
            COHORT_SIDES if system.scoring_config.cohort is None else system.scoring_config.cohort
        )
        cohort += [sides[row] for row in _list_spaced_indices(len(sides), size)]
    return cohort


def _list_spaced_indices(length: int, count: int) -> list[int]:
    count = min(count, length)
    return [row * length // count for row in range(count)]
