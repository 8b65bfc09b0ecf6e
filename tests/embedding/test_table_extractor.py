"""Embeddings from xvector.scp."""

import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from tables import assert_close, write_dict, write_rows

from kaldiplug.data.datadir import DataDir
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.embedding.table_extractor import TableExtractor
from kaldiplug.errors import InputError
from kaldiplug.execution.cache import Cache
from kaldiplug.io import store

VECTORS = dict(zip(["a", "b", "a1", "a2", "b1"], np.eye(5, dtype=np.float32), strict=True))
SEGMENTS = [("a1", "a", 0, 3), ("a2", "a", 3, 4), ("b1", "b", 0, 5)]


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows("segments", SEGMENTS)
    write_rows("utt2spk", [row[:2] for row in SEGMENTS])


def write_vectors(keys, **overrides):
    write_dict("ark,scp:x.ark,xvector.scp", {key: VECTORS[key] for key in keys.split()} | overrides)


def extract(*keys, cache=Cache(), **changes):  # noqa: B008
    dataset = CachedDataset(DataDir.read("."), cache=cache)
    sides = [replace(side, **changes) for key in keys for side in dataset.data.resolve(key)]
    return TableExtractor().extract(dataset, sides)


def test_side_key_takes_precedence_over_utterance_keys():
    write_vectors("a a1 a2 b1")
    vectors = extract("a", "b", "a2")
    assert_close(vectors.values, np.array([VECTORS[key] for key in ("a", "b1", "a2")]))
    assert vectors.frames.tolist() == [400, 500, 100]


def test_utterances_are_weighted_by_speech_frames():
    write_vectors("a1 a2")
    assert_close(extract("a").values[0], [0, 0, 0.75, 0.25, 0])
    screened = extract("a", speech_runs=(("a1", (280, 20)), ("a2", (0, 80, 20))))
    assert_close(screened.values[0], [0, 0, 0.2, 0.8, 0])
    assert screened.frames[0] == 100


@pytest.mark.parametrize(("keys", "expected_key"), [("a a1 a2", "a2"), ("a", "a")])
def test_excerpt_prefers_its_utterances(keys, expected_key):
    write_vectors(keys)
    assert_close(extract("a", utterances=("a2",)).values[0], VECTORS[expected_key])
    assert not TableExtractor().supports_excerpts


def test_missing_utterance_is_reported_as_skipped():
    write_vectors("a1")
    vectors = extract("a")
    assert_close(vectors.values[0], VECTORS["a1"])
    assert (vectors.frames[0], vectors.skipped) == (300, {"a2": "with no embedding"})


@pytest.mark.parametrize("changes", [{"augmentation": "any"}, {"speech_runs": (("b1", (500,)),)}])
def test_augmented_or_silent_side_needs_no_entry(changes):
    write_vectors("a")
    vectors = extract("b", **changes)
    assert (vectors.values.tolist(), vectors.frames.tolist()) == ([[0] * 5], [0])


@pytest.mark.parametrize(
    ("key", "overrides", "message"),
    [
        ("b", {}, r"xvector.scp: no embedding has the key b, or .* \(b1\); the table has a$"),
        ("a1", {}, "no embedding has the key a1; the table has a"),
        ("b", {"b": np.ones(4)}, "key b has 4 values, but a has 5"),
        ("b", {"b": np.zeros(5)}, "key b: the embedding is all zeros"),
        ("b", {"b": np.full(5, np.nan)}, "key b"),
    ],
)
def test_missing_or_invalid_entry_is_refused(key, overrides, message):
    write_vectors("a", **overrides)
    with pytest.raises(InputError, match=message):
        extract(key)


def test_missing_script_and_in_memory_dataset_are_refused():
    with pytest.raises(InputError, match=r"xvector\.scp: no such file"):
        extract("a")
    with pytest.raises(InputError, match="needs keys of a data directory"):
        TableExtractor().extract(CachedDataset(SimpleNamespace()), [])
    with pytest.raises(InputError, match="script_name must be the name of a file"):
        TableExtractor("/exp/xvector.scp")


def test_changed_archive_invalidates_cache(tmp_path):
    for vector in (VECTORS["a"], VECTORS["b"]):
        write_vectors("", a=vector)
        assert_close(extract("a", cache=Cache(tmp_path / "cache")).values[0], vector)


def test_extractor_is_serializable_and_picklable():
    store.save("extractor.npz", pickle.loads(pickle.dumps(TableExtractor("ecapa.scp"))))
    assert store.load("extractor.npz", TableExtractor).script_name == "ecapa.scp"
