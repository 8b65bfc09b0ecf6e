"""Gender detection from frames, for systems whose vectors depend on the gender.

Gender-dependent models must be chosen before any vector exists, so these systems cannot use a back
end's `GenderProjection`. Both estimators give a gender score, on which `classify_gender` decides.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kaldiplug.data.sides import Side, classify_gender
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.extraction.front_end import FrontEnd
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.io.store import serializable

FRAME_STEP = 4


@serializable("gender detector")
@dataclass(frozen=True, eq=False)
class GenderDetector:
    """Detects a gender by the likelihood of `front_end`'s features under each of `gmms`."""

    front_end: FrontEnd
    gmms: Mapping[str, AcousticModel]

    def __call__(self, dataset: CachedDataset, sides: Sequence[Side]) -> str:
        """Return the gender of the one speaker of `sides` in `dataset`."""
        frames = [self.front_end.load(dataset, side).features[::FRAME_STEP] for side in sides]
        log_likelihoods = {"m": -math.inf, "f": -math.inf} | {
            gender: sum(gmm.stats(x).log_likelihood for x in frames)
            for gender, gmm in self.gmms.items()
        }
        return classify_gender(log_likelihoods["m"] - log_likelihoods["f"])
