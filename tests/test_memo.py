"""Trained objects are safe to share among threads, and picklable after use."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import kaldiplug as kp
from kaldiplug.memo import get_or_compute
from kaldiplug.svm import trainer

SYSTEM_PATHS = sorted(Path(__file__).with_name("stored").glob("v1/system_*.npz"))
VECTORS = np.random.default_rng(0).normal(size=(31, 200)) / 200**0.5


def test_concurrent_first_use_computes_gram_once(monkeypatch):
    expected = kp.Impostors(VECTORS[1:]).enroll({"a": VECTORS[0]}).weights
    impostors, barrier, calls = kp.Impostors(VECTORS[1:]), threading.Barrier(4), []
    gram_matrix, all_arrived = trainer.compute_gram_matrix, threading.Event()

    def compute_gram_late(*args):
        calls.append(args)
        assert all_arrived.wait(60)
        return gram_matrix(*args)

    def enroll(_):
        barrier.wait(60)
        all_arrived.set()
        return impostors.enroll({"a": VECTORS[0]}).weights

    monkeypatch.setattr(trainer, "compute_gram_matrix", compute_gram_late)
    with ThreadPoolExecutor(4) as pool:
        for actual in pool.map(enroll, range(4)):
            np.testing.assert_array_equal(actual, expected)
    assert len(calls) == 1


def test_second_thread_waits_for_complete_value():
    instance, second_threads, results = kp.Impostors(VECTORS), [], []

    def read_value():
        results.append(get_or_compute(instance, "key", lambda: "duplicate"))

    def compute():
        second_threads.append(threading.Thread(target=read_value))
        second_threads[0].start()
        return "first"

    assert get_or_compute(instance, "key", compute) == "first"
    second_threads[0].join()
    assert results == ["first"]


def test_failed_computation_is_not_stored():
    instance = kp.Impostors(VECTORS)
    with pytest.raises(ZeroDivisionError):
        get_or_compute(instance, "key", lambda: 1 / 0)
    assert get_or_compute(instance, "key", lambda: 2) == 2


def test_pickle_omits_gram_matrix():
    impostors = kp.Impostors(VECTORS[1:])
    size = len(pickle.dumps(impostors))
    impostors.enroll({"a": VECTORS[0]})
    assert len(pickle.dumps(impostors)) < size + 200


@pytest.mark.parametrize("path", SYSTEM_PATHS, ids=lambda path: path.stem)
def test_used_system_gives_same_scores_after_pickle(demo, tmp_path, path):
    trials = tmp_path / "trials"
    trials.write_text("d00-0 d00-1\nd00-0 d01-0\n")

    def score(system, name):
        return kp.run(tmp_path / name, trials=trials, enroll="data/dev", trained=system).scores

    system = kp.TrainedSystem.load(path)
    expected = score(system, "original")
    restored = pickle.loads(pickle.dumps(copy.deepcopy(system)))
    np.testing.assert_array_equal(score(restored, "restored"), expected)
