"""Features that are passed over several times."""

from collections.abc import Sequence

from kaldiplug.data.sides import Side, SideFeatureSet
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.extraction.front_end import FrontEnd


def open_reused_features(
    front_end: FrontEnd, dataset: CachedDataset, sides: Sequence[Side]
) -> SideFeatureSet:
    """Return the features of `sides` in `dataset`, cached if `front_end` is costly."""
    return front_end.open_features(dataset, sides, keep=front_end.is_expensive)
