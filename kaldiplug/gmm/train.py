"""Maximum-likelihood GMM training by EM and mixture splitting."""

from collections.abc import Callable

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.data.sides import SideFeatures, SideFeatureSet
from kaldiplug.errors import InputError
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.stats import GaussStats

VARIANCE_FLOOR = 0.01  # relative to the global variance
SMOOTHING_FRAMES = 5.0  # weight of the pdf-level prior on each Gaussian of an HMM
MIN_FRAMES_PER_GAUSSIAN = 100  # limits the mixture size of a pdf
SPLIT_PERTURBATION = 0.2  # in standard deviations


def make_flat_model(num_pdfs: int, dim: int) -> AcousticModel:
    """Return a flat-start model of `num_pdfs` standard normal Gaussians of dimension `dim`."""
    offsets = np.arange(num_pdfs + 1, dtype=np.int32)
    return AcousticModel(
        offsets, np.ones(num_pdfs), np.zeros((num_pdfs, dim)), np.ones((num_pdfs, dim))
    )


def make_accumulator(model: AcousticModel) -> Callable[[SideFeatures], GaussStats]:
    """Return a function that accumulates a side's statistics for `model`, to second order."""
    return lambda speech: model.stats(speech.features, speech.posteriors, second_order=True)


def update(model: AcousticModel, stats: GaussStats) -> AcousticModel:
    """Return `model` after one M-step on `stats`; the result has the dimension of `stats`.

    Each Gaussian is smoothed toward its pdf's statistics, and each pdf toward the global ones.
    """
    if stats.size != len(model):
        raise InputError(f"the statistics have {stats.size} Gaussians, but the model {len(model)}")
    moments = np.column_stack([stats.counts, stats.sums, stats.squares])
    global_moments = moments.sum(0)
    if global_moments[0] < 2:
        raise InputError("there is no speech to train on")
    smoothing = SMOOTHING_FRAMES if model.num_pdfs > 1 else 1e-6
    pdf_moments = model.sum_by_pdf(moments) + smoothing * global_moments / global_moments[0]
    moments += smoothing * (pdf_moments / pdf_moments[:, :1])[model.gaussian_to_pdf]

    means, variances = _compute_mean_and_variance(moments)
    variance_floor = np.maximum(
        VARIANCE_FLOOR * _compute_mean_and_variance(global_moments[None])[1], 1e-10
    )
    weights = moments[:, 0] / model.sum_by_pdf(moments[:, 0])[model.gaussian_to_pdf]
    arrays = (weights, means, np.maximum(variances, variance_floor))
    return AcousticModel(model.offsets, *(array.astype(np.float32) for array in arrays))


def reestimate(model: AcousticModel, speech: SideFeatureSet, passes: int = 1) -> AcousticModel:
    """Return `model` after `passes` EM iterations on `speech`, with fixed pdf posteriors."""
    for _ in range(passes):
        model = update(
            model, speech.sum(make_accumulator(model), f"training {len(model)} Gaussians")
        )
    return model


def allocate_gaussians(total_count: int, pdf_frames: Floats) -> Ints:
    """Allocate about `total_count` Gaussians by a power law of `pdf_frames` (pdf_count,).

    Each pdf gets at least one, and otherwise at most one per `MIN_FRAMES_PER_GAUSSIAN` frames.
    """
    fractions = pdf_frames**0.3 / (pdf_frames**0.3).sum()
    return np.maximum(
        np.minimum(np.round(total_count * fractions), pdf_frames // MIN_FRAMES_PER_GAUSSIAN), 1
    ).astype(int)


def split_gaussians(model: AcousticModel, target_sizes: Ints) -> AcousticModel:
    """Split each pdf's highest-weight Gaussians, once each, up to `target_sizes` (pdf_count,)."""
    parents, signs = [], []
    for start, end, size in zip(model.offsets[:-1], model.offsets[1:], target_sizes, strict=True):
        split_indices = np.argsort(-model.weights[start:end], kind="stable")[
            : max(size - end + start, 0)
        ]
        parents += [np.arange(start, end), start + split_indices]
        signs += [
            np.isin(np.arange(end - start), split_indices) * 1.0,
            -np.ones(len(split_indices)),
        ]
    parent, sign = np.concatenate(parents), np.concatenate(signs)
    directions = np.random.default_rng(len(model)).standard_normal(model.means.shape)
    shifts = (SPLIT_PERTURBATION * np.sqrt(model.variances) * directions)[parent] * sign[:, None]
    offsets = np.searchsorted(model.gaussian_to_pdf[parent], np.arange(model.num_pdfs + 1))
    return AcousticModel(
        offsets.astype(np.int32),
        model.weights[parent] / (1 + np.abs(sign)),
        model.means[parent] + shifts,
        model.variances[parent],
    )


def train_mixtures(
    speech: SideFeatureSet, num_pdfs: int, dim: int, gaussians: int, passes: int = 5
) -> AcousticModel:
    """Train one GMM per pdf by mixture splitting, with the pdf posteriors of `speech` fixed.

    Args:
        speech: The training sides. The splitting stages use a subset of them.
        num_pdfs: The pdf count.
        dim: The feature dimension.
        gaussians: The target Gaussian count over all pdfs.
        passes: The number of final EM iterations, on all sides.
    """
    model = make_flat_model(num_pdfs, dim)
    stats = speech.sum(make_accumulator(model), "counting frames")
    model, sizes = update(model, stats), allocate_gaussians(gaussians, stats.counts)
    if sizes.max() == 1:  # the estimates of single Gaussians are already exact
        return model
    while len(model) < sizes.sum():
        model = split_gaussians(model, sizes)
        subset = speech.subsample(max(64, int(len(speech) * 600 * len(model) / stats.counts.sum())))
        model = reestimate(model, subset, passes=3)
    return reestimate(model, speech, passes)


def train_ubm(speech: SideFeatureSet, dim: int, gaussians: int, passes: int = 5) -> AcousticModel:
    """Train a UBM of at most `gaussians` components; see `train_mixtures` for the parameters."""
    return train_mixtures(speech.map_features(SideFeatures.drop_states), 1, dim, gaussians, passes)


def _compute_mean_and_variance(moments: Floats) -> tuple[Floats, Floats]:
    means, squares = np.hsplit(moments[:, 1:] / moments[:, :1], 2)
    return means, squares - means**2
