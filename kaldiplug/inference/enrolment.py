"""Speakers enrolled in memory, against whom new recordings are verified and identified."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import replace
from itertools import compress
from typing import Any, Self

import numpy as np

from kaldiplug.arrays import Ints
from kaldiplug.data.sides import Side
from kaldiplug.errors import InputError
from kaldiplug.inference.enrolment_checks import LOG_ODDS_RIGHT
from kaldiplug.inference.gallery import Gallery
from kaldiplug.inference.parties import (
    MIXED_ENROLMENT,
    Party,
    Speech,
    collect_speakers,
    prepare_speakers,
)
from kaldiplug.inference.recordings import Recording, Recordings, SpeakerSides
from kaldiplug.inference.search import Search, SpeakerSet
from kaldiplug.log import log
from kaldiplug.pipeline.screened_operand import ScreenedOperand
from kaldiplug.pipeline.shared_audio import find_replayed_sides
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.pipeline.trial_scoring import enroll_operand, score_operands


class Enrolment(Gallery):
    """Enrolled speaker models for verification and identification. Thread-safe and picklable.

    Args:
        trained: The system that enrols and scores.
        speakers: One or more `Recording`s for each name. Missing genders are detected. A call
            of two speakers is left out, and a name with no other recording gets no decision.
        jobs: The thread count.

    Attributes:
        names: The speakers' names.
        rejections: The reason for each name that has nothing but a call of two speakers.
        operand: Their sides and models, with one trial per speaker.
    """

    def __init__(
        self,
        trained: TrainedSystem,
        speakers: Mapping[str, Speech | Sequence[Speech]] | SpeakerSides,
        jobs: int = 1,
    ) -> None:
        super().__init__(trained, jobs)
        speakers, mixed = (
            (speakers, {})
            if isinstance(speakers, SpeakerSides)
            else collect_speakers(trained, speakers)
        )
        if not speakers.sides:
            raise InputError("there are no speakers to enrol")
        self.names = list(speakers.sides)
        # Keys are indices, since a name with nothing but a mix has one key for each party.
        variants: list[Sequence[Side]] = []
        self._key_indices, self._mixes = np.zeros(len(self.names), int), dict[int, int]()
        for index, group in enumerate(speakers.sides.values()):
            self._key_indices[index] = len(variants)
            usable = [side for side in group if side not in mixed]
            for side in filter(mixed.__contains__, group if usable else group[1:]):
                log.warning("%s %s", side.key, MIXED_ENROLMENT)
            if not usable:
                self._mixes[index] = len(variants)
            variants += [usable] if usable else [[party] for party in mixed[group[0]]]
        sides = {
            str(index): trained.with_gender(speakers.dataset, group)
            for index, group in enumerate(variants)
        }
        self._variants = enroll_operand(
            trained, prepare_speakers(trained, speakers.dataset, sides), jobs
        )
        for index, key_index in self._mixes.items():
            self._judge_mix(index, key_index)
        self.operand = self._select_variants(self._key_indices)

    def _judge_mix(self, index: int, key_index: int) -> None:
        """Reject the speaker `index`, unless the two parties from `key_index` on may be one person.

        An enrolment is claimed to be one speaker's, so a doubtful split keeps its longer party.
        """
        first, second = (self._variants.select(np.array([key_index + n])) for n in range(2))
        key = first.sides[first.rows[0][0]].key
        llr = score_operands(self.trained, first, second).scores[0]
        if self.trained.calibration is None or llr < -LOG_ODDS_RIGHT:
            self.rejections[self.names[index]] = f"{key} {MIXED_ENROLMENT}"
            log.warning("%s %s", key, MIXED_ENROLMENT)
        else:
            party = int(second.frames[0] > first.frames[0])
            self._key_indices[index] += party
            log.warning("%s may hold two speakers, so only its party %d is enrolled", key, party)

    def __getstate__(self) -> dict[str, Any]:
        # Lattices and open tables cannot be pickled. Without them, speakers are as in a database.
        dataset = self._variants.dataset
        if isinstance(dataset, Recordings) and not dataset.has_lattices:
            return vars(self)
        operands = {"_variants": self._variants, "operand": self.operand}
        return vars(self) | {name: replace(each, dataset=None) for name, each in operands.items()}

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))  # the default would go through `__getstate__`
        vars(duplicate).update(vars(self))
        return duplicate

    def prepare_test(self, test: Speech) -> tuple[Self, list[Party]]:
        """Extract the parties of `test`, and return them after the gallery to score them with.

        A party of an enrolled mix whose very audio is in the test is an announcement. The other
        party then stands for that name, and the announcement is no party of the test either.
        """
        _, parties = super().prepare_test(test)
        if not self._mixes:
            return self, parties
        rows = [self._variants.rows[key + n][0] for key in self._mixes.values() for n in range(2)]
        is_replayed, is_test_replayed = find_replayed_sides(
            [self._variants.analyses[row] for row in rows],
            [party.operand.analyses[0] for party in parties],
        )
        resolved, key_indices = copy(self), self._key_indices.copy()
        resolved.rejections = dict(self.rejections)
        for index, (first, second) in zip(self._mixes, is_replayed.reshape(-1, 2), strict=True):
            name = self.names[index]
            if first != second:
                key_indices[index] = self._mixes[index] + int(first)
                resolved.rejections.pop(name, None)
            elif first:
                reason = f"{name} has too little speech apart from audio that both ends share"
                resolved.rejections.setdefault(name, reason)
        resolved.operand = self._select_variants(key_indices)
        return resolved, list(compress(parties, ~is_test_replayed)) or parties

    def scores(self, test: Speech) -> dict[str, float]:
        """Return each speaker's score for `test`: a natural LLR, if the system is calibrated.

        A trial with no decision has the neutral score; `find_undecided` lists those.
        """
        scores, _ = self._combine_parties(self._search_parties(test))
        return dict(zip(self.names, scores.tolist(), strict=True))

    def find_undecided(self, test: Speech) -> dict[str, str]:
        """Return the reason for each speaker whose trial with `test` has no decision."""
        searches = self._search_parties(test)
        return {
            self.names[index]: reason
            for index, party in enumerate(self._combine_parties(searches)[1].tolist())
            if (reason := searches[party].undecided.get(index))
        }

    def _select_variants(self, key_indices: Ints) -> ScreenedOperand:
        return replace(self._variants.select(key_indices), keys=self.names)

    def _search_parties(self, test: Speech) -> list[Search]:
        gallery, parties = self.prepare_test(test)
        speakers = gallery._make_speaker_set(gallery.operand)
        return [self._search_all(speakers, party) for party in parties]

    def _open_speakers(self) -> AbstractContextManager[SpeakerSet]:
        return nullcontext(self._make_speaker_set(self.operand))

    def _load_speaker(self, name: str) -> ScreenedOperand:
        if name not in self.names:
            raise InputError(f"there is no speaker {name}")
        return self.operand.select(np.array([self.names.index(name)]))

    def _list_genders(self) -> Sequence[str]:
        return sorted({side.gender for side in self._variants.first_sides.values()})


def verify(trained: TrainedSystem, first: Recording, second: Recording) -> float:
    """Return the score of `trained` for enrolment on `first` and a test on `second`.

    It is a natural log-likelihood ratio, if the system is calibrated.
    """
    return Enrolment(trained, {"enrolment": first}).scores(second)["enrolment"]
