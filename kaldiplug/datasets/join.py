"""The join of an utterance's features with its posteriors."""

from kaldiplug.data.skips import EMPTY_POSTERIORS, NO_POSTERIORS, SkipLog
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.posterior.sources import PosteriorSource


def join_posteriors(
    source: PosteriorSource | None, key: str, entry: object, frame_count: int, skip_log: SkipLog
) -> Posteriors | None:
    """Return the posteriors of the utterance `key`, with one frame per feature frame.

    Args:
        source: The posterior source. With None, all frames are in one state, as for a UBM.
        key: The utterance key.
        entry: The result of `source.entries.get(key)`. The caller reads it, because a single-pass
            table must be read in order, while this function may run on any thread.
        frame_count: The number of feature frames.
        skip_log: Receives `key` if `entry` is missing or empty; the result is then None.
    """
    if source is None:
        return Posteriors.single_state(frame_count)
    if entry is None:
        skip_log.add(key, NO_POSTERIORS)
        return None
    if (posteriors := source.read_posteriors(key, entry, frame_count)) is None:
        skip_log.add(key, EMPTY_POSTERIORS)
    return posteriors
