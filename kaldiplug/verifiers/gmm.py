"""The likelihood-ratio systems: GMM-UBM, eigenchannels, eigenvoices and JFA."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import add_error_context
from kaldiplug.execution.parallel import ordered_map
from kaldiplug.extraction.by_gender import ByGender
from kaldiplug.extraction.front_end import FrontEnd
from kaldiplug.extraction.reuse import open_reused_features
from kaldiplug.factor.gaussian_selection import GaussianSelection
from kaldiplug.factor.scorers import Scorer
from kaldiplug.io import store
from kaldiplug.verifiers.protocol import FrontEndMap, SideRepresentations, TrialOperand

BATCH_BYTES = 1 << 28  # of models held at once; the tests are read again for each batch

Test = GaussianSelection | Floats


@dataclass(frozen=True, eq=False)
class LazyRepresentations:
    """Sides whose frames stay in their corpus until they are needed."""

    sides: Sequence[Side]
    frames: Floats
    skipped: Mapping[str, str]
    dataset: CachedDataset
    fingerprint: str  # of the verifier and the corpus


@store.serializable("GMM cohort")
@dataclass(frozen=True, eq=False)
class StoredRepresentations:
    """Sides that need no corpus: each one enrolled, or prepared as a test, or both."""

    sides: Sequence[Side]
    frames: Floats
    models: Sequence[Floats]
    tests: Sequence[Test]
    skipped: Mapping[str, str] = field(default_factory=dict)


@store.serializable("GMM verifier")
@dataclass(frozen=True, eq=False)
class GmmVerifier:
    """Scores a test's frames under a speaker's adapted GMM, against the UBM of its gender."""

    front_end: FrontEnd
    scorers: ByGender[Scorer]

    neutral_score = 0.0

    def represent_sides(self, dataset: CachedDataset, sides: Sequence[Side]) -> LazyRepresentations:
        """Count the frames of `sides` in `dataset`, which are read again when they are scored."""
        for side in sides:
            self.scorers.get_part_name(side)  # refuses a missing gender before any work
        frames, skipped = count_frames(self.front_end, dataset, sides)
        fingerprint = store.compute_fingerprint(
            self.front_end.compute_fingerprint(dataset), self.scorers
        )
        return LazyRepresentations(sides, frames, skipped, dataset, fingerprint)

    def represent_cohort(
        self, dataset: CachedDataset, sides: Sequence[Side], as_models: bool, as_tests: bool
    ) -> StoredRepresentations:
        """Return serializable rows for `sides`, to serve `as_models`, `as_tests`, or both."""
        representations, rows = self.represent_sides(dataset, sides), range(len(sides))
        models = self._enroll(representations, [[row] for row in rows]) if as_models else []

        def prepare() -> list[Test]:
            run = dataset.cache.executor.run
            return run(
                lambda row: self._prepare_test(representations, row), rows, "cohort", summed=False
            )

        tests = (
            dataset.cache.run_stage("cohort", (representations.fingerprint, sides), prepare)
            if as_tests
            else []
        )
        return StoredRepresentations(sides, representations.frames, models, tests)

    def score_forward(self, models: TrialOperand, tests: TrialOperand, jobs: int) -> Floats:
        """Enrol `models` and score each trial on `jobs` threads; shape (trial_count,)."""
        scores = np.empty(len(models.trial_to_key))
        names = np.array(
            [self.scorers.get_part_name(models.representations.sides[r[0]]) for r in models.rows]
        )
        for name, scorer in self.scorers.parts.items():
            keys = np.flatnonzero(names == name)
            size = max(BATCH_BYTES // (4 * scorer.model.ubm.means.size), 1)
            for first in range(0, len(keys), size):
                trials = np.flatnonzero(np.isin(models.trial_to_key, keys[first : first + size]))
                if len(trials):
                    ends = models.select(trials), tests.select(trials)
                    scores[trials] = self._score_batch(scorer, *ends, jobs)
        return scores

    def map_front_ends(self, convert: FrontEndMap) -> GmmVerifier:
        """Return a verifier with `convert` applied to the front end."""
        return replace(self, front_end=convert(self.front_end))

    def _score_batch(
        self, scorer: Scorer, models: TrialOperand, tests: TrialOperand, jobs: int
    ) -> Floats:
        enrolled = np.array(self._enroll(models.representations, models.rows))
        order = np.argsort(tests.trial_to_key, kind="stable")
        models_by_test = np.split(
            models.trial_to_key[order], np.cumsum(np.bincount(tests.trial_to_key))[:-1]
        )

        def score_test(key: int) -> Floats:
            sides = (self._prepare_test(tests.representations, row) for row in tests.rows[key])
            return np.mean([scorer.score(side, enrolled, models_by_test[key]) for side in sides], 0)

        keys = range(len(models_by_test))
        if isinstance(tests.representations, StoredRepresentations):
            parts = list(ordered_map(score_test, keys, jobs))
        else:
            lazy = tests.get_representations(LazyRepresentations)
            cache, sides = lazy.dataset.cache, lazy.sides
            parts = cache.run_stage(
                "scores",
                (
                    lazy.fingerprint,
                    sides,
                    tests.rows,
                    tests.trial_to_key,
                    models.trial_to_key,
                    enrolled,
                ),
                lambda: cache.executor.run(score_test, keys, "scoring", summed=False),
            )
        scores = np.empty(len(order))
        scores[order] = np.concatenate(parts)
        return scores

    def _enroll(
        self, representations: SideRepresentations, speakers: Sequence[Sequence[int]]
    ) -> Sequence[Floats]:
        if isinstance(representations, StoredRepresentations):
            return [representations.models[row] for (row,) in speakers]
        assert isinstance(representations, LazyRepresentations)
        feature_set = open_reused_features(
            self.front_end, representations.dataset, representations.sides
        )
        enrolments = [[representations.sides[row] for row in rows] for rows in speakers]

        def enroll(sides: Sequence[Side]) -> Floats:
            features = [feature_set.load(side).features for side in sides]
            with add_error_context(f"side {sides[0].key}"):
                return self.scorers.get_part(sides[0]).enroll(features)

        return representations.dataset.cache.run_stage(
            "enrolled",
            (representations.fingerprint, enrolments),
            lambda: feature_set.executor.run(enroll, enrolments, "enrolling", summed=False),
        )

    def _prepare_test(self, representations: SideRepresentations, row: int) -> Test:
        if isinstance(representations, StoredRepresentations):
            return representations.tests[row]
        assert isinstance(representations, LazyRepresentations)
        side = representations.sides[row]

        def prepare() -> Test:
            features = (
                open_reused_features(self.front_end, representations.dataset, [side])
                .load(side)
                .features
            )
            with add_error_context(f"side {side.key}"):
                return self.scorers.get_part(side).prepare(features)

        return representations.dataset.cache.load_frames(
            "test", (representations.fingerprint, side), prepare
        )


def count_frames(
    front_end: FrontEnd, dataset: CachedDataset, sides: Sequence[Side]
) -> tuple[Floats, dict[str, str]]:
    """Return the frames (side_count,) that `front_end` gives, and the skipped utterances."""
    feature_set = open_reused_features(front_end, dataset, sides)
    counts = dataset.cache.run_stage(
        "lengths",
        (front_end.compute_fingerprint(dataset), sides),
        lambda: feature_set.collect(lambda side: (len(side.features), side.skipped), "features"),
    )
    skipped = {key: reason for _, part in counts for key, reason in part.items()}
    return np.array([frames for frames, _ in counts], float), skipped
