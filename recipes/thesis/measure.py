"""One system's forward and forward-backward scores, with their CPU time and peak memory."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from plan import GAUSSIANS, SPECTRA
from threadpoolctl import threadpool_limits

from kaldiplug.arrays import Floats
from kaldiplug.asr.recogniser import Decoding, Recogniser
from kaldiplug.config.presets import find_system, parse_setting
from kaldiplug.config.system import DEFAULT_SETTINGS, System
from kaldiplug.data.datadir import DataDir
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.execution.cache import Cache
from kaldiplug.execution.executor import Executor
from kaldiplug.io import store
from kaldiplug.pipeline.overlap import OverlapIndex, collect_identifiers
from kaldiplug.pipeline.train_system import train_system
from kaldiplug.pipeline.trial_scoring import prepare_trials, score_trials
from kaldiplug.scoring.trials import read_trials
from kaldiplug.training.extractor import train_extractor

SETS = ("background", "dev")
TRIALS = "data/dev/trials"


def parse_system(row: str) -> System:
    name, *settings = row.split()
    system = find_system(name)
    if system.model == "ubm" and system.vectors != "glds":  # GLDS trains no UBM
        system = system.replace(gaussians=GAUSSIANS)
    if system.cleaning:
        system = system.replace(cleaning_gaussians=GAUSSIANS)
    return system.with_settings(dict(map(parse_setting, settings)))


def get_result_path(system: System, out: Path) -> Path:
    """Return a path that depends only on the settings, so that equivalent rows run once."""
    settings = {
        name: value
        for name, value in sorted(system.settings.items())
        if value != DEFAULT_SETTINGS[name]
    }
    return out / "scores" / f"{store.compute_fingerprint(settings)}.npz"


def measure_system(system: System, asr: str, out: Path, jobs: int) -> None:
    """Run `system` in a child process, to isolate its peak memory, and save the result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        store.save(
            get_result_path(system, out), pool.submit(_run_system, system, asr, out, jobs).result()
        )


def _run_system(system: System, asr: str, out: Path, jobs: int) -> dict[str, Any]:
    cache, recogniser = Cache(out / "cache", Executor(jobs)), Recogniser.read(asr, "data/lang")

    def open_dataset(name: str) -> CachedDataset:
        aligned = system.posteriors == "alignments"
        decoding = (
            Decoding.from_location(str(out / f"ali_{name}"), "alignments") if aligned else None
        )
        return CachedDataset(DataDir.read(f"data/{name}"), name, recogniser, decoding, cache)

    with ExitStack() as stack, threadpool_limits(1):
        background, dev = (stack.enter_context(open_dataset(name)) for name in SETS)
        index = OverlapIndex.from_background(background.data, analyses=())
        index.require_disjoint(collect_identifiers(dev.data, list(dev.data.sides.values())))
        trained = train_system(system.replace(scoring="f"), background)
        models, tests = prepare_trials(trained, read_trials(TRIALS), dev, dev)
        directional_scores = [
            score_trials(trained, *operands, jobs).scores
            for operands in ((models, tests), (tests, models))
        ]
        spectra = (
            _compute_spectra(system, background, dev)
            if system in map(parse_system, SPECTRA)
            else None
        )
    usage = [
        resource.getrusage(scope) for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    ]
    return {
        "F": directional_scores[0],
        "FB": np.mean(directional_scores, 0),
        "spectra": spectra,
        "seconds": sum(part.ru_utime + part.ru_stime for part in usage),
        "bytes": usage[0].ru_maxrss * (1 if sys.platform == "darwin" else 1024),
    }


def _compute_spectra(system: System, background: CachedDataset, dev: CachedDataset) -> Floats:
    """The singular values of each side's model-space A, from the stages that scoring has cached."""
    extractor = train_extractor(system, background)
    vectors, dim = (
        extractor.extract(dev, list(dev.data.sides.values())),
        extractor.front_end.chain.dim,
    )
    return np.linalg.svd(vectors.values.reshape(-1, dim, dim + 1)[..., :dim], compute_uv=False)
