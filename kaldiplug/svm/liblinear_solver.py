"""Training one SVM with liblinear (`-s 3`), from the kernel matrix of a working set."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from kaldiplug.arrays import Floats

NODE = np.dtype([("index", np.intc), ("value", np.float64)], align=True)  # `feature_node`
STOPPING_TOLERANCE = 3e-6  # liblinear's -e
RIDGE = 1e-12  # relative to the kernel's diagonal; lets dependent vectors be factorized
BOUND_TOLERANCE = 1e-9  # relative to the largest dual variable
SOLVE_BLOCK_SIZE = 48

_DISCARD_OUTPUT = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(lambda _: None)
_RANDOM_LOCK = threading.Lock()
_RANDOM_STATE = ctypes.create_string_buffer(128)
_LIBC = ctypes.PyDLL(None)  # these calls are too short to release the GIL for
_LIBC.initstate.restype = _LIBC.setstate.restype = ctypes.c_void_p
_LIBC.initstate.argtypes = ctypes.c_uint, ctypes.c_void_p, ctypes.c_size_t
_LIBC.setstate.argtypes = (ctypes.c_void_p,)


def train_on_kernel(
    kernel: Floats, labels: Floats, cost: float, precondition: bool
) -> Floats | None:
    """Train liblinear's L1-loss SVM on the rows of the Cholesky factor of `kernel`.

    Those rows have the same inner products as the original vectors, but about a hundred values
    each instead of thousands. The result is deterministic, and the call is thread-safe.

    Args:
        kernel: Inner products, including the bias term, shape (vector_count, vector_count).
        labels: +1 or −1, shape (vector_count,). The first is +1.
        cost: liblinear's C.
        precondition: Whether to eliminate the first vector from the other margin constraints.
            The optimum is unchanged if that vector is a support vector and no dual variable
            reaches `cost`.

    Returns:
        The dual variables of liblinear's weight vector, shape (vector_count,), or None if
        rounding has made `kernel` indefinite. liblinear stops after 300 passes, so the caller
        must check optimality.
    """
    regularized = kernel.copy()
    regularized.flat[:: len(kernel) + 1] *= 1 + RIDGE
    try:
        factor = np.linalg.cholesky(regularized)
    except np.linalg.LinAlgError:
        return None
    features = _eliminate_first_vector(factor, labels) if precondition else factor
    # The elimination rescales the dual variables, so it must not meet the upper bound.
    weights = _call_liblinear(features, labels, np.inf if features is not factor else cost)
    alphas = labels * _solve_upper_triangular(factor.T, weights)
    tolerance = BOUND_TOLERANCE * min(float(alphas.max()), cost)
    alphas[alphas <= tolerance] = 0
    alphas[alphas >= cost - tolerance] = cost
    return alphas


def _eliminate_first_vector(factor: Floats, labels: Floats) -> Floats:
    """Return rows with the same hard-margin optimum as `factor`, orthogonal to its first row.

    Write row i as cᵢ x₀ + rᵢ. Where w·x₀ = 1, the constraint yᵢ w·xᵢ ≥ 1 equals
    yᵢ w·rᵢ / (1 − yᵢ cᵢ) ≥ 1. Without the component that all vectors share, which includes the
    bias, coordinate descent needs a quarter of the passes. `factor` itself is returned if a
    divisor is not positive.
    """
    divisors = 1 - labels[1:] * factor[1:, 0] / factor[0, 0]
    if (divisors <= BOUND_TOLERANCE).any():
        return factor
    features = factor / np.append(1, divisors)[:, None]
    features[1:, 0] = 0
    return features


def _solve_upper_triangular(matrix: Floats, right_side: Floats) -> Floats:
    """Back-substitute by blocks; NumPy has no triangular solver, and SciPy's is slow to import."""
    solution = np.zeros(len(right_side))
    for end in range(len(right_side), 0, -SOLVE_BLOCK_SIZE):
        block = slice(max(end - SOLVE_BLOCK_SIZE, 0), end)
        residual = right_side[block] - matrix[block, end:] @ solution[end:]
        solution[block] = np.linalg.solve(matrix[block, block], residual)
    return solution


def _call_liblinear(features: Floats, labels: Floats, cost: float) -> Floats:
    """Return liblinear's weights (size,) for the lower-triangular `features` (size, size)."""
    size = len(features)
    nodes = np.empty((size, size + 1), NODE)
    nodes["index"] = np.arange(1, size + 2)
    nodes["value"][:, :-1] = features
    nodes["index"].flat[1 :: size + 2] = -1  # each row ends after the diagonal
    row_pointers = (nodes.ctypes.data + nodes.strides[0] * np.arange(size)).astype(np.uintp)

    api, parameters = _load_liblinear(cost)
    problem = api.problem.__new__(api.problem)  # its constructor would copy value by value
    problem.l = problem.n = size
    problem.bias = -1  # the kernel includes the bias term
    problem.y = labels.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
    problem.x = row_pointers.ctypes.data_as(ctypes.POINTER(ctypes.POINTER(api.feature_node)))
    with _seed_libc_random():
        api.liblinear.set_print_string_function(_DISCARD_OUTPUT)
        model = api.toPyModel(api.liblinear.train(problem, parameters))
    return np.array(model.w[:size]) * model.label[0]


@contextmanager
def _seed_libc_random() -> Iterator[None]:
    """Give one thread a fixed sequence from `rand()`, by which liblinear permutes the vectors.

    The process's own sequence resumes afterwards, where `rand()` shares the state of `random()`.
    """
    with _RANDOM_LOCK:
        previous_state = _LIBC.initstate(1, _RANDOM_STATE, len(_RANDOM_STATE))
        _LIBC.srand(1)  # for C libraries whose rand() has a separate state
        try:
            yield
        finally:
            _LIBC.setstate(previous_state)


@lru_cache
def _load_liblinear(cost: float) -> tuple[Any, Any]:
    """Return liblinear's ctypes module and its parameters for `cost`."""
    from liblinear import liblinear as api  # deferred: it imports SciPy, which takes 0.1 s

    return api, api.parameter(f"-s 3 -c {cost!r} -e {STOPPING_TOLERANCE} -q")
