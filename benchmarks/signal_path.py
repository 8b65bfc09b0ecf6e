"""Measure the CPU time of the work that is done once per side: decoding, screening and features.

    python -m benchmarks.signal_path DATA_DIRECTORY... [--sides COUNT]

Run it where the paths in wav.scp resolve. The output is a Markdown table of CPU-seconds per hour of
audio, which include those of the commands in wav.scp.
"""

import argparse
import resource
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

import kaldiplug as kp
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.extraction.screening import Screener
from kaldiplug.feat.pitch import track_pitch
from kaldiplug.feat.spectrogram import FRAME_SHIFT, SAMPLE_RATE

MFCC = kp.Cepstra("mfcc", SAMPLE_RATE, num_ceps=20)
PLP = kp.Cepstra("plp", SAMPLE_RATE)


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure_side(dataset: CachedDataset, side: Side, seconds: dict[str, float]) -> int:
    """Add the CPU time of each step on `side` to `seconds`, and return the side's sample count."""

    def measure[T](step: str, compute: Callable[[], T]) -> T:
        start = get_cpu_seconds()
        result = compute()
        seconds[step] += get_cpu_seconds() - start
        return result

    waveforms = measure("Decoding", lambda: dataset.read_waveforms(side, SAMPLE_RATE))
    decoded = dataset.with_sides([side])
    decoded.read_waveforms = lambda *_: waveforms  # type: ignore[method-assign]
    measure("Screening", lambda: Screener(needs_audio=True).analyze_side(decoded, True, side))
    samples = np.concatenate(list(waveforms.values()))
    measure("Pitch", lambda: track_pitch(samples, SAMPLE_RATE, len(samples) // FRAME_SHIFT))
    measure("20 MFCCs", lambda: MFCC.compute(samples))
    measure("13 PLPs", lambda: PLP.compute(samples))
    return len(samples)


def main() -> None:
    """Print a row of CPU-seconds per hour for each data directory."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--sides", type=int, default=100, help="sides from each directory")
    args = parser.parse_args()
    for index, directory in enumerate(args.directories):
        with CachedDataset(kp.DataDir.read(directory)) as dataset:
            sides = list(dataset.data.sides.values())
            sides = sides[:: -(-len(sides) // args.sides)]
            measure_side(dataset, sides[0], defaultdict(float))  # keeps imports out of the timing
            seconds: dict[str, float] = defaultdict(float)
            hours = sum(measure_side(dataset, side, seconds) for side in sides) / SAMPLE_RATE / 3600
        if not index:
            print("| Data |", " | ".join(seconds), "|\n" + "|---" * (len(seconds) + 1) + "|")
        print(f"| {directory} |", " | ".join(f"{s / hours:.2f}" for s in seconds.values()), "|")


if __name__ == "__main__":
    main()
