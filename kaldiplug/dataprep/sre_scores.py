"""The scores of an SRE directory's trials, whose tests may each have several parties."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kaldiplug.io.output import PathLike
from kaldiplug.io.text import read_lists
from kaldiplug.scoring.parties import combine_party_scores
from kaldiplug.scoring.trials import Trials, read_scores

type TrialPair = tuple[str, str]  # the model key and the test key


def read_sre_scores(
    sre_directory: Path, scores_path: PathLike, pairs: Sequence[TrialPair], *, is_llr: bool
) -> dict[TrialPair, float]:
    """Return the score of each of `pairs`, from the file `scores_path`.

    A test in the table `sre_directory`/parties has a score for each party. These are combined by
    `combine_party_scores` if `is_llr`, and otherwise by their maximum.
    """
    table = sre_directory / "parties"
    parties = read_lists(table) if table.exists() else {}
    groups = [[(model, key) for key in parties.get(test, [test])] for model, test in pairs]
    scores = read_scores(scores_path, Trials.from_pairs([pair for each in groups for pair in each]))
    group_scores = np.split(scores, np.cumsum([len(group) for group in groups])[:-1])
    return {
        pair: float(combine_party_scores(each) if is_llr else each.max())
        for pair, each in zip(pairs, group_scores, strict=True)
    }
