"""DET, constellation and waterfall plots, histograms and spectra, as Matplotlib figures."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import NormalDist

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kaldiplug.arrays import Bools, Floats, subsample
from kaldiplug.errors import InputError
from kaldiplug.io.output import PathLike, atomic_output
from kaldiplug.scoring.measures import SRE06, Costs, Measures, compute_error_rates, sort_by_class

FORMATS = ("svg", "png", "pdf")
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
LINES = ("-", "--", ":", "-.")
MARKERS = "osD^vP"
DET_TICKS = np.array([0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 40, 60, 80, 95])  # percent
DET_POINTS = 600
LEGEND_ROWS = 24
MAX_SPECTRA = 150  # per name


def plot_det(
    systems: Mapping[str, tuple[Floats, Bools | None]], costs: Costs = SRE06, title: str = ""
) -> Figure:
    """Plot one DET curve per system, with a marker at its minimum DCF under `costs`.

    `systems` maps each legend name to its scores and labels, both of shape (trial_count,).
    """
    figure, axes = _create_axes(title, "False alarms (%)", "Misses (%)")
    curves: list[Artist] = []
    lowest, highest = 0.1, 40.0
    for index, (scores, labels) in enumerate(systems.values()):
        miss, false_alarm = _compute_det_corners(*sort_by_class(scores, labels))
        best = np.argmin(costs.weights[0] * miss + costs.weights[1] * false_alarm)
        visible = _subsample_corners(miss, false_alarm)
        cycle, colour = divmod(index, len(COLOURS))
        curves += axes.plot(
            _compute_probit(false_alarm[visible]),
            _compute_probit(miss[visible]),
            color=COLOURS[colour],
            linestyle=LINES[cycle % len(LINES)],
        )
        dot = _compute_probit(false_alarm[[best]]), _compute_probit(miss[[best]])
        axes.plot(*dot, "o", color=COLOURS[colour], markeredgecolor="white", zorder=3)
        lowest = min(lowest, 50 * false_alarm[best] or lowest)
        highest = max(highest, 110 * miss[best], 150 * np.maximum(miss, false_alarm).min())
    first = max(int(np.searchsorted(DET_TICKS, lowest, "right")) - 1, 0)
    ticks = DET_TICKS[first : np.searchsorted(DET_TICKS, highest) + 1]
    positions, names = _compute_probit(ticks / 100), [f"{tick:g}" for tick in ticks]
    axes.set_xticks(positions, names)
    axes.set_yticks(positions, names)
    limits = positions[0], positions[-1]
    axes.plot(limits, limits, color="#bbbbbb", linewidth=0.8, zorder=1)
    axes.set(xlim=limits, ylim=limits, aspect="equal")
    _add_legend(axes, curves, list(systems), outside=len(systems) > 5)
    return figure


def plot_constellation(systems: Mapping[str, Measures], title: str = "") -> Figure:
    """Plot minimum DCF against EER; `systems` maps each legend name to its measures."""
    figure, axes = _create_axes(title, "EER (%)", "Minimum DCF")
    markers: list[Artist] = []
    for index, measures in enumerate(systems.values()):
        marker, colour = MARKERS[index % len(MARKERS)], COLOURS[index % len(COLOURS)]
        markers += axes.plot(measures.eer, measures.min_dcf, marker, color=colour, markersize=8)
    axes.margins(0.12)
    _add_legend(axes, markers, list(systems), outside=True)
    return figure


def plot_spectrum(spectra: Mapping[str, Floats]) -> Figure:
    """Plot a subsample of each name's singular value spectra, and their mean.

    `spectra` maps each legend name to an array of shape (side_count, rank).
    """
    figure, axes = _create_axes("", "Rank", "Singular value")
    means: list[Artist] = []
    for colour, values in zip(COLOURS, spectra.values(), strict=False):
        ranks, visible = (
            np.arange(1, values.shape[1] + 1),
            values[subsample(len(values), MAX_SPECTRA)],
        )
        axes.plot(ranks, visible.T, color=colour, alpha=0.08, linewidth=0.6)
        means += axes.plot(ranks, values.mean(0), color=colour, linewidth=2, zorder=3)
    _add_legend(axes, means, list(spectra), outside=False)
    return figure


def plot_histogram(
    scores: Floats, labels: Bools | None, threshold: float | None = None, title: str = ""
) -> Figure:
    """Plot the density of `scores` (trial_count,) per class of `labels`, and mark `threshold`."""
    figure, axes = _create_axes(title, "Score", "Density")
    groups = {"All trials": scores}
    if labels is not None:
        groups = {"Non-targets": scores[~labels], "Targets": scores[labels]}
    groups = {name: values for name, values in groups.items() if len(values)}
    edges = np.histogram_bin_edges(scores, int(np.clip(np.sqrt(len(scores)), 10, 70)))
    shapes: list[Artist] = []
    for values, colour in zip(groups.values(), COLOURS, strict=False):
        density = np.histogram(values, edges, density=True)[0]
        shapes.append(axes.stairs(density, edges, fill=True, alpha=0.6, color=colour))
    names = [f"{name} ({len(values):,})" for name, values in groups.items()]
    if threshold is not None:
        shapes.append(axes.axvline(threshold, color="#333333", linestyle="--", linewidth=1))
        names.append("Threshold")
    axes.margins(y=0.25)  # space for the legend
    _add_legend(axes, shapes, names, outside=False)
    return figure


def plot_waterfall(baseline: float, parts: Mapping[str, float], label: str) -> Figure:
    """Plot a score as `baseline` plus the named additive `parts`; `label` names the score axis."""
    figure, axes = _create_axes("", label, "")
    figure.set_figheight(1 + 0.45 * (len(parts) + 2))
    steps = np.array([baseline, *parts.values()])
    starts, lengths = np.r_[0, steps.cumsum()[:-1], 0], np.r_[steps, steps.sum()]
    colours = ["#999999", *(COLOURS[int(step < 0)] for step in steps[1:]), COLOURS[-1]]
    bars = axes.barh(range(len(lengths)), lengths, left=starts, color=colours)
    axes.bar_label(bars, [f"{length:+.2f}" for length in lengths], padding=3, fontsize=9)
    axes.set_yticks(range(len(lengths)), ["baseline", *parts, "score"], parse_math=False)
    axes.axvline(0, color="#333333", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(x=0.18)
    axes.invert_yaxis()
    return figure


def render(figure: Figure, kind: str) -> bytes:
    """Encode `figure` reproducibly in the format `kind`, which is one of `FORMATS`."""
    image = io.BytesIO()
    metadata = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    with mpl.rc_context({"svg.hashsalt": "kaldiplug"}):
        figure.savefig(image, format=kind, dpi=150, bbox_inches="tight", metadata=metadata)
    return image.getvalue()


def save_plot(path: PathLike, figure: Figure) -> None:
    """Write `figure` to `path`, in the format that the suffix names."""
    kind = Path(path).suffix[1:].lower()
    if kind not in FORMATS:
        raise InputError(f"{path}: the name of a plot must end in .svg, .png or .pdf")
    with atomic_output(path) as file:
        file.write(render(figure, kind))


def _create_axes(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5, 5))
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.set_title(title, parse_math=False)
    axes.grid(color="#e8e8e8")
    axes.spines[:].set_color("#999999")
    axes.tick_params(length=0, labelsize=9)
    return figure, axes


def _add_legend(axes: Axes, artists: Sequence[Artist], names: Sequence[str], outside: bool) -> None:
    legend = axes.legend(
        artists,
        [" "] * len(names),
        loc="upper left" if outside else "upper right",
        bbox_to_anchor=(1, 1),
        ncols=len(names) // LEGEND_ROWS + 1,
        fontsize=9,
        edgecolor="none",
    )
    # legend() omits a name with a leading underscore, and parses one with $ as mathtext.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def _compute_det_corners(targets: Floats, nontargets: Floats) -> tuple[Floats, Floats]:
    """Return the error rates at thresholds equal to and just above each target score."""
    steps = np.unique(targets)
    thresholds = np.column_stack([steps, np.nextafter(steps, np.inf)]).ravel()
    return compute_error_rates(targets, nontargets, np.r_[-np.inf, thresholds, np.inf])


def _subsample_corners(miss: Floats, false_alarm: Floats) -> Bools:
    """Return a mask of the corners to draw, which bounds the file size for millions of trials."""
    rates = np.clip([miss, 1 - false_alarm], 1e-7, 1 - 1e-7)
    path_length = np.log(rates / (1 - rates)).sum(axis=0)
    is_new_bin = np.diff(np.floor(path_length * DET_POINTS / 20)) > 0
    return np.r_[True, is_new_bin] | np.r_[is_new_bin, True]


def _compute_probit(rates: Floats) -> Floats:
    return np.array([NormalDist().inv_cdf(rate) for rate in np.clip(rates, 1e-9, 1 - 1e-9)])
