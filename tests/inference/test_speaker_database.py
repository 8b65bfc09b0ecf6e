"""The speaker database, on the demo's synthetic speakers."""

import json
import os
import pickle
import shutil
import sqlite3
import stat
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from audio_fixtures import RATE, read_side, write_wav
from hypothesis import given
from hypothesis import strategies as st

import kaldiplug as kp
from kaldiplug.inference.enrolment_checks import split_in_two

ENROLLED = {"ann": ["d00-0", "d00-1"], "raj": ["d01-0"], "李明": ["d05-0"]}


def get_path(key):
    return f"audio/dev/{key}.wav"


def make_recordings(*keys):
    return [kp.Recording(get_path(key)) for key in keys]


@pytest.fixture(scope="module")
def system(trained):
    return kp.TrainedSystem.load(trained("joined", audio_only=True))


@pytest.fixture(scope="module")
def original(system, demo_directory, tmp_path_factory):
    """A database file and an `Enrolment` of the same recordings. Ann's were added one by one."""
    path = tmp_path_factory.mktemp("database") / "speakers.db"
    database = kp.SpeakerDatabase(path, system)
    with chdir(demo_directory):
        for name, keys in ENROLLED.items():
            for recording in make_recordings(*keys):
                database.add_speaker(name, recording)
        return path, kp.Enrolment(system, {n: make_recordings(*k) for n, k in ENROLLED.items()})


@pytest.fixture
def path(original, demo, tmp_path):
    return shutil.copy(original[0], tmp_path / "speakers.db")


@pytest.fixture
def database(path, system):
    return kp.SpeakerDatabase(path, system)


@pytest.mark.parametrize("key", ["d00-2", "d03-0", "d00-1", "d01-0"])
def test_scores_equal_enrolment_from_audio(database, original, key):
    """The last two tests are enrolled recordings: one of ann's two, and raj's only one."""
    (test,) = make_recordings(key)
    actual, expected = database.identify(test), original[1].identify(test)
    assert actual.scores == pytest.approx(expected.scores, abs=1e-4)
    assert actual.speaker == expected.speaker == {"d00": "ann"}.get(key[:3])
    assert list(actual.undecided) == list(expected.undecided) == ["raj"] * (key == "d01-0")
    assert actual.unenrolled_probability + sum(actual.probabilities.values()) == pytest.approx(1)


def test_verify_command_equals_verify_of_files(cli, trained, path):
    command = ("verify", "--json", trained("joined", audio_only=True))
    actual = json.loads(cli(*command, "--speakers", path, "raj", get_path("d01-1")).out)
    expected = json.loads(cli(*command, get_path("d01-0"), get_path("d01-1")).out)
    assert actual["score"] == pytest.approx(expected["score"], abs=1e-4)
    assert actual["same"] is True
    assert actual["recordings"][0] == expected["recordings"][0] | {"name": "raj"}


def test_gender_dependent_system_scores_as_from_audio(demo, system, tmp_path):
    system = replace(system, splits_genders=True)
    speakers = {"ann": kp.Recording(get_path("d00-0"), gender="f")}
    speakers["raj"] = kp.Recording(get_path("d01-0"), gender="m")
    database = kp.SpeakerDatabase(tmp_path / "speakers.db", system)
    assert not any(
        each.errors for _, each in database.add_speakers({n: [r] for n, r in speakers.items()})
    )
    (test,) = make_recordings("d01-1")
    expected = {name: kp.verify(system, recording, test) for name, recording in speakers.items()}
    assert database.identify(test).scores == pytest.approx(expected, abs=1e-4)
    with pytest.raises(kp.InputError, match="enrolled with gender m, not f"):
        database.add_speaker("raj", replace(test, gender="f"))


def test_shared_announcement_does_not_match(database, system):
    announcement = np.concatenate([read_side(key) for key in ("d06-0", "d06-1")])
    first, second = (
        kp.Recording((np.concatenate([announcement, read_side(key)]), RATE), single_speaker=True)
        for key in ("d04-0", "d03-0")
    )
    database.add_speaker("eve", first, force=True)
    (first_vector,), (second_vector,) = (kp.extract_vectors(system, x) for x in (first, second))
    assert kp.score_vectors(system, first_vector, second_vector) > 0
    result = database.verify("eve", second)
    assert result.score < 0
    assert result.recordings[0].seconds < first_vector.seconds / 2


def test_short_test_has_no_decision(database):
    result = database.verify("ann", kp.Recording((read_side("d00-2")[:RATE], RATE)), threshold=-9)
    assert (result.same, result.score) == (None, 0)
    assert "too little speech" in result.reason


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("bob", ["d00-2"], "the voice matches ann"),
        ("bob", ["d01-0"], "already enrolled as raj"),
        ("bob", ["d07-1", "d03-0", "d03-1"], "d07-1.wav does not match that of audio/dev/d03-0"),
        ("ann", ["d03-0"], "does not match that of the earlier recordings"),
    ],
)
def test_doubtful_enrolment_is_refused_unless_forced(database, path, name, keys, message):
    before = Path(path).read_bytes()
    with pytest.raises(kp.EnrolmentRefusedError, match=message):
        database.add_speaker(name, make_recordings(*keys))
    assert Path(path).read_bytes() == before
    assert database.add_speaker(name, make_recordings(*keys), force=True).added


@given(st.lists(st.booleans(), min_size=2, max_size=12).filter(lambda x: len(set(x)) == 2))
def test_split_in_two_finds_both_voices(voices):
    voices = np.array(voices)
    noise = np.random.default_rng(0).normal(size=(len(voices),) * 2)
    llrs = np.where(voices[:, None] == voices, 8, -8) + noise + noise.T
    smaller, larger, llr = split_in_two(llrs)
    assert sorted(smaller + larger) == list(range(len(voices)))
    assert len(set(voices[smaller])) == len(set(voices[larger])) == 1
    assert llr == pytest.approx(llrs[np.ix_(smaller, larger)].mean())


def test_adding_recording_again_changes_nothing(database, path, tmp_path):
    before, copy = Path(path).read_bytes(), shutil.copy(get_path("d01-0"), tmp_path)
    addition = database.add_speaker("raj", kp.Recording(copy))
    assert (addition.added, addition.already_enrolled) == ([], [copy])
    assert Path(path).read_bytes() == before


def test_names_are_data(cli, trained, demo, tmp_path):
    path, name = tmp_path / "a ?#%20.db", 'Zoë\'); DROP TABLE speakers; -- "%_" علی‌رضا'
    cli("speakers", "add", trained("joined", audio_only=True), path, name, get_path("d00-0"))
    assert stat.S_IMODE(path.stat().st_mode) & 0o007 == 0
    assert json.loads(cli("speakers", "list", "--json", path).out)[0]["name"] == name
    assert "no speaker %" in cli("speakers", "remove", path, "%", fails=True).err
    assert "control" in cli("speakers", "remove", path, "a\nb", fails=True).err
    cli("speakers", "remove", path, unicodedata.normalize("NFD", name))
    assert cli("speakers", "list", path).out == ""


def test_another_system_is_refused(path, system):
    impostors = system.verifier.impostors
    verifier = replace(system.verifier, impostors=replace(impostors, values=-impostors.values))
    with pytest.raises(kp.InputError, match="enrolled by another system"):
        kp.SpeakerDatabase(path, replace(system, verifier=verifier))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 99", "a newer kaldiplug wrote it"),
        ("PRAGMA application_id = 0", "is not a kaldiplug speaker database"),
        ("PRAGMA journal_mode = WAL", "write-ahead log"),
    ],
)
def test_foreign_file_is_refused(path, statement, message):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(statement)
    with pytest.raises(kp.InputError, match=message):
        kp.remove_speaker(path, "ann")


def test_invalid_requests_are_refused(cli, trained, path, tmp_path):
    system, test, absent = (
        trained("joined", audio_only=True),
        get_path("d00-2"),
        tmp_path / "absent.db",
    )
    audio = shutil.copy(test, tmp_path)
    for args, message in [
        (("speakers", "list", absent), "no such speaker database"),
        (("identify", system, "--speakers", absent, test), "no such speaker database"),
        (("speakers", "add", system, audio, "ann", test), "file is not a database"),
        (("speakers", "add", trained("gmm-ubm"), absent, "ann", test), "one vector per recording"),
        (("speakers", "add", system, absent, "ann"), "expected add TRAINED DATABASE"),
        (("verify", system, "--speakers", path, "bob", test), "there is no speaker bob"),
    ]:
        assert message in cli(*args, fails=True).err
    assert not absent.exists()
    assert Path(audio).read_bytes() == Path(test).read_bytes()


def test_table_enrols_what_it_can(cli, trained, demo, tmp_path):
    silence = write_wav(tmp_path / "silence.wav", np.zeros(3 * RATE))
    table, path = tmp_path / "calls.csv", tmp_path / "speakers.db"
    table.write_text(
        f"Date;File;Speaker\n1;d00-0;Ann Lee\n2;{silence};Ann Lee\n3;lost.wav;Ann Lee\n"
        "4;d00-1.wav;Twin\n5;dev/d01-0.wav;Raj\n"
    )
    options = ("--json", "--table", table, "--audio", "audio")
    outcome = cli("speakers", "add", trained("joined", audio_only=True), path, *options, fails=True)
    assert [len(each["errors"]) for each in json.loads(outcome.out).values()] == [2, 1, 0]
    for message in ("silence.wav has too little speech", "lost.wav", "matches Ann Lee"):
        assert message in outcome.err
    assert [each.name for each in kp.list_speakers(path)] == ["Ann Lee", "Raj"]


def test_batch_reports_unreadable_files_and_finishes(cli, trained, path, tmp_path):
    directory = tmp_path / "calls"
    (directory / "late").mkdir(parents=True)
    (directory / "bad.wav").write_bytes(Path(get_path("d00-2")).read_bytes()[:30])
    shutil.copy(get_path("d00-2"), directory / os.fsdecode(b"late/a caf\xe9.wav"))
    (tmp_path / "calls.txt").write_text(f"lost.wav\n{get_path('d01-1')}\n")
    command = ("identify", "--json", trained("joined", audio_only=True), "--speakers", path)
    outcome = cli(*command, directory, tmp_path / "calls.txt", fails=True)
    results = json.loads(outcome.out).values()
    assert [result["speaker"] for result in results] == [None, "ann", None, "raj"]
    assert ["error" in result for result in results] == [True, False, True, False]
    assert outcome.err.count("Failed: ") == 2
    assert "caf\\xe9.wav: ann" in cli("identify", *command[2:], directory / "late").out


def test_enrolment_of_gmm_system_survives_pickle(demo, trained):
    first, second = make_recordings("d00-0", "d00-1")
    enrolment = kp.Enrolment(kp.TrainedSystem.load(trained("gmm-ubm")), {"ann": first})
    assert pickle.loads(pickle.dumps(enrolment)).scores(second) == enrolment.scores(second)


def test_false_accept_rate_sets_threshold(cli, trained, database, path, system):
    (test,), point = make_recordings("d00-2"), system.operating_points.find_point(0.2)
    result = database.verify("ann", test, max_false_accept_rate=0.2)
    assert (result.threshold, result.expected_miss_rate) == (point.threshold, point.miss_rate)
    assert database.identify(test, max_false_accept_rate=0.6 + 1e-9).threshold == point.threshold
    command = ("verify", trained("joined", audio_only=True), "--speakers", path, "ann", test.name)
    assert "% misses" in cli(*command, "--max-false-accept-rate", 0.2).out
    assert "non-target trials" in cli(*command, "--max-false-accept-rate", 1e-6, fails=True).err
    older = kp.SpeakerDatabase(path, replace(system, operating_points=None))
    with pytest.raises(kp.InputError, match="train it again"):
        older.verify("ann", test, max_false_accept_rate=0.2)


@pytest.mark.parametrize("kind", ["database", "enrolment"])
def test_gallery_survives_pickle_and_threads(database, original, kind):
    gallery, tests = database if kind == "database" else original[1], make_recordings("d00-1") * 3
    expected = gallery.identify(tests[0])
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(pickle.loads(pickle.dumps(gallery)).identify, tests)) == [expected] * 3


def test_enrolment_with_lattices_survives_pickle(demo, trained):
    features = dict(kp.read_table("scp:data/dev/feats.scp", kp.MATRIX))
    lattices = dict(kp.read_table("ark:gunzip -c exp/tri/decode_dev/lat.*.gz |", kp.LATTICE))
    sides = kp.DataDir.read("data/dev").sides
    first, second = (
        kp.Recording(None, [kp.Utterance(lattices[k], features[k]) for k in sides[key].utterances])
        for key in ("d00-0", "d00-1")
    )
    enrolment = kp.Enrolment(kp.TrainedSystem.load(trained("mllr-2t-kl")), {"ann": first})
    assert pickle.loads(pickle.dumps(enrolment)).scores(second) == enrolment.scores(second)
