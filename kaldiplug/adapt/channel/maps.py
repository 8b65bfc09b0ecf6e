"""Channel maps from each handset type to a reference handset, and their training."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kaldiplug.adapt.channel.fit import Group, MapSettings, fit_map
from kaldiplug.adapt.channel.gmms import ChannelGmms
from kaldiplug.adapt.channel.objectives import OBJECTIVES, SideStats
from kaldiplug.adapt.channel.piecewise import PiecewiseAffine, WeightedFrames, compute_piece_weights
from kaldiplug.adapt.estimator import Estimator
from kaldiplug.adapt.transforms import Transforms
from kaldiplug.arrays import Floats, subsample
from kaldiplug.data.sides import Side, SideFeatures, SideFeatureSet
from kaldiplug.errors import InputError
from kaldiplug.factor.analysis import standardize_stats
from kaldiplug.gmm.classes import make_classes
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.train import make_flat_model, reestimate
from kaldiplug.io.store import serializable
from kaldiplug.log import log
from kaldiplug.scoring.reliability import MIN_SPEECH_FRAMES

METHODS = (*OBJECTIVES, "cmllr")
# A larger background is sampled, so that memory stays bounded.
MAX_MODELS = 1500
MAX_SOURCES = 600
MAX_SOURCE_FRAMES = 6000
CMLLR_SIDES = 200
CMLLR_ROUNDS = 3


@serializable("channel maps")
@dataclass(frozen=True, eq=False)
class ChannelMaps:
    """Feature transforms from each handset type to the reference handset.

    Attributes:
        reference: The reference handset label.
        maps: The map of each handset. Features from any other handset are returned unchanged.
        outcomes: A training summary for each non-reference handset of the background.
        detector: The GMMs that detect the handset of a side without a known label.
    """

    reference: str
    maps: Mapping[str, PiecewiseAffine]
    outcomes: Mapping[str, str]
    detector: ChannelGmms

    def __call__(self, speech: SideFeatures) -> Floats:
        """Return the mapped features of `speech`, (frame_count, dim), as a front-end step."""
        return self.apply(speech.features, self.resolve_handset(speech.features, speech.side))

    def apply(self, features: Floats, handset: str) -> Floats:
        """Map `features` (frame_count, dim) from `handset` to the reference handset."""
        return self.maps[handset](features) if handset in self.maps else features

    def has_handset(self, handset: str) -> bool:
        """Return whether the label `handset` occurred in the background."""
        return handset == self.reference or handset in self.outcomes

    def resolve_handset(self, features: Floats, side: Side) -> str:
        """Return the handset label of `side` if it is known, else detect it from `features`."""
        if self.has_handset(side.handset):
            return side.handset
        return self.detector.detect(features, side.gender)[1]

    def report(self) -> None:
        """Log each handset's training summary, as a warning if it has no map."""
        for handset, outcome in self.outcomes.items():
            if handset in self.maps:
                log.info("Map from %s to %s: %s", handset, self.reference, outcome)
            else:
                log.warning("The map from %s is the identity: %s", handset, outcome)


def choose_reference(sides: Sequence[Side], requested: str = "") -> str:
    """Return the `requested` handset in lower case or, if empty, the most frequent in `sides`."""
    counts = Counter(sorted(side.handset for side in sides if side.handset))
    if len(counts) < 2:
        raise InputError(
            f"a channel map needs two kinds of handset, but side2handset gives {len(counts)}; "
            "it should have lines such as 'sw2001-A carbon'"
        )
    if requested and requested.lower() not in counts:
        raise InputError(
            f"the reference is '{requested}', but side2handset has {', '.join(counts)}"
        )
    return requested.lower() or counts.most_common(1)[0][0]


def train_channel_maps(
    speech: SideFeatureSet,
    reference: str,
    get_ubm: Callable[[Side], AcousticModel],
    weighting: AcousticModel,
    detector: ChannelGmms,
    settings: MapSettings,
) -> ChannelMaps:
    """Train a map from each non-reference handset in `speech`.

    Args:
        speech: The background sides, with handset labels.
        reference: The label of the handset to map to.
        get_ubm: Returns the UBM for a side's speaker model, which may depend on its gender.
        weighting: The GMM whose posteriors weight the pieces of a map.
        detector: The handset detector to store with the maps.
        settings: The training hyperparameters.
    """
    speech = speech.map_features(SideFeatures.drop_states)
    targets = speech.filter_sides(lambda side: side.handset == reference)
    maps, outcomes = {}, {}
    for handset in sorted({side.handset for side in speech.sides} - {reference, ""}):
        sources = speech.filter_sides(lambda side, label=handset: side.handset == label)  # type: ignore[misc]
        mapping, outcomes[handset] = (
            (_fit_global_cmllr(weighting, targets, sources), "one CMLLR transform")
            if settings.objective == "cmllr"
            else fit_map(
                weighting,
                _build_gender_groups(targets, sources, get_ubm, weighting, settings),
                settings,
            )
        )
        if mapping:
            maps[handset] = mapping
    return ChannelMaps(reference, maps, outcomes, detector)


def _build_gender_groups(
    targets: SideFeatureSet,
    sources: SideFeatureSet,
    get_ubm: Callable[[Side], AcousticModel],
    weighting: AcousticModel,
    settings: MapSettings,
) -> list[Group]:
    def compute_model_stats(speech: SideFeatures) -> tuple[Floats, Floats] | None:
        ubm, frames = get_ubm(speech.side), speech.features
        return (
            standardize_stats(ubm, ubm.stats(frames)) if len(frames) >= MIN_SPEECH_FRAMES else None
        )

    def compute_weighted_frames(speech: SideFeatures) -> WeightedFrames | None:
        frames = speech.features[subsample(len(speech.features), MAX_SOURCE_FRAMES)]
        frames = np.ascontiguousarray(frames)
        return (
            compute_piece_weights(weighting, frames, settings.top)
            if len(frames) >= MIN_SPEECH_FRAMES
            else None
        )

    enrolled_speakers = {side.speaker for side in targets.sides}
    sources = sources.filter_sides(lambda side: side.speaker in enrolled_speakers).subsample(
        MAX_SOURCES
    )
    tested_speakers = {side.speaker for side in sources.sides}
    targets = targets.filter_sides(lambda side: side.speaker in tested_speakers).subsample(
        MAX_MODELS
    )
    models = list(zip(targets.sides, targets.collect(compute_model_stats, "models"), strict=True))
    frames = list(
        zip(sources.sides, sources.collect(compute_weighted_frames, "weights"), strict=True)
    )
    groups = []
    for gender in sorted({side.gender for side in targets.sides}):
        if gender_models := {
            side: m for side, m in models if side.gender == gender and m is not None
        }:
            tests = {side: x for side, x in frames if side.gender == gender and x is not None}
            counts, sums = map(np.array, zip(*gender_models.values(), strict=True))
            stacked = SideStats(list(gender_models), counts, sums)
            groups.append(Group(get_ubm(stacked.sides[0]), stacked, tests))
    return groups


def _fit_global_cmllr(
    ubm: AcousticModel, targets: SideFeatureSet, sources: SideFeatureSet
) -> PiecewiseAffine:
    """Estimate one CMLLR transform for all `sources`, under `ubm` retrained on `targets`."""
    model = reestimate(ubm, targets.subsample(CMLLR_SIDES), passes=2)
    estimator = Estimator("cmllr", model, make_classes("1t", model, None))

    def refine_transform(previous: Transforms) -> Transforms:
        stats = sources.subsample(CMLLR_SIDES).sum(
            lambda speech: estimator.accumulate(previous.apply(speech.features)), "CMLLR"
        )
        return estimator.solve(stats).after(previous)

    transform = Transforms.identity(ubm.dim)
    for _ in range(CMLLR_ROUNDS):
        transform = refine_transform(transform)
    return PiecewiseAffine(make_flat_model(1, ubm.dim), 1, transform.matrices.swapaxes(1, 2))
