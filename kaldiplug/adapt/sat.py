"""Speaker-adaptive training (SAT) of a UBM or of an HMM's Gaussians."""

from collections.abc import Callable

from kaldiplug.adapt.estimator import Estimator
from kaldiplug.adapt.transforms import Transforms
from kaldiplug.data.sides import Side, SideFeatureSet
from kaldiplug.execution.executor import sum_statistics
from kaldiplug.gmm.classes import Classes
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.train import reestimate

PRIOR_FRAMES = 10.0


def estimate_group_transforms(
    estimator: Estimator, speech: SideFeatureSet, get_group: Callable[[Side], str]
) -> dict[str, Transforms]:
    """Run `estimator` on the pooled statistics of each group of sides in `speech`.

    `get_group` maps a side to its group key, such as its speaker. The result has the same keys.
    """
    groups: dict[str, list[Side]] = {}
    for side in speech.sides:
        groups.setdefault(get_group(side), []).append(side)

    def estimate_transforms(sides: list[Side]) -> Transforms:
        side_features = map(speech.load, sides)
        return estimator.solve(
            sum_statistics(estimator.accumulate(s.features, s.posteriors) for s in side_features)
        )

    transforms = speech.executor.run(
        estimate_transforms, list(groups.values()), "CMLLR", summed=False
    )
    return dict(zip(groups, transforms, strict=True))


def run_sat_round(
    model: AcousticModel,
    one_class: Classes,
    speech: SideFeatureSet,
    get_group: Callable[[Side], str],
    passes: int = 2,
) -> AcousticModel:
    """Run one SAT iteration: estimate a CMLLR transform per group, then retrain `model`.

    Args:
        model: The current acoustic model or UBM.
        one_class: A single regression class for `model`.
        speech: The training sides, with unadapted features.
        get_group: Maps a side to the key of the group that shares its transform.
        passes: The number of EM iterations on the adapted features.
    """
    estimator = Estimator("cmllr", model, one_class, PRIOR_FRAMES)
    transforms = estimate_group_transforms(estimator, speech, get_group)
    return retrain_adapted(model, speech, lambda side: transforms[get_group(side)], passes)


def retrain_adapted(
    model: AcousticModel,
    speech: SideFeatureSet,
    get_transforms: Callable[[Side], Transforms],
    passes: int = 2,
) -> AcousticModel:
    """Run `passes` EM iterations of `model` on `speech`, adapted by `get_transforms(side)`."""
    adapted = speech.map_features(
        lambda s: s.with_features(get_transforms(s.side).apply(s.features))
    )
    return reestimate(model, adapted, passes)
