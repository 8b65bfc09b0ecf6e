"""Python calls on about a minute of speech, and the two hottest kernels' rates.

A separate process, to select the core and the instruction set: `calls.py FUNCTION ARGS...`.
"""

import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import kaldiplug as kp
from kaldiplug._core import regression
from kaldiplug.asr.recogniser import Recogniser
from kaldiplug.datasets.cached import CachedDataset

FRAMES_PER_MINUTE = 6000


def measure_min_seconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=15))


def measure_kernels() -> None:
    rng, dim, gaussian_count = np.random.default_rng(0), 40, 512
    square = rng.standard_normal((1536, 1536), np.float32)
    blas_rate = len(square) ** 3 / measure_min_seconds(lambda: square @ square)
    frames = rng.standard_normal((4 * FRAMES_PER_MINUTE, dim), np.float32)

    def make_ubm(means: np.ndarray) -> kp.AcousticModel:
        return kp.AcousticModel.ubm(np.ones(len(means), np.float32), means, np.ones_like(means))

    large_ubm, ubm = make_ubm(frames[:10_000]), make_ubm(frames[:gaussian_count])
    moments, ids = (
        np.ones((len(large_ubm), dim + 1), np.float32),
        np.arange(len(large_ubm), dtype=np.int32),
    )
    rates = {
        "Outer products, for MLLR and CMLLR": (len(large_ubm) * dim * (dim + 1) * (dim + 4) / 2)
        / measure_min_seconds(
            lambda: regression.accumulate_mllr_stats(
                large_ubm.kernel, 0 * ids, 1, ids, moments, True
            )
        ),
        "Gaussian scores, with each frame's best": (len(frames) * gaussian_count * (2 * dim + 1))
        / measure_min_seconds(lambda: ubm.best_gaussians(frames, 1)),
    }
    for name, rate in rates.items():
        print(f"{name}\t{rate / 1e9:.0f}\t{blas_rate / 1e9:.0f}\t{rate / blas_rate:.0%}")


def measure_api_calls(asr: str, out: str) -> None:
    paths = {"background": "data/background", "enroll": "data/dev", "trials": "data/dev/trials"}
    result = kp.run(out, system="mllr-2t-kl", asr=asr, lang="data/lang", **paths)
    data, kaldi_model = kp.DataDir.read("data/dev"), kp.read_model(f"{asr}/final.mdl")
    with CachedDataset(data, "eval", Recogniser.read(asr, "data/lang")) as dataset:
        stored = [dataset.read_stored_features(side) for side in list(data.sides.values())[:30]]
    stored.sort(key=lambda side: abs(sum(map(len, side.values())) - FRAMES_PER_MINUTE))
    tables = [f"ark:{path}" for path in Path(asr, "decode_dev").glob("lat.*.gz")]
    with kp.Table(tables, kp.LATTICE) as table:
        test, other = (
            kp.Recording(utterances=[kp.Utterance(table.get(key), x) for key, x in side.items()])
            for side in stored[:2]
        )
    enrolment, model = kp.Enrolment(result.trained, {"other": other}), kaldi_model.gaussians
    transition_info = kaldi_model.inventory.with_lang("data/lang")

    def compute_posteriors() -> kp.Posteriors:
        return kp.Posteriors.concatenate(
            [
                kp.Posteriors.from_lattice(utterance.lattice, transition_info.pdfs)
                for utterance in test.utterances
            ]
        )

    weights = compute_posteriors()
    frames = model.means[model.offsets[weights.ids[weights.offsets[:-1]]]]
    mllr, cmllr = (
        kp.Estimator(method, model, kp.make_classes("2t", model, transition_info))
        for method in ("mllr", "cmllr")
    )
    calls = {
        "`TrainedSystem.load`, `mllr-2t-kl`": lambda: kp.TrainedSystem.load(out),
        "`read_model`": lambda: kp.read_model(f"{asr}/final.mdl"),
        "`Posteriors.from_lattice`": compute_posteriors,
        "`Estimator`, 2t MLLR": lambda: mllr(frames, weights),
        "`Estimator`, 2t CMLLR": lambda: cmllr(frames, weights),
        "`Enrolment.scores`: verify one side": lambda: enrolment.scores(test),
        "`verify`: enrol one, verify another": lambda: kp.verify(result.trained, other, test),
        "`evaluate`, all trials": lambda: kp.evaluate(result.scores, result.trials.labels),
    }
    for name, call in calls.items():
        print(f"{name}\t{1000 * measure_min_seconds(call):.1f} ms")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
