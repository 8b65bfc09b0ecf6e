"""Training a whole system from a background."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

from kaldiplug.config.presets import list_subsystems
from kaldiplug.config.system import System
from kaldiplug.data.sides import Side
from kaldiplug.data.skips import SkipLog
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.extraction.by_gender import splits_genders
from kaldiplug.extraction.feature_config import find_feature_configs
from kaldiplug.extraction.screening import Screener
from kaldiplug.log import log
from kaldiplug.pipeline.overlap import OverlapIndex
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.scoring.calibration import Calibration
from kaldiplug.scoring.operating_points import OperatingPoints
from kaldiplug.training.background import ScreenedBackground, screen_background
from kaldiplug.training.calibration import (
    SMALL_BACKGROUND_REPEATS,
    SMALL_BACKGROUND_SIDES,
    Fold,
    HeldOut,
    HeldOutTrials,
    fit_calibration,
    fit_operating_points,
    make_calibration_folds,
    score_held_out_trials,
)
from kaldiplug.training.channel_maps import add_channel_maps
from kaldiplug.training.frame_embedding import train_frame_embedding
from kaldiplug.training.gender_detector import train_gender_detector
from kaldiplug.training.gmm import train_gmm_verifier
from kaldiplug.training.joined import JoinedTraining
from kaldiplug.training.linear import train_svm_verifier
from kaldiplug.training.score_norm import add_score_norm, choose_cohort
from kaldiplug.training.subsystems import SubsystemPlan, extract_background, train_subsystem_plans
from kaldiplug.verifiers.protocol import SideRepresentations, Verifier

type SidesByDataset = Sequence[tuple[CachedDataset, Sequence[Side]]]


def train_system(
    system: System,
    background: CachedDataset,
    evaluated: SidesByDataset = (),
) -> TrainedSystem:
    """Train the settings `system` on `background`.

    Raises InputError before any model is trained if the background holds the audio of one of the
    `evaluated` sides, which are listed with their corpora.
    """
    subsystems = list_subsystems(system) if system.is_joined else [system]
    reads_audio = [each.front_end_config.reads_audio for each in subsystems]
    config = system.front_end_config
    prefers_audio = any(reads_audio) or (config.vad and background.has_audio)
    screener = Screener(any(reads_audio), prefers_audio, config.audio_channel, config.vad)
    screened, overlap_index = screen_and_index(screener, background, evaluated)
    dataset, skips = screened.dataset, SkipLog()
    has_posteriors = system.uses_posteriors and dataset.recogniser is not None
    kind = dataset.find_decoding(system.posterior_config.posteriors).kind if has_posteriors else ""
    train_plain = cache(
        lambda: train_calibrated(system, dataset, make_folds(system, screened), skips)
    )
    verifier = add_channel_maps(system, dataset, lambda: train_plain()[0])
    _, calibration, operating_points = train_plain()
    return TrainedSystem(
        system,
        verifier,
        dataset.recogniser,
        overlap_index,
        kind,
        splits_genders(system, list(dataset.data.sides.values())),
        screened.screener,
        calibration=calibration,
        operating_points=operating_points,
        background_conditions=screened.fit_condition_model() if calibration else None,
        gender_detector=None if system.is_joined else train_gender_detector(system, dataset),
        feature_configs=(
            () if all(reads_audio) else find_feature_configs(dataset, config.audio_channel)
        ),
        frame_embedding=train_frame_embedding(screened) if calibration else None,
        skipped=skips.reasons,
    )


def screen_and_index(
    screener: Screener, background: CachedDataset, evaluated: SidesByDataset, salt: str = ""
) -> tuple[ScreenedBackground, OverlapIndex]:
    """Screen `background` and index it under `salt`; refuse it if it holds `evaluated` audio."""
    screened = screen_background(screener, background)
    overlap_index = OverlapIndex.from_background(background.data, screened.analyses, salt)
    for dataset, sides in evaluated:
        overlap_index.require_disjoint_audio(sides, screened.screener.analyze(dataset, sides))
    return screened, overlap_index


def train_calibrated(
    system: System,
    background: CachedDataset,
    folds: Sequence[Fold],
    skips: SkipLog,
    plans: Sequence[SubsystemPlan] = (),
) -> tuple[Verifier, Calibration | None, OperatingPoints | None]:
    """Train the verifier of `system` on the screened `background`, and calibrate it on `folds`.

    `plans`, if any, replace a joined system's own subsystems. Unused speech is logged in `skips`.
    """
    if system.is_joined:
        plans = plans or train_subsystem_plans(system, background)
        verifier, trials = _train_joined(system, background, folds, skips, plans)
    else:
        verifier = _train_verifier(system, background, skips)
        trials = _score_folds(
            system, background, folds, partial(_retrain_verifier, system, background)
        )
    if trials is None:
        return verifier, None, None
    calibration = fit_calibration(trials, background.data.path)
    return verifier, calibration, fit_operating_points(trials, calibration)


def _train_joined(
    system: System,
    background: CachedDataset,
    folds: Sequence[Fold],
    skips: SkipLog,
    plans: Sequence[SubsystemPlan],
) -> tuple[Verifier, HeldOutTrials | None]:
    """This is one stage, so that no later cluster job fits the back ends again."""

    def train() -> tuple[Verifier, HeldOutTrials | None, Mapping[str, str], str]:
        stage_skips = SkipLog()
        subsystems = extract_background(system, background, plans, folds, stage_skips)
        joined = JoinedTraining.from_subsystems(system, background, subsystems).tune(folds)
        trials = _score_folds(system, background, folds, joined.train_without)
        return joined.train_verifier(), trials, stage_skips.reasons, joined.describe_choices()

    inputs = (
        system,
        [plan.compute_fingerprint(background) for plan in plans],
        list(background.data.sides.values()),
        [fold.sides for fold in folds],
    )
    verifier, trials, reasons, choices = background.cache.run_stage("verifier", inputs, train)
    skips.reasons.update(reasons)
    log.info("%s", choices)
    return verifier, trials


def _score_folds(
    system: System, background: CachedDataset, folds: Sequence[Fold], held_out: HeldOut
) -> HeldOutTrials | None:
    if not (folds and system.scoring_config.calibrated):
        return None
    is_symmetric = system.scoring_config.scoring == "fb"
    return score_held_out_trials(held_out, folds, is_symmetric, background.cache.executor.jobs)


def make_folds(system: System, screened: ScreenedBackground) -> list[Fold]:
    """Return the folds that calibrate `system` and tune a joined one; tuning is optional."""
    usable = screened.dataset.with_sides(screened.list_usable_sides()).data
    is_small = system.is_joined and len(usable.sides) <= SMALL_BACKGROUND_SIDES
    has_excerpts = not system.fusion_config.embedding_script  # a stored vector has no excerpts
    if system.scoring_config.calibrated:
        repeat_count = SMALL_BACKGROUND_REPEATS if is_small else 1
        return make_calibration_folds(usable, repeat_count, has_excerpts)
    with suppress(InputError):
        return make_calibration_folds(usable, 1, has_excerpts) if system.is_joined else []
    return []


def _retrain_verifier(
    system: System, background: CachedDataset, fold: Fold
) -> tuple[Verifier, SideRepresentations]:
    held_out = fold.speakers
    remaining = [side for side in background.data.sides.values() if side.speaker not in held_out]
    verifier = _train_verifier(system, background.with_sides(remaining), SkipLog())
    return verifier, verifier.represent_sides(background, fold.sides)


def _train_verifier(system: System, background: CachedDataset, skips: SkipLog) -> Verifier:
    with add_error_context(background.data.path):
        cohort = choose_cohort(system, list(background.data.sides.values()))
    raw: Verifier = (
        train_svm_verifier(system, background, skips, {side.speaker for side in cohort})
        if system.scoring_config.classifier == "svm"
        else train_gmm_verifier(system, background, skips)
    )
    return add_score_norm(raw, system, background, cohort) if cohort else raw
