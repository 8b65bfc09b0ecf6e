"""Trial list generation from the sides of one data directory."""

from collections.abc import Sequence

import numpy as np

from kaldiplug.arrays import Ints
from kaldiplug.data.sides import Side
from kaldiplug.errors import InputError
from kaldiplug.scoring.measures import describe_unmeasurable
from kaldiplug.scoring.trials import Trials


def draw_trials(sides: Sequence[Side], max_nontargets: int) -> Trials:
    """Return labeled same-gender, cross-session trials among `sides`.

    They are all target pairs, and a seeded sample of at most `max_nontargets` non-target pairs.
    """
    speaker, gender, session = (
        np.unique([getattr(side, name) for side in sides], return_inverse=True)[1]
        for name in ("speaker", "gender", "session")
    )

    def find_test_indices(row: int, is_target: bool) -> Ints:
        is_eligible = (gender == gender[row]) & (session != session[row])
        return row + np.flatnonzero((is_eligible & ((speaker == speaker[row]) == is_target))[row:])

    rows, rng = range(len(sides)), np.random.default_rng(0)
    nontarget_counts = np.array([len(find_test_indices(row, False)) for row in rows])
    total_count = int(nontarget_counts.sum())
    quotas = np.diff(
        nontarget_counts.cumsum() * min(max_nontargets, total_count) // max(total_count, 1),
        prepend=0,
    )
    tests = [
        np.sort(
            np.r_[
                find_test_indices(row, True),
                rng.choice(find_test_indices(row, False), quota, replace=False),
            ]
        )
        for row, quota in zip(rows, quotas, strict=True)
    ]
    model, test = np.repeat(rows, list(map(len, tests))), np.concatenate(tests)
    labels = speaker[model] == speaker[test]
    if reason := describe_unmeasurable(labels):
        raise InputError(
            f"{reason}; it takes two speakers of one gender, and one with sides from two sessions"
        )
    keys = tuple(side.key for side in sides)
    return Trials(keys, keys, model, test, labels)
