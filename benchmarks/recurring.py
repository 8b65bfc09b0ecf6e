"""Recall, false matches and cost of audio fingerprinting. Needs sox with GSM and MP3 support.

python -m benchmarks.recurring recall AUDIO_DIRECTORY ANNOUNCEMENT_DIRECTORY
python -m benchmarks.recurring false-matches AUDIO_DIRECTORY
python -m benchmarks.recurring cost AUDIO_DIRECTORY
"""

import argparse
import subprocess
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr

from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.feat.landmarks import Landmarks, compute_landmarks
from kaldiplug.feat.recurring import find_prompts, find_shared_spans
from kaldiplug.feat.spectrogram import compute_power_spectrogram
from kaldiplug.feat.vad import detect_speech_regions

RAW_FORMAT = "-t s16 -r 8000 -c 1"
CONDITIONS = ("gain", "resample", "mu-law", "gsm", "mp3", "band-pass", "noise", "combined")


def read_audio(path: Path) -> Floats:
    """Return the samples of the 8 kHz mono file `path`, on the 16-bit scale."""
    return soundfile.read(path, dtype="float32")[0] * 32768


def compute_energy_mask(power: Floats) -> Bools:
    """Keep the frames of `power` (frame_count, 257) within 30 dB of its 95th percentile."""
    energy = power.sum(axis=1)
    return energy > max(np.percentile(energy, 95) / 1000, 1e4)


def fingerprint_samples(samples: Floats) -> Landmarks:
    """Return the landmarks of 8 kHz `samples` under the VAD's mask."""
    power = compute_power_spectrogram(samples)
    return compute_landmarks(power, detect_speech_regions(samples, power))


def run_sox(samples: Floats, arguments: str) -> Floats:
    """Pipe `samples` through sox; `arguments` follow the input and must write raw samples."""
    command = f"sox -R -V1 {RAW_FORMAT} - {arguments}"
    data = samples.clip(-32768, 32767).astype(np.int16).tobytes()
    output = subprocess.run(command, shell=True, input=data, capture_output=True, check=True).stdout
    return np.frombuffer(output, np.int16).astype(np.float32)


def degrade_audio(samples: Floats, condition: str, rng: np.random.Generator) -> Floats:
    """Apply one of `CONDITIONS` to `samples`, whose speech has an RMS of 2000."""
    match condition:
        case "gain":
            return np.round(samples * 0.2)
        case "resample":
            return soxr.resample(soxr.resample(samples, 8000, 11025), 11025, 8000.8)  # 100 ppm
        case "mu-law" | "gsm":
            codec = "-t ul -r 8000 -c 1" if condition == "mu-law" else "-t gsm"
            return run_sox(samples, f"{codec} - | sox {codec} - {RAW_FORMAT} -")
        case "mp3":
            codec_delay = 1105
            return run_sox(samples, f"-t mp3 -C 16 - | sox -t mp3 - {RAW_FORMAT} -")[codec_delay:]
        case "band-pass":
            return run_sox(samples, f"{RAW_FORMAT} - highpass 400 lowpass 3000")
        case "noise":
            return samples + rng.normal(0, 2000 * 10 ** (-15 / 20), len(samples))
    for step in ("noise", "band-pass", "gsm"):
        samples = degrade_audio(samples, step, rng)
    return samples


def read_speech(path: Path) -> Floats:
    """Return the samples of `path` from the first speech frame, with a speech RMS of 2000."""
    samples = read_audio(path)
    power = compute_power_spectrogram(samples)
    is_speech = compute_energy_mask(power)
    return samples[80 * is_speech.argmax() :] * 2000 / np.sqrt(power[is_speech].mean())


def make_recall_trials(
    paths: list[Path], announcement_paths: list[Path], seconds: float, condition: str, count: int
) -> list[list[tuple[Floats, int, int]]]:
    """Return `count` pairs of (samples, start frame, end frame) that share one announcement.

    The announcement is spliced into other speech, and both copies are degraded independently,
    one by `condition` and the other by GSM.
    """
    rng = np.random.default_rng(0)
    length = int(seconds * 8000)
    trials = []
    while len(trials) < count:
        announcement = read_speech(announcement_paths[rng.integers(len(announcement_paths))])
        if len(announcement) < length:
            continue
        announcement = announcement[:length]
        trial = []
        call_indices = rng.choice(len(paths), 2, replace=False)
        for call_index, copy_condition in zip(call_indices, (condition, "gsm"), strict=True):
            call = read_speech(paths[call_index])[:64000]
            start = rng.integers(len(call) // 4, len(call) // 2)
            samples = degrade_audio(np.insert(call, start, announcement), copy_condition, rng)
            trial.append((samples, start // 80, (start + len(announcement)) // 80))
        trials.append(trial)
    return trials


def score_recall_trials(trials: list[list[tuple[Floats, int, int]]]) -> str:
    """Return the detection rate, speech coverage and excess of `trials` as table cells."""
    coverages, excesses = [], []
    for trial in trials:
        first, second = (fingerprint_samples(samples) for samples, _, _ in trial)
        shared = find_shared_spans([first], [second], np.array([[0, 0]]))
        if not shared:
            continue
        samples, start, end = trial[1]
        is_speech = compute_energy_mask(compute_power_spectrogram(samples))
        speech = second.frames[(second.frames >= start) & (second.frames < end)]
        speech = speech[is_speech[speech]]
        spans = shared[0, 0][1]
        coverages.append(np.mean(spans.ravel().searchsorted(speech, "right") % 2))
        excesses += [max(start - spans[0, 0], 0) / 100, max(spans[-1, 1] - end, 0) / 100]
    if not coverages:
        return f"found 0/{len(trials)}"
    return (
        f"found {len(coverages)}/{len(trials)} | mean coverage {np.mean(coverages):.1%} | "
        f"coverage >= 95%: {np.sum(np.array(coverages) >= 0.95)} | "
        f"excess median {np.median(excesses):.2f} s, max {np.max(excesses):.2f} s"
    )


def measure_false_matches(paths: list[Path]) -> None:
    """Print every match among all pairs of `paths`, and the prompts among their speakers."""
    recordings = [fingerprint_samples(read_audio(path)) for path in paths]
    pairs = np.column_stack(np.triu_indices(len(paths), 1))
    speakers = np.array([path.stem.split("-")[0] for path in paths])
    shared = find_shared_spans(recordings, recordings, pairs)
    for (first, second), (first_spans, second_spans) in shared.items():
        print(paths[first].stem, first_spans.tolist(), paths[second].stem, second_spans.tolist())
    target_count = np.sum(speakers[pairs[:, 0]] == speakers[pairs[:, 1]])
    print(f"{len(shared)} matches in {len(pairs)} pairs, {target_count} of the same speaker")
    print(f"{len(find_prompts(recordings, speakers.tolist()).frames)} prompt frames")


def time_search(label: str, recordings: list[Landmarks], pairs: Ints) -> None:
    """Print the CPU time of `find_shared_spans` on `pairs` (pair_count, 2) of `recordings`."""
    start_time = time.process_time()
    match_count = len(find_shared_spans(recordings, recordings, pairs))
    elapsed = time.process_time() - start_time
    print(f"{label}: {len(pairs)} pairs, {match_count} matches, {elapsed:.3f} s", flush=True)


def measure_cost(paths: list[Path]) -> None:
    """Print the CPU time of each function on `paths`, without and with a 5 s announcement."""
    rng = np.random.default_rng(0)
    announcement = read_audio(paths[0])[:40000]
    paths = paths[1:]
    for prefix in (announcement[:0], announcement):
        recordings, elapsed, hours = [], 0.0, 0.0
        for path in paths:
            samples = np.concatenate([np.zeros(rng.integers(800)), prefix, read_audio(path)])
            power = compute_power_spectrogram(samples)
            is_speech = compute_energy_mask(power)
            start_time = time.process_time()
            recordings.append(compute_landmarks(power, is_speech))
            elapsed += time.process_time() - start_time
            hours += len(power) / 360_000
        megabytes = sum(array.nbytes for recording in recordings for array in recording) / 1e6
        print(f"{len(paths)} recordings, {hours:.1f} h, announcement of {len(prefix) / 8000} s")
        print(f"per hour: {elapsed / hours:.2f} s, {megabytes / hours:.1f} MB")
        all_pairs = np.column_stack(np.triu_indices(len(paths), 1))
        time_search("one pair", recordings, all_pairs[:1])
        time_search("one against all", recordings, all_pairs[: len(paths) - 1])
        time_search("trial list", recordings, rng.permutation(all_pairs)[:10_000])
        if not len(prefix):
            time_search("all pairs", recordings, all_pairs)
        start_time = time.process_time()
        prompts = find_prompts(recordings, [path.stem.split("-")[0] for path in paths])
        print(f"prompts: {len(prompts.frames)} frames, {time.process_time() - start_time:.1f} s")


def main() -> None:
    """Run the measurement that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=["recall", "false-matches", "cost"])
    parser.add_argument("audio_directory", type=Path, help="8 kHz files named SPEAKER-SIDE.wav")
    parser.add_argument("announcement_directory", type=Path, nargs="?")
    parser.add_argument("--count", type=int, default=20, help="recall trials per row")
    args = parser.parse_args()
    paths = sorted(args.audio_directory.rglob("*.wav"))
    if args.measurement == "false-matches":
        measure_false_matches(paths)
    elif args.measurement == "cost":
        measure_cost(paths)
    else:
        sources = sorted((args.announcement_directory or args.audio_directory).glob("*.wav"))
        for seconds in (1.5, 10):
            for condition in CONDITIONS:
                trials = make_recall_trials(paths, sources, seconds, condition, args.count)
                print(f"{seconds} s | {condition} | {score_recall_trials(trials)}", flush=True)


if __name__ == "__main__":
    main()
