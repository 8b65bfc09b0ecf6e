"""The verifier of every supervector system: one linear model per speaker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.backend.chain import BackEnd
from kaldiplug.backend.scaling import normalize_length
from kaldiplug.data.sides import Side, classify_gender
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.embedding.base import EmbeddingExtractor
from kaldiplug.extraction.extractor import Extractor, Layout, extract_supervectors
from kaldiplug.io.store import serializable
from kaldiplug.products import BLOCK
from kaldiplug.scoring.norm import AS_NORM_SHARE, compute_cohort_moments
from kaldiplug.scoring.reliability import MIN_SPEECH_FRAMES
from kaldiplug.supervector.vectors import Vectors
from kaldiplug.svm.models import IMPOSTOR_SCORE, Impostors, LinearModels
from kaldiplug.verifiers.protocol import FrontEndMap, TrialOperand

MIN_COHORT_STDDEV = 1e-3


type SubsystemExtractor = Extractor | EmbeddingExtractor


@serializable("subsystem")
@dataclass(frozen=True, eq=False)
class Subsystem:
    """One kind of vector, with its back end. `name` is empty if it is the only kind.

    A supervector's `weight` is its share of their joint vector, relative to the others'. An
    embedding's is the factor by which its cosine is added to the supervectors' score.
    """

    name: str
    extractor: SubsystemExtractor
    back_end: BackEnd
    weight: float = 1.0


@serializable("cosine fusion")
@dataclass(frozen=True)
class CosineFusion:
    """Adds an AS-norm cosine to the SVM's score. Both are linear in the test vector.

    Attributes:
        svm_weight: The weight of the SVM's score, after `impostor_score` is subtracted from it.
        cohort_share: The share of the impostors, the nearest, that normalize a model's cosine.
        min_cohort_stddev: The floor on their standard deviation.
        impostor_score: The SVM's score at the impostors' margin.
    """

    svm_weight: float
    cohort_share: float = AS_NORM_SHARE
    min_cohort_stddev: float = MIN_COHORT_STDDEV
    impostor_score: float = IMPOSTOR_SCORE

    def update_models(
        self, models: LinearModels, impostors: Impostors, genders: Mapping[str, str]
    ) -> None:
        """Fuse in place. `genders` gives the gender of the `impostors` that each key meets."""
        models.weights[:, -1] -= self.impostor_score
        models.weights[:] *= self.svm_weight
        has_genders = any(impostors.genders)
        labels = np.array([genders.get(key, "") if has_genders else "" for key in models.keys])
        for gender in set(labels):
            cohort, indices = impostors.select_by_gender(gender), np.flatnonzero(labels == gender)
            for rows in np.split(indices, range(BLOCK, len(indices), BLOCK)):
                vectors = normalize_length(models.vectors[rows].astype(cohort.dtype))
                means, stddevs = compute_cohort_moments(vectors @ cohort.T, self.cohort_share)
                stddevs = np.maximum(stddevs, self.min_cohort_stddev)
                models.weights[rows] += np.column_stack([vectors, -means]) / stddevs[:, None]


@dataclass(frozen=True, eq=False, kw_only=True)
class EnrolledVectors(Vectors):
    """The mean enrolment vectors of `models`, one row per model, which need no training again."""

    models: LinearModels


@serializable("linear verifier")
@dataclass(frozen=True, eq=False)
class LinearVerifier:
    """Concatenates the vectors of one or more subsystems, and enrols SVMs against `impostors`."""

    subsystems: tuple[Subsystem, ...]
    impostors: Impostors
    cosine: CosineFusion | None = None

    @property
    def neutral_score(self) -> float:
        """The score of a trial that has no evidence."""
        return 0.0 if self.cosine else IMPOSTOR_SCORE

    def represent_sides(self, dataset: CachedDataset, sides: Sequence[Side]) -> Vectors:
        """Return the final vector of each of `sides` in `dataset`."""
        extracted = extract_subsystems([each.extractor for each in self.subsystems], dataset, sides)
        return concatenate_subsystems(self.subsystems, extracted, dataset.cache.executor.jobs)

    def represent_cohort(
        self, dataset: CachedDataset, sides: Sequence[Side], as_models: bool, as_tests: bool
    ) -> Vectors:
        """Return the same as `represent_sides`: vectors serve in either role."""
        return self.represent_sides(dataset, sides)

    def enroll(
        self, speakers: Mapping[str, Floats], genders: Mapping[str, str], jobs: int
    ) -> LinearModels:
        """Train a model on `jobs` threads for each of `speakers`, which are (side_count, dim).

        `genders` maps a speaker to the gender of the impostors to use.
        """
        # The SVM and AS-norm do not see the embeddings, whose plain cosine is more accurate.
        factors, supervectors = list_embedding_weights(self.subsystems), speakers
        embeddings = slice(self.impostors.values.shape[1] - len(factors), None)
        if len(factors):
            supervectors = {key: np.array(values, ndmin=2) for key, values in speakers.items()}
            for values in supervectors.values():
                values[:, embeddings] = 0
        models = self.impostors.enroll(supervectors, genders, jobs)
        if self.cosine:
            self.cosine.update_models(models, self.impostors, genders)
        for row, values in enumerate(speakers.values()) if len(factors) else ():
            models.vectors[row] = np.atleast_2d(values).mean(0)
            models.weights[row, :-1][embeddings] = factors * models.vectors[row, embeddings]
        return models

    def enroll_operand(self, operand: TrialOperand, jobs: int) -> LinearModels:
        """Train a model on `jobs` threads for each key of `operand`, unless it is enrolled."""
        if isinstance(operand.representations, EnrolledVectors):
            return operand.representations.models
        values = operand.get_representations(Vectors).values
        pairs = zip(operand.keys, operand.rows, strict=True)
        genders = {key: side.gender for key, side in operand.first_sides.items()}
        return self.enroll({key: values[list(rows)] for key, rows in pairs}, genders, jobs)

    def score_forward(self, models: TrialOperand, tests: TrialOperand, jobs: int) -> Floats:
        """Enrol `models` and score each trial on `jobs` threads; shape (trial_count,)."""
        return self.enroll_operand(models, jobs).score_pairs(
            compute_mean_vectors(tests), models.trial_to_key, tests.trial_to_key, jobs
        )

    def get_layout(self, default_name: str) -> Layout:
        """Return the runs of a final vector. An unnamed subsystem is called `default_name`."""
        return [
            run
            for each in self.subsystems
            for run in each.extractor.get_layout(
                each.name or default_name, each.back_end.output_dim
            )
        ]

    def map_front_ends(self, convert: FrontEndMap) -> LinearVerifier:
        """Return a verifier with `convert` applied to each subsystem's front end."""
        subsystems = tuple(
            replace(
                each, extractor=replace(each.extractor, front_end=convert(each.extractor.front_end))
            )
            if isinstance(each.extractor, Extractor)
            else each
            for each in self.subsystems
        )
        return replace(self, subsystems=subsystems)


def list_embedding_weights(subsystems: Sequence[Subsystem]) -> Floats:
    """Return the weight of each value of the embeddings, which end a vector of `subsystems`."""
    embeddings = [each for each in subsystems if isinstance(each.extractor, EmbeddingExtractor)]
    dims = np.array([each.back_end.output_dim for each in embeddings], int)
    return np.repeat([each.weight for each in embeddings], dims)


def extract_subsystems(
    extractors: Sequence[SubsystemExtractor], dataset: CachedDataset, sides: Sequence[Side]
) -> list[Vectors]:
    """Return each extractor's vectors of `sides` in `dataset`; supervectors take one pass."""
    shared = [each for each in extractors if isinstance(each, Extractor)]
    supervectors = iter(extract_supervectors(shared, dataset, sides))
    return [
        next(supervectors) if isinstance(each, Extractor) else each.extract(dataset, sides)
        for each in extractors
    ]


def concatenate_subsystems(
    subsystems: Sequence[Subsystem], extracted: Sequence[Vectors], jobs: int
) -> Vectors:
    """Apply each subsystem's back end to its `extracted` vectors, and concatenate them.

    The supervectors are weighted so that together they have unit length, as each embedding has.
    A subsystem with too little of a side's speech is left out if another has enough: a recogniser
    can take a whole side for silence, and the transform is then close to the identity.
    A side without a gender gets the one that the back ends' gender projections indicate, if any.
    """
    outputs = [
        subsystem.back_end.transform_and_score_genders(vectors.values, jobs)
        for subsystem, vectors in zip(subsystems, extracted, strict=True)
    ]
    parts = [part for part, _ in outputs]
    gender_scores = np.array([scores for _, scores in outputs])
    frames = np.array([vectors.frames for vectors in extracted], np.float64)
    is_used = frames >= MIN_SPEECH_FRAMES
    is_used[:, ~is_used.any(0)] = True
    values = parts[0]
    if len(parts) > 1:
        weights = is_used * np.array([[subsystem.weight] for subsystem in subsystems])
        count = sum(not isinstance(each.extractor, EmbeddingExtractor) for each in subsystems)
        shares = weights[:count] / np.maximum(weights[:count].sum(0), 1e-30)
        for part, scales in zip(parts, np.sqrt([*shares, *is_used[count:]]), strict=True):
            part *= scales[:, None]
        values = np.hstack(parts)
    sides = tuple(
        side if side.gender or not score else replace(side, gender=classify_gender(score))
        for side, score in zip(extracted[0].sides, np.sum(gender_scores * is_used, 0), strict=True)
    )
    skipped = {key: reason for vectors in extracted for key, reason in vectors.skipped.items()}
    return Vectors(sides, values, frames.min(0, initial=np.inf, where=is_used), skipped)


def compute_mean_vectors(operand: TrialOperand) -> Floats:
    """Return each key's mean vector (key_count, dim), whose score is the mean of its sides'."""
    values = operand.get_representations(Vectors).values
    return np.array([values[list(rows)].mean(0) for rows in operand.rows])
