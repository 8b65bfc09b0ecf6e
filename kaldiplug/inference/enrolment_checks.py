"""The checks that keep one voice under one name in a speaker database."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.inference.search import Search, SpeakerSet
from kaldiplug.pipeline.screened_operand import ScreenedOperand
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.pipeline.trial_scoring import enroll_operand, score_trials
from kaldiplug.scoring.reliability import MIN_SPEECH_FRAMES

P_WRONG = 0.05  # the prior probability that a recording comes under the wrong name
LOG_ODDS_RIGHT = math.log((1 - P_WRONG) / P_WRONG)


class EnrolmentRefusedError(InputError):
    """An enrolment is probably a mistake. `force` overrides it."""


def make_refusal(problem: str) -> EnrolmentRefusedError:
    """Return the error for `problem`, with the way to override it."""
    return EnrolmentRefusedError(f"{problem}; to enrol anyway, set `force` (--force)")


def require_one_voice(
    trained: TrainedSystem, new: ScreenedOperand, existing: ScreenedOperand | None
) -> None:
    """Refuse recordings that more probably than not are of two people.

    `new` has one key for the new recordings, and `existing` one for the speaker's earlier ones.
    """
    rows = new.rows[0]
    labels = [new.sides[row].key for row in rows]
    if len(rows) == 1 and existing is None:
        return
    keys = [str(row) for row in rows]
    singles = enroll_operand(trained, replace(new, keys=keys, rows=[[row] for row in rows]))
    llrs = np.zeros((len(rows) + (existing is not None),) * 2)
    if len(rows) > 1:
        first, second = np.triu_indices(len(rows), 1)
        operands = replace(singles, trial_to_key=first), replace(singles, trial_to_key=second)
        llrs[first, second] = score_trials(trained, *operands).scores
    if existing is not None:
        models = replace(existing, trial_to_key=np.zeros(len(rows), int))
        tests = replace(singles, trial_to_key=np.arange(len(rows)))
        llrs[:-1, -1] = score_trials(trained, models, tests).scores
        labels.append("the earlier recordings")
    smaller, larger, llr = split_in_two(llrs + llrs.T)
    if llr < -LOG_ODDS_RIGHT:
        odd, others = (format_key_list([labels[i] for i in group]) for group in (smaller, larger))
        raise make_refusal(
            f"the voice of {odd} does not match that of {others} (log-likelihood ratio {llr:+.1f})"
        )


def split_in_two(llrs: Floats) -> tuple[Sequence[int], Sequence[int], float]:
    """Cluster by average linkage on the symmetric `llrs` (count, count), down to two clusters.

    Returns the indices of the smaller and of the larger cluster, and the mean LLR between them.
    """
    clusters = [[index] for index in range(len(llrs))]
    means = np.where(np.eye(len(llrs), dtype=bool), -np.inf, llrs)
    for _ in range(len(llrs) - 2):
        kept, merged = divmod(int(means.argmax()), len(means))
        sizes = len(clusters[kept]), len(clusters[merged])
        means[kept] = means[:, kept] = np.average(means[[kept, merged]], 0, sizes)
        means[merged] = means[:, merged] = -np.inf
        clusters[kept], clusters[merged] = clusters[kept] + clusters[merged], []
    smaller, larger = sorted(map(sorted, filter(None, clusters)), key=len)
    return smaller, larger, float(means.max())


def require_new_voice(
    trained: TrainedSystem, name: str, new: ScreenedOperand, speakers: SpeakerSet
) -> None:
    """Refuse the recordings `new` if they more probably are one of `speakers` than `name`."""
    is_other = np.array([other != name for other in speakers.names], bool)
    own_indices = np.flatnonzero(~is_other)
    if trained.splits_genders:  # the vectors of two genders are not comparable
        (side,) = new.first_sides.values()
        is_other &= np.array(speakers.genders) == side.gender
    if not is_other.any():
        return
    search = Search(trained, speakers, enroll_operand(trained, new)).find_best()
    search.run_trials(own_indices)
    is_other &= search.is_final
    # Only shared audio takes speech from the test, so these speakers have the same recording.
    is_copy = is_other & (search.frames[1] < MIN_SPEECH_FRAMES)
    if is_copy.any():
        raise make_refusal(f"this audio is already enrolled as {speakers.names[is_copy.argmax()]}")
    scores = np.where(is_other, search.scores, -np.inf)
    own_llr, other_count = search.scores[own_indices].sum(), len(scores) - len(own_indices)
    if scores.max() - math.log(other_count) > own_llr + LOG_ODDS_RIGHT:
        raise make_refusal(
            f"the voice matches {speakers.names[int(scores.argmax())]} (log-likelihood ratio "
            f"{scores.max():+.1f})"
        )
