"""Time and memory of the back end at NIST SRE scale and above, and of `adapt` on large input."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks import vectors
from benchmarks.timing import KALDIPLUG_COMMAND, measure, prepare, shown

HEADER = ("Command", "Time", "Peak MB")
IMPOSTOR_COUNT, TARGET_COUNT, TEST_COUNT, TRIAL_COUNT = 7097, 800, 3700, 54_000

SETS = ("impostors", "targets", "tests")
SVM_OPTIONS = "--impostors ark:impostors_ready.ark" + "".join(
    f" --genders {s}.genders" for s in SETS
)
COMMANDS = (
    "train-backend --side2spk impostors.speakers ark:impostors.ark backend.npz",
    *(f"apply-backend backend.npz ark:{name}.ark ark:{name}_ready.ark" for name in SETS),
    f"enroll {SVM_OPTIONS} ark:targets_ready.ark models.npz",
    f"score --fb {SVM_OPTIONS} models.npz ark:tests_ready.ark trials scores",
    "evaluate --report report.html trials scores",
)


def measure_backend(directory: Path, scale: int) -> Iterator[list[str]]:
    """Yield table rows for `scale` times the sides and `scale`² times the trials, on two cores."""
    directory.mkdir(parents=True, exist_ok=True)
    vectors.write_sides(directory / "impostors.ark", "impostor", IMPOSTOR_COUNT * scale, 10**6)
    models = vectors.write_sides(directory / "targets.ark", "target", TARGET_COUNT * scale)
    tests = vectors.write_sides(directory / "tests.ark", "test", TEST_COUNT * scale)
    vectors.write_trials(directory / "trials", models, tests, TRIAL_COUNT * scale**2)
    costs: dict[str, list[float]] = {}
    for command in COMMANDS:
        cost = measure(f"{KALDIPLUG_COMMAND} {command}", 2, directory, runs=1)
        seconds, peak = costs.get(name := command.split()[0], (0, 0))
        costs[name] = [seconds + cost.seconds, max(peak, cost.megabytes)]
    durations, peaks = zip(*costs.values(), strict=True)
    for name, (seconds, peak) in (costs | {"": [sum(durations), max(peaks)]}).items():
        yield [f"`{name}`" if name else "All", shown(seconds), f"{peak:,.0f}"]
    shutil.rmtree(directory)


def measure_streaming(speech: Path) -> Iterator[list[str]]:
    """Yield table rows for `adapt` on `speech`, and on ten copies, which amortize start-up."""
    for copies, cores in ((1, 1), (10, 1), (10, 2)):
        prepare(
            f"""many() {{ for n in $(seq {copies}); do sed -E "s/$1/\\1$n-/g" $2; done > many_$2; }}
            many '(^)' feats.scp; many '(^)' lat.scp; many '(^| )' spk2utt
            sed -i 's/ [0-9]*-$//' many_spk2utt""",
            speech,
        )
        cost = measure(
            f"{KALDIPLUG_COMMAND} adapt --jobs {cores} --classes 2t --lang lang "
            "--spk2utt many_spk2utt "
            "--lattices scp:many_lat.scp final.mdl scp:many_feats.scp ark:/dev/null",
            cores,
            speech,
        )
        name = f"`adapt --jobs {cores}`, the speech × {copies}"
        yield [name, shown(cost.seconds), f"{cost.megabytes:,.0f}"]
