"""Measures and diagnostics as text, shared by the terminal output and the HTML report."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kaldiplug.scoring.diagnostics import Diagnostics, ScoredTrial, SpeechSummary, UndecidedTrial
from kaldiplug.scoring.measures import MIN_CALIBRATION_TRIALS, Measures

type Intervals = Mapping[str, tuple[float, float]]

MAX_PRINTED_UNDECIDED = 10
TITLES_AND_DECIMALS = {
    "eer": ("EER %", 2),
    "min_dcf": ("minDCF", 4),
    "min_dcf_norm": ("Normalised minDCF", 3),
    "min_cllr": ("minCllr", 3),
    "cllr": ("Cllr", 3),
    "act_dcf": ("Actual DCF", 4),
    "hter": ("HTER %", 2),
    "miss_rate": ("Misses %", 2),
    "false_accept_rate": ("False accepts %", 3),
}
CALIBRATION_SENTENCES = {
    None: "Calibration is not assessed: the scores are not declared to be log-likelihood ratios, "
    "so they have no default threshold.",
    "too_few_trials": "Calibration is not assessed: that needs at least "
    f"{MIN_CALIBRATION_TRIALS} target and {MIN_CALIBRATION_TRIALS} non-target trials.",
    "good": "Calibration is good: the default threshold is nearly as good as the best one for "
    "these trials.",
    "too_many_false_accepts": "Calibration is poor: the default threshold accepts too many "
    "impostors. Recalibrate on data like these trials.",
    "too_many_misses": "Calibration is poor: the default threshold rejects too many target "
    "speakers. Recalibrate on data like these trials.",
    "high_cllr": "Calibration is fair: the default threshold is nearly as good as the best one, "
    "but the ratios misstate the evidence at other operating points.",
}


class FormattedMeasure(NamedTuple):
    """A measure's title, value and confidence interval (empty if none), as text."""

    title: str
    value: str
    interval: str


def format_measures(
    measures: Measures, calibrated: bool = False, intervals: Intervals | None = None
) -> list[FormattedMeasure]:
    """Format the `measures` that have a value, with their `intervals` by field name.

    Cllr is included only if `calibrated` says that the scores are log-likelihood ratios.
    """
    formatted = []
    for name, (title, decimals) in TITLES_AND_DECIMALS.items():
        value = getattr(measures, name)
        if value is not None and (calibrated or name != "cllr"):
            bounds = (f"{bound:.{decimals}f}" for bound in (intervals or {}).get(name, ()))
            formatted.append(FormattedMeasure(title, f"{value:.{decimals}f}", " to ".join(bounds)))
    return formatted


def format_summary(
    measures: Measures, calibrated: bool = False, intervals: Intervals | None = None
) -> str:
    """Return one line per measure, then the threshold and the calibration verdict.

    The parameters are as in `format_measures`.
    """
    lines = [
        f"{title:<18}{value:>8}" + (f"  ({interval})" if interval else "")
        for title, value, interval in format_measures(measures, calibrated, intervals)
    ]
    if measures.threshold is not None:
        lines.append(f"{'Threshold':<18}{measures.threshold:>8.4g}")
    return "\n".join([*lines, describe_calibration(measures)])


def describe_calibration(measures: Measures) -> str:
    """Return the verdict `measures.calibration` in plain sentences."""
    return CALIBRATION_SENTENCES[measures.calibration]


def describe_speech(speech: SpeechSummary) -> str:
    """Return one sentence with the distribution of the seconds in `speech`."""
    return (
        f"Seconds of speech per key: median {speech.median:.1f}, from {speech.minimum:.1f} to "
        f"{speech.maximum:.1f}, over {speech.key_count:,} keys."
    )


def describe_undecided(undecided: Sequence[UndecidedTrial]) -> str:
    """Return one sentence that counts the `undecided` trials, and the targets among them."""
    sentence = f"Trials with no decision: {len(undecided):,}"
    if any(trial.target is None for trial in undecided):
        return f"{sentence}."
    target_count = sum(bool(trial.target) for trial in undecided)
    return f"{sentence}; targets among them, which count as misses: {target_count:,}."


def format_diagnostics(diagnostics: Diagnostics) -> str:
    """Return `diagnostics` as lines for a terminal, with the warnings last."""
    lines = [describe_speech(diagnostics.speech_seconds)] if diagnostics.speech_seconds else []
    for heading, trials in (
        ("Worst target trials (lowest scores):", diagnostics.worst_targets),
        ("Worst non-target trials (highest scores):", diagnostics.worst_nontargets),
    ):
        if trials:
            lines += [heading, *map(_format_trial, trials)]
    if undecided := diagnostics.undecided:
        lines.append(describe_undecided(undecided))
        for trial in undecided[:MAX_PRINTED_UNDECIDED]:
            lines.append(f"  {trial.model} {trial.test}: {trial.reason}")
        if len(undecided) > MAX_PRINTED_UNDECIDED:
            lines.append(f"  and {len(undecided) - MAX_PRINTED_UNDECIDED:,} more")
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in diagnostics.warnings)])


def _format_trial(trial: ScoredTrial) -> str:
    line = f"  {trial.score:>9.4g}  {trial.model} {trial.test}"
    if trial.model_seconds is None or trial.test_seconds is None:
        return line
    return f"{line}  ({trial.model_seconds:.1f} s, {trial.test_seconds:.1f} s)"
