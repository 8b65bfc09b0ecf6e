"""The Markdown tables and the plots, from the scores of the rows that have been run."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from measure import TRIALS, get_result_path, parse_system
from plan import FINDINGS, PLOTTED, SPECTRA, TABLES, Finding, ThesisMeasures

from kaldiplug.arrays import Floats
from kaldiplug.io import store
from kaldiplug.io.output import atomic_output
from kaldiplug.scoring.bootstrap import MEASURES, ROUNDS, resample
from kaldiplug.scoring.fusion import cross_validate
from kaldiplug.scoring.measures import SRE06, evaluate
from kaldiplug.scoring.plots import plot_constellation, plot_det, plot_spectrum, save_plot
from kaldiplug.scoring.speakers import read_speakers, trial_speakers
from kaldiplug.scoring.trials import read_trials
from kaldiplug.supervector.singular_values import describe_spectra

SCORINGS = ("F", "FB")
COLUMNS = ("EER % F / FB", "minDCF F / FB", "Thesis EER", "Thesis minDCF", "CPU s", "Peak GB")
STATISTICS = ("Largest", "Smallest", "Above 1", "Condition", "Non-orthogonality")
COMPARED_COLUMNS = [MEASURES.index("eer"), MEASURES.index("min_dcf")]


class Results:
    def __init__(self, out: Path) -> None:
        self.out, trials = out, read_trials(TRIALS)
        self.labels = trials.labels
        self.speakers = trial_speakers(trials, read_speakers("data/dev/side2spk", trials))
        self.scores, self.bootstrap = cache(self._compute_scores), cache(self._compute_bootstrap)

    def has_row(self, row: str) -> bool:
        return all(self._get_path(part).exists() for part in row.split(" + "))

    def load_run(self, row: str) -> Any:
        return store.load(self._get_path(row), object)

    def compute_measures(self, row: str, scoring: str = "FB") -> Floats:
        measured = evaluate(self.scores(row, scoring), self.labels)
        return np.array([measured.eer, measured.min_dcf])

    def _get_path(self, row: str) -> Path:
        return get_result_path(parse_system(row), self.out)

    def _compute_scores(self, row: str, scoring: str) -> Floats:
        if " + " not in row:
            return self.load_run(row)[scoring]
        columns = np.column_stack([self.scores(part, scoring) for part in row.split(" + ")])
        return cross_validate(columns, self.labels, self.speakers)

    def _compute_bootstrap(self, row: str) -> Floats:
        """Resample speakers with a fixed seed, so that the samples of all rows are paired."""
        samples = resample(
            self.scores(row, "FB"), self.labels, self.speakers, SRE06, ROUNDS, seed=0
        )
        return samples[:, COMPARED_COLUMNS]

    def collect_spectra(self) -> dict[str, Floats]:
        return {row: self.load_run(row)["spectra"] for row in SPECTRA if self.has_row(row)}


def write_plots(results: Results) -> None:
    out, labels = results.out, results.labels
    if scores := {
        row: (results.scores(row, "FB"), labels) for row in PLOTTED if results.has_row(row)
    }:
        save_plot(out / "det.svg", plot_det(scores))
        measures = {row: evaluate(*trials) for row, trials in scores.items()}
        save_plot(out / "constellation.svg", plot_constellation(measures))
    if spectra := results.collect_spectra():
        save_plot(out / "singular-values.svg", plot_spectrum(spectra))


def write_tables(results: Results, extra_rows: Sequence[str] = ()) -> None:
    out = results.out
    planned = {row for table in TABLES.values() for row in table}
    tables = TABLES | {"Other rows": dict.fromkeys(r for r in extra_rows if r not in planned)}
    findings = [
        f for f in FINDINGS if all(results.has_row(row) for pair in f.pairs for row in pair)
    ]
    lines = list(
        _format_table(
            "Findings",
            ("Finding", "Pairs", "EER ratio", "minDCF ratio", "Here"),
            [_evaluate_finding(finding, results) for finding in findings],
        )
    )
    for title, rows in tables.items():
        cells = [
            _format_row(row, figures, results)
            for row, figures in rows.items()
            if results.has_row(row)
        ]
        lines += _format_table(title, ("System", *COLUMNS), cells)
    lines += _format_table(
        "Singular values (sections 5.6 and 6.3)",
        ("System", *STATISTICS, "Thesis condition", "Thesis non-orthogonality"),
        [_format_spectrum_row(row, values) for row, values in results.collect_spectra().items()],
    )
    runs = [store.load(file, object) for file in (out / "scores").glob("*.npz")]
    minutes = sum(run["seconds"] for run in runs) / 60
    lines.append(f"The {len(runs)} runs took {minutes:.1f} CPU minutes, without the alignment.")
    if missing := [row for row in planned if not results.has_row(row)]:
        lines.append(f"{len(missing)} of the {len(planned)} rows have not been run.")
    with atomic_output(out / "tables.md") as file:
        file.write("".join(f"{line}\n" for line in lines).encode())


def _format_table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[str]]
) -> Iterator[str]:
    if rows:
        yield f"### {title}\n"
        yield from (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
        yield ""


def _format_row(row: str, thesis: ThesisMeasures, results: Results) -> list[str]:
    def format_pairs(eers: Sequence[float], costs: Sequence[float]) -> list[str]:
        return [" / ".join(f"{x:.2f}" for x in eers), " / ".join(f"{x:.4f}" for x in costs)]

    measured = zip(*(results.compute_measures(row, scoring) for scoring in SCORINGS), strict=True)
    cells = [
        f"`{row}`",
        *format_pairs(*measured),
        *(format_pairs(thesis[2:], thesis[:2]) if thesis else ["", ""]),
    ]
    if " + " in row:
        return [*cells, "", ""]
    run = results.load_run(row)
    return [*cells, f"{run['seconds']:.0f}", f"{run['bytes'] / 1e9:.2f}"]


def _format_spectrum_row(row: str, values: Floats) -> list[str]:
    described = describe_spectra(values)
    figures = [*(described[name.lower()] for name in STATISTICS), *SPECTRA[row]]
    return [f"`{row}`", *(f"{figure:.3g}" for figure in figures)]


def _evaluate_finding(finding: Finding, results: Results) -> list[str]:
    """The geometric mean over the pairs of the first's FB error over the second's."""

    def compute_ratio(get_errors: Any) -> Floats:
        logs = [np.log((get_errors(a) + 1e-9) / (get_errors(b) + 1e-9)) for a, b in finding.pairs]
        return np.exp(np.mean(logs, 0))

    estimate, (low, high) = (
        compute_ratio(results.compute_measures),
        np.quantile(compute_ratio(results.bootstrap), [0.025, 0.975], 0),
    )
    cells = [f"{m:.2f} ({a:.2f}–{b:.2f})" for m, a, b in zip(estimate, low, high, strict=True)]
    better, worse = (high < 1).any(), (low > 1).any()
    verdict = "undecided" if better == worse else "**holds**" if better else "**reversed**"
    return [finding.claim, str(len(finding.pairs)), *cells, verdict]
