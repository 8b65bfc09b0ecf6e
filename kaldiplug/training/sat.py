"""The loop of speaker-adaptive training, with each round cached."""

from functools import partial
from operator import attrgetter

from kaldiplug.adapt.sat import run_sat_round
from kaldiplug.data.sides import SideFeatureSet
from kaldiplug.execution.cache import Cache
from kaldiplug.gmm.classes import make_classes
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.posterior.transition_info import TransitionInfo


def train_sat(
    model: AcousticModel,
    features: SideFeatureSet,
    round_count: int,
    *,
    transition_info: TransitionInfo | None = None,
    per_speaker: bool = False,
    cache: Cache = Cache(),  # noqa: B008
    inputs: object = None,
) -> AcousticModel:
    """Return `model` after `round_count` rounds of SAT on `features`.

    Args:
        model: The Gaussians to retrain.
        features: The training sides.
        round_count: The number of rounds.
        transition_info: The model's states; None for a UBM.
        per_speaker: Whether each CMLLR transform serves a speaker, and not a side.
        cache: Where each round's result is kept.
        inputs: A serializable value that identifies `features` in `cache`.
    """
    group = "speaker" if per_speaker else "key"
    for _ in range(round_count):
        one_class = make_classes("1t", model, transition_info)
        retrain = partial(run_sat_round, model, one_class, features, attrgetter(group))
        model = cache.run_stage("sat", (inputs, model, group), retrain)
    return model
