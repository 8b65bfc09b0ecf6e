"""`adapt` on inputs that it was not tuned to, on one core."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import kaldiplug as kp
from benchmarks.timing import KALDIPLUG_COMMAND, measure, prepare, shown

HEADER = ("Input", "Time", "Against plain", "Peak MB")
SHUFFLE = "shuf --random-source=final.mdl"


@dataclass(frozen=True)
class Case:
    setup_command: str = "true"
    features: str = "ark:feats.ark"
    posteriors: str = "--lattices ark:lat.ark"
    model: str = "final.mdl"
    sides: str = "--spk2utt spk2utt"


CASES = {
    "Plain archives": Case(),
    "One side": Case(
        "head -n 1 spk2utt > one_side",
        "scp:feats.scp",
        "--lattices scp:lat.scp",
        sides="--spk2utt one_side",
    ),
    "Shuffled scp files": Case(
        f"{SHUFFLE} feats.scp > mixed.scp; tac lat.scp > mixed_lat.scp",
        "scp:mixed.scp",
        "--lattices scp:mixed_lat.scp",
    ),
    "A pipe in another order": Case(
        f"copy-feats scp:<({SHUFFLE} feats.scp) ark:mixed.ark", "'ark:cat mixed.ark |'"
    ),
    "Compressed features, gzipped lattices": Case(
        "copy-feats --compress=true ark:feats.ark ark:packed.ark; gzip -kf lat.ark",
        "ark:packed.ark",
        "--lattices ark:lat.ark.gz",
    ),
    "Text archives": Case(
        "copy-feats ark:feats.ark ark,t:feats.txt; lattice-copy ark:lat.ark ark,t:lat.txt",
        "ark:feats.txt",
        "--lattices ark:lat.txt",
    ),
    "Lattices with each arc ten times": Case(
        """lattice-copy ark:lat.ark ark,t:- | awk '{ for (n = NF > 2 ? 10 : 1; n--;) print }' |
        lattice-copy ark:- ark:dense.ark""",
        posteriors="--lattices ark:dense.ark",
    ),
    "All as one utterance": Case("true", "ark:long.ark", "--posteriors ark:long.post", sides=""),
    "Eight times the Gaussians": Case(
        """size=$(gmm-info final.mdl | awk '/gaussians/ { print 8 * $NF }')
        gmm-mixup --mix-up=$size --min-count=0.1 final.mdl final.occs large.mdl""",
        model="large.mdl",
    ),
    "1.5 times the dimensions": Case("true", "ark:wide.ark", model="wide.mdl"),
}


def measure_cases(directory: Path) -> Iterator[list[str]]:
    _write_long_and_wide(directory)
    baseline_seconds = 0.0
    for name, case in CASES.items():
        prepare(case.setup_command, directory)
        args = f"{case.sides} {case.posteriors} {case.model} {case.features} ark:/dev/null"
        cost = measure(f"{KALDIPLUG_COMMAND} adapt --classes 2t --lang lang {args}", 1, directory)
        baseline_seconds = baseline_seconds or cost.seconds
        yield [
            name,
            shown(cost.seconds),
            f"{cost.seconds / baseline_seconds:.1f}×",
            f"{cost.megabytes:,.0f}",
        ]


def _write_long_and_wide(directory: Path) -> None:
    features = dict(kp.read_table(f"ark:{directory / 'feats.ark'}", kp.MATRIX))
    with kp.write_table(f"ark:{directory / 'long.ark'}") as out:
        out.write("all", np.concatenate(list(features.values())))
    prepare(
        """lattice-to-post --acoustic-scale=0.083333 ark:lat.ark ark,t:- |
        (echo -n 'all '; cut -d ' ' -f 2- | tr -d '\\n'; echo) | copy-post ark:- ark:long.post""",
        directory,
    )

    def extend_columns(rows: np.ndarray, step: int) -> np.ndarray:
        return np.hstack([rows, np.roll(rows, step, 0)[:, : rows.shape[1] // 2]])

    with kp.write_table(f"ark:{directory / 'wide.ark'}") as out:
        for key, frames in features.items():
            out.write(key, extend_columns(frames, 5))
    kaldi_model = kp.read_model(directory / "final.mdl")
    model = kaldi_model.gaussians
    arrays = (
        model.offsets,
        model.weights,
        extend_columns(model.means, 99),
        extend_columns(model.variances, 99),
    )
    kp.write_model(directory / "wide.mdl", kp.AcousticModel(*arrays), kaldi_model)
