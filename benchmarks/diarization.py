"""Measure diarization on simulated mono calls: DER, speaker counts, verification and CPU time.

    python -m benchmarks.diarization TRAINED DATA [--trials FILE] [--limit N]

DATA is a data directory with `segments`, and one recording for each side. Each side is mixed with
one of another speaker, of the same gender if genders are known. The output is a Markdown table.
"""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

from benchmarks.mixes import Mix, Source, mix_sources
from kaldiplug.arrays import Floats, subsample
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.feat.spectrogram import SAMPLE_RATE
from kaldiplug.inference.diarization import Turn, find_turns, split_parties
from kaldiplug.inference.recordings import Recording, Recordings
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.pipeline.trial_scoring import label_test_genders, prepare_operands, score_trials
from kaldiplug.scoring.measures import evaluate
from kaldiplug.scoring.parties import combine_party_scores
from kaldiplug.scoring.trials import read_trials

type Row = tuple[str, str]


@dataclass(frozen=True)
class SimulatedCall:
    """The `samples` of a side's own recording, and its `mix` with the side `partner`."""

    samples: Floats
    partner: Side
    mix: Mix


def simulate_calls(data: DataDir, sides: Sequence[Side]) -> dict[str, SimulatedCall]:
    """Return a call for each of `sides`, whose partner is one of them too."""
    samples, sources = {}, {}
    with CachedDataset(data) as dataset:
        for side in sides:
            segments = [data.segments[key] for key in side.utterances]
            track = segments[0].recording, segments[0].channel
            samples[side.key] = dataset.dataset.read_recording(*track, SAMPLE_RATE)
            spans = np.array(sorted((each.start, each.end) for each in segments)) * SAMPLE_RATE
            sources[side.key] = Source.from_samples(samples[side.key], spans.astype(int))
    rng, calls = np.random.default_rng(0), {}
    for side in sides:
        others = [s for s in sides if s.speaker != side.speaker and s.gender == side.gender]
        partner = others[rng.integers(len(others))]
        mix = mix_sources(sources[side.key], sources[partner.key], rng)
        calls[side.key] = SimulatedCall(samples[side.key], partner, mix)
    return calls


def make_annotation(turns: Sequence[Turn]) -> Annotation:
    annotation = Annotation()
    for index, turn in enumerate(turns):
        annotation[Segment(turn.start, turn.end), index] = str(turn.party)
    return annotation


def measure_der(mixes: Sequence[Mix], hypotheses: Sequence[Sequence[Turn]]) -> Iterator[Row]:
    # pyannote's collar is the total width, so 0.5 is NIST's 0.25 s on each side.
    for name, collar in (("no collar", 0.0), ("0.25 s collar", 0.5)):
        metric = DiarizationErrorRate(collar=collar)
        for mix, turns in zip(mixes, hypotheses, strict=True):
            reference = make_annotation([Turn(*turn) for turn in mix.turns])
            extent = Timeline([Segment(0, mix.channels.shape[1] / SAMPLE_RATE)])
            metric(reference, make_annotation(turns), uem=extent)
        for part in ("confusion", "missed detection", "false alarm"):
            yield f"{part.capitalize()}, {name}", f"{100 * metric[part] / metric['total']:.1f} %"
        yield f"DER, {name}", f"{100 * abs(metric):.1f} %"


def measure_eer(
    trained: TrainedSystem,
    dataset: CachedDataset,
    trials: Sequence[tuple[Side, str, bool]],
    conditions: Mapping[str, Mapping[str, Sequence[Side]]],
) -> Iterator[Row]:
    """Score `trials` (model side, test key, label) with each condition's parties of each test."""
    models: dict[Side, int] = {}
    tests: dict[Side, int] = {}
    pairs: dict[tuple[int, int], int] = {}

    def add_pair(model: Side, test: Side) -> int:
        pair = models.setdefault(model, len(models)), tests.setdefault(test, len(tests))
        return pairs.setdefault(pair, len(pairs))

    groups = {
        name: [[add_pair(model, party) for party in parties[key]] for model, key, _ in trials]
        for name, parties in conditions.items()
    }
    model_keys, test_keys = (
        (list(map(str, sides.values())), [trained.with_gender(dataset, [s]) for s in sides], column)
        for sides, column in zip((models, tests), np.array(list(pairs)).T, strict=True)
    )
    test_keys = label_test_genders(trained, model_keys, test_keys)
    scores = score_trials(
        trained, *prepare_operands(trained, dataset, model_keys, test_keys)
    ).scores
    labels = np.array([label for _, _, label in trials], np.int8)
    combine = combine_party_scores if trained.calibration else np.max
    yield "Target / non-target trials", f"{labels.sum():,} / {len(labels) - labels.sum():,}"
    for name, rows in groups.items():
        result = evaluate(np.array([combine(scores[row]) for row in rows]), labels)
        yield f"EER and minDCF, {name}", f"{result.eer:.2f} %, {result.min_dcf:.4f}"


def list_trials(
    path: str, data: DataDir, calls: Mapping[str, SimulatedCall]
) -> list[tuple[str, str, bool]]:
    """Return the trials among `calls`, except those whose test's partner is the model's speaker."""
    trials = read_trials(path)
    rows = [
        (trials.model_keys[model], trials.test_keys[test], bool(label))
        for model, test, label in zip(trials.model, trials.test, trials.labels, strict=True)
    ]
    return [
        (model, test, label)
        for model, test, label in rows
        if {model, test} <= calls.keys()
        and calls[test].partner.speaker != data.sides[model].speaker
    ]


def run_benchmark(
    trained: TrainedSystem, data: DataDir, trials_path: str | None, limit: int | None
) -> Iterator[Row]:
    sides = list(data.sides.values())
    calls = simulate_calls(data, sides[subsample(len(sides), limit or len(sides))])
    recordings = {
        f"{kind} {key}": [Recording((samples, SAMPLE_RATE), gender=data.sides[key].gender)]
        for key, call in calls.items()
        for kind, samples in (("single", call.samples), ("mix", call.mix.samples))
    }
    dataset = Recordings(recordings, trained)
    whole = {
        kind: {key: dataset.data.sides[f"{kind} {key}"] for key in calls}
        for kind in ("single", "mix")
    }
    parties: dict[str, dict[str, list[Side]]] = defaultdict(dict)
    for kind, name in (("single", "one speaker"), ("mix", "two speakers")):
        trained.screener.analyze(dataset, list(whole[kind].values()))
        start = time.process_time()
        for key, side in whole[kind].items():
            parties[kind][key] = split_parties(trained, dataset, side)
        seconds = time.process_time() - start
        sample_count = sum(
            len(call.samples if kind == "single" else call.mix.channels[0])
            for call in calls.values()
        )
        counts = Counter(map(len, parties[kind].values()))
        correct_count = counts[1 if kind == "single" else 2]
        yield (
            f"Calls of {name} that are counted correctly",
            f"{100 * correct_count / len(calls):.1f} % of {len(calls)}",
        )
        yield (
            f"CPU time per minute of {name}, after screening",
            f"{6e4 * SAMPLE_RATE * seconds / sample_count:.0f} ms",
        )
    hypotheses = [find_turns(trained, dataset, parties["mix"][key]) for key in calls]
    yield from measure_der([call.mix for call in calls.values()], hypotheses)
    if trials_path:
        singles = whole["single"]
        conditions = {
            "the speaker's channel alone": {key: [side] for key, side in singles.items()},
            "the speaker's channel, diarized": parties["single"],
            "both separate channels": {
                key: [singles[key], singles[call.partner.key]] for key, call in calls.items()
            },
            "the mix, diarized": parties["mix"],
            "the mix as one voice": {key: [side] for key, side in whole["mix"].items()},
        }
        trials = [
            (singles[model], test, label)
            for model, test, label in list_trials(trials_path, data, calls)
        ]
        yield from measure_eer(trained, dataset, trials, conditions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trained", help="a trained system that needs only audio")
    parser.add_argument("data")
    parser.add_argument("--trials", help="labelled trials between sides, for the EERs")
    parser.add_argument("--limit", type=int, help="use at most this many evenly spaced sides")
    args = parser.parse_args()
    trained, data = TrainedSystem.load(args.trained), DataDir.read(args.data)
    print("| Measure | Value |\n|---|---|")
    for name, value in run_benchmark(trained, data, args.trials, args.limit):
        print(f"| {name} | {value} |", flush=True)
    print(f"\nThis took {time.process_time():.0f} CPU-seconds.")


if __name__ == "__main__":
    main()
