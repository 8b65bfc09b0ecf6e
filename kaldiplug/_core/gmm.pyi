"""Scoring and statistics of diagonal-covariance GMMs."""

from kaldiplug._core.kaldi import PosteriorArrays
from kaldiplug.arrays import Floats, Ints

class DiagGmmSet:
    """The GMMs of all pdfs. Immutable, so threads may share it."""

    def __init__(self, offsets: Ints, weights: Floats, means: Floats, variances: Floats) -> None:
        """Copy the parameters into the layout that scoring uses.

        Args:
            offsets: (pdf_count + 1,). Pdf p has Gaussians offsets[p]:offsets[p + 1].
            weights: Mixture weights, (gaussian_count,).
            means: (gaussian_count, dim).
            variances: (gaussian_count, dim).
        """

    def accumulate_moments(
        self,
        features: Floats,
        posteriors: PosteriorArrays,
        pdf_weights: Floats,
        stats_features: Floats,
        second_order: bool,
    ) -> tuple[Ints, Floats, float]:
        """Accumulate posterior-weighted moments per Gaussian.

        Args:
            features: (frame_count, dim), from which the Gaussian posteriors γ are computed.
            posteriors: Pdf posteriors of the same frames.
            pdf_weights: (pdf_count,) factors on the posteriors. A weight of 0 skips the pdf.
            stats_features: The features x to accumulate, (frame_count, any dimension).
            second_order: Whether to accumulate x² too.

        Returns:
            The Gaussian indices of the pdfs that have frames, (row_count,); a padded float32 row
            Σγ[x, 1] or Σγ[x, 1, x²] for each; and the weighted total log-likelihood.
        """

    def select_gaussians(self, features: Floats, top_count: int) -> tuple[Ints, Floats]:
        """Select the top `top_count` Gaussians for each of `features` (frame_count, dim).

        The model must have one pdf.

        Returns:
            Gaussian indices and their log(weight * density), both (frame_count, top_count), best
            first.
        """

    def compute_log_likelihoods(self, features: Floats) -> Floats:
        """Score `features` (frame_count, dim), and return float32 (pdf_count, frame_count)."""

def scatter_add_rows(total: Floats, ids: Ints, rows: Floats) -> None:
    """Add `rows[i]` to `total[ids[i]]` in place.

    Args:
        total: C-contiguous float64, (gaussian_count, width). It is never converted, and threads
            must not share it.
        ids: (row_count,) row indices into `total`.
        rows: (row_count, width).
    """
