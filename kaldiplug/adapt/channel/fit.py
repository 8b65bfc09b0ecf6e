"""Discriminative training of one channel map, with early stopping on held-out speakers."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np

from kaldiplug.adapt.channel.forms import FORMS, Form, Parameters
from kaldiplug.adapt.channel.objectives import OBJECTIVES, Alignment, SideStats
from kaldiplug.adapt.channel.optimisers import OPTIMISERS
from kaldiplug.adapt.channel.piecewise import PiecewiseAffine, WeightedFrames
from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.data.sides import Side
from kaldiplug.execution.executor import sum_statistics
from kaldiplug.factor.map import RELEVANCE
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.io.store import serializable
from kaldiplug.log import report_progress
from kaldiplug.scoring.bootstrap import MIN_SPEAKERS, paired_intervals
from kaldiplug.scoring.measures import evaluate

BATCH_SIZE = 16
FRAME_STRIDE = 2  # adjacent frames are correlated, so epochs alternate between frame phases
AVERAGING_ORDER = 3  # epoch n has a weight of about n ** (AVERAGING_ORDER - 1) in the average
MAX_HELD_OUT_STRIDE = 4  # every n-th speaker is held out, with n at most this value
MIN_TRAINING_SPEAKERS = 2 * MIN_SPEAKERS
MAX_EPOCHS_WITHOUT_IMPROVEMENT = 4  # the early-stopping limit
CONFIDENCE_LEVEL = 0.9  # one-sided level at which a map must improve on the identity


@serializable("map settings")
@dataclass(frozen=True)
class MapSettings:
    """Hyperparameters of channel-map training; see docs/channel-mapping.md.

    Attributes:
        objective: A key of `OBJECTIVES`, or `cmllr`.
        form: A key of `FORMS`.
        top: The number of pieces that are interpolated per frame.
        scored: The number of UBM Gaussians that each mapped frame is aligned to.
        optimiser: A key of `OPTIMISERS`.
        passes: The maximum number of epochs.
        weight_decay: The weight decay toward the identity map.
        tests_only: Whether to omit the term in which the mapped sides are models.
    """

    objective: str = "b"
    form: str = "subspace"
    top: int = 5
    scored: int = 4
    optimiser: str = "adam"
    passes: int = 12
    weight_decay: float = 3.0
    tests_only: bool = False


@dataclass(frozen=True, eq=False)
class Group:
    """The training data of one gender.

    Attributes:
        ubm: The UBM that the speaker models are adapted from.
        models: The statistics of the reference-handset sides.
        sources: The frames and piece weights of each side from the source handset.
    """

    ubm: AcousticModel
    models: SideStats
    sources: Mapping[Side, WeightedFrames]

    @property
    def speakers(self) -> set[str]:
        """The speakers with sides on both handsets."""
        return {s.speaker for s in self.sources} & {s.speaker for s in self.models.sides}

    def exclude_speakers(self, speakers: Collection[str]) -> Group:
        """Return the group without the sides of `speakers`."""
        rows = [row for row, side in enumerate(self.models.sides) if side.speaker not in speakers]
        sources = {side: x for side, x in self.sources.items() if side.speaker not in speakers}
        return Group(self.ubm, self.models.select(rows), sources)

    def map_and_align(
        self, mapping: PiecewiseAffine, sides: Sequence[Side], top: int, frame_slice: slice
    ) -> tuple[WeightedFrames, Alignment]:
        """Apply `mapping` to the `frame_slice` of each of `sides`.

        Return the concatenated unmapped frames with their piece weights, and the alignment of the
        mapped frames to their `top` UBM Gaussians.
        """
        parts = [[array[frame_slice] for array in self.sources[side]] for side in sides]
        features, gaussians, weights = map(np.concatenate, zip(*parts, strict=True))
        starts = np.cumsum([0, *(len(part[0]) for part in parts)])
        weighted = features, gaussians, weights
        return weighted, Alignment(self.ubm, mapping.apply(weighted), starts, top)


def fit_map(
    weighting: AcousticModel, groups: Sequence[Group], settings: MapSettings
) -> tuple[PiecewiseAffine | None, str]:
    """Train a map on `groups`, with one piece per Gaussian of `weighting`.

    Held-out speakers determine the epoch count, and the map is then retrained on all speakers.
    Return the map, or None if it does not significantly lower the held-out minCllr, and a summary
    message.
    """
    groups = [group for group in groups if len(group.speakers) > 1]
    speakers = [speaker for group in groups for speaker in sorted(group.speakers)]
    if len(speakers) < MIN_TRAINING_SPEAKERS:
        return None, (
            f"a map needs {MIN_TRAINING_SPEAKERS} speakers who are on both handsets, but there are "
            f"{len(speakers)}"
        )
    held_out_speakers = set(speakers[:: min(MAX_HELD_OUT_STRIDE, len(speakers) // MIN_SPEAKERS)])
    held_out_count = len(held_out_speakers)
    held_out_groups = [
        group.exclude_speakers(set(speakers) - held_out_speakers) for group in groups
    ]
    maps = run_epochs(
        weighting, [group.exclude_speakers(held_out_speakers) for group in groups], settings
    )
    baseline_scores, labels, speaker_pairs = _score_trials(next(maps), held_out_groups, settings)
    if labels.all():
        return None, "too few speakers of one gender are on both handsets to check a map"

    scores, costs = [baseline_scores], [evaluate(baseline_scores, labels).min_cllr]
    for mapping in report_progress(islice(maps, settings.passes), "passes", settings.passes):
        scores.append(_score_trials(mapping, held_out_groups, settings)[0])
        costs.append(evaluate(scores[-1], labels).min_cllr)
        if len(costs) - np.argmin(costs) > MAX_EPOCHS_WITHOUT_IMPROVEMENT:
            break
    if not (best_epoch := int(np.argmin(costs))):
        return (
            None,
            f"on {held_out_count} held-out speakers, no pass lowers minCllr from {costs[0]:.3f}",
        )
    difference_intervals = paired_intervals(
        scores[best_epoch], baseline_scores, labels, speaker_pairs, level=2 * CONFIDENCE_LEVEL - 1
    )
    outcome = (
        f"on {held_out_count} held-out speakers, {best_epoch} passes take the EER from "
        f"{evaluate(baseline_scores, labels).eer:.1f} % to "
        f"{evaluate(scores[best_epoch], labels).eer:.1f} % and "
        f"minCllr from {costs[0]:.3f} to {costs[best_epoch]:.3f}"
    )
    if difference_intervals["min_cllr"].high >= 0:
        return None, f"{outcome}, which is no clear gain"
    return next(islice(run_epochs(weighting, groups, settings), best_epoch, None)), outcome


def run_epochs(
    weighting: AcousticModel, groups: Sequence[Group], settings: MapSettings
) -> Iterator[PiecewiseAffine]:
    """Yield the identity map, then the map after each epoch over `groups`, indefinitely.

    Each map is a polynomial-decay average of the iterates, which reduces minibatch noise. It has
    one piece per Gaussian of `weighting`.
    """
    form = FORMS[settings.form](weighting)
    optimiser, parameters = OPTIMISERS[settings.optimiser](settings.weight_decay), form.zeros()
    rng, average = np.random.default_rng(0), form.build_map(parameters, settings.top)
    for epoch in count(1):
        yield average
        batches = [(group, sides) for group in groups for sides in _make_batches(group, rng)]
        batches = [batches[index] for index in rng.permutation(len(batches))]
        frame_slice = slice(epoch % FRAME_STRIDE, None, FRAME_STRIDE)
        for step_batches in (
            [[batch] for batch in batches] if optimiser.uses_minibatches else [batches]
        ):
            _, gradient = sum_statistics(
                compute_objective(form, parameters, settings, *batch, frame_slice)
                for batch in step_batches
            )
            parameters = optimiser.step(parameters, [part.astype(np.float32) for part in gradient])
        delta = form.build_map(parameters, settings.top).pieces - average.pieces
        average = replace(
            average,
            pieces=average.pieces + delta * (AVERAGING_ORDER / (epoch + AVERAGING_ORDER - 1)),
        )


def compute_objective(
    form: Form,
    parameters: Parameters,
    settings: MapSettings,
    group: Group,
    sides: Sequence[Side],
    frame_slice: slice = slice(None),
) -> tuple[float, tuple[Floats, ...]]:
    """Return the objective and its gradient with respect to the `parameters` of `form`.

    The minibatch is the `frame_slice` of each of `sides`, which are source sides of `group`.
    """
    mapping, objective = form.build_map(parameters, settings.top), OBJECTIVES[settings.objective]
    weighted, alignment = group.map_and_align(mapping, sides, settings.scored, frame_slice)
    mapped = alignment.stats(sides, RELEVANCE / (frame_slice.step or 1))
    terms = [objective.as_tests] + ([] if settings.tests_only else [objective.as_models])
    value, stats_gradient = sum_statistics(term(group.models, mapped) for term in terms)
    piece_gradient = mapping.compute_gradient(
        weighted, alignment.compute_frame_gradient(stats_gradient)
    )
    return value, tuple(form.compute_gradient(parameters, piece_gradient))


def _make_batches(group: Group, rng: np.random.Generator) -> Iterator[list[Side]]:
    speakers = group.speakers
    sides = [side for side in group.sources if side.speaker in speakers]
    order, batch_count = rng.permutation(len(sides)), -(-len(sides) // BATCH_SIZE)
    return ([sides[row] for row in order[start::batch_count]] for start in range(batch_count))


def _score_trials(
    mapping: PiecewiseAffine, groups: Sequence[Group], settings: MapSettings
) -> tuple[Floats, Bools, Ints]:
    """Score all same-gender trials in the trained roles; return scores, labels and speaker ids."""
    scores: list[Floats] = []
    speaker_pairs: list[tuple[str, str]] = []
    for group in groups:
        for sides in _make_batches(group, np.random.default_rng(0)):
            mapped = group.map_and_align(mapping, sides, settings.scored, slice(None))[1].stats(
                sides
            )
            roles = [(group.models, mapped), (mapped, group.models)]
            for models, tests in roles[: 1 if settings.tests_only else 2]:
                scores.append(models.scores(tests).ravel())
                speaker_pairs += [(m.speaker, t.speaker) for t in tests.sides for m in models.sides]
    speakers = np.unique(speaker_pairs, return_inverse=True)[1].reshape(-1, 2).astype(np.int32)
    return np.concatenate(scores), speakers[:, 0] == speakers[:, 1], speakers
