"""A bar chart of the speedup in each comparison."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.peers import Comparison


def plot_speedups(path: Path, comparisons: Sequence[Comparison]) -> None:
    ratios = {
        comparison.job: min(comparison.peers.values()) / comparison.kaldiplug_seconds
        for comparison in comparisons
    }
    jobs = sorted(ratios, key=ratios.__getitem__)
    figure = Figure((7.5, 1 + 0.32 * len(jobs)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(jobs, [ratios[job] - 1 for job in jobs], 0.6, left=1, color="#3b6ea5")
    axes.bar_label(bars, [f"{ratios[job]:.1f}×" for job in jobs], padding=3)
    axes.set(xscale="log", xlim=(1, 200), xlabel="Times as fast as the fastest peer, on one core")
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100], map(str, ticks))
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
