"""The embedding back end beside the centered cosine, and its sum with another system's scores.

usage: python -m benchmarks.embedding_accuracy BACKGROUND EVAL [--model MODEL] [--scores FILE]

EVAL holds `trials` of side against side. Without --model, each directory holds xvector.scp.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table
from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.backend.embedding_chain import fit_embedding_chain
from kaldiplug.backend.scaling import normalize_length
from kaldiplug.data.datadir import DataDir
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.embedding.onnx_extractor import OnnxExtractor
from kaldiplug.embedding.table_extractor import TableExtractor
from kaldiplug.extraction.screening import Screener
from kaldiplug.scoring.measures import evaluate
from kaldiplug.scoring.norm import AS_NORM_SHARE, compute_cohort_moments
from kaldiplug.scoring.trials import read_scores, read_trials
from kaldiplug.supervector.vectors import Vectors

SMALL_SPEAKER_COUNT = 10
DRAW_COUNT = 20
SCORE_WEIGHTS = (0, 0.1, 0.15, 0.2, 0.3, 0.5, 1)
MEASURE_TITLE = "EER % / minDCF / minCllr"

type Transform = Callable[[Floats], Floats]


def extract_embeddings(directory: Path, model: str | None) -> Vectors:
    with CachedDataset(DataDir.read(directory)) as dataset:
        sides = list(dataset.data.sides.values())
        if model is None:
            return TableExtractor().extract(dataset, sides)
        screened = Screener(needs_audio=True).screen(dataset, sides)
        return OnnxExtractor.from_model(model).extract(dataset, screened)


def fit_transforms(background: Vectors) -> tuple[Transform, Transform]:
    """Return the centered cosine's transform, and the embedding back end's."""
    mean = normalize_length(background.values).mean(0)
    chain = fit_embedding_chain(background.values, [side.speaker for side in background.sides])
    return lambda values: normalize_length(normalize_length(values) - mean), chain.transform


def measure_scores(scores: Floats, labels: Bools) -> Floats:
    measures = evaluate(scores, labels)
    return np.array([measures.eer, measures.min_dcf, measures.min_cllr])


def format_measures(measures: Floats) -> str:
    return "{:.2f} / {:.4f} / {:.3f}".format(*measures)


class TrialSet:
    """Trials between the rows `models` and `tests` of `values` (side_count, dim)."""

    def __init__(self, values: Floats, models: Ints, tests: Ints, labels: Bools) -> None:
        self.values, self.models, self.tests, self.labels = values, models, tests, labels

    def score_cosines(self, transform: Transform) -> Floats:
        vectors = transform(self.values)
        return (vectors @ vectors.T)[self.models, self.tests].astype(np.float64)

    def measure_back_ends(self, background: Vectors) -> list[Floats]:
        transforms = fit_transforms(background)
        return [measure_scores(self.score_cosines(each), self.labels) for each in transforms]


def pair_sides(vectors: Vectors) -> TrialSet:
    """Return all pairs of sides that have one gender label."""
    models, tests = np.triu_indices(len(vectors), 1)
    speakers, genders = np.array([(side.speaker, side.gender) for side in vectors.sides]).T
    is_kept = genders[models] == genders[tests]
    models, tests = models[is_kept], tests[is_kept]
    return TrialSet(vectors.values, models, tests, speakers[models] == speakers[tests])


def compare_back_ends(background: Vectors, trials: TrialSet) -> Iterator[list[str]]:
    speakers, rng = np.array([side.speaker for side in background.sides]), np.random.default_rng(0)
    on_eval, on_held_out = [], []
    for _ in range(DRAW_COUNT):
        is_drawn = np.isin(speakers, rng.choice(np.unique(speakers), SMALL_SPEAKER_COUNT, False))
        drawn, held_out = (background.select(np.flatnonzero(m)) for m in (is_drawn, ~is_drawn))
        on_eval.append(trials.measure_back_ends(drawn))
        on_held_out.append(pair_sides(held_out).measure_back_ends(drawn))
    for name, draws in {
        "All speakers; trial list": [trials.measure_back_ends(background)],
        f"{SMALL_SPEAKER_COUNT} speakers; trial list": on_eval,
        f"{SMALL_SPEAKER_COUNT} speakers; the other background speakers": on_held_out,
    }.items():
        worse_count = sum(chain[2] > centered[2] for centered, chain in draws)
        yield [name, *map(format_measures, np.mean(draws, 0)), f"{worse_count} of {len(draws)}"]


def compare_scorings(
    background: Vectors, trials: TrialSet, other_scores: Floats | None
) -> Iterator[list[str]]:
    transform, labels = fit_transforms(background)[1], trials.labels
    cosines = trials.score_cosines(transform)
    cohort_scores = transform(trials.values) @ transform(background.values).T
    means, stddevs = compute_cohort_moments(cohort_scores, AS_NORM_SHARE)
    as_norm = sum((cosines - means[rows]) / stddevs[rows] for rows in (trials.models, trials.tests))
    scorings = {"Cosine with AS-norm": as_norm}
    if other_scores is not None:
        scorings["The other system"] = other_scores
        cosines, other_scores = (each / each[~labels].std() for each in (cosines, other_scores))
        scorings |= {f"Cosine + {w} × other": cosines + w * other_scores for w in SCORE_WEIGHTS}
    for name, scores in scorings.items():
        yield [name, format_measures(measure_scores(scores, labels))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("background", type=Path)
    parser.add_argument("eval", type=Path)
    parser.add_argument("--model", help="an ONNX file or a Hugging Face name")
    parser.add_argument("--scores", help="another system's scores of the trials")
    args = parser.parse_args()
    background, evaluated = (
        extract_embeddings(d, args.model) for d in (args.background, args.eval)
    )
    listed = read_trials(args.eval / "trials")
    key_to_row = {side.key: row for row, side in enumerate(evaluated.sides)}
    trials = TrialSet(
        evaluated.values,
        np.array([key_to_row[key] for key in listed.model_keys])[listed.model],
        np.array([key_to_row[key] for key in listed.test_keys])[listed.test],
        listed.labels,
    )
    header = ["Background; test", "Centered cosine", "Back end", "Draws with a higher minCllr"]
    print_table(MEASURE_TITLE, header, compare_back_ends(background, trials))
    other_scores = read_scores(args.scores, listed) if args.scores else None
    rows = compare_scorings(background, trials, other_scores)
    print_table("Scoring after the back end", ["Score", MEASURE_TITLE], rows)


if __name__ == "__main__":
    main()
