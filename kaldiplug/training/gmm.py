"""Training the likelihood-ratio systems."""

import math
from collections.abc import Sequence

import numpy as np

from kaldiplug.config.system import System
from kaldiplug.data.sides import Side
from kaldiplug.data.skips import SkipLog
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import add_error_context
from kaldiplug.extraction.by_gender import ByGender
from kaldiplug.extraction.front_end import FrontEnd
from kaldiplug.extraction.reuse import open_reused_features
from kaldiplug.factor.analysis import FactorModel, standardize_stats
from kaldiplug.factor.scorers import Scorer
from kaldiplug.training.acoustic_model import train_model
from kaldiplug.training.front_end import train_front_end
from kaldiplug.verifiers.gmm import GmmVerifier, count_frames


def train_gmm_verifier(system: System, background: CachedDataset, skips: SkipLog) -> GmmVerifier:
    """Train the UBMs and subspaces of `system` on `background`; record unused speech in `skips`."""
    front_end = train_front_end(system, background)
    sides = list(background.data.sides.values())
    skipped = count_frames(front_end, background, sides)[1]
    SkipLog(skipped).check(len(background.data.segments), background.data.path)
    skips.reasons.update(skipped)

    def train(gender_sides: Sequence[Side]) -> Scorer:
        model = _train_factor_model(system, front_end, background, gender_sides)
        linear = system.scoring_config.classifier == "jfa"
        return Scorer(
            model, system.map_config.map_iterations, system.map_config.top_gaussians, linear
        )

    return GmmVerifier(front_end, ByGender.train(system, sides, train))


def _train_factor_model(
    system: System, front_end: FrontEnd, background: CachedDataset, sides: Sequence[Side]
) -> FactorModel:
    ubm = train_model(system, front_end, background, sides)
    if system.map_config.factors == "none" and system.scoring_config.classifier != "jfa":
        return FactorModel.from_ubm(ubm, system.map_config.relevance)
    voice_rank = 0 if system.map_config.factors == "channel" else system.map_config.voice_rank
    channel_rank = 0 if system.map_config.factors == "voice" else system.map_config.channel_rank
    relevance = math.inf if system.map_config.factors == "voice" else system.map_config.relevance

    def fit() -> FactorModel:
        stats = open_reused_features(front_end, background, sides).collect(
            lambda side: standardize_stats(ubm, ubm.stats(side.features)), "statistics"
        )
        counts, sums = map(np.array, zip(*stats, strict=True))
        del stats
        with add_error_context(background.data.path):
            return FactorModel.fit(
                ubm,
                counts,
                sums,
                [side.speaker for side in sides],
                voice_rank=voice_rank,
                channel_rank=channel_rank,
                relevance=relevance,
            )

    inputs = (
        front_end.compute_fingerprint(background),
        sides,
        ubm,
        voice_rank,
        channel_rank,
        relevance,
    )
    return background.cache.run_stage("factors", inputs, fit)
