"""Any verifier, with channel maps for the trials whose two ends differ in handset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kaldiplug.adapt.channel.maps import ChannelMaps
from kaldiplug.arrays import Floats, Ints
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.extraction.front_end import FrontEnd
from kaldiplug.io import store
from kaldiplug.memo import memoized_property
from kaldiplug.verifiers.normed import HandsetLabeller
from kaldiplug.verifiers.protocol import FrontEndMap, SideRepresentations, TrialOperand, Verifier


@dataclass(frozen=True, eq=False)
class MappedRepresentations:
    """The same sides, as they are and mapped."""

    plain: SideRepresentations
    mapped: SideRepresentations

    @property
    def sides(self) -> Sequence[Side]:
        """The side of each row."""
        return self.plain.sides

    @property
    def frames(self) -> Floats:
        """The speech frames of each row, shape (row_count,)."""
        return self.plain.frames

    @property
    def skipped(self) -> Mapping[str, str]:
        """The reason why an utterance was not used, by its key."""
        return self.plain.skipped


@store.serializable("mapped verifier")
@dataclass(frozen=True, eq=False)
class MappedVerifier:
    """`plain` was trained without maps, and alone scores trials on one kind of handset.

    `maps[n]` follows `front_ends[n]`; these are the distinct front ends in `plain`.
    """

    plain: Verifier
    front_ends: tuple[FrontEnd, ...]
    maps: tuple[ChannelMaps, ...]
    labeller: HandsetLabeller

    @property
    def neutral_score(self) -> float:
        """The score of a trial that has no evidence."""
        return self.plain.neutral_score

    def represent_sides(
        self, dataset: CachedDataset, sides: Sequence[Side]
    ) -> MappedRepresentations:
        """Return each of `sides` in `dataset` twice: as it is, and mapped."""
        sides = self.labeller(dataset, sides)
        return MappedRepresentations(
            self.plain.represent_sides(dataset, sides), self._mapped.represent_sides(dataset, sides)
        )

    def represent_cohort(
        self, dataset: CachedDataset, sides: Sequence[Side], as_models: bool, as_tests: bool
    ) -> SideRepresentations:
        """Return serializable rows for `sides`, to serve `as_models`, `as_tests`, or both."""
        return self.plain.represent_cohort(dataset, sides, as_models, as_tests)

    def score_forward(self, models: TrialOperand, tests: TrialOperand, jobs: int) -> Floats:
        """Enrol `models` and score each trial on `jobs` threads; shape (trial_count,)."""
        scores = np.empty(len(models.trial_to_key))
        is_mismatched = _list_handsets(models) != _list_handsets(tests)
        for verifier, is_mapped in ((self.plain, False), (self._mapped, True)):
            if len(trials := np.flatnonzero(is_mismatched == is_mapped)):
                model, test = (_select(each, trials, is_mapped) for each in (models, tests))
                scores[trials] = verifier.score_forward(model, test, jobs)
        return scores

    def map_front_ends(self, convert: FrontEndMap) -> MappedVerifier:
        """Return a verifier with `convert` applied to each front end, ahead of its map."""
        labeller = replace(self.labeller, front_end=convert(self.labeller.front_end))
        front_ends = tuple(map(convert, self.front_ends))
        return MappedVerifier(self.plain.map_front_ends(convert), front_ends, self.maps, labeller)

    @memoized_property
    def _mapped(self) -> Verifier:
        maps = dict(zip((each.digest for each in self.front_ends), self.maps, strict=True))
        return self.plain.map_front_ends(lambda each: each.append_step(maps[each.digest]))


def _list_handsets(operand: TrialOperand) -> NDArray[np.str_]:
    """The kinds of handset at this end of each trial."""
    kinds = [
        sorted({operand.representations.sides[row].handset for row in rows})
        for rows in operand.rows
    ]
    return np.array([" ".join(handsets) for handsets in kinds])[operand.trial_to_key]


def _select(operand: TrialOperand, trials: Ints, is_mapped: bool) -> TrialOperand:
    both = operand.get_representations(MappedRepresentations)
    return replace(operand.select(trials), representations=both.mapped if is_mapped else both.plain)
