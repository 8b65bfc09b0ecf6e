"""Time `identify` in a large speaker database, after the test's vector is extracted.

TRAINED gives the calibration. Its impostors, the speakers and the tests are random vectors, and
every speaker's model is a scaled copy of its vector. Time and memory do not depend on the values.

example:
  python -m benchmarks.large_gallery exp/calls build/gallery.db --dim 25000
"""

import argparse
import resource
import subprocess
import sys
import time
from dataclasses import replace
from itertools import batched
from pathlib import Path

import numpy as np

import kaldiplug as kp
from kaldiplug.arrays import Floats
from kaldiplug.feat.landmarks import Landmarks
from kaldiplug.inference.database_index import Sketches
from kaldiplug.inference.parties import Party
from kaldiplug.inference.stored_speakers import (
    StoredRecording,
    insert_speaker,
    make_operand,
    read_models,
)
from kaldiplug.pipeline.screened_operand import ScreenedOperand
from kaldiplug.pipeline.trial_scoring import enroll_operand, score_enrolled

FRAME_COUNT, PEAK_COUNT = 1500, 1000  # of a side with 15 s of speech
SESSION_NOISE = 3.0  # times the voice's length, which gives two sides of a speaker a cosine of 0.1
TEST_COUNT = 40


def make_vector(voice: int, session: int, dim: int) -> Floats:
    voice_part, noise = (
        np.random.default_rng([voice, seed]).random(dim, np.float32) - 0.5
        for seed in (0, session + 1)
    )
    vector = voice_part + SESSION_NOISE * noise
    return vector / np.linalg.norm(vector)


def make_recording(
    trained: kp.TrainedSystem, voice: int, session: int, dim: int
) -> StoredRecording:
    rng = np.random.default_rng([voice, session, 1])
    landmarks = Landmarks(
        np.arange(FRAME_COUNT, dtype=np.int32),
        rng.integers(1 << 32, size=FRAME_COUNT, dtype=np.uint32),
        np.sort(rng.integers(FRAME_COUNT, size=PEAK_COUNT, dtype=np.int32)),
        rng.integers(20, 212, PEAK_COUNT, np.uint8),
    )
    distances = np.zeros(len(trained.condition_model.means))
    vector = make_vector(voice, session, dim)
    return StoredRecording("call.wav", "", "", FRAME_COUNT, distances, landmarks, vector)


def load_system(args: argparse.Namespace) -> kp.TrainedSystem:
    trained = kp.TrainedSystem.load(args.trained)
    values = np.empty((args.impostors, args.dim), np.float32)
    for row in range(args.impostors):
        values[row] = make_vector(10**9 + row, 0, args.dim)
    verifier = replace(trained.verifier, impostors=kp.Impostors(values))
    return replace(trained, verifier=verifier, splits_genders=False)


def write_database(args: argparse.Namespace) -> None:
    trained = load_system(args)
    center = trained.verifier.impostors.values.mean(0)
    first = make_operand({"0": [make_recording(trained, 0, 0, args.dim)]})
    template = enroll_operand(trained, first).models
    assert template is not None
    scale, bias = template.weights[0, :-1] @ template.vectors[0], template.weights[0, -1]
    with kp.SpeakerDatabase(args.database, trained).file.open_transaction(
        writes=True
    ) as connection:
        for voice in range(args.speakers):
            name, recording = str(voice), make_recording(trained, voice, 0, args.dim)
            weights = np.append(scale * recording.vector, bias)
            models = kp.LinearModels((name,), weights[None], recording.vector[None])
            operand, sketch = (
                make_operand({name: [recording]}, models),
                Sketches.from_models(models, center),
            )
            insert_speaker(connection, operand, [recording], sketch.to_columns())


def time_identification(args: argparse.Namespace) -> None:
    trained = load_system(args)
    database, seconds, correct_count = kp.SpeakerDatabase(args.database, trained), [], 0
    tests, posteriors = {}, []
    for index in range(TEST_COUNT + 1):
        voice = index * 2 * args.speakers // (TEST_COUNT + 1)  # half are enrolled
        tests[str(index)] = [make_recording(trained, voice, 1, args.dim)]
        test = make_operand({"test": tests[str(index)]})
        start = time.process_time()
        result = database.identify_parties([Party(test)])
        seconds.append(time.process_time() - start)
        posteriors.append(result.unenrolled_probability)
        correct_count += result.speaker == (str(voice) if voice < args.speakers else None)
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{args.speakers:,} speakers, {args.dim:,} values, {args.impostors:,} impostors: "
        f"median {1000 * np.median(seconds[1:]):.1f} ms, worst {1000 * max(seconds[1:]):.1f} ms, "
        f"first call {seconds[0]:.2f} s (CPU); peak {peak_megabytes:.0f} MB; "
        f"file {args.database.stat().st_size / 1e9:.2f} GB; {correct_count} of {len(seconds)} right"
    )
    exact = compute_exact_posteriors(database, enroll_operand(trained, make_operand(tests)))
    error = abs(exact - posteriors).max()
    print(f"The posterior of an unenrolled speaker was off by at most {error:.1e}.")


def compute_exact_posteriors(database: kp.SpeakerDatabase, tests: ScreenedOperand) -> Floats:
    """Return each test's posterior of an unenrolled speaker, from all speakers' exact scores."""
    sums = np.zeros(len(tests.keys))
    with database.file.open_transaction() as connection:
        ids = [row[0] for row in connection.execute("SELECT id FROM speakers")]
        for block in batched(ids, 200, strict=False):
            models = read_models(connection, {str(each): each for each in block})
            scores = score_enrolled(database.trained, models, tests.models)
            llrs = database.trained.calibration(
                scores.ravel(), (np.full(scores.size, FRAME_COUNT),) * 2
            )
            sums += np.exp(llrs).reshape(scores.shape).sum(0)
    return len(ids) / (len(ids) + sums)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("trained", metavar="TRAINED")
    add("database", type=Path, metavar="DATABASE", help="is written, unless it exists")
    add("--speakers", type=int, default=10_000)
    add("--dim", type=int, default=25_000)
    add("--impostors", type=int, default=500)
    args = parser.parse_args()
    if args.database.exists():
        time_identification(args)
    else:
        write_database(args)
        # In a new process, so that the peak memory is the reader's alone.
        subprocess.run(
            [sys.executable, "-m", "benchmarks.large_gallery", *sys.argv[1:]], check=True
        )


if __name__ == "__main__":
    main()
