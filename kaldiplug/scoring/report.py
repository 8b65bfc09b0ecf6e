"""A self-contained HTML report on a set of scores."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from kaldiplug.arrays import Bools, Floats
from kaldiplug.errors import InputError
from kaldiplug.io.output import PathLike, atomic_output
from kaldiplug.scoring import bootstrap, summary
from kaldiplug.scoring.diagnostics import SessionMap, diagnose_trials, make_undecided_mask
from kaldiplug.scoring.measures import SRE06, Costs, Measures, describe_unmeasurable, evaluate
from kaldiplug.scoring.speakers import trial_speakers
from kaldiplug.scoring.trials import Trials

GENDER_NAMES = {"f": "Female", "m": "Male"}
MAX_GENDERS = 8
MAX_LISTED_UNDECIDED = 1000


@dataclass(frozen=True)
class _MeasuresRow:
    """A subset of the trials, with its measures or the reason why it has none."""

    name: str
    unmeasurable_reason: str | None = None
    measures: Measures | None = None
    speaker_count: int = 0
    cells: Sequence[summary.FormattedMeasure] = ()


def write_report(
    path: PathLike,
    trials: Trials,
    scores: Floats,
    *,
    title: str,
    key_to_speaker: Mapping[str, str],
    key_to_gender: Mapping[str, str],
    descriptions: Sequence[tuple[str, str]],
    skipped: Sequence[tuple[str, str]],
    calibrated: bool = False,
    costs: Costs = SRE06,
    threshold: float | None = None,
    speech_seconds: Mapping[str, float] | None = None,
    key_to_session: SessionMap | None = None,
    undecided: Mapping[int, str] | None = None,
) -> Measures | None:
    """Write the HTML report. All text in the arguments is escaped.

    Args:
        path: The output file.
        trials: The trial list, with or without labels.
        scores: Shape (trial_count,). Higher means "same speaker".
        title: The page's title.
        key_to_speaker: Speaker by trial key; target trials also connect keys.
        key_to_gender: Gender by model key or by speaker.
        descriptions: Names and values that describe the experiment.
        skipped: Keys of skipped inputs, with the reasons.
        calibrated: Whether the scores are natural log-likelihood ratios.
        costs: The operating point of the DCF.
        threshold: The lowest accepted score; the Bayes threshold by default if `calibrated`.
        speech_seconds: Seconds of speech by trial key.
        key_to_session: Session, or set of sessions, by trial key; empty if none were given.
        undecided: The reason for each trial with no decision, by trial index.

    Returns:
        The measures of all trials, or None if the labels allow none.
    """
    scores = np.asarray(scores, np.float64)
    is_undecided = make_undecided_mask(undecided, len(trials))
    unmeasurable_reason = describe_unmeasurable(trials.labels)
    rows = []
    curves: dict[str, tuple[Floats, Bools | None]] = {}
    if trials.labels is not None and not unmeasurable_reason:
        if scores.shape != trials.labels.shape:
            raise InputError(f"{len(trials):,} trials, but scores of shape {scores.shape}")
        speakers = trial_speakers(trials, key_to_speaker)
        for name, mask in _group_by_gender(trials, key_to_speaker, key_to_gender):
            subset = scores[mask], trials.labels[mask]
            if reason := describe_unmeasurable(subset[1]):
                rows.append(_MeasuresRow(name, reason))
                continue
            curves[name] = subset
            subset_undecided = None if is_undecided is None else is_undecided[mask]
            result = evaluate(*subset, costs, threshold, calibrated, is_undecided=subset_undecided)
            subset_speakers, intervals = speakers[mask], {}
            speaker_count = int(np.count_nonzero(np.bincount(subset_speakers.ravel())))
            if speaker_count >= bootstrap.MIN_SPEAKERS:
                intervals = bootstrap.intervals(*subset, subset_speakers, costs)
            cells = summary.format_measures(result, calibrated, intervals)
            rows.append(_MeasuresRow(name, None, result, speaker_count, cells))
    measures = rows[0].measures if rows else None
    threshold = measures.threshold if measures else threshold
    page = _render_template(
        title=title,
        trials=trials,
        unmeasurable_reason=unmeasurable_reason,
        measures=measures,
        rows=rows,
        costs=costs,
        diagnostics=diagnose_trials(
            trials,
            scores,
            measures,
            speech_seconds=speech_seconds,
            key_to_session=key_to_session,
            undecided=undecided,
        ),
        images=_render_plots(curves, scores, trials.labels, costs, threshold) if trials else {},
        descriptions=descriptions,
        skipped=skipped,
    )
    with atomic_output(path) as file:
        file.write(page.encode(errors="replace"))  # a file name need not be valid UTF-8
    return measures


def _group_by_gender(
    trials: Trials, key_to_speaker: Mapping[str, str], key_to_gender: Mapping[str, str]
) -> Iterator[tuple[str, Bools]]:
    """Yield a name and a trial mask for all trials, and then for each gender of the models."""
    yield "All", np.ones(len(trials), bool)

    def get_gender_name(key: str) -> str:
        gender = key_to_gender.get(key) or key_to_gender.get(
            key_to_speaker.get(key, key), "Unknown gender"
        )
        return GENDER_NAMES.get(gender.lower(), gender.capitalize())

    model_genders = [get_gender_name(key) for key in trials.model_keys]
    names, codes = np.unique(model_genders, return_inverse=True)
    if len(names) > MAX_GENDERS:
        raise InputError(f"the models have {len(names)} genders; is that table really spk2gender?")
    if len(names) > 1:
        for code, name in enumerate(names):
            yield str(name), (codes == code)[trials.model]


def _render_plots(
    curves: Mapping[str, tuple[Floats, Bools | None]],
    scores: Floats,
    labels: Bools | None,
    costs: Costs,
    threshold: float | None,
) -> dict[str, str]:
    """Return base64-encoded SVG images by their alternative text."""
    from kaldiplug.scoring import plots

    figures = {"DET plot": plots.plot_det(curves, costs)} if curves else {}
    figures["Score histograms"] = plots.plot_histogram(scores, labels, threshold)
    return {
        name: base64.b64encode(plots.render(figure, "svg")).decode()
        for name, figure in figures.items()
    }


def _render_template(**context: object) -> str:
    import jinja2  # deferred to keep start-up fast

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["thousands"] = "{:,}".format
    template = environment.from_string(
        files(__package__).joinpath("report.html").read_text("utf-8")
    )
    return template.render(
        context, bootstrap=bootstrap, summary=summary, max_listed_undecided=MAX_LISTED_UNDECIDED
    )
