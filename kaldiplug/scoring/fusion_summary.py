"""The measures of fused scores beside those of each input, as text."""

from collections.abc import Sequence

from kaldiplug.arrays import Bools, Floats
from kaldiplug.scoring.measures import Costs, evaluate
from kaldiplug.scoring.summary import TITLES_AND_DECIMALS, format_summary

# These do not depend on calibration, which the inputs may lack.
COMPARED_MEASURES = ("eer", "min_dcf", "min_cllr")
COLUMN_WIDTH = 9


def format_fusion_summary(
    names: Sequence[str], scores: Floats, fused: Floats, labels: Bools | None, costs: Costs
) -> str:
    """Return the summary of the `fused` scores, then a table that compares them with each input.

    Args:
        names: The name of each input.
        scores: The inputs, shape (trial_count, system_count).
        fused: The fused log-likelihood ratios, shape (trial_count,).
        labels: Shape (trial_count,). True for target trials.
        costs: The operating point.
    """
    fused_measures = evaluate(fused, labels, costs, calibrated=True)
    all_measures = [*(evaluate(column, labels, costs) for column in scores.T), fused_measures]
    titles, decimals = zip(*map(TITLES_AND_DECIMALS.__getitem__, COMPARED_MEASURES), strict=True)
    lines = ["".join(title.rjust(COLUMN_WIDTH) for title in titles) + "  Scores"]
    for name, measures in zip([*names, "(fused)"], all_measures, strict=True):
        cells = (
            f"{getattr(measures, field):{COLUMN_WIDTH}.{precision}f}"
            for field, precision in zip(COMPARED_MEASURES, decimals, strict=True)
        )
        lines.append(f"{''.join(cells)}  {name}")
    return "\n".join([format_summary(fused_measures, calibrated=True), "", *lines])
