"""Training the models and estimators of a supervector extractor."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from kaldiplug.adapt.estimator import Estimator
from kaldiplug.arrays import Floats, subsample
from kaldiplug.config.system import System
from kaldiplug.data.sides import Side, SideFeatures
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.extraction.by_gender import ByGender
from kaldiplug.extraction.extractor import Describe, Extractor, Part, SideTransforms
from kaldiplug.extraction.front_end import FrontEnd
from kaldiplug.extraction.reuse import open_reused_features
from kaldiplug.gmm.classes import make_classes
from kaldiplug.gmm.stats import GaussStats
from kaldiplug.supervector.basis import BasisMllr
from kaldiplug.supervector.covariance import ResidualCovariances
from kaldiplug.supervector.glds import MonomialMeans
from kaldiplug.supervector.gsv import GaussianSupervectors
from kaldiplug.supervector.kl_kernel import KlKernel
from kaldiplug.supervector.representation import Representation
from kaldiplug.training.acoustic_model import (
    get_transition_info,
    train_model,
)
from kaldiplug.training.front_end import train_front_end


def train_extractor(
    system: System, background: CachedDataset, front_end: FrontEnd | None = None
) -> Extractor:
    """Train the models of `system` on `background`, and its front end unless one is given."""
    front_end = front_end or train_front_end(system, background)
    if system.supervector_config.vectors == "glds":
        return Extractor(front_end, (Part(ByGender({"": MonomialMeans()})),))
    sides = list(background.data.sides.values())
    sides = sides[subsample(len(sides), system.model_config.training_sides or len(sides))]
    if system.supervector_config.vectors == "gsv":
        ubms = ByGender.train(system, sides, partial(train_model, system, front_end, background))
        max_gaussian_count = max(map(len, ubms.parts.values()))
        describe: ByGender[Describe] = ubms.map_parts(
            lambda ubm: GaussianSupervectors(
                ubm,
                system.map_config.relevance,
                system.map_config.map_iterations,
                max_gaussian_count - len(ubm),
            )
        )
        return Extractor(front_end, (Part(describe),))
    if system.supervector_config.vectors in ("basis", "covariance"):
        train = partial(_train_residual_statistic, system, front_end, background)
        return Extractor(front_end, (Part(ByGender.train(system, sides, train)),))
    estimators = ByGender.train(
        system, sides, partial(_train_estimators, system, front_end, background)
    )
    parts = (
        _make_transform_part(system, estimators, method)
        for method in system.supervector_config.vectors.split("+")
    )
    return Extractor(front_end, tuple(parts))


def _train_residual_statistic(
    system: System, front_end: FrontEnd, background: CachedDataset, sides: Sequence[Side]
) -> Describe:
    """Train `BasisMllr` or `ResidualCovariances`, which start from the same statistics."""
    config, cache = system.supervector_config, background.cache
    model = train_model(system, front_end, background, sides)
    classes = make_classes(
        config.classes, model, get_transition_info(system, front_end, background)
    )
    features = open_reused_features(front_end, background, sides)

    def accumulate(speech: SideFeatures) -> tuple[GaussStats, Floats]:
        frames = speech.features.astype(np.float64)
        return model.stats(speech.features, speech.posteriors), frames.T @ frames

    inputs = (front_end.compute_fingerprint(background), sides, model)
    stats, scatter = cache.run_stage("scatter", inputs, lambda: features.sum(accumulate, "scatter"))
    prior_frames = config.prior_frames / front_end.frame_step
    if config.vectors == "basis":
        return BasisMllr.fit(model, classes, stats, scatter, prior_frames)
    initial = ResidualCovariances.initialize(model, classes, stats, scatter, prior_frames)
    sums = cache.run_stage(
        "covariances", (inputs, classes), lambda: features.sum(initial.accumulate, "covariances")
    )
    return initial.normalize(*sums)


def _train_estimators(
    system: System, front_end: FrontEnd, background: CachedDataset, sides: Sequence[Side]
) -> dict[str, Estimator]:
    model = train_model(system, front_end, background, sides)
    transition_info = get_transition_info(system, front_end, background)
    specs = {system.supervector_config.vectors: system.supervector_config.classes}
    if system.supervector_config.vectors == "cmllr+mllr":
        specs = {
            "cmllr": system.supervector_config.cmllr_classes,
            "mllr": system.supervector_config.classes,
        }
    classes = {method: make_classes(spec, model, transition_info) for method, spec in specs.items()}
    features = open_reused_features(front_end, background, sides)
    occupancy = background.cache.run_stage(
        "occupancy",
        (front_end.compute_fingerprint(background), sides, model),
        lambda: (
            features.sum(
                lambda s: model.stats(s.features, s.posteriors if transition_info else None),
                "occupancy",
            ).counts
        ),
    )
    prior_frames = system.supervector_config.prior_frames / front_end.frame_step
    return {
        method: Estimator(method, model, method_classes, prior_frames, occupancy)
        for method, method_classes in classes.items()
    }


def _make_transform_part(
    system: System, estimators: ByGender[dict[str, Estimator]], method: str
) -> Part:
    def describe(by_method: dict[str, Estimator]) -> Describe:
        matching = (
            by_method["cmllr"] if system.supervector_config.matched and method == "mllr" else None
        )
        return SideTransforms(by_method[method], matching)

    def represent(by_method: dict[str, Estimator]) -> Representation:
        estimator, kernel = by_method[method], None
        if system.backend_config.scaling == "kl" and estimator.occupancy is not None:
            kernel = KlKernel.fit(estimator.model, estimator.classes, estimator.occupancy)
        coefficients = system.supervector_config.coefficients if method == "cmllr" else "model"
        return Representation(
            method,
            kernel,
            coefficients,
            system.supervector_config.singular_values,
            system.supervector_config.sub_bands,
            system.supervector_config.symmetry,
        )

    return Part(estimators.map_parts(describe), estimators.map_parts(represent))
