"""Scores against a call whose target may be any one of its parties."""

import numpy as np

from kaldiplug.arrays import Floats


def combine_party_scores(llrs: Floats, axis: int = -1) -> Floats:
    """Return the log of the mean likelihood ratio of `llrs` along `axis`.

    It is the ratio that one of the parties is the target, if each is equally likely to be: close
    to the best party's ratio, minus log(party_count) for the number of tries.
    """
    return np.logaddexp.reduce(llrs, axis) - np.log(llrs.shape[axis])
