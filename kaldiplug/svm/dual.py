"""Training one SVM from inner products, which may be in single or double precision."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kaldiplug._core import svm
from kaldiplug.arrays import Floats, Ints
from kaldiplug.svm.liblinear_solver import train_on_kernel

# All tolerances are in units of the margin, which is 1.
SCREENING_TOLERANCE = 5e-6  # of the active-set search that selects the working set
KKT_TOLERANCE = 1e-5  # up to which liblinear's solution is accepted
FALLBACK_TOLERANCE = 1e-8
MAX_ROUNDING_ERROR = 1e-4  # above it, single precision is abandoned
MAX_WORKING_SET_SIZE = 4096  # its kernel, factor and nodes take 0.7 GB


class DualSolution(NamedTuple):
    """The solution of one SVM's dual problem.

    Attributes:
        alphas: Dual variables of the targets, then of the impostors.
        rounding_error: Estimated error of a margin from the precision of the inner products.
        used_fallback: Whether the active-set solver finished what liblinear could not.
    """

    alphas: Floats
    rounding_error: float
    used_fallback: bool


def solve_dual(
    target_kernel: Floats,
    gram: Floats,
    cost: float,
    initial_alphas: Floats | None = None,
    *,
    screen_only: bool = False,
) -> DualSolution | None:
    """Train an SVM with liblinear on a working set, and check it on all vectors.

    An active-set search selects the support vectors as the working set, which liblinear solves
    from a cold start. Its solution is the result if it satisfies the KKT conditions of all
    vectors. Otherwise the active-set solver finishes.

    Args:
        target_kernel: From `compute_target_kernels`, shape (side_count, vector_count), where
            vector_count = side_count + impostor_count.
        gram: The impostors' inner products plus 1, shape (impostor_count, impostor_count).
        cost: liblinear's C.
        initial_alphas: Warm start for the selection, shape (vector_count,).
        screen_only: Return the result of the search, for a caller that will add more impostors.

    Returns:
        The solution, or None if `gram` is float32 and that precision is insufficient, as when a
        target lies among the impostors.
    """
    max_error = MAX_ROUNDING_ERROR if gram.dtype == np.float32 else np.inf
    if initial_alphas is None:
        initial_alphas = np.zeros(target_kernel.shape[1])
    approximate, error = svm.solve_dual(
        target_kernel, gram, cost, SCREENING_TOLERANCE, max_error, initial_alphas
    )
    if error > max_error:
        return None
    if screen_only:
        return DualSolution(approximate, error, used_fallback=False)
    alphas = _train_with_liblinear(target_kernel, gram, cost, approximate, KKT_TOLERANCE + error)
    if alphas is not None:
        return DualSolution(alphas, error, used_fallback=False)
    alphas, error = svm.solve_dual(
        target_kernel, gram, cost, FALLBACK_TOLERANCE, max_error, approximate
    )
    return DualSolution(alphas, error, used_fallback=True) if error <= max_error else None


def compute_target_kernels(targets: Sequence[Floats], impostors: Floats) -> list[Floats]:
    """Return each speaker's inner products, plus 1 for the bias, with their sides and `impostors`.

    `targets` holds one matrix (side_count, dim) per speaker, and `impostors` has shape
    (impostor_count, dim). Each result has shape (side_count, side_count + impostor_count).
    """
    offsets = np.cumsum([len(sides) for sides in targets])[:-1]
    products = np.split(np.concatenate(targets, dtype=impostors.dtype) @ impostors.T, offsets)
    return [
        np.hstack([sides @ sides.T, impostor_products]) + 1
        for sides, impostor_products in zip(targets, products, strict=True)
    ]


def compute_weights(
    targets: Sequence[Floats], impostors: Floats, alphas: Sequence[Floats]
) -> Floats:
    """Return [w, bias] = [Σ α y x, Σ α y] for each speaker, shape (speaker_count, dim + 1).

    `targets` and `impostors` are as in `compute_target_kernels`. `alphas` holds each speaker's
    dual variables, shape (side_count + impostor_count,).
    """
    pairs = list(zip(targets, alphas, strict=True))
    weights = np.array([np.append(a[: len(x)] @ x, a[: len(x)].sum()) for x, a in pairs])
    impostor_alphas = np.array([a[len(x) :] for x, a in pairs])
    weights[:, :-1] -= svm.sum_support_vectors(impostor_alphas, impostors)
    weights[:, -1] -= impostor_alphas.sum(1)
    return weights


def _train_with_liblinear(
    target_kernel: Floats, gram: Floats, cost: float, approximate: Floats, tolerance: float
) -> Floats | None:
    """Return liblinear's dual variables, or None if they violate KKT by more than `tolerance`."""
    side_count = len(target_kernel)
    # The preconditioner eliminates the target with the largest dual variable.
    pivot = int(approximate[:side_count].argmax())
    indices = np.flatnonzero(approximate)
    if not approximate[pivot] or len(indices) > MAX_WORKING_SET_SIZE:
        return None
    # Targets come first. Sorting by value makes the result independent of the input order.
    sort_keys = target_kernel[pivot, indices], indices != pivot, indices >= side_count
    indices = indices[np.lexsort(sort_keys)]
    labels = np.where(indices < side_count, 1.0, -1.0)
    kernel = _select_kernel(target_kernel, gram, indices)
    is_hard_margin = bool(approximate[indices].max() < cost)
    selected_alphas = train_on_kernel(kernel, labels, cost, precondition=is_hard_margin)
    if selected_alphas is None or not np.isfinite(selected_alphas).all():
        return None
    alphas = np.zeros(len(approximate))
    alphas[indices] = selected_alphas
    slacks = _compute_slacks(target_kernel, gram, alphas)
    is_optimal = (alphas[slacks > tolerance] == cost).all()
    return (
        alphas if is_optimal and not selected_alphas[slacks[indices] < -tolerance].any() else None
    )


def _compute_slacks(target_kernel: Floats, gram: Floats, alphas: Floats) -> Floats:
    """Return 1 − y f(x) for every vector: positive inside the margin, negative outside it."""
    side_count = len(target_kernel)
    scores = alphas[:side_count] @ target_kernel
    scores[:side_count] -= target_kernel[:, side_count:] @ alphas[side_count:]
    scores[side_count:] -= svm.sum_support_vectors(alphas[None, side_count:], gram)[0]
    scores[:side_count] *= -1
    return 1 + scores


def _select_kernel(target_kernel: Floats, gram: Floats, indices: Ints) -> Floats:
    """Return the kernel matrix of the vectors at `indices`, in which the targets come first."""
    side_count = len(target_kernel)
    count = np.count_nonzero(indices < side_count)
    target_rows = target_kernel[indices[:count, None], indices]
    impostors = indices[count:] - side_count
    kernel = np.empty((len(indices), len(indices)))
    kernel[:count], kernel[:, :count] = target_rows, target_rows.T
    kernel[count:, count:] = gram.take(impostors[:, None] * len(gram) + impostors)
    return kernel
