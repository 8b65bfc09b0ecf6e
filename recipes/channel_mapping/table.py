#!/usr/bin/env python3
"""Compare methods of handset compensation, on a prepared telspeech directory.

Prints Markdown tables and writes OUT/table.md and OUT/det.svg. Scores are kept in OUT, so a rerun
does only what is missing.

example:
  recipes/channel_mapping/table.py telspeech exp/channel_mapping
"""

import argparse
import logging
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

import kaldiplug as kp
from kaldiplug.arrays import Bools, Floats
from kaldiplug.config.presets import DEFAULT
from kaldiplug.execution.cache import Cache
from kaldiplug.execution.executor import Executor
from kaldiplug.scoring.plots import plot_det, save_plot

PAPER_SYSTEM = "mfcc-gmm"
MISMATCHED = "Electret against carbon"
LATTICE_STREAMS = {"streams": kp.find_system(DEFAULT).streams.removesuffix(",stream-ubm")}


class Row(NamedTuple):
    system: str
    changes: Mapping[str, object] = {}
    detected: bool = False  # dev's handsets are not given


TABLES = {
    PAPER_SYSTEM: {
        "no map": Row(PAPER_SYSTEM),
        "objective B": Row("mfcc-gmm-qb"),
        "objective A": Row("mfcc-gmm-qa"),
        "B, detected handsets": Row("mfcc-gmm-qb", detected=True),
        "A, detected handsets": Row("mfcc-gmm-qa", detected=True),
        "B, full": Row("mfcc-gmm-qb", {"channel_map_form": "full"}),
        "B, diagonal": Row("mfcc-gmm-qb", {"channel_map_form": "diagonal"}),
        "A, diagonal": Row("mfcc-gmm-qa", {"channel_map_form": "diagonal"}),
        "feature mapping": Row(PAPER_SYSTEM, {"feature_mapping": True}),
        "one CMLLR": Row(PAPER_SYSTEM, {"channel_map": "cmllr"}),
    },
    "gsv-svm": {
        "neither": Row("gsv-svm", {"feature_mapping": False}),
        "objective B": Row("gsv-svm", {"feature_mapping": False, "channel_map": "b"}),
        "feature mapping": Row("gsv-svm"),
        "both": Row("gsv-svm", {"channel_map": "b"}),
    },
    DEFAULT: {
        "no map": Row(DEFAULT, LATTICE_STREAMS),
        "objective B": Row(DEFAULT, LATTICE_STREAMS | {"channel_map": "b"}),
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--asr", default="exp/tri3b", help="inside the corpus (%(default)s)")
    parser.add_argument("--systems", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    out = args.out.absolute()
    os.chdir(args.corpus)  # its scp files hold relative paths

    experiment = Experiment(out, args.asr, args.jobs)
    tables = []
    for system in args.systems:
        scores = {name: experiment.compute_scores(*row) for name, row in TABLES[system].items()}
        tables.append(experiment.format_table(system, scores))
        print(tables[-1], flush=True)
        if system == PAPER_SYSTEM:
            experiment.write_det_plot(
                {name: scores[name] for name in ("no map", "objective A", "objective B")}
            )
    (out / "table.md").write_text("\n".join(tables), "utf-8")
    experiment.cache.drop_frames()


class Experiment:
    def __init__(self, out: Path, asr: str, jobs: int) -> None:
        self.out, self.asr, self.cache = out, asr, Cache(out / "cache", Executor(jobs))
        self.trials = trials = kp.read_trials("data/dev/trials")
        sides = kp.DataDir.read("data/dev").sides
        self.labels = np.asarray(trials.labels)
        self.speakers = kp.trial_speakers(trials, {key: s.speaker for key, s in sides.items()})
        model = np.array([sides[key].handset for key in trials.model_keys])[trials.model]
        test = np.array([sides[key].handset for key in trials.test_keys])[trials.test]
        self.subsets = {
            MISMATCHED: (model == "electret") & (test == "carbon"),
            "Carbon against electret": (model == "carbon") & (test == "electret"),
            "Matched": model == test,
            "All trials": np.ones(len(trials), bool),
        }
        ignored = shutil.ignore_patterns("side2handset")
        shutil.copytree("data/dev", out / "unlabelled", ignore=ignored, dirs_exist_ok=True)

    def compute_scores(self, system: str, changes: Mapping[str, object], detected: bool) -> Floats:
        name_parts = [system, *(f"{name}={value}" for name, value in changes.items())]
        directory = self.out / "_".join(name_parts + ["detected"] * detected)
        if not (directory / "scores").exists():
            kp.run(
                directory,
                system=kp.find_system(system).with_settings(changes),
                trials="data/dev/trials",
                enroll=self.out / "unlabelled" if detected else "data/dev",
                background="data/background",
                asr=self.asr,
                lang="data/lang",
                cache=self.cache,
            )
        return kp.read_scores(directory / "scores", self.trials)

    def format_table(self, system: str, scores: Mapping[str, Floats]) -> str:
        """EERs in percent, and their change from the first row with its paired 95 % interval."""
        baseline = next(iter(scores.values()))
        rows = [[f"`{system}`", *self.subsets, f"minDCF, {MISMATCHED.lower()}"]]
        rows.append(["---"] * len(rows[0]))
        for name, row_scores in scores.items():
            cells = [
                self._format_cell(row_scores, baseline, subset) for subset in self.subsets.values()
            ]
            rows.append(
                [
                    name,
                    *cells,
                    self._format_cell(row_scores, baseline, self.subsets[MISMATCHED], "min_dcf"),
                ]
            )
        return "".join(f"| {' | '.join(row)} |\n" for row in rows)

    def write_det_plot(self, scores: Mapping[str, Floats]) -> None:
        curves = {
            f"{subset}: {name}": (row_scores[mask], self.labels[mask])
            for subset, mask in self.subsets.items()
            if subset in (MISMATCHED, "All trials")
            for name, row_scores in scores.items()
        }
        title = f"{PAPER_SYSTEM}: read speech, simulated channels"
        save_plot(self.out / "det.svg", plot_det(curves, title=title))

    def _format_cell(
        self, scores: Floats, baseline: Floats, subset: Bools, measure: str = "eer"
    ) -> str:
        scores, baseline, labels = scores[subset], baseline[subset], self.labels[subset]
        value, baseline_value = (
            getattr(kp.evaluate(values, labels), measure) for values in (scores, baseline)
        )
        text = f"{value:.2f}" if measure == "eer" else f"{value:.4f}"
        if np.allclose(scores, baseline, rtol=0, atol=1e-5):
            return text
        ratios = kp.paired_intervals(scores, baseline, labels, self.speakers[subset], ratio=True)
        percents = np.round(100 * np.array([value / baseline_value, *ratios[measure]])) - 100
        change, low, high = (f"{percent:+.0f}".replace("-", "−") for percent in percents)
        return f"{text}, {change} % ({low} to {high})"


if __name__ == "__main__":
    main()
