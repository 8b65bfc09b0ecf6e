"""Measure the voice activity detector beside Silero VAD: recall, false alarms and CPU time.

    python -m benchmarks.vad CORPUS [SILERO_ONNX] [--music DIRECTORY]

CORPUS holds `audio/SET/SIDE.wav` at 8 kHz and `data/SET/segments` for each set. Silero needs
`onnxruntime`. The output is a Markdown table.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.nonspeech import CODECS, GENERATORS, SAMPLE_RATE, apply_channel
from kaldiplug.arrays import Bools, Floats
from kaldiplug.feat.augment import reverberate
from kaldiplug.feat.spectrogram import FRAME_SHIFT, compute_power_spectrogram
from kaldiplug.feat.vad import detect_speech_regions
from kaldiplug.feat.vad_regions import extend_regions, select_long_runs

type Detector = Callable[[Floats], Bools]
type Example = tuple[Floats, Bools]  # samples, and the 10 ms frames that are scored

CLIP_COUNT = 12  # for each kind of non-speech
CLIP_SECONDS = 10
NOISE_LEVELS = (0, 10, 40, 100)


def detect_with_kaldiplug(samples: Floats) -> Bools:
    """Return one decision per 10 ms of `samples` (8 kHz, 16-bit scale)."""
    return detect_speech_regions(samples, compute_power_spectrogram(samples))


def load_silero(path: Path) -> Detector:
    """Return a one-thread detector for the `silero_vad.onnx` file at `path`.

    It switches on at 0.5 and off at 0.35, and pads by 0.25 s as kaldiplug's detector does.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    chunk_size, context_size = 256, 32

    def detect_with_silero(samples: Floats) -> Bools:
        padded = np.pad(samples / 32768, (context_size, chunk_size)).astype(np.float32)
        state, rate = np.zeros((2, 1, 128), np.float32), np.array(SAMPLE_RATE, np.int64)
        decisions = [False]
        for start in range(0, len(samples), chunk_size):
            chunk = padded[None, start : start + context_size + chunk_size]
            probability, state = session.run(None, {"input": chunk, "state": state, "sr": rate})
            decisions.append(probability.item() >= (0.35 if decisions[-1] else 0.5))
        speech = np.array(decisions[1:])[np.arange(0, len(samples), FRAME_SHIFT) // chunk_size]
        return extend_regions(speech, np.ones_like(speech), 25)

    return detect_with_silero


def read_samples(path: Path) -> Floats:
    """Return the mono 8 kHz file at `path` on the 16-bit scale."""
    samples, rate = soundfile.read(path, dtype="int16")
    if rate != SAMPLE_RATE or samples.ndim != 1:
        raise SystemExit(f"{path}: expected one channel at {SAMPLE_RATE} Hz")
    return samples.astype(np.float32)


def read_sides(corpus: Path, name: str, side_count: int) -> Iterator[Example]:
    """Yield `side_count` evenly spaced sides of the set `name`, with their reference speech.

    Reference frames lie in a segment, within 25 dB of the segments' 95th level percentile and
    8 dB above the side's 10th, in runs of at least 30 ms.
    """
    segments = defaultdict(list)
    for line in (corpus / "data" / name / "segments").read_text().splitlines():
        _, side, start, end = line.split()[:4]
        segments[side].append(slice(round(100 * float(start)), round(100 * float(end))))
    sides = sorted(segments)
    for index in np.unique(np.linspace(0, len(sides) - 1, side_count).astype(int)):
        samples = read_samples(corpus / "audio" / name / f"{sides[index]}.wav")
        samples = samples[: len(samples) // FRAME_SHIFT * FRAME_SHIFT]
        level = 10 * np.log10(samples.reshape(-1, FRAME_SHIFT).var(1) + 1e-3)
        in_segment = np.zeros(len(level), bool)
        for frames in segments[sides[index]]:
            in_segment[frames] = True
        threshold = max(np.percentile(level[in_segment], 95) - 25, np.percentile(level, 10) + 8)
        yield samples, select_long_runs(in_segment & (level > threshold), 3)


def generate_conditions(args: argparse.Namespace) -> Iterator[tuple[str, list[Example]]]:
    """Yield the name and the examples of each table row for the command-line `args`."""
    rng = np.random.default_rng(args.seed)

    def add_noise(samples: Floats, reference: Bools) -> Example:
        speech_rms = samples.reshape(-1, FRAME_SHIFT)[reference].std()
        noise_rms = speech_rms / 10 ** (rng.uniform(10, 16) / 20)
        return apply_channel(samples, rng, noise_rms, "GSM610"), reference

    def make_examples(clips: list[Floats]) -> list[Example]:
        return [
            (
                apply_channel(clip, rng, NOISE_LEVELS[index % 4], CODECS[index % 3]),
                np.ones(-(-len(clip) // FRAME_SHIFT), bool),
            )
            for index, clip in enumerate(clips)
        ]

    for name in args.sets:
        sides = list(read_sides(args.corpus, name, args.sides))
        yield f"Speech: {name}", sides
        yield f"Speech: {name}, GSM at 10-16 dB SNR", [add_noise(*side) for side in sides]
    for kind, generate in GENERATORS.items():
        yield kind, make_examples([generate(rng, CLIP_SECONDS) for _ in range(CLIP_COUNT)])
    for kind in ("siren", "melody", "vibrato"):
        clips = [GENERATORS[kind](rng, CLIP_SECONDS) for _ in range(CLIP_COUNT)]
        clips = [reverberate(clip, SAMPLE_RATE, rng) for clip in clips]
        yield f"{kind}, reverberant", make_examples(clips)
    if args.music:
        paths = sorted(args.music.glob("*.wav"))
        yield "Recorded music", make_examples([read_samples(path) for path in paths])


def main() -> None:
    """Print the share of frames that each detector accepts, and its CPU time on the speech."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("silero", type=Path, nargs="?", help="path of silero_vad.onnx")
    parser.add_argument("--music", type=Path, help="directory of 8 kHz mono WAV files")
    parser.add_argument("--sets", nargs="+", default=["calls_dev", "dev"])
    parser.add_argument("--sides", type=int, default=40, help="sides from each set")
    parser.add_argument("--seed", type=int, default=2027)
    args = parser.parse_args()

    detectors: dict[str, Detector] = {"kaldiplug": detect_with_kaldiplug}
    if args.silero:
        detectors["Silero"] = load_silero(args.silero)
    for detect in detectors.values():
        detect(np.ones(SAMPLE_RATE, np.float32))  # keeps imports out of the timing
    print("| Frames accepted, % |", " | ".join(detectors), "|")
    print("|---" * (len(detectors) + 1) + "|")
    cpu_seconds, speech_hours = dict.fromkeys(detectors, 0.0), 0.0
    for condition, examples in generate_conditions(args):
        is_timed, cells = condition.startswith("Speech"), []
        speech_hours += is_timed * sum(len(samples) for samples, _ in examples) / SAMPLE_RATE / 3600
        for name, detect in detectors.items():
            start = time.process_time()
            decisions = [detect(samples)[scored] for samples, scored in examples]
            cpu_seconds[name] += is_timed * (time.process_time() - start)
            cells.append(f"{100 * np.concatenate(decisions).mean():.1f}")
        print(f"| {condition} |", " | ".join(cells), "|", flush=True)
    costs = [f"{seconds / speech_hours:.1f}" for seconds in cpu_seconds.values()]
    print("| CPU-seconds per hour |", " | ".join(costs), "|")


if __name__ == "__main__":
    main()
