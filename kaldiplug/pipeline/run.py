"""The end-to-end run: from data directories and a trial list to scores, a system and a report."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from kaldiplug.arrays import Floats
from kaldiplug.asr.model_directory import is_packaged_model
from kaldiplug.asr.recogniser import Decoding, Recogniser
from kaldiplug.config.presets import DEFAULT, choose_default_variant, find_system, needs_recogniser
from kaldiplug.config.system import System
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.skips import SkipLog
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.execution.cache import Cache
from kaldiplug.execution.executor import Executor
from kaldiplug.io.output import PathLike
from kaldiplug.log import log
from kaldiplug.pipeline.adapt_system import adapt_system
from kaldiplug.pipeline.output_directory import (
    REPORT_NAME,
    SCORES_NAME,
    UNDECIDED_NAME,
    claim_output_directory,
)
from kaldiplug.pipeline.overlap import OverlapIndex, collect_identifiers
from kaldiplug.pipeline.preflight import preflight_scoring, preflight_training
from kaldiplug.pipeline.screened_operand import ScreenedOperand
from kaldiplug.pipeline.train_system import SidesByDataset, train_system
from kaldiplug.pipeline.trained import FILE_NAME, TrainedSystem
from kaldiplug.pipeline.trial_scoring import TrialScores, prepare_trials, report_skips, score_trials
from kaldiplug.posterior.label_sources import LABEL_KINDS, TIMED_KINDS
from kaldiplug.scoring.measures import Measures
from kaldiplug.scoring.metadata import write_undecided
from kaldiplug.scoring.reliability import FRAMES_PER_SECOND
from kaldiplug.scoring.report import write_report
from kaldiplug.scoring.trials import Trials, read_trials, write_scores

_RECOGNISER_SETTINGS = {"posteriors", "acoustic_scale", "min_posterior"}

type _KeysByDataset = Sequence[tuple[CachedDataset, Sequence[str]]]


@dataclass(frozen=True)
class RunResult:
    """The result of `run`.

    Attributes:
        trials: The trial list.
        scores: The score of each trial, shape (trial_count,).
        measures: The error measures, or None if the trials' labels do not allow them.
        trained: The system that scored the trials.
        skips: The keys that could not be used, with the reasons.
        undecided: The reason for "no decision", by trial index.
    """

    trials: Trials
    scores: Floats
    measures: Measures | None
    trained: TrainedSystem
    skips: SkipLog
    undecided: Mapping[int, str]


def run(
    out: PathLike,
    *,
    trials: PathLike,
    enroll: PathLike,
    test: PathLike | None = None,
    system: System | str = DEFAULT,
    background: PathLike | None = None,
    trained: TrainedSystem | PathLike | None = None,
    asr: PathLike | None = None,
    lang: PathLike | None = None,
    decodings: Mapping[str, Decoding] | None = None,
    jobs: int = 1,
    cache: Cache | None = None,
    allow_overlap: bool = False,
    side2spk: PathLike | None = None,
    embedding_model: PathLike | None = None,
) -> RunResult:
    """Train a system on `background`, or load a `trained` one, or adapt that to it; score `trials`.

    Args:
        out: The output directory. A second run into it waits for the first.
        trials: The trial list.
        enroll: The data directory of the trials' model keys.
        test: The data directory of their test keys; `enroll` by default.
        system: The system to train: a `System`, a preset's name or a TOML file.
        background: The data directory to train on.
        trained: A trained system or its path, instead of `system`.
        asr: The recogniser's experiment directory.
        lang: The recogniser's lang directory.
        decodings: The posterior source of "background", "eval", "enroll" or "test", where it
            cannot be found under `asr`.
        jobs: The thread count, unless `cache` is given.
        cache: The stage cache; `out/cache` by default.
        allow_overlap: Whether evaluated speakers or audio may also be in the background.
        side2spk: A side-to-speaker table for all datasets, instead of their directories' tables.
        embedding_model: A pretrained speaker embedding to join, as an ONNX file or a Hugging Face
            name. With `trained`, it is the new location of the model that the system has.
    """
    if background is None and trained is None:
        raise InputError(
            "give either background (--background), to train a system, or trained (--trained)"
        )
    if trained is not None and not isinstance(trained, TrainedSystem):
        if background and Path(trained).resolve() in (
            root := Path(out).resolve(),
            root / FILE_NAME,
        ):
            raise InputError(f"{out}: the adapted system would replace the old one; choose another")
        trained = TrainedSystem.load(trained)
    if trained:
        trained = trained.with_embedding_model(embedding_model) if embedding_model else trained
        system, recogniser = trained.system, trained.locate_recogniser(asr)
    else:
        system = system if isinstance(system, System) else find_system(system)
        system = system.replace(embedding_model=str(embedding_model)) if embedding_model else system
        recogniser = (
            Recogniser.read(asr, lang) if asr and (lang or is_packaged_model(asr)) else None
        )
    stage_cache = cache or Cache(Path(out, "cache"), Executor(jobs))
    trial_list = read_trials(trials)

    with ExitStack() as stack:
        stack.enter_context(
            claim_output_directory(
                Path(out), shared=stage_cache.is_parallel_job, writes_system=background is not None
            )
        )
        if cache is None:
            stack.callback(stage_cache.drop_frames)
        stage_cache = stack.enter_context(stage_cache.open_run())
        opener = _DatasetOpener(stack, stage_cache, recogniser, decodings or {}, side2spk)
        datasets = opener.open_evaluation_datasets(enroll, test or enroll)
        with add_error_context(trials):
            trial_keys = _group_trial_keys(trial_list, datasets)
            trial_sides = _resolve_sides(trial_keys)
        disjoint_sides = [] if allow_overlap else trial_sides
        enroll_dataset, test_dataset = datasets[0], datasets[-1]

        if trained:
            _require_disjoint_keys(trained.overlap_index, disjoint_sides)
            preflight_scoring(trained.verifier, trial_keys)
            posterior_kinds = _find_posterior_kinds(system, datasets)
            _require_disjoint_audio(trained, disjoint_sides)
            if background is not None:
                datasets.insert(0, opener.open_dataset(background, "background", is_labelled=False))
                index = OverlapIndex.from_background(datasets[0].data, analyses=())
                _require_disjoint_keys(index, disjoint_sides)
                trained = adapt_system(trained, datasets[0], disjoint_sides)
        else:
            assert background is not None
            background_dataset = opener.open_dataset(background, "background")
            datasets.insert(0, background_dataset)
            is_given = decodings or asr or lang or system.explicit_settings & _RECOGNISER_SETTINGS
            expects_recogniser = is_given or needs_recogniser(system)
            if recogniser is None and system.uses_posteriors and expects_recogniser:
                _attach_label_recogniser(system, datasets, opener.decodings.get("background"))
            index = OverlapIndex.from_background(background_dataset.data, analyses=())
            _require_disjoint_keys(index, disjoint_sides)
            if system.name == DEFAULT:
                system = _select_default_variant(system, datasets)
            preflight_training(system, background_dataset, trial_keys)
            posterior_kinds = _find_posterior_kinds(system, datasets)
            system = _pool_unlabelled_genders(system, [background_dataset, enroll_dataset])
            trained = train_system(system, background_dataset, disjoint_sides)

        models, tests = prepare_trials(trained, trial_list, enroll_dataset, test_dataset)
        result = score_trials(trained, models, tests, stage_cache.executor.jobs)
        _log_undecided(result)
        metadata = _collect_report_metadata(trained, datasets, posterior_kinds)
        skips = report_skips(models, tests, earlier=trained.skipped)
        sides = tests.first_sides | models.first_sides
        measures = write_report(
            Path(out, REPORT_NAME),
            trial_list,
            result.scores,
            title=f"{system.name} on {trials}",
            key_to_speaker={key: side.speaker for key, side in sides.items()},
            key_to_gender={key: side.gender for key, side in sides.items() if side.gender},
            descriptions=metadata,
            skipped=sorted(skips.reasons.items()),
            calibrated=trained.calibration is not None,
            speech_seconds=_count_speech_seconds(models, tests),
            key_to_session=_collect_sessions(models, tests),
            undecided=result.undecided,
        )
        # These are written last, so that a failure leaves an earlier run's files consistent.
        if background is not None:
            trained.save(out)
        write_scores(Path(out, SCORES_NAME), trial_list, result.scores)
        write_undecided(Path(out, UNDECIDED_NAME), trial_list, result.undecided)
    return RunResult(trial_list, result.scores, measures, trained, skips, result.undecided)


@dataclass(frozen=True)
class _DatasetOpener:
    """Opens the datasets of one run, which `stack` closes."""

    stack: ExitStack
    cache: Cache
    recogniser: Recogniser | None
    decodings: Mapping[str, Decoding]
    side2spk: PathLike | None

    def open_dataset(
        self, directory: PathLike, role: str, is_labelled: bool = True
    ) -> CachedDataset:
        data, decoding = DataDir.read(directory, self.side2spk), self.decodings.get(role)
        if role != "background":
            decoding = decoding or self.decodings.get("eval")
        elif is_labelled:
            data.require_speaker_labels()
        log.info("%s", data)
        dataset = CachedDataset(data, role, self.recogniser, decoding, self.cache)
        return self.stack.enter_context(dataset)

    def open_evaluation_datasets(self, enroll: PathLike, test: PathLike) -> list[CachedDataset]:
        """Return the enrolment and the test dataset, or a single one if they are identical."""
        if Path(test) == Path(enroll) and not self.decodings.keys() & {"enroll", "test"}:
            return [self.open_dataset(enroll, "eval")]
        return [self.open_dataset(enroll, "enroll"), self.open_dataset(test, "test")]


def _group_trial_keys(trials: Trials, datasets: Sequence[CachedDataset]) -> _KeysByDataset:
    if len(datasets) == 1:  # one group, so that an overlap error lists model and test speakers
        return [(datasets[0], trials.model_keys + trials.test_keys)]
    return [(datasets[0], trials.model_keys), (datasets[1], trials.test_keys)]


def _resolve_sides(trial_keys: _KeysByDataset) -> SidesByDataset:
    return [
        (dataset, [side for key in keys for side in dataset.data.resolve(key)])
        for dataset, keys in trial_keys
    ]


def _require_disjoint_keys(index: OverlapIndex, trial_sides: SidesByDataset) -> None:
    for dataset, sides in trial_sides:
        index.require_disjoint(collect_identifiers(dataset.data, sides))


def _require_disjoint_audio(trained: TrainedSystem, trial_sides: SidesByDataset) -> None:
    for dataset, sides in trial_sides:
        trained.overlap_index.require_disjoint_audio(
            sides, trained.screener.analyze(dataset, sides)
        )


def _attach_label_recogniser(
    system: System, datasets: Sequence[CachedDataset], decoding: Decoding | None
) -> None:
    """Give `datasets` a recogniser made from the labels of the first, which is the background."""
    if decoding is None or decoding.kind not in LABEL_KINDS:
        raise InputError(
            f"{system.name} needs a recogniser; give asr and lang (--asr and --lang), or labels "
            "in decodings (such as --background-ctm)"
        )
    recogniser = Recogniser("", datasets[0].make_label_transition_info())
    for dataset in datasets:
        dataset.recogniser = recogniser


def _select_default_variant(system: System, datasets: Sequence[CachedDataset]) -> System:
    """Return the variant of the default `system` for the inputs that all `datasets` have."""
    has_recogniser = datasets[0].recogniser is not None
    has_features = all(dataset.has_features for dataset in datasets)
    has_audio = not has_features or all(dataset.lists_audio for dataset in datasets)
    if has_recogniser and has_features and has_audio:
        for dataset in datasets:
            if failure := dataset.find_audio_failure():
                raise InputError(
                    f"{dataset.data.path / 'wav.scp'}: the audio cannot be read: {failure}. "
                    "Fix that, or use the less accurate system joined-features "
                    "(--system joined-features)"
                )
    variant = choose_default_variant(system, has_audio=has_audio or not has_recogniser)
    log.info("System %s: %s", variant.name, variant.summary)
    return variant


def _find_posterior_kinds(system: System, datasets: Sequence[CachedDataset]) -> set[str]:
    """Return the kinds that `datasets` have. The preflight has refused a missing, required one."""
    if not system.uses_posteriors:
        return set()
    kind, kinds = system.posterior_config.posteriors, set()
    for dataset in datasets:
        if dataset.recogniser is None:
            continue
        if dataset.role == "background" or dataset.has_decoding(kind):
            kinds.add(dataset.find_decoding(kind).kind)
        else:
            log.info("%s: no recogniser output, so the phone model serves alone", dataset.data.path)
    return kinds


def _pool_unlabelled_genders(system: System, datasets: Sequence[CachedDataset]) -> System:
    """Return `system`, made gender-independent if a side of `datasets` has no gender label."""
    sides = (side for dataset in datasets for side in dataset.data.sides.values())
    if not system.model_config.gender_dependent or all(side.gender for side in sides):
        return system
    log.info("Genders are pooled: the background or the enrolment has no spk2gender")
    return system.replace(gender_dependent=False)


def _log_undecided(result: TrialScores) -> None:
    if result.undecided:
        log.warning(
            "No decision on %d of %d trials, which have the neutral score. The first: %s",
            len(result.undecided),
            len(result.scores),
            next(iter(result.undecided.values())),
        )


def _count_speech_seconds(*operands: ScreenedOperand) -> dict[str, float]:
    return {
        key: float(operand.representations.frames[list(rows)].sum()) / FRAMES_PER_SECOND
        for operand in operands
        for key, rows in zip(operand.keys, operand.rows, strict=True)
    }


def _collect_sessions(*operands: ScreenedOperand) -> dict[str, set[str]]:
    return {
        key: {operand.sides[row].session for row in rows}
        for operand in operands
        if operand.dataset and (operand.dataset.data.path / "side2chapter").exists()
        for key, rows in zip(operand.keys, operand.rows, strict=True)
    }


def _collect_report_metadata(
    trained: TrainedSystem, datasets: Sequence[CachedDataset], posterior_kinds: set[str]
) -> list[tuple[str, str]]:
    """Return the report's (label, text) rows, and log a warning if `posterior_kinds` differ."""
    system, background_kind = trained.system, trained.background_posteriors
    metadata = [("System", f"{system.name}: {system.summary}" if system.summary else system.name)]
    for dataset in datasets:
        sources = "".join(
            f"; {decoding.kind} from {decoding.name}" for decoding in dataset.decodings.values()
        )
        metadata.append((dataset.role.capitalize(), f"{dataset.data}{sources}"))
    all_kinds = (posterior_kinds | {background_kind}) - {""}
    if len(all_kinds) > 1 and all_kinds != set(TIMED_KINDS):
        warning = (
            f"The sets differ in kind: the background has {background_kind}, and the "
            f"trials have {' and '.join(sorted(posterior_kinds - {background_kind}))}. "
            "That costs accuracy; decode them alike."
        )
        log.warning(warning)
        metadata.append(("Warning", warning))
    return metadata
