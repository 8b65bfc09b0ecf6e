"""Posteriors from a loop over a model's phones, with no lexicon, graph or transcript."""

import numpy as np

from kaldiplug._core import phone_loop
from kaldiplug.arrays import Bools, Floats
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.posterior.sources import PosteriorOptions

STATES_PER_PHONE = 3  # also the minimum phone duration, in frames
SELF_LOOP_PROBABILITY = 0.65  # gives a mean phone duration of 9 frames
# The lattice acoustic scale assumes a language model, which the phone loop does not have.
ACOUSTIC_SCALE_FACTOR = 4.0


class PhoneLoop:
    """A phone-loop decoder. Each phone is a mixture of its pdfs, merged to one Gaussian each.

    Args:
        model: The context-dependent acoustic model.
        phone_pdf_mask: Whether each phone uses each pdf, (phone_count, pdf_count).
        priors: The prior probability of each Gaussian, (gaussian_count,).
        options: The acoustic scale and the posterior pruning threshold.
    """

    def __init__(
        self, model: AcousticModel, phone_pdf_mask: Bools, priors: Floats, options: PosteriorOptions
    ) -> None:
        self._phone_model, self._options = (
            _build_phone_model(model, np.maximum(priors, 1e-10), phone_pdf_mask),
            options,
        )

    def __call__(self, features: Floats) -> Posteriors:
        """Return the phone posteriors of `features` (frame_count, dim)."""
        scale = ACOUSTIC_SCALE_FACTOR * self._options.acoustic_scale
        dense = phone_loop.compute_posteriors(
            scale * self._phone_model.log_likelihoods(features),
            STATES_PER_PHONE,
            SELF_LOOP_PROBABILITY,
        )
        frames, phones = np.nonzero(dense > self._options.min_posterior)
        return Posteriors.from_entries(len(features), frames, phones, dense[frames, phones])


def _build_phone_model(
    model: AcousticModel, priors: Floats, phone_pdf_mask: Bools
) -> AcousticModel:
    """Return one GMM per row of `phone_pdf_mask`, with one moment-matched Gaussian per pdf."""
    weights = model.weights[:, None].astype(np.float64)
    means = model.sum_by_pdf(weights * model.means)
    variances = model.sum_by_pdf(weights * (model.variances + model.means**2)) - means**2
    mixture_weights = phone_pdf_mask * model.sum_by_pdf(priors)
    mixture_weights /= mixture_weights.sum(1, keepdims=True)
    pdfs = np.nonzero(phone_pdf_mask)[1]
    offsets = np.cumulative_sum(phone_pdf_mask.sum(1), dtype=np.int32, include_initial=True)
    return AcousticModel(offsets, mixture_weights[phone_pdf_mask], means[pdfs], variances[pdfs])
