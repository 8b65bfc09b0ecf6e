"""Building a system's front end, and learning the parts of it that need the background."""

from dataclasses import replace

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.config.system import System
from kaldiplug.data.sides import SideFeatures
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError
from kaldiplug.extraction.front_end import FrontEnd, Warping
from kaldiplug.feat.chain import FeatureChain
from kaldiplug.feat.front_ends import find_front_end
from kaldiplug.feat.lda import estimate_lda, estimate_mllt
from kaldiplug.gmm.train import make_flat_model
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.posterior.sources import PosteriorOptions
from kaldiplug.training.channel_gmms import add_feature_mapping
from kaldiplug.training.phone_model import add_phone_model
from kaldiplug.training.ubm import add_session_compensation

LDA_DIM = 40
LDA_SIDES = 300
MLLT_CLASSES = 256


def train_front_end(system: System, background: CachedDataset) -> FrontEnd:
    """Build the front end of `system`, and train the steps that need `background`."""
    uses_phone_model = system.model_config.model == "phones"
    reads_posteriors = system.uses_posteriors and not uses_phone_model
    posteriors = system.posterior_config.posteriors if reads_posteriors else ""
    options = PosteriorOptions(
        system.posterior_config.acoustic_scale, min_posterior=system.posterior_config.min_posterior
    )
    uses_mapping = uses_warping = False
    if system.front_end_config.front_end == "asr":
        front_end = _make_stored_front_end(system, background, posteriors, options)
    else:
        audio = find_front_end(
            system.front_end_config.front_end, system.front_end_config.sample_rate
        )
        speech, uses_mapping, uses_warping = (
            system.front_end_config.speech,
            audio.feature_mapping,
            audio.warp,
        )
        if speech == "auto":
            speech = "posteriors" if system.uses_posteriors else audio.speech
        front_end = FrontEnd(
            audio.make_chain(),
            audio.cepstra,
            posteriors,
            options,
            speech,
            channel=system.front_end_config.audio_channel,
        )
        if uses_phone_model:
            front_end = add_phone_model(system, front_end, background)
        if system.front_end_config.lda_dim:
            front_end = add_lda(
                front_end,
                background,
                system.front_end_config.lda_dim,
                system.front_end_config.splice,
            )
    if (
        uses_mapping
        if system.front_end_config.feature_mapping is None
        else system.front_end_config.feature_mapping
    ):
        front_end = add_feature_mapping(front_end, background)
    if system.cleaning_config.cleaning:
        front_end = add_session_compensation(system, front_end, background)
    uses_warping = (
        uses_warping if system.front_end_config.warp is None else system.front_end_config.warp
    )
    return front_end.append_step(Warping()) if uses_warping else front_end


def get_stored_dim(dataset: CachedDataset) -> int:
    """Return the number of columns of the stored features of `dataset`."""
    for side in dataset.data.sides.values():
        for features in dataset.read_stored_features(side).values():
            if len(features):
                return features.shape[1]
    raise InputError(f"{dataset.data.path / 'feats.scp'}: there are no frames")


def _make_stored_front_end(
    system: System, background: CachedDataset, posteriors: str, options: PosteriorOptions
) -> FrontEnd:
    if system.front_end_config.speech == "voiced":
        raise InputError("speech = 'voiced' needs a front end that starts from audio")
    speech = system.front_end_config.speech
    if speech == "auto":
        speech = "all" if posteriors else "energy"
    dim, recogniser = get_stored_dim(background), background.recogniser
    front_end = FrontEnd(FeatureChain.with_deltas(dim), None, posteriors, options, speech)
    if system.front_end_config.lda_dim:
        return add_lda(
            front_end, background, system.front_end_config.lda_dim, system.front_end_config.splice
        )
    if recogniser and recogniser.read_model().optional_gaussians:
        return replace(front_end, chain=FeatureChain.from_experiment(recogniser.directory, dim))
    return (
        add_lda(front_end, background, LDA_DIM, system.front_end_config.splice)
        if posteriors
        else front_end
    )


def add_lda(front_end: FrontEnd, background: CachedDataset, dim: int, splice: int) -> FrontEnd:
    """Replace the chain by spliced frames under an LDA and MLLT, learned from the posteriors."""
    transition_info = front_end.get_transition_info(background)
    assert transition_info is not None
    chain = FeatureChain.spliced(front_end.chain.input_dim, splice, splice)
    spliced = replace(
        front_end, chain=replace(front_end.chain, matrix=chain.matrix, left=splice, right=splice)
    )
    sides = list(background.data.sides.values())
    speech = spliced.open_features(background, sides).subsample(LDA_SIDES)

    def accumulate_state_stats(side: SideFeatures) -> tuple[Floats, Floats, Floats]:
        weights = transition_info.is_speech.astype(np.float32)
        stats = states.stats(
            side.features[:, :1], side.posteriors, pdf_weights=weights, summed=side.features
        )
        weighted = side.features * np.sqrt(side.posteriors.mass(weights), dtype=np.float32)[:, None]
        return stats.counts, stats.sums, weighted.T @ weighted

    def estimate_transform() -> Floats:
        counts, sums, scatter = speech.sum(accumulate_state_stats, "LDA")
        projection = estimate_lda(counts, sums, scatter, min(dim, chain.dim)).astype(np.float32)
        # MLLT needs a full covariance for each class, so only the commonest states take part.
        frequent_states = np.argsort(-counts, kind="stable")[:MLLT_CLASSES]
        frequent_states = frequent_states[counts[frequent_states] > 3 * len(projection)]
        if len(frequent_states) < 2:
            return projection
        state_means = (sums[frequent_states] / counts[frequent_states, None] @ projection.T).astype(
            np.float32
        )
        sizes, scatters = speech.sum(
            lambda side: _accumulate_scatters(
                side.features @ projection.T, side.posteriors, frequent_states, state_means
            ),
            "MLLT",
        )
        return (
            estimate_mllt(sizes, scatters / sizes[:, None, None] + 1e-3 * np.eye(len(projection)))
            @ projection
        )

    states = make_flat_model(transition_info.num_pdfs, 1)
    matrix = background.cache.run_stage(
        "lda", (spliced.compute_fingerprint(background), sides, dim), estimate_transform
    )
    return replace(spliced, chain=spliced.chain.then(matrix))


def _accumulate_scatters(
    features: Floats, posteriors: Posteriors, states: Ints, state_means: Floats
) -> tuple[Floats, Floats]:
    order = np.argsort(posteriors.ids, kind="stable")
    frames, weights, ids = (
        posteriors.entry_frames[order],
        posteriors.weights[order],
        posteriors.ids[order],
    )
    sizes = np.zeros(len(states))
    scatters = np.zeros((len(states), features.shape[1], features.shape[1]), np.float32)
    spans = map(
        slice, np.searchsorted(ids, states), np.searchsorted(ids, states, "right"), strict=True
    )
    for index, span in enumerate(spans):
        centred = features[frames[span]] - state_means[index]
        sizes[index], scatters[index] = weights[span].sum(), centred.T * weights[span] @ centred
    return sizes, scatters
