"""Adapting a trained system to the recordings of a new source."""

from dataclasses import replace

from kaldiplug.config.presets import SYSTEMS
from kaldiplug.data.skips import SkipLog
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError
from kaldiplug.extraction.extractor import Extractor
from kaldiplug.extraction.phonetic_front_end import PhoneticFrontEnd
from kaldiplug.log import log
from kaldiplug.pipeline.train_system import (
    SidesByDataset,
    make_folds,
    screen_and_index,
    train_calibrated,
)
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.training.extractor import train_extractor
from kaldiplug.training.frame_embedding import train_frame_embedding
from kaldiplug.training.subsystems import SubsystemPlan
from kaldiplug.verifiers.linear import LinearVerifier

MIN_SIDES = 10
MIN_CALIBRATION_SPEAKERS = 8  # with several sides; with fewer, the old calibration is more reliable
RETRAINED_SUFFIX = "-retrained"


def adapt_system(
    trained: TrainedSystem, background: CachedDataset, evaluated: SidesByDataset = ()
) -> TrainedSystem:
    """Return the joined system `trained`, adapted to `background`, whose sides need no labels.

    The means, nuisance directions, impostors and conditions come from `background`. With enough
    speakers who have several sides, so do new Gaussians, the weights and the calibration. See
    `train_system` for `evaluated`.
    """
    system, verifier = trained.system, trained.verifier
    if not (system.is_joined and isinstance(verifier, LinearVerifier)):
        raise InputError(
            f"{system.name} cannot be adapted: only a joined system without a channel map can; "
            "train it on the new background"
        )
    index = trained.overlap_index
    screened, new_index = screen_and_index(trained.screener, background, evaluated, index.salt)
    dataset, skips = screened.dataset, SkipLog()
    usable = dataset.with_sides(screened.list_usable_sides()).data
    if len(usable.sides) < MIN_SIDES:
        raise InputError(
            f"{background.data.path}: adaptation needs {MIN_SIDES} sides with speech, and there "
            f"are {len(usable.sides)}"
        )
    plans = [SubsystemPlan(each.name, each.extractor, each) for each in verifier.subsystems]
    folds = []
    if sum(len(sides) > 1 for sides in usable.speakers.values()) >= MIN_CALIBRATION_SPEAKERS:
        folds = make_folds(system, screened)
        plans = [plan for plan in plans if not plan.name.endswith(RETRAINED_SUFFIX)]
        plans += filter(None, [_retrain_subsystem(plan, dataset) for plan in plans])
        plans.sort(key=lambda plan: plan.is_embedding)
    else:
        log.info(
            "%s: fewer than %d speakers have several sides, so the calibration stays as it was",
            background.data.path,
            MIN_CALIBRATION_SPEAKERS,
        )
    adapted, calibration, operating_points = train_calibrated(system, dataset, folds, skips, plans)
    frame_embedding = train_frame_embedding(screened) if trained.calibration else None
    return replace(
        trained,
        verifier=adapted,
        overlap_index=index.merge(new_index),
        screener=screened.screener,
        calibration=calibration or trained.calibration,
        operating_points=operating_points,
        background_conditions=screened.fit_condition_model() if trained.calibration else None,
        frame_embedding=frame_embedding or trained.frame_embedding,
        skipped=skips.reasons,
    )


def _retrain_subsystem(source: SubsystemPlan, background: CachedDataset) -> SubsystemPlan | None:
    """Return `source` with Gaussians from `background`, if it is a preset on a phone model."""
    extractor = source.extractor
    if not (isinstance(extractor, Extractor) and isinstance(extractor.front_end, PhoneticFrontEnd)):
        return None
    if (preset := SYSTEMS.get(source.name)) is None or preset.model_config.model != "phones":
        return None
    retrained = train_extractor(preset, background, extractor.front_end)
    return SubsystemPlan(source.name + RETRAINED_SUFFIX, retrained)
