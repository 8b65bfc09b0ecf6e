"""Any verifier, with its scores normalised by a cohort from the background."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kaldiplug.adapt.channel.gmms import ChannelGmms
from kaldiplug.arrays import Floats
from kaldiplug.data.sides import Side, SideFeatures
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import add_error_context
from kaldiplug.extraction.front_end import FrontEnd
from kaldiplug.extraction.reuse import open_reused_features
from kaldiplug.io.store import get_stored_attributes, serializable
from kaldiplug.scoring.norm import needs_cohort_models, needs_cohort_tests, normalise
from kaldiplug.scoring.reliability import MIN_SPEECH_FRAMES
from kaldiplug.supervector.vectors import Vectors
from kaldiplug.verifiers.gmm import StoredRepresentations
from kaldiplug.verifiers.protocol import FrontEndMap, SideRepresentations, TrialOperand, Verifier


@serializable("handset labeller")
@dataclass(frozen=True, eq=False)
class HandsetLabeller:
    """Detects handset types by the likelihood of `front_end`'s features under `gmms`."""

    front_end: FrontEnd
    gmms: ChannelGmms

    def __call__(self, dataset: CachedDataset, sides: Sequence[Side]) -> list[Side]:
        """Detect the handset of each side whose label is missing, or is not in the background."""
        background_handsets = {handset for _, handset in self.gmms.channels}
        unknown = [side for side in sides if side.handset not in background_handsets]

        def detect(side_features: SideFeatures) -> str:
            return self.gmms.detect(side_features.features, side_features.side.gender)[1]

        handsets = dataset.cache.run_stage(
            "handsets",
            (self.front_end.compute_fingerprint(dataset), self.gmms, unknown),
            lambda: open_reused_features(self.front_end, dataset, unknown).collect(
                detect, "handsets"
            ),
        )
        detected = dict(zip(unknown, handsets, strict=True))
        return [replace(side, handset=detected.get(side, side.handset)) for side in sides]


@serializable("normed verifier")
@dataclass(frozen=True, eq=False)
class NormedVerifier:
    """The `raw` verifier under the score normalisation `norm`.

    Sides of the cohort `impostors` with fewer than `min_cohort_frames` frames of speech are unused.
    """

    raw: Verifier
    norm: str
    impostors: SideRepresentations  # the cohort
    cohort_scores: Mapping[str, Floats]  # by gender, for a norm of two steps
    labeller: HandsetLabeller | None = None  # for H-norm
    min_cohort_frames: float = MIN_SPEECH_FRAMES

    neutral_score = 0.0

    def to_stored_fields(self) -> dict[str, Any]:
        """Return the stored fields, with each cohort side reduced to its gender and handset."""
        sides = tuple(
            Side(f"cohort-{index}", gender=side.gender, handset=side.handset)
            for index, side in enumerate(self.impostors.sides)
        )
        assert isinstance(self.impostors, Vectors | StoredRepresentations)
        impostors = replace(self.impostors, sides=sides, skipped={})
        return get_stored_attributes(replace(self, impostors=impostors))

    def represent_sides(self, dataset: CachedDataset, sides: Sequence[Side]) -> SideRepresentations:
        """Return one row for each of `sides` in `dataset`."""
        return self.raw.represent_sides(
            dataset, self.labeller(dataset, sides) if self.labeller else sides
        )

    def represent_cohort(
        self, dataset: CachedDataset, sides: Sequence[Side], as_models: bool, as_tests: bool
    ) -> SideRepresentations:
        """Return serializable rows for `sides`, to serve `as_models`, `as_tests`, or both."""
        return self.raw.represent_cohort(dataset, sides, as_models, as_tests)

    def score_forward(self, models: TrialOperand, tests: TrialOperand, jobs: int) -> Floats:
        """Enrol `models` and score each trial on `jobs` threads; shape (trial_count,)."""
        scores = np.empty(len(models.trial_to_key))
        genders = np.array([side.gender for side in models.first_sides.values()])[
            models.trial_to_key
        ]
        for gender in np.unique(genders):
            trials = np.flatnonzero(genders == gender)
            ends = models.select(trials), tests.select(trials)
            scores[trials] = self._normalize_trials(str(gender), *ends, jobs)
        return scores

    def map_front_ends(self, convert: FrontEndMap) -> NormedVerifier:
        """Return a verifier with `convert` applied to each front end."""
        raw, labeller = self.raw.map_front_ends(convert), self.labeller
        if labeller:
            labeller = replace(labeller, front_end=convert(labeller.front_end))
        return replace(self, raw=raw, labeller=labeller)

    def _normalize_trials(
        self, gender: str, models: TrialOperand, tests: TrialOperand, jobs: int
    ) -> Floats:
        norm, cohort = self.norm, self.get_cohort(gender)
        scores = self.raw.score_forward(models, tests, jobs)
        z_scores = self.score_all_pairs(models, cohort, jobs) if needs_cohort_tests(norm) else None
        t_scores = self.score_all_pairs(cohort, tests, jobs) if needs_cohort_models(norm) else None
        cohort_scores = self.cohort_scores.get(gender)
        if cohort_scores is None and self.cohort_scores:
            cohort_scores = self._join_cohort_scores(cohort)
        with add_error_context(
            "the cohort is too small for some speaker or handset; raise `cohort`"
        ):
            return normalise(
                norm,
                scores,
                models.trial_to_key,
                tests.trial_to_key,
                z_scores=z_scores,
                t_scores=t_scores,
                cohort_scores=cohort_scores,
                test_handsets=[side.handset for side in tests.first_sides.values()],
                cohort_handsets=[side.handset for side in cohort.first_sides.values()],
            )

    def get_cohort(self, gender: str) -> TrialOperand:
        """The sides of that gender, or all of them for a model or a cohort without one."""
        sides = self.impostors.sides
        usable = np.flatnonzero(self.impostors.frames >= self.min_cohort_frames).tolist()
        rows = [row for row in usable if sides[row].gender == gender] or usable
        keys = [sides[row].key for row in rows]
        return TrialOperand(self.impostors, keys, [[row] for row in rows], np.arange(len(rows)))

    def _join_cohort_scores(self, cohort: TrialOperand) -> Floats:
        genders = np.array([side.gender for side in cohort.first_sides.values()])
        cohort_scores = np.full((len(genders), len(genders)), np.nan)
        for gender, scores in self.cohort_scores.items():
            cohort_scores[np.ix_(genders == gender, genders == gender)] = scores
        return cohort_scores

    def score_all_pairs(self, models: TrialOperand, tests: TrialOperand, jobs: int) -> Floats:
        """Return the raw scores of every key of `models` against every key of `tests`."""
        shape = len(models.keys), len(tests.keys)
        model, test = np.indices(shape).reshape(2, -1)
        ends = replace(models, trial_to_key=model), replace(tests, trial_to_key=test)
        return self.raw.score_forward(*ends, jobs).reshape(shape)
