"""Speaker indices of trials. Trials that share a speaker are not independent."""

from collections.abc import Mapping

import numpy as np

from kaldiplug._core import scoring
from kaldiplug.arrays import Ints
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.io.keys import require_consistent_normalization
from kaldiplug.io.output import PathLike
from kaldiplug.io.text import read_map
from kaldiplug.scoring.trials import Trials


def trial_speakers(trials: Trials, key_to_speaker: Mapping[str, str] | None = None) -> Ints:
    """Return the speaker index of each trial's model and test, shape (trial_count, 2).

    Two keys of `trials` have the same speaker if `key_to_speaker` maps them to the same name, or if
    target trials connect them.
    """
    nodes: dict[str, int] = {}

    def get_node(key: str) -> int:
        return nodes.setdefault(key_to_speaker.get(key, key) if key_to_speaker else key, len(nodes))

    model = np.array([get_node(key) for key in trials.model_keys], np.int32)[trials.model]
    test = np.array([get_node(key) for key in trials.test_keys], np.int32)[trials.test]
    is_target = np.zeros(len(trials), bool) if trials.labels is None else trials.labels
    roots = scoring.find_connected_components(len(nodes), model[is_target], test[is_target])
    speaker = np.unique(roots, return_inverse=True)[1].astype(np.int32)
    return np.stack([speaker[model], speaker[test]], axis=1)


def read_speakers(path: PathLike, trials: Trials) -> dict[str, str]:
    """Read a `key speaker` table in which every key of `trials` is a key or a speaker."""
    key_to_speaker = read_map(path)
    names = {*key_to_speaker, *key_to_speaker.values()}
    require_consistent_normalization(path, names, trials.model_keys, trials.test_keys)
    if missing := sorted({*trials.model_keys, *trials.test_keys} - names):
        raise InputError(
            f"{path}: no speaker for {format_key_list(missing)}; list every trial's keys"
        )
    return key_to_speaker
