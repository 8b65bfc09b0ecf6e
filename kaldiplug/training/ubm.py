"""A front end's UBM, plain or adaptively trained, and the feature cleaning that rests on one."""

from collections.abc import Sequence
from functools import partial

from kaldiplug.adapt.estimator import Estimator
from kaldiplug.adapt.sat import (
    PRIOR_FRAMES,
    estimate_group_transforms,
    retrain_adapted,
)
from kaldiplug.adapt.transforms import Transforms
from kaldiplug.config.system import System
from kaldiplug.data.sides import Side, SideFeatures, SideFeatureSet
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import add_error_context
from kaldiplug.extraction.by_gender import ByGender
from kaldiplug.extraction.front_end import FrontEnd
from kaldiplug.gmm.classes import make_classes
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.train import train_ubm
from kaldiplug.supervector.cleaning import Cleaning, SessionSubspace
from kaldiplug.training.sat import train_sat


def train_background_ubm(
    system: System,
    front_end: FrontEnd,
    background: CachedDataset,
    sides: Sequence[Side],
    gaussians: int,
    sat_rounds: int,
) -> AcousticModel:
    """Train a UBM of `gaussians` on `sides` of `background`, then run `sat_rounds` of SAT."""
    features, inputs = (
        _open_ubm_features(front_end, background, sides),
        (front_end.compute_fingerprint(background), sides),
    )
    cache = background.cache
    ubm = cache.run_stage(
        "ubm", (inputs, gaussians), lambda: train_ubm(features, front_end.chain.dim, gaussians)
    )

    def retrain_keeping_sessions(ubm: AcousticModel) -> AcousticModel:
        transforms, subspace = _fit_session_subspace(system, ubm, features, inputs, background)
        speakerless = {
            key: subspace.remove_speaker(transform) for key, transform in transforms.items()
        }
        return retrain_adapted(ubm, features, lambda side: speakerless[side.key])

    if not system.model_config.sat_keeps_session:
        return train_sat(ubm, features, sat_rounds, cache=cache, inputs=inputs)
    for _ in range(sat_rounds):
        key = (inputs, ubm, system.cleaning_config.cleaning_rank)
        ubm = cache.run_stage("session-sat", key, partial(retrain_keeping_sessions, ubm))
    return ubm


def add_session_compensation(
    system: System, front_end: FrontEnd, background: CachedDataset
) -> FrontEnd:
    """Return `front_end` followed by CMLLR and NAP cleaning, trained on `background`."""

    def train(sides: Sequence[Side]) -> Cleaning:
        ubm = train_background_ubm(
            system,
            front_end,
            background,
            sides,
            system.cleaning_config.cleaning_gaussians,
            system.cleaning_config.cleaning_rounds,
        )
        features, inputs = (
            _open_ubm_features(front_end, background, sides),
            (front_end.compute_fingerprint(background), sides),
        )
        subspace = background.cache.run_stage(
            "session-subspace",
            (inputs, ubm, system.cleaning_config.cleaning_rank),
            lambda: _fit_session_subspace(system, ubm, features, inputs, background)[1],
        )
        return Cleaning(_make_cmllr_estimator(ubm), subspace)

    return front_end.append_step(
        ByGender.train(system, list(background.data.sides.values()), train)
    )


def _open_ubm_features(
    front_end: FrontEnd, background: CachedDataset, sides: Sequence[Side]
) -> SideFeatureSet:
    features = front_end.open_features(background, sides, keep=front_end.is_expensive)
    return features.map_features(SideFeatures.drop_states)


def _make_cmllr_estimator(ubm: AcousticModel) -> Estimator:
    return Estimator("cmllr", ubm, make_classes("1t", ubm, None), PRIOR_FRAMES)


def _fit_session_subspace(
    system: System,
    ubm: AcousticModel,
    features: SideFeatureSet,
    inputs: object,
    background: CachedDataset,
) -> tuple[dict[str, Transforms], SessionSubspace]:
    transforms = background.cache.run_stage(
        "side-cmllr",
        (inputs, ubm),
        lambda: estimate_group_transforms(
            _make_cmllr_estimator(ubm), features, lambda side: side.key
        ),
    )
    speakers = [side.speaker for side in features.sides]
    with add_error_context(f"{background.data.path}: cleaning_rank"):
        subspace = SessionSubspace.fit(
            list(transforms.values()), speakers, system.cleaning_config.cleaning_rank
        )
    return transforms, subspace
