"""Error rates at the default threshold when real calls hold something besides the caller's speech.

CORPUS holds bankcalls' `calls.csv`, `audio/` and `data/calls_dev/trials`. SYSTEM is an audio-only
system that was trained on its background. Each row alters every development call.

example:
  python -m benchmarks.robustness ~/bankcalls exp/calls prompt.wav music.wav
"""

import argparse
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator

import kaldiplug as kp
from benchmarks.nonspeech import GENERATORS
from kaldiplug.arrays import Floats
from kaldiplug.io.audio import read_audio, resample

SAMPLE_RATE = 8000
PREFIX_SECONDS = 10.0
PREFIX_KINDS = ("ring", "fax", "melody", "hammering", "dtmf", "digital_silence")

type Alteration = Callable[[Floats, Generator], Floats]


def measure_speech_level(samples: Floats) -> float:
    """Return the RMS of the 20 ms frames within 20 dB of the loudest ones."""
    energy = np.square(samples[: len(samples) // 160 * 160]).reshape(-1, 160).mean(1)
    return float(np.sqrt(energy[energy >= np.percentile(energy, 99) / 100].mean()))


def make_alterations(announcement: Floats, music: Floats) -> dict[str, Alteration]:
    """Return the benchmark's rows. Both arguments are 8 kHz audio on the 16-bit scale."""

    def prepend(make_prefix: Callable[[Generator], Floats]) -> Alteration:
        return lambda samples, rng: np.concatenate([make_prefix(rng), samples])

    def select_music(rng: Generator, sample_count: int) -> Floats:
        return np.resize(music[rng.integers(len(music) // 2) :], sample_count)

    def mix_music(samples: Floats, rng: Generator) -> Floats:
        excerpt = select_music(rng, len(samples))
        return samples + excerpt * measure_speech_level(samples) / excerpt.std() * 10 ** (-15 / 20)

    return {
        "nothing": lambda samples, rng: samples,
        **{
            kind: prepend(lambda rng, kind=kind: GENERATORS[kind](rng, PREFIX_SECONDS))
            for kind in PREFIX_KINDS
        },
        "hold_music": prepend(lambda rng: select_music(rng, int(PREFIX_SECONDS * SAMPLE_RATE))),
        "announcement": prepend(lambda rng: np.pad(announcement, (rng.integers(SAMPLE_RATE), 0))),
        "half_speed": lambda samples, rng: resample(samples, SAMPLE_RATE, 2 * SAMPLE_RATE),
        "double_speed": lambda samples, rng: resample(samples, 2 * SAMPLE_RATE, SAMPLE_RATE),
        "clipping": lambda samples, rng: samples * 32767 / measure_speech_level(samples),
        "music_under_speech": mix_music,
    }


def score_altered(corpus: Path, system: kp.TrainedSystem, alter: Alteration, jobs: int) -> str:
    """Return a table row's cells for the development calls of `corpus` after `alter`."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        directory, audio_table, speaker_table = Path(name), "", ""
        for path in sorted((corpus / "audio/calls_dev").glob("*.wav")):
            samples = alter(read_audio(str(path), SAMPLE_RATE), rng).clip(-32768, 32767)
            soundfile.write(directory / path.name, samples.round().astype(np.int16), SAMPLE_RATE)
            audio_table += f"{path.stem} {directory / path.name}\n"
            speaker_table += f"{path.stem} {path.stem.partition('-')[0]}\n"
        (directory / "wav.scp").write_text(audio_table)
        (directory / "utt2spk").write_text(speaker_table)
        trials = corpus / "data/calls_dev/trials"
        result = kp.run(
            directory / "out", trained=system, enroll=directory, trials=trials, jobs=jobs
        )
    labels, is_accepted = result.trials.labels, result.scores >= kp.Costs().bayes_threshold
    rates = (
        is_accepted[~labels].mean(),
        1 - is_accepted[labels].mean(),
        len(result.undecided) / len(labels),
    )
    return " | ".join(f"{100 * rate:.1f}" for rate in rates)


def main() -> None:
    """Print the table for the command line's arguments."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("system", type=kp.TrainedSystem.load)
    parser.add_argument("announcement", help="a recorded prompt of some seconds")
    parser.add_argument("music", help="some minutes of hold music")
    parser.add_argument("rows", nargs="*", help="only these rows")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    logging.getLogger("kaldiplug").setLevel(logging.ERROR)
    alterations = make_alterations(
        read_audio(args.announcement, SAMPLE_RATE), read_audio(args.music, SAMPLE_RATE)
    )
    print("| Alteration | False accepts % | Misses % | No decision % |\n|---|---|---|---|")
    for name in args.rows or alterations:
        cells = score_altered(args.corpus, args.system, alterations[name], args.jobs)
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
