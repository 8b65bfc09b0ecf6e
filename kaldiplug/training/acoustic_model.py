"""The Gaussians that a system adapts: the recogniser's own, retrained ones, or a UBM."""

from collections.abc import Sequence
from dataclasses import replace

from kaldiplug.config.system import System
from kaldiplug.data.sides import Side, SideFeatureSet
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.extraction.front_end import FrontEnd, RawFrames
from kaldiplug.extraction.reuse import open_reused_features
from kaldiplug.feat.chain import FeatureChain
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.stats import GaussStats
from kaldiplug.gmm.train import train_mixtures, update
from kaldiplug.posterior.posteriors import fit_frames
from kaldiplug.posterior.transition_info import TransitionInfo
from kaldiplug.training.front_end import get_stored_dim
from kaldiplug.training.sat import train_sat
from kaldiplug.training.ubm import train_background_ubm

GAUSSIANS_PER_STATE = 8  # where a recogniser has none of its own


def get_transition_info(
    system: System, front_end: FrontEnd, dataset: CachedDataset
) -> TransitionInfo | None:
    """Return the states of the model of `system`, which `front_end` gives; a UBM has none."""
    return None if system.model_config.model == "ubm" else front_end.get_transition_info(dataset)


def train_model(
    system: System, front_end: FrontEnd, background: CachedDataset, sides: Sequence[Side]
) -> AcousticModel:
    """Train the Gaussians of `system` on `sides` of `background`, through `front_end`."""
    if (transition_info := get_transition_info(system, front_end, background)) is None:
        return train_background_ubm(
            system,
            front_end,
            background,
            sides,
            system.model_config.gaussians,
            system.model_config.sat_rounds,
        )
    speech = open_reused_features(front_end, background, sides)
    inputs = (front_end.compute_fingerprint(background), sides)
    model = _train_initial_model(system, front_end, background, speech, inputs)
    # The thesis adapts an HMM per speaker; per side, the channel leaves the model too.
    return train_sat(
        model,
        speech,
        system.model_config.sat_rounds,
        transition_info=transition_info,
        per_speaker=system.model_config.model == "hmm",
        cache=background.cache,
        inputs=inputs,
    )


def _train_initial_model(
    system: System,
    front_end: FrontEnd,
    background: CachedDataset,
    speech: SideFeatureSet,
    inputs: object,
) -> AcousticModel:
    cache, dim, gaussians = background.cache, front_end.chain.dim, system.model_config.gaussians
    transition_info, recogniser = front_end.get_transition_info(background), background.recogniser
    assert transition_info is not None
    states, is_hmm = transition_info.num_pdfs, system.model_config.model == "hmm"
    recogniser_gmm = recogniser.read_model().optional_gaussians if recogniser and is_hmm else None
    if recogniser is None or recogniser_gmm is None:
        gaussians = GAUSSIANS_PER_STATE * states if is_hmm else gaussians
        return cache.run_stage(
            "states", (inputs, gaussians), lambda: train_mixtures(speech, states, dim, gaussians, 2)
        )
    if front_end.is_expensive:
        return _retrain_on_front_end(front_end, background, speech, inputs)
    if recogniser_gmm.dim != dim:
        raise InputError(
            f"{recogniser.directory}: the model has {recogniser_gmm.dim} dimensions, "
            f"but the features of {background.data.path} come to {dim}; is final.mat or "
            "delta_opts missing?"
        )
    return recogniser_gmm


def _retrain_on_front_end(
    front_end: FrontEnd, background: CachedDataset, speech: SideFeatureSet, inputs: object
) -> AcousticModel:
    """One pass: Gaussian posteriors from the recogniser's features, sums over the front end's."""
    recogniser = background.recogniser
    assert recogniser is not None
    model = recogniser.read_unadapted_model().gaussians
    chain = FeatureChain.from_experiment(recogniser.directory, get_stored_dim(background))
    original = replace(front_end, chain=chain, cepstra=None, steps=(), speech="posteriors")
    retargeted = replace(front_end, speech="posteriors")

    def accumulate(side: Side) -> GaussStats:
        raw, stored = retargeted.read(background, side), background.read_stored_features(side)
        masks = {key: mask for key, mask in raw.masks.items() if key in stored}
        for key, mask in masks.items():
            with add_error_context(
                f"{background.data.path / 'feats.scp'}: key {key}: unlike its audio"
            ):
                stored[key] = fit_frames(stored[key], len(mask))
        # Both must keep the same frames, so neither selects by its own energy.
        new_features = retargeted.process_frames(
            background, side, replace(raw, masks=masks), checks_pauses=False
        )
        old_features = original.process_frames(
            background, side, RawFrames.select(stored, masks), checks_pauses=False
        )
        return model.stats(
            old_features.features,
            old_features.posteriors,
            summed=new_features.features,
            second_order=True,
        )

    return background.cache.run_stage(
        "retrained",
        (inputs, model, original.compute_fingerprint(background)),
        lambda: update(
            model, speech.executor.run(accumulate, speech.sides, "retraining", summed=True)
        ),
    )
