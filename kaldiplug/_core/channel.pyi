"""Piecewise affine channel maps and their gradients. All results are float32."""

from kaldiplug.arrays import Floats, Ints

def apply_affine_map(frames: Floats, gaussians: Ints, weights: Floats, table: Floats) -> Floats:
    """Return y = Σ_j p_j (A_j x + b_j) for each frame x, of shape (frame_count, dim).

    Args:
        frames: x, (frame_count, dim).
        gaussians: Selected Gaussian indices j, (frame_count, top_count).
        weights: p_j, (frame_count, top_count).
        table: (gaussian_count, dim + 1, padded dim), the rows of Aᵀ followed by b, or
            (gaussian_count, 2, padded dim), the diagonal of A followed by b.
    """

def compute_map_gradient(
    frames: Floats, gaussians: Ints, weights: Floats, table: Floats, frame_gradients: Floats
) -> Floats:
    """Return the gradient of an objective Q with respect to `table`, in the shape of `table`.

    Args:
        frames: x, (frame_count, dim).
        gaussians: Selected Gaussian indices, (frame_count, top_count).
        weights: Their weights, (frame_count, top_count).
        table: As in `apply_affine_map`. Only its shape is used.
        frame_gradients: ∂Q/∂y, (frame_count, dim).
    """

def accumulate_utterance_stats(
    frames: Floats,
    gaussians: Ints,
    posteriors: Floats,
    starts: Ints,
    means: Floats,
    inverse_stddevs: Floats,
) -> tuple[Floats, Floats]:
    """Accumulate Baum-Welch statistics per utterance.

    Args:
        frames: y, (frame_count, dim).
        gaussians: Selected Gaussian indices, (frame_count, top_count).
        posteriors: γ, (frame_count, top_count).
        starts: (utterance_count + 1,) frame offsets, from 0 to frame_count.
        means: μ, (gaussian_count, dim).
        inverse_stddevs: 1/σ, (gaussian_count, dim).

    Returns:
        Σγ, (utterance_count, gaussian_count), and Σγ(y - μ)/σ, (utterance_count, gaussian_count,
        dim).
    """

def compute_frame_gradients(
    frames: Floats,
    gaussians: Ints,
    posteriors: Floats,
    starts: Ints,
    means: Floats,
    inverse_stddevs: Floats,
    count_gradients: Floats,
    sum_gradients: Floats,
) -> Floats:
    """Backpropagate through `accumulate_utterance_stats`, and return ∂Q/∂y, (frame_count, dim).

    The result includes the dependence of the posteriors on y.

    Args:
        frames: y, (frame_count, dim).
        gaussians: Selected Gaussian indices, (frame_count, top_count).
        posteriors: γ, (frame_count, top_count).
        starts: (utterance_count + 1,) frame offsets.
        means: μ, (gaussian_count, dim).
        inverse_stddevs: 1/σ, (gaussian_count, dim).
        count_gradients: ∂Q/∂counts, (utterance_count, gaussian_count).
        sum_gradients: ∂Q/∂sums, (utterance_count, gaussian_count, dim).
    """
