"""Training the gender detector of a system that is not joined."""

from dataclasses import replace

from kaldiplug.config.system import System
from kaldiplug.data.sides import SideFeatures, SideFeatureSet
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.train import train_ubm
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.training.front_end import train_front_end
from kaldiplug.verifiers.gender_detector import FRAME_STEP, GenderDetector

GAUSSIANS = 32
SPEAKERS = 64  # of each gender, with one side each


def train_gender_detector(system: System, background: CachedDataset) -> GenderDetector | None:
    """Train one GMM per gender on `background`; return None if it has no gender labels."""
    first_sides = [sides[0] for sides in background.data.speakers.values()]
    if not all(side.gender for side in first_sides):
        return None
    # The steps may depend on the gender, and warping hides much of it.
    front_end = replace(train_front_end(system, background), steps=())
    all_features = front_end.open_features(background, first_sides)

    def train(gender: str) -> AcousticModel:
        features = all_features.filter_sides(lambda side: side.gender == gender).subsample(SPEAKERS)
        sample = features.collect(lambda side: side.features[::FRAME_STEP].copy(), "genders")
        loaded = {
            side: SideFeatures(side, frames, Posteriors.single_state(len(frames)))
            for side, frames in zip(features.sides, sample, strict=True)
        }
        in_memory = SideFeatureSet(features.sides, loaded.__getitem__)
        return train_ubm(in_memory, front_end.chain.dim, GAUSSIANS, passes=2)

    gmms = background.cache.run_stage(
        "genders",
        (front_end.compute_fingerprint(background), first_sides),
        lambda: {gender: train(gender) for gender in sorted({side.gender for side in first_sides})},
    )
    return GenderDetector(front_end, gmms)
