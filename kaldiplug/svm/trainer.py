"""Training many SVMs against one set of impostors."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from kaldiplug.arrays import Bools, Floats
from kaldiplug.errors import InputError
from kaldiplug.execution.parallel import ordered_map
from kaldiplug.log import log, report_progress
from kaldiplug.memo import get_or_compute, memoized_property
from kaldiplug.products import compute_gram_matrix
from kaldiplug.svm import dual
from kaldiplug.svm.working_set import train_on_working_sets

COST = 1000.0  # large enough for a hard margin; at 1 a single target is misclassified
MAX_GRAM_SIZE = 12_000  # impostors, whose Gram matrix takes 0.6 GB, or 1.2 in double precision
MIN_SINGLE_PRECISION_SIZE = 1024  # impostors and dimensions; smaller products are cheap in double
BATCH_SIZE = 256  # speakers whose inner products with the impostors form one matrix product


class SvmTrainer:
    """Trains the SVMs of `liblinear -s 3 -B 1`. Thread-safe and picklable.

    The models do not depend on the order of the vectors or on the thread count, up to rounding.

    Args:
        impostors: The negative class of every SVM, shape (impostor_count, dim).
        cost: liblinear's C; positive.
    """

    def __init__(self, impostors: Floats, cost: float = COST) -> None:
        if not len(impostors):
            raise InputError("there are no impostors")
        if not np.isfinite([impostors.min(), impostors.max()]).all():
            raise InputError("the impostors hold NaN or infinity")
        if not 0 < cost < math.inf:
            raise InputError(f"cost must be positive and finite, got {cost}")
        self.impostors = np.ascontiguousarray(impostors, np.result_type(impostors, np.float32))
        self.cost = float(cost)
        is_large = min(impostors.shape) >= MIN_SINGLE_PRECISION_SIZE
        self._precision = np.float32 if is_large else np.float64

    def train(self, speakers: Sequence[Floats], jobs: int = 1) -> Iterator[Floats]:
        """Yield a model [w, bias], shape (dim + 1,), for each matrix (side_count, dim).

        `speakers` holds the matrices, and `jobs` is the thread count. After the last model, a
        debug record on the `kaldiplug` logger has the attributes `svm_count` and
        `fallback_count`: the number of models that the active-set solver had to finish.
        """
        impostor_count, dim = self.impostors.shape
        if other_dims := {sides.shape[1] for sides in speakers} - {dim}:
            raise InputError(
                f"the targets have {other_dims.pop()} values, but the impostors have {dim}"
            )
        if not all(len(sides) and np.isfinite(sides).all() for sides in speakers):
            raise InputError("a target has no vector, or holds NaN or infinity")
        gram = None
        if impostor_count <= MAX_GRAM_SIZE:
            gram = get_or_compute(self, "gram", lambda: self._compute_gram(jobs))

        def train_batch(start: int) -> tuple[Floats, Bools]:
            targets = [sides.astype(np.float64) for sides in speakers[start : start + BATCH_SIZE]]
            if gram is None:
                return self._train_without_gram(targets, self._precision)
            return self._train_on_gram(targets, gram)

        batches = ordered_map(train_batch, range(0, len(speakers), BATCH_SIZE), jobs)
        return report_progress(_flatten_batches(batches), "SVMs", len(speakers))

    def _compute_gram(self, jobs: int) -> Floats:
        gram = compute_gram_matrix(self._converted_impostors, jobs)
        gram += 1  # the bias term
        return gram

    def _train_on_gram(self, targets: Sequence[Floats], gram: Floats) -> tuple[Floats, Bools]:
        kernels = dual.compute_target_kernels(targets, self._converted_impostors)
        solutions = [dual.solve_dual(kernel, gram, self.cost) for kernel in kernels]
        alphas = [
            solution.alphas if solution else np.zeros(kernel.shape[1])
            for solution, kernel in zip(solutions, kernels, strict=True)
        ]
        models = dual.compute_weights(targets, self._converted_impostors, alphas)
        used_fallback = np.array([bool(each and each.used_fallback) for each in solutions])
        if imprecise := [index for index, solution in enumerate(solutions) if solution is None]:
            models[imprecise], used_fallback[imprecise] = self._train_without_gram(
                [targets[index] for index in imprecise], np.float64
            )
        return models, used_fallback

    def _train_without_gram(
        self, targets: Sequence[Floats], precision: type
    ) -> tuple[Floats, Bools]:
        mean = self._impostor_mean
        return train_on_working_sets(targets, self.impostors, mean, self.cost, precision)

    @memoized_property
    def _converted_impostors(self) -> Floats:
        return self.impostors.astype(self._precision, copy=False)

    @memoized_property
    def _impostor_mean(self) -> Floats:
        return self.impostors.mean(0, np.float64)


def _flatten_batches(batches: Iterable[tuple[Floats, Bools]]) -> Iterator[Floats]:
    """Yield the models of all `batches`, and then log how many needed the fallback solver."""
    svm_count = fallback_count = 0
    for models, used_fallback in batches:
        svm_count += len(models)
        fallback_count += int(used_fallback.sum())
        yield from models
    log.debug(
        "SVMs: liblinear trained %d, and the active-set solver finished %d",
        svm_count - fallback_count,
        fallback_count,
        extra={"svm_count": svm_count, "fallback_count": fallback_count},
    )
