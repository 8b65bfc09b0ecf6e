"""The default system on a prepared corpus: its error rates with intervals, and ablations.

A rerun resumes. Rows share their stages in OUT/cache.

examples:
  python -m benchmarks.accuracy ~/telspeech exp/accuracy
  python -m benchmarks.accuracy ~/telspeech exp/calls --sets calls_background calls_dev
  python -m benchmarks.accuracy ~/telspeech exp/accuracy --rows default audio
"""

import argparse
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import kaldiplug as kp
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.execution.cache import Cache
from kaldiplug.inference.audit import find_label_errors, score_all_pairs
from kaldiplug.pipeline.trial_scoring import prepare_operands

TRIAL_LISTS = ("trials", "trials_short")
TRAIN = "--background data/{background}"
TRAIN_WITH_LATTICES = f"{TRAIN} --asr exp/tri3b --lang data/lang"

# Each row's description and options, by its name.
ROWS = {
    "default": ("The default, with lattices", TRAIN_WITH_LATTICES),
    "alone": ("The same system, scoring audio alone", "--trained {out}/standalone.npz"),
    "audio": ("The default, trained on audio alone", TRAIN),
    "means": ("`stream-means` alone", f"{TRAIN} --set streams=stream-means"),
    "covariances": ("`stream-covariances` alone", f"{TRAIN} --set streams=stream-covariances"),
    "augmented": ("With augmentation forced", f"{TRAIN} --set augment=1"),
    "unaugmented": ("Without augmentation", f"{TRAIN} --set augment=0"),
    "cosine": ("Without the SVM", f"{TRAIN} --set svm_weight=0"),
    **{
        name: (f"`{name}`", f"{TRAIN_WITH_LATTICES} --system {name}")
        for name in ("joined-hmm", "joined-features", "joined-ubm", "mllr-2t-kl", "mllr-2t")
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("corpus", type=Path)
    add("out", type=Path)
    add("--sets", nargs=2, default=["background", "dev"], metavar=("BACKGROUND", "EVAL"))
    add("--rows", nargs="+", default=list(ROWS), choices=list(ROWS), metavar="ROW")
    add("--audit", action="store_true", help="also measure `audit` and gender detection")
    args = parser.parse_args()
    out = args.out.absolute()
    out.mkdir(parents=True, exist_ok=True)
    os.chdir(args.corpus)  # its scp files hold relative paths

    data = kp.DataDir.read(Path("data", args.sets[1]))
    lists = [path for name in TRIAL_LISTS if (path := data.path / name).exists()]
    (out / "trials").write_text("".join(path.read_text() for path in lists))
    print("| System | EER % | minDCF | Cllr / minimum | Short EER % | Background EER % / minDCF |")
    print("|---" * 6 + "|")
    for name in args.rows:
        description, options = ROWS[name]
        if not (out / name / "scores").exists():
            if name == "alone":  # without its directory, the recogniser has no lattices to find
                trained = kp.TrainedSystem.load(out / "default")
                recogniser = replace(trained.recogniser, directory=str(out / "absent"))
                kp.save(out / "standalone.npz", replace(trained, recogniser=recogniser))
            options = f"--eval {data.path} {options}".format(out=out, background=args.sets[0])
            run_system(out / name, options.split())
        print("|", " | ".join([description, *format_cells(out / name, data)]), "|", flush=True)
    if args.audit:
        print_audit(out, data)


def print_audit(out: Path, data: kp.DataDir, draw_count: int = 20) -> None:
    """Print the gender detection accuracy, and the audit's recall with 5 % of labels corrupted."""
    trained = kp.TrainedSystem.load(out / "default")
    sides, rng = list(data.sides.values()), np.random.default_rng(0)
    with CachedDataset(data, "eval", trained.recogniser, None, Cache(out / "cache")) as dataset:
        unlabelled = [[replace(side, gender="")] for side in sides]
        (operand,) = prepare_operands(
            trained, dataset, (list(data.sides), unlabelled, np.arange(len(sides)))
        )
    is_correct = [
        a.gender == b.gender for a, b in zip(sides, operand.representations.sides, strict=True)
    ]
    print(f"\nGenders: {np.mean(is_correct):.1%} right")
    llrs = score_all_pairs(trained, operand, 1)
    corrupted_count, detected_count, flagged_count = round(len(sides) / 20), 0, 0
    for _ in range(draw_count):
        wrong_labels = {
            sides[row].key: rng.choice(
                [name for name in data.speakers if name != sides[row].speaker]
            )
            for row in rng.choice(len(sides), corrupted_count, replace=False)
        }
        labelled = [
            replace(side, speaker=wrong_labels.get(side.key, side.speaker)) for side in sides
        ]
        mislabelled = find_label_errors(llrs, labelled).strays
        detected_count += sum(error.side in wrong_labels for error in mislabelled)
        flagged_count += len(mislabelled)
    total_count, false_count = draw_count * corrupted_count, flagged_count - detected_count
    print(f"Audit: {detected_count} of {total_count} changed labels found, {false_count} others")
    print(f"Audit of the true labels: {find_label_errors(llrs, sides)}")


def run_system(directory: Path, options: list[str]) -> None:
    shared = ("--trials", directory.parent / "trials", "--cache", directory.parent / "cache")
    directory.mkdir(exist_ok=True)
    with (directory / "log").open("w") as log:
        command = [sys.executable, "-m", "kaldiplug", "run", *shared, *options]
        if subprocess.call([*command, directory], stdout=log, stderr=log):
            sys.exit(f"A run failed; see {log.name}")


def format_cells(directory: Path, data: kp.DataDir) -> list[str]:
    """Return the table cells of the run in `directory`, with 95 % intervals over speakers."""
    all_trials = kp.read_trials(directory.parent / "trials")
    key_to_speaker = {
        key: side.speaker for key, side in {**data.utterance_to_side, **data.sides}.items()
    }
    scores = kp.read_scores(directory / "scores", all_trials)
    is_short = np.array([key not in data.sides for key in all_trials.test_keys])[all_trials.test]
    cells, measured = [], []
    for mask in filter(np.any, (~is_short, is_short)):
        trials = all_trials.select(mask)
        measured.append(measures := kp.evaluate(scores[mask], trials.labels))
        intervals = kp.intervals(
            scores[mask], trials.labels, kp.trial_speakers(trials, key_to_speaker)
        )
        cells.append("{:.2f} ({:.1f}–{:.1f})".format(measures.eer, *intervals["eer"]))
        cells.append("{:.4f} ({:.3f}–{:.3f})".format(measures.min_dcf, *intervals["min_dcf"]))
    cross_validation = re.search(
        r"Cross-validated .* EER (\S+) %, minDCF (\S+)", (directory / "log").read_text()
    )
    is_calibrated = cross_validation or not (directory / "system.npz").exists()
    cllr = f"{measured[0].cllr:.3f} / {measured[0].min_cllr:.3f}" if is_calibrated else ""
    return [
        *cells[:2],
        cllr,
        "".join(cells[2:3]),
        " / ".join(cross_validation.groups()) if cross_validation else "",
    ]


if __name__ == "__main__":
    main()
