"""Statistics and solvers of MLLR and CMLLR transforms.

Statistics are three float64 arrays: the packed lower triangles of G, (class_count, (dim + 1) * (dim
+ 2) / 2, dim); k, (class_count, dim + 1, dim); and occupancies in frames, (class_count,). The last
axis of G and k is the transform's row.
"""

from kaldiplug._core.gmm import DiagGmmSet
from kaldiplug._core.kaldi import PosteriorArrays
from kaldiplug.arrays import Floats, Ints

def accumulate_mllr_stats(
    model: DiagGmmSet,
    gaussian_to_class: Ints,
    class_count: int,
    gaussians: Ints,
    moments: Floats,
    use_int16: bool,
) -> tuple[Floats, Floats, Floats]:
    """Return MLLR statistics, with k relative to the identity transform.

    Args:
        model: The GMMs whose means are adapted.
        gaussian_to_class: Regression class of each Gaussian, or -1 for none, (gaussian_count,).
        class_count: Number of regression classes.
        gaussians: Gaussian index of each row of `moments`, (row_count,).
        moments: (row_count, at least dim + 1). Each row starts with Σγx and Σγ.
        use_int16: Allow int16 accumulation where its error is negligible.
    """

def accumulate_cmllr_stats(
    model: DiagGmmSet,
    gaussian_to_class: Ints,
    class_count: int,
    features: Floats,
    posteriors: PosteriorArrays,
    pdf_weights: Floats,
    use_int16: bool,
) -> tuple[Floats, Floats, Floats]:
    """Return CMLLR (fMLLR) statistics.

    Args:
        model: The GMMs to which the features are adapted.
        gaussian_to_class: Regression class of each Gaussian, or -1 for none, (gaussian_count,).
        class_count: Number of regression classes.
        features: (frame_count, dim).
        posteriors: Pdf posteriors of the same frames.
        pdf_weights: (pdf_count,) factors on the posteriors. A weight of 0 skips the pdf.
        use_int16: Allow int16 accumulation where its error is negligible.
    """

def solve_transform(
    constrained: bool,
    quadratic: Floats,
    linear: Floats,
    occupancy: float,
    block_ids: Ints,
    min_relative_pivot: float,
    iteration_count: int,
) -> Floats | None:
    """Return one class's transform [A b], float32 (dim, dim + 1), or None if G is singular.

    Args:
        constrained: Solve CMLLR instead of MLLR.
        quadratic: G of the class, ((dim + 1) * (dim + 2) / 2, dim).
        linear: k of the class, (dim + 1, dim).
        occupancy: Occupancy of the class, in frames.
        block_ids: (dim,) block ids. A[i, j] is 0 unless block_ids[i] == block_ids[j].
        min_relative_pivot: Minimum ratio of a Cholesky pivot to its centered diagonal element.
        iteration_count: Passes over the rows, for CMLLR.
    """
