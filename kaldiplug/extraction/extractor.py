"""From speech to one vector per side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter

import numpy as np

from kaldiplug.adapt.estimator import Estimator
from kaldiplug.adapt.transforms import Transforms
from kaldiplug.arrays import Floats
from kaldiplug.data.sides import Side, SideFeatures
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import add_error_context
from kaldiplug.execution.sharing import compute_shared, share_results
from kaldiplug.extraction.by_gender import ByGender
from kaldiplug.extraction.front_end import FrontEnd
from kaldiplug.io.store import serializable
from kaldiplug.supervector.basis import BasisMllr
from kaldiplug.supervector.covariance import ResidualCovariances
from kaldiplug.supervector.representation import Representation
from kaldiplug.supervector.vectors import Vectors

MAX_GROUP_SIZE = 8  # variants of one side that share their intermediate results

# A side's vector or transforms, and the frames of speech behind it.
type Describe = Callable[[SideFeatures], tuple[Floats, float]]
# A vector's runs of values: each one's stream, class and length.
type Layout = list[tuple[str, str, int]]
# The result of a `Describe`, with the skip reason by utterance key.
type _Description = tuple[Floats, float, Mapping[str, str]]


@serializable("side transforms")
@dataclass(frozen=True, eq=False)
class SideTransforms:
    """A side's transforms, on features that a `matching` CMLLR may have adapted first."""

    estimator: Estimator
    matching: Estimator | None = None

    def __call__(self, side_features: SideFeatures) -> tuple[Floats, float]:
        """Return the matrices (class_count, dim, dim + 1), and the frames of speech behind them."""
        features = side_features.features
        posteriors = side_features.posteriors if self.estimator.model.num_pdfs > 1 else None
        if self.matching:
            features = self.matching(features, posteriors).apply(features)
        stats = self.estimator.accumulate(features, posteriors)
        return self.estimator.solve(stats).matrices, float(stats.counts.sum())


@serializable("supervector part")
@dataclass(frozen=True, eq=False)
class Part:
    """One run of a supervector: what estimates it, and what represents its transforms.

    Transforms are cached before their representation, so that systems share them.
    """

    describe: ByGender[Describe]
    representation: ByGender[Representation] | None = None

    def represent(self, described: Vectors) -> Vectors:
        """Return the vectors of `described`, whose values are results of `describe`."""
        if self.representation is None:
            return described
        pairs = zip(described.sides, map(Transforms, described.values), strict=True)
        values = [self.representation.get_part(side)(transforms) for side, transforms in pairs]
        return described.with_values(np.array(values))

    def get_layout(self) -> list[tuple[str, int]]:
        """The class of each run of values, and its length; nothing if there are no classes."""
        describe = next(iter(self.describe.parts.values()))
        if isinstance(describe, BasisMllr | ResidualCovariances):
            return [(name, describe.shape[1] * describe.shape[2]) for name in describe.class_names]
        if self.representation is None or not isinstance(describe, SideTransforms):
            return []
        represent, estimator = next(iter(self.representation.parts.values())), describe.estimator
        names = estimator.classes.names * (2 if represent.coefficients == "both" else 1)
        dim = len(represent(Transforms.identity(estimator.model.dim, len(estimator.classes))))
        return [(name, dim // len(names)) for name in names]


@serializable("extractor")
@dataclass(frozen=True, eq=False)
class Extractor:
    """A front end, and the parts whose vectors are concatenated into a supervector."""

    front_end: FrontEnd
    parts: tuple[Part, ...]

    @property
    def matrix_shape(self) -> tuple[int, int] | None:
        """The shape of each class's matrix, if a supervector is a sequence of whole ones."""
        part, dim = self.parts[0], self.front_end.chain.dim
        describe = next(iter(part.describe.parts.values()))
        if isinstance(describe, BasisMllr | ResidualCovariances):
            return describe.shape[1:]
        representation = part.representation and next(iter(part.representation.parts.values()))
        return (dim, dim + 1) if representation and representation.symmetry == "none" else None

    def extract(self, dataset: CachedDataset, sides: Sequence[Side]) -> Vectors:
        """Return the supervector of each of `sides` in `dataset`."""
        return extract_supervectors([self], dataset, sides)[0]

    def get_layout(self, subsystem: str, dim: int) -> Layout:
        """Return the runs of a supervector that a back end maps to `dim` values.

        Each is labelled with `subsystem`. A back end shortens all runs in the same ratio.
        """
        runs = [run for part in self.parts for run in part.get_layout()] or [("speech", dim)]
        total = sum(length for _, length in runs)
        return [(subsystem, name, length * dim // total) for name, length in runs]


def extract_supervectors(
    extractors: Sequence[Extractor], dataset: CachedDataset, sides: Sequence[Side]
) -> list[Vectors]:
    """Return the supervectors of `sides` in `dataset` from each of `extractors`, in one pass.

    A side's audio, features and posteriors are computed once for all extractors, and for the
    augmentations and excerpts that follow it in `sides`. Only a front end with pitch has rows for
    augmented sides.
    """
    tasks = [(each.front_end, part) for each in extractors for part in each.parts]
    # Other systems with the same cache can reuse features that took steps to compute.
    view = dataset.without_storing_frames()
    loaders = [
        front_end.open_features(
            dataset if front_end.steps else view, sides, bool(front_end.steps)
        ).load
        for front_end, _ in tasks
    ]

    def describe_side(side: Side, task: int) -> _Description | None:
        front_end, part = tasks[task]
        if side.augmentation and not front_end.has_pitch:
            return None
        speech = compute_shared((front_end.digest, side), partial(loaders[task], side))
        with add_error_context(f"side {side.key}"):
            values, frame_count = part.describe(speech)
        return values, frame_count * front_end.frame_step, speech.skipped

    def describe_group(group: Sequence[Side]) -> list[list[_Description | None]]:
        with share_results():
            return [[describe_side(side, task) for task in range(len(tasks))] for side in group]

    def compute() -> list[Vectors]:
        runs = (list(run) for _, run in groupby(sides, attrgetter("key")))
        groups = [
            run[start : start + MAX_GROUP_SIZE]
            for run in runs
            for start in range(0, len(run), MAX_GROUP_SIZE)
        ]
        results = dataset.cache.executor.run(describe_group, groups, "vectors", summed=False)
        by_task = zip(*(row for group in results for row in group), strict=True)
        return [_collect_vectors(sides, descriptions) for descriptions in by_task]

    inputs = [(front_end.compute_fingerprint(dataset), part.describe) for front_end, part in tasks]
    described = iter(dataset.cache.run_stage("vectors", (inputs, sides), compute) if tasks else ())
    supervectors = []
    for extractor in extractors:
        first, *others = (part.represent(next(described)) for part in extractor.parts)
        values = np.hstack([each.values for each in (first, *others)]) if others else first.values
        supervectors.append(first.with_values(values))
    return supervectors


def _collect_vectors(sides: Sequence[Side], descriptions: Sequence[_Description | None]) -> Vectors:
    rows = [(side, *each) for side, each in zip(sides, descriptions, strict=True) if each]
    described_sides, values, frames, skipped = zip(*rows, strict=True)
    reasons = {key: reason for part in skipped for key, reason in part.items()}
    return Vectors(described_sides, np.array(values), np.array(frames), reasons)
