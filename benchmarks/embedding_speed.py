"""The CPU time of an ONNX speaker embedding model, on one thread, for each hour of audio.

usage: python -m benchmarks.embedding_speed MODEL DATA_DIRECTORY [--sides N]
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import print_table
from kaldiplug.arrays import subsample
from kaldiplug.data.datadir import DataDir
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.embedding.onnx_extractor import OnnxExtractor

SECONDS_PER_HOUR = 3600


def measure_cpu_seconds[T](function: Callable[..., T], *args: object) -> tuple[T, float]:
    start = time.process_time()
    return function(*args), time.process_time() - start


def measure_model(model: str, data_directory: str, side_count: int) -> list[str]:
    """Embed all frames of `side_count` sides. Audio decoding and resampling are not timed."""
    extractor, load_seconds = measure_cpu_seconds(OnnxExtractor.from_model, model)
    features = extractor.features
    audio_seconds = feature_seconds = network_seconds = 0.0
    with CachedDataset(DataDir.read(data_directory)) as dataset:
        sides = list(dataset.data.sides.values())
        for side in sides[subsample(len(sides), side_count)]:
            waveforms = dataset.read_waveforms(side, features.sample_rate)
            samples = np.concatenate(list(waveforms.values()))
            audio_seconds += len(samples) / features.sample_rate
            is_kept = np.ones(features.fbank.count_frames(len(samples)), bool)
            frames, seconds = measure_cpu_seconds(features.compute_frames, samples, is_kept)
            feature_seconds += seconds
            network_seconds += measure_cpu_seconds(extractor.embed_frames, frames)[1]
    costs = np.array([feature_seconds, network_seconds, feature_seconds + network_seconds])
    hourly_costs = (f"{cost:.1f}" for cost in costs * SECONDS_PER_HOUR / audio_seconds)
    return [model, f"{audio_seconds:.0f}", f"{load_seconds:.2f}", *hourly_costs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an ONNX file or a Hugging Face name")
    parser.add_argument("data_directory")
    parser.add_argument("--sides", type=int, default=20, help="how many sides to embed")
    args = parser.parse_args()
    header = ["Model", "Audio, s", "Loading, s", "Features, s/h", "Network, s/h", "Total, s/h"]
    with threadpool_limits(1):
        row = measure_model(args.model, args.data_directory, args.sides)
    print_table("CPU time of an embedding model on one thread", header, [row])


if __name__ == "__main__":
    main()
