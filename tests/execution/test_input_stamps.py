"""A fingerprint changes with the data that an entry reads, or is valid for one run only."""

import os
from pathlib import Path

import pytest

from kaldiplug.execution.cache import Cache
from kaldiplug.execution.input_fingerprints import InputFingerprinter
from kaldiplug.io import store
from kaldiplug.io.records import TRANSIENT_PREFIX


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("other.wav").write_text("other")


def fingerprint_entry(entry, token=""):
    return InputFingerprinter(token).fingerprint_entries([entry])


@pytest.mark.parametrize(
    ("path", "entry"),
    [
        ("a:b.wav", "a:b.wav"),
        ("take:12", "take:12"),
        ("take[a]", "take[a]"),
        ("a.ark", "a.ark:12[0:9]"),
        ("12:30.wav", "cat 12:30.wav |"),
        ("id=7.wav", "sox id=7.wav other.wav -t wav - |"),
        ("id=7.wav", "dd if=id=7.wav 2>/dev/null |"),
        ("o'neil.wav", "cat 'o'\"'\"'neil.wav' |"),
        ("o'neil.wav", "cat o\\'neil.wav |"),
        ("o'neil.wav", 'cat "o\'neil.wav" |'),
        ("a b.wav", "cat a\\ b.wav | "),
        ("a{1,2}$[x].wav", "cat 'a{1,2}$[x].wav' |"),
        ("a|b.wav", "cat 'a|b.wav' |"),
        ("a.wav", "sox -t wav - -t wav - <a.wav |"),
        ("a.wav", "cat ~/a.wav |"),
        ("a.wav", "sox -m other.wav '|cat a.wav' -t wav - |"),
        ("a.wav", "sox other.wav 'a*.wav' -t wav - |"),
        ("a.wav", "wav-reverberate --additive-signals='cat other.wav |,cat a.wav |' other.wav - |"),
        ("lat.2.gz", "gunzip -c lat.{1,2}.gz |"),
        ("lat.2.gz", "gunzip -c lat.{1..3}.gz |"),
        ("lat.2.gz", "gunzip -c {x,lat.{1,2}}.gz |"),
        ("lat 2.gz", "gunzip -c 'lat '[12].gz |"),
        ("lat.2.gz", "gunzip -c lat.2 |"),
        ("lat.2.gz", "lattice-copy 'ark,s:gunzip -c lat.{1,2}.gz|' ark:- |"),
        ("a.ark", "copy-feats scp:feats.scp ark:- |"),
        ("a.mat", "cat other.wav | transform-feats a.mat ark:- ark:- |"),
    ],
)
def test_fingerprint_is_stable_until_file_changes(path, entry):
    Path("feats.scp").write_text("key a.ark:4\n")
    Path(path).write_text("old")
    before = fingerprint_entry(entry)
    assert fingerprint_entry(entry) == before
    Path(path).write_text("changed")
    assert fingerprint_entry(entry) != before


@pytest.mark.parametrize(
    "entry",
    [
        "-",
        "fifo",
        "cat other.wav fifo |",
        "cat other.wav $NAME |",
        'cat other.wav "${NAME}" |',
        "cat $(cat other.wav) |",
        "cat `cat other.wav` |",
        "cat <(cat other.wav) |",
        "cd audio && cat other.wav |",
        "cd audio; cat other.wav |",
        "(cat other.wav) |",
        "cat other.wav || cat a.wav |",
        "NAME=1 cat other.wav |",
        "bash -c 'cat other.wav' |",
        "./decode.sh other.wav |",
        "xargs cat < other.wav |",
        "cat other.wav lat.{01..12}.gz |",
        "ffmpeg -f concat -i other.wav -f wav - |",
        "sox other.wav list.m3u -t wav - |",
        "copy-feats 'scp:cat other.wav |' ark:- |",
        "cat missing.wav |",
    ],
)
def test_fingerprint_of_unknown_inputs_is_valid_for_one_run(entry):
    os.mkfifo("fifo")
    assert fingerprint_entry(entry, "first") == fingerprint_entry(entry, "first")
    assert fingerprint_entry(entry, "first") != fingerprint_entry(entry, "second")
    assert store.compute_fingerprint("derived", fingerprint_entry(entry)).startswith(
        TRANSIENT_PREFIX
    )


def test_table_fingerprint_covers_script_keys():
    fingerprints = set()
    for key in ("a", "b", "a"):
        Path("wav.scp").write_text(f"{key} other.wav\n")
        fingerprints.add(InputFingerprinter().fingerprint_tables(["scp:wav.scp"]))
    assert len(fingerprints) == 2


def test_transient_entry_is_computed_once_in_each_run_and_then_removed():
    values = iter(range(9))

    def compute_twice(cache):
        fingerprint = fingerprint_entry("cat $NAME |", cache.run_token)
        return [cache.run_stage("value", fingerprint, lambda: next(values)) for _ in range(2)]

    for expected in ([0, 0], [1, 1]):
        with Cache(Path("cache")).open_run() as cache:
            assert compute_twice(cache) == expected
    assert compute_twice(Cache(Path("cache"))) == [2, 3]
    assert not list(Path("cache").rglob("*"))
