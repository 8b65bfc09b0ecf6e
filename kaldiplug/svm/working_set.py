"""Training SVMs without the impostors' full Gram matrix, by a working-set method."""

from collections.abc import Sequence

import numpy as np

from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.svm import dual

GROWTH = 192  # impostors added per iteration, at most
MAX_SCREENING_ERROR = 1e-3  # of a score in single precision
MAX_PRUNING_ITERATIONS = 100  # after them the working set only grows, which ensures termination


def train_on_working_sets(
    targets: Sequence[Floats],
    impostors: Floats,
    impostor_mean: Floats,
    cost: float,
    precision: type,
) -> tuple[Floats, Bools]:
    """Train one SVM per matrix in `targets`.

    Each iteration scores all `impostors` in one matrix product, and adds the margin violators to
    each speaker's working set.

    Args:
        targets: One float64 matrix (side_count, dim) per speaker.
        impostors: Shape (impostor_count, dim).
        impostor_mean: Shape (dim,).
        cost: liblinear's C.
        precision: `np.float32` or `np.float64`, for the inner products.

    Returns:
        A row [w, bias] per speaker, shape (speaker_count, dim + 1), and whether the active-set
        solver finished each, shape (speaker_count,).
    """
    states = [_WorkingSet(sides, impostors, impostor_mean, cost, precision) for sides in targets]
    pending = states
    while pending:
        products = np.array([state.model[:-1] for state in pending], impostors.dtype) @ impostors.T
        pending = [
            state for state, row in zip(pending, products, strict=True) if state.add_violators(row)
        ]
    return (
        np.array([state.model for state in states]),
        np.array([state.solution.used_fallback for state in states]),
    )


class _WorkingSet:
    """One speaker's current support vectors, dual `solution` and `model` [w, bias]."""

    def __init__(
        self, sides: Floats, impostors: Floats, impostor_mean: Floats, cost: float, precision: type
    ) -> None:
        self._sides, self._impostors, self._cost = sides, impostors, cost
        self._precision = precision
        self._indices = np.zeros(0, int)
        self._iteration_count = 0
        self._is_provisional = False
        self.solution = dual.DualSolution(np.zeros(len(sides)), 0, used_fallback=False)
        direction = sides.mean(0) - impostor_mean
        # The mean impostor scores 0, so this initial model has margin violators.
        self.model = np.append(direction, -direction @ impostor_mean)

    def add_violators(self, products: Floats) -> bool:
        """Add the worst margin violators and retrain; return False once the model is final.

        `products` (impostor_count,) holds the approximate inner products of the impostors with w.
        """
        violators = self._find_violators(products)
        if not violators.size and not self._is_provisional:
            return False
        # Many violators mean that another iteration follows, so liblinear is not called yet.
        self._is_provisional = len(violators) > GROWTH // 4
        indices = np.append(self._indices, violators)
        initial_alphas = np.append(self.solution.alphas, np.zeros(len(violators)))
        while True:
            vectors: Floats = self._impostors[indices].astype(self._precision, copy=False)
            (kernel,) = dual.compute_target_kernels([self._sides], vectors)
            gram = vectors @ vectors.T + 1
            if solution := dual.solve_dual(
                kernel, gram, self._cost, initial_alphas, screen_only=self._is_provisional
            ):
                break
            self._precision = np.float64
        (self.model,) = dual.compute_weights([self._sides], vectors, [solution.alphas])
        self._iteration_count += 1
        target_alphas, impostor_alphas = np.split(solution.alphas, [len(kernel)])
        is_kept = (impostor_alphas > 0) | (self._iteration_count > MAX_PRUNING_ITERATIONS)
        self._indices = indices[is_kept]
        self.solution = solution._replace(alphas=np.append(target_alphas, impostor_alphas[is_kept]))
        return True

    def _find_violators(self, products: Floats) -> Ints:
        weights, bias = self.model[:-1], self.model[-1]
        products[self._indices] = -np.inf
        candidates = np.flatnonzero(products > -1 - bias - MAX_SCREENING_ERROR)
        if len(candidates) > GROWTH:
            candidates = candidates[np.argpartition(-products[candidates], GROWTH)[:GROWTH]]
        slacks = products[candidates].astype(np.float64) + bias + 1
        is_uncertain = slacks < MAX_SCREENING_ERROR
        slacks[is_uncertain] = self._impostors[candidates[is_uncertain]] @ weights + bias + 1
        return candidates[slacks > dual.KKT_TOLERANCE + 3 * self.solution.rounding_error]
