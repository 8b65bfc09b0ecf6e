"""Linear filters over a context window of frames: splicing, deltas and LDA."""

from kaldiplug.arrays import Floats

def filter_context(
    features: Floats, left: int, right: int, weights: Floats, out_dim: int
) -> Floats:
    """Return [x[t - left], ..., x[t + right], 1] @ weights, float32 (frame_count, out_dim).

    Args:
        features: x, (frame_count, dim). The first and last frames are repeated at the edges.
        left: Left context, in frames.
        right: Right context, in frames.
        weights: ((left + right + 1) * dim + 1, padded out_dim).
        out_dim: Output dimension, without padding.
    """
