"""Large galleries, erasure, concurrency and crashes, with synthetic vectors."""

import itertools
import multiprocessing
import os
import signal
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kaldiplug as kp
from kaldiplug.feat.landmarks import concatenate_landmarks
from kaldiplug.inference.parties import Party
from kaldiplug.inference.sketches import compute_codes, estimate_cosines
from kaldiplug.inference.stored_speakers import StoredRecording, make_operand
from kaldiplug.pipeline.trial_scoring import score_trials

DIM = 200


@pytest.fixture(scope="module")
def system(trained):
    """The demo's calibration, over random impostors of `DIM` values."""
    system = kp.TrainedSystem.load(trained("joined", audio_only=True))
    impostors = kp.Impostors(np.array([make_vector(-1 - n) for n in range(60)]))
    return replace(system, verifier=replace(system.verifier, impostors=impostors))


def make_vector(speaker, session=0):
    voice, noise = (
        np.random.default_rng([speaker + 99, n]).normal(size=DIM) for n in (0, session + 1)
    )
    return ((voice + noise) / np.sqrt(2 * DIM)).astype(np.float32)


def make_recording(system, speaker, session=0):
    distances = np.zeros(len(system.condition_model.means))
    fields = f"call-{speaker:03}.wav", f"digest-{speaker:03}", "", 1000.0 + speaker, distances
    return StoredRecording(*fields, concatenate_landmarks([]), make_vector(speaker, session))


def write_speakers(database, speakers):
    with database.file.open_transaction(writes=True) as connection:
        for speaker in speakers:
            recordings = [make_recording(database.trained, speaker)]
            database.write_speaker(connection, f"name-{speaker:03}", recordings)


def identify(database, speaker, **options):
    test = make_operand({"test": [make_recording(database.trained, speaker, session=1)]})
    return database.identify_parties([Party(test)], **options)


def list_numbers(path):
    return [int(speaker.name[-3:]) for speaker in kp.list_speakers(path)]


@pytest.fixture
def database(system, tmp_path):
    return kp.SpeakerDatabase(tmp_path / "speakers.db", system)


@given(st.integers(0, 99), st.sampled_from([3, 500, 25_000, 40_000]), st.floats(-1, 1))
def test_sketch_estimates_cosine(seed, dim, mix):
    first, second = np.random.default_rng(seed).normal(size=(2, dim))
    vectors = np.array([first, mix * first + (1 - abs(mix)) * second])
    codes = compute_codes(vectors)
    expected = vectors[0] @ vectors[1] / np.linalg.norm(vectors, axis=1).prod()
    assert estimate_cosines(codes[:1], codes[1]) == pytest.approx([expected], abs=0.03)


def test_large_gallery_has_exact_best_scores_and_posterior(database, system):
    count = 200
    write_speakers(database, range(count))
    models = make_operand({f"name-{n:03}": [make_recording(system, n)] for n in range(count)})
    for speaker in (150, 777):
        test = make_operand({"test": [make_recording(system, speaker, session=1)]})
        llrs = score_trials(system, models, replace(test, trial_to_key=np.zeros(count, int))).scores
        expected = {models.keys[n]: llrs[n] for n in np.argsort(-llrs)[:5]}
        result = identify(database, speaker)
        assert result.scores == pytest.approx(expected, abs=1e-4)
        posterior = count / (count + np.exp(llrs).sum())
        assert result.unenrolled_probability == pytest.approx(posterior, rel=0.01)
        assert (result.speaker == f"name-{speaker}") is (speaker < count)
    assert len(identify(database, 0, top=100).scores) == 100


def test_removal_erases_every_byte(database, system, tmp_path):
    """Removals in random order rebalance the B-trees, which copies cells between pages."""
    write_speakers(database, range(100))
    path, removed = tmp_path / "speakers.db", np.random.default_rng(0).permutation(100)[:60]
    with closing(sqlite3.connect(path)) as connection:
        rows = connection.execute(
            """SELECT name, source, digest, moments, codes, weights, vector
            FROM speakers JOIN models ON models.speaker_id = speakers.id
            JOIN recordings ON recordings.speaker_id = speakers.id ORDER BY name"""
        ).fetchall()
    for speaker in removed:
        kp.remove_speaker(path, f"name-{speaker:03}")
    content = path.read_bytes()
    for speaker, row in enumerate(rows):
        samples = [each.encode() if isinstance(each, str) else each[:12] for each in row]
        samples += [each[-12:] for each in row[4:]]
        if speaker in removed:
            assert not any(sample in content for sample in samples)
        else:
            assert samples[0] in content
    assert list(tmp_path.iterdir()) == [path]


def test_reader_sees_each_committed_change(database, system):
    writer = kp.SpeakerDatabase(database.file.path, system)
    write_speakers(writer, [0])
    assert identify(database, 1).speaker is None
    write_speakers(writer, [1])
    assert identify(database, 1).speaker == "name-001"
    kp.remove_speaker(database.file.path, "name-001")
    assert list(identify(database, 1).scores) == ["name-000"]


def start_process(function, *args):
    process = multiprocessing.get_context("fork").Process(target=function, args=args)
    process.start()
    return process


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_readers_and_writers_run_at_once(database):
    def write_each(speakers):
        for speaker in speakers:
            write_speakers(database, [speaker])
            assert identify(database, speaker).speaker == f"name-{speaker:03}"

    processes = [start_process(write_each, range(start, 24, 3)) for start in range(3)]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert list_numbers(database.file.path) == list(range(24))


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_sigkill_at_20_moments_loses_no_commit(database, system):
    """The writer dies at one of SQLite's instructions, with changed pages already in the file."""
    path, journal_count = database.file.path, 0
    committed = multiprocessing.Value("i", 0, lock=False)

    def write_until_killed(instruction_count):
        with database.file.open_transaction(writes=True) as connection:
            connection.execute("PRAGMA cache_size = 1")
        steps = itertools.count()

        def count_instruction():
            if next(steps) == instruction_count:
                os.kill(os.getpid(), signal.SIGKILL)

        connection.set_progress_handler(count_instruction, 1)
        while True:
            write_speakers(database, [committed.value])
            committed.value += 1

    for moment in range(20):
        process = start_process(write_until_killed, 47 * moment)
        process.join()
        assert process.exitcode == -signal.SIGKILL
        journal_count += Path(f"{path}-journal").exists()
        numbers = list_numbers(path)
        # The kill may fall between a commit and its count.
        assert numbers in (list(range(committed.value)), list(range(committed.value + 1)))
        committed.value = len(numbers)
    assert journal_count and committed.value
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    write_speakers(database, [999])
    assert len(identify(database, 999, top=999).scores) == committed.value + 1
