"""Measure open-set identification on real speech, as the gallery grows.

Each speaker of a random gallery is enrolled on one side. Every side from another session is a test,
weighted so that the share of unenrolled speakers is the stated prior. VECTORS keeps the vectors of
DATA, so a second run takes seconds. Shared audio is not removed.

example:
  python -m benchmarks.open_set exp/calls data/eval build/eval_vectors.npz
"""

import argparse
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import kaldiplug as kp
from benchmarks.timing import print_table
from kaldiplug.arrays import Bools, Floats
from kaldiplug.cli.main import main as run_command
from kaldiplug.inference.parties import Party
from kaldiplug.inference.stored_speakers import StoredRecording, make_operand
from kaldiplug.pipeline.trial_scoring import enroll_operand, score_operands

PRIORS = (0.5, 0.9, 0.99)
FALSE_ACCEPT_RATES = (0.05, 0.01, 0.002)
DRAW_COUNT = 300
SEARCH_TEST_COUNT = 60


def score_all_pairs(trained: kp.TrainedSystem, recordings: Sequence[StoredRecording]) -> Floats:
    """Return the LLRs, shape (model_count, test_count)."""
    operand = enroll_operand(trained, make_operand({str(n): [r] for n, r in enumerate(recordings)}))
    trials = np.indices((len(recordings),) * 2).reshape(2, -1)
    models, tests = (replace(operand, trial_to_key=each) for each in trials)
    return score_operands(trained, models, tests).scores.reshape(len(recordings), -1)


def measure_gallery(llrs: Floats, is_same: Bools, is_valid: Bools, size: int) -> list[list[str]]:
    """Return a row per prior, for random galleries of `size` speakers."""
    rng, speakers, draws = np.random.default_rng(0), np.unique(is_same, axis=0), []
    for _ in range(DRAW_COUNT):
        gallery = [rng.choice(np.flatnonzero(x)) for x in rng.permutation(speakers)[:size]]
        tests = np.flatnonzero((is_valid | ~is_same)[gallery].all(0))
        scores, is_target = llrs[np.ix_(gallery, tests)], is_same[np.ix_(gallery, tests)]
        is_right = is_target[scores.argmax(0), range(len(tests))]
        draws.append((scores.max(0), np.logaddexp.reduce(scores), is_target.any(0), is_right))
    best, total, is_enrolled, is_right = map(np.concatenate, zip(*draws, strict=True))
    rows = []
    for prior in PRIORS:
        none_score = np.log(prior / (1 - prior) * size)
        is_named, posteriors = best > none_score, np.exp(best - np.logaddexp(total, none_score))
        weights = np.where(
            is_enrolled, (1 - prior) / is_enrolled.sum(), prior / (~is_enrolled).sum()
        )
        rates = (
            is_named[~is_enrolled].mean(),
            1 - (is_named & is_right)[is_enrolled].mean(),
            np.average(1 - posteriors, weights=weights * is_named),
            np.average(~is_right, weights=weights * is_named),
        )
        rows.append([str(size), str(prior), *(f"{100 * rate:.2f}" for rate in rates)])
    return rows


def measure_rates(
    trained: kp.TrainedSystem, targets: Floats, nontargets: Floats
) -> list[list[str]]:
    """Return a row per false accept rate that the system supports."""
    rows = []
    for rate in FALSE_ACCEPT_RATES:
        if (points := trained.operating_points) and rate >= points.points[0, 1]:
            threshold, _, miss_rate = points.find_point(rate)
            rates = rate, (nontargets >= threshold).mean(), miss_rate, (targets < threshold).mean()
            rows.append([f"{100 * each:.2f}" for each in rates])
    return rows


def compare_search(
    trained: kp.TrainedSystem, recordings: Sequence[StoredRecording], llrs: Floats, is_same: Bools
) -> None:
    """Print how a database's search differs from exact scoring. Each side is its own speaker."""
    speaker_index = np.unique(is_same, axis=0, return_inverse=True)[1]
    is_unenrolled = speaker_index % 4 == 0
    tests = np.flatnonzero(is_unenrolled)[: SEARCH_TEST_COUNT // 2]
    tests = np.append(tests, np.flatnonzero(~is_unenrolled)[::5][: SEARCH_TEST_COUNT // 2])
    gallery = np.setdiff1d(np.flatnonzero(~is_unenrolled), tests)
    errors, equal_count = [], 0
    with tempfile.TemporaryDirectory() as directory:
        database = kp.SpeakerDatabase(Path(directory, "speakers.db"), trained)
        with database.file.open_transaction(writes=True) as connection:
            for row in gallery:
                database.write_speaker(connection, str(row), [recordings[row]])
        for test in tests:
            result = database.identify_parties(
                [Party(make_operand({"": [recordings[test]]}))], top=5
            )
            exact = llrs[gallery, test]
            best = np.sort(exact)[::-1][:5]
            equal_count += np.allclose(list(result.scores.values()), best, atol=1e-3)
            posterior = len(gallery) / (len(gallery) + np.exp(exact).sum())
            errors.append(abs(result.unenrolled_probability - posterior))
    print(
        f"Among {len(gallery)} entries, {equal_count} of {len(tests)} searches gave the exact 5 "
        f"best; the posterior of an unenrolled speaker was off by at most {max(errors):.1e}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("trained", "data", "vectors"):
        parser.add_argument(name, metavar=name.upper())
    args = parser.parse_args()
    if not Path(args.vectors).exists():
        run_command(["extract", args.trained, args.data, args.vectors])
    trained, vectors = kp.TrainedSystem.load(args.trained), kp.read_speaker_vectors(args.vectors)
    sides = list(map(kp.DataDir.read(args.data).sides.__getitem__, vectors))
    recordings = [vector.to_recording() for vector in vectors.values()]
    llrs = score_all_pairs(trained, recordings)
    speakers, sessions = np.array([(side.speaker, side.session) for side in sides]).T
    is_same, is_valid = speakers[:, None] == speakers, sessions[:, None] != sessions
    speaker_count = len(set(speakers))
    print(f"{speaker_count} speakers, {len(sides)} sides")
    sizes = sorted({size for size in (1, 4, 16, 64, 256) if size < speaker_count * 3 // 4})
    print_table(
        "Identification",
        ["Speakers", "p_none", "False alarms %", "Misses %", "Wrong names: stated %", "Actual %"],
        [
            row
            for size in (*sizes, speaker_count * 3 // 4)
            for row in measure_gallery(llrs, is_same, is_valid, size)
        ],
    )
    print_table(
        "Verification at a false accept rate",
        ["False accepts: asked %", "Actual %", "Misses: expected %", "Actual %"],
        measure_rates(trained, llrs[is_same & is_valid], llrs[~is_same & is_valid]),
    )
    compare_search(trained, recordings, llrs, is_same)


if __name__ == "__main__":
    main()
