"""The SVM dual solver, and conversion of dual coefficients to primal weights."""

from kaldiplug.arrays import Floats

def solve_dual(
    targets: Floats,
    impostors: Floats,
    cost: float,
    tolerance: float,
    max_rounding_error: float,
    initial_alphas: Floats,
) -> tuple[Floats, float]:
    """Solve the dual of the L1-loss SVM by an active-set method.

    Args:
        targets: Gram matrix of the targets against targets, then impostors, including the bias
            term, (target_count, target_count + impostor_count).
        impostors: Gram matrix (impostor_count, impostor_count). Contiguous float32 is used without
            a copy, and any other array is converted to float64.
        cost: C, the upper bound on each α.
        tolerance: Permitted KKT violation of a margin, in addition to the rounding error.
        max_rounding_error: Stop early if the rounding error exceeds this.
        initial_alphas: Initial α, (target_count + impostor_count,).

    Returns:
        α in the shape of `initial_alphas`, and the estimated rounding error of a margin, which is
        infinite if a float32 problem did not converge.
    """

def sum_support_vectors(weights: Floats, vectors: Floats) -> Floats:
    """Return `weights @ vectors` as float64 (model_count, dim), skipping zero weights.

    Args:
        weights: Signed dual coefficients, (model_count, vector_count).
        vectors: (vector_count, dim). Contiguous float32 is used without a copy.
    """
