"""Verification and identification, for any collection of enrolled speakers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.errors import InputError
from kaldiplug.inference.batch import LazySpeech, load_speech, map_batch
from kaldiplug.inference.parties import Party, Speech, get_speech_name, prepare_parties
from kaldiplug.inference.results import Identification, PartyScore, RecordingSummary, Verification
from kaldiplug.inference.search import (
    MIN_FULL_TRIALS,
    InMemorySpeakers,
    Search,
    SpeakerSet,
    find_highest,
)
from kaldiplug.pipeline.screened_operand import ScreenedOperand
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.pipeline.trial_scoring import enroll_operand, report_skips
from kaldiplug.scoring.measures import SRE06, Costs
from kaldiplug.scoring.operating_points import OperatingPoint
from kaldiplug.scoring.parties import combine_party_scores
from kaldiplug.scoring.reliability import FRAMES_PER_SECOND

P_NONE = 0.5


class Gallery(ABC):
    """Speakers that the system `trained` enrolled. Thread-safe and picklable."""

    def __init__(self, trained: TrainedSystem, jobs: int = 1) -> None:
        self.trained, self._jobs = trained, jobs
        self.rejections: dict[str, str] = {}  # why a name has no usable enrolment

    @abstractmethod
    def _open_speakers(self) -> AbstractContextManager[SpeakerSet]:
        """Return a context in which the set of speakers does not change."""

    @abstractmethod
    def _load_speaker(self, name: str) -> ScreenedOperand:
        """Return the one trial of the speaker `name`."""

    @abstractmethod
    def _list_genders(self) -> Sequence[str]:
        """Return the distinct genders that the speakers' models can have."""

    def prepare_test(self, test: Speech) -> tuple[Self, list[Party]]:
        """Extract the parties of `test`, and return them after the gallery to score them with."""
        return self, prepare_parties(self.trained, test, self._list_genders())

    def verify(
        self,
        name: str,
        test: Speech,
        *,
        costs: Costs = SRE06,
        threshold: float | None = None,
        max_false_accept_rate: float | None = None,
    ) -> Verification:
        """Decide whether the speaker `name` is a party of the `Recording` `test`.

        Args:
            name: An enrolled speaker.
            test: The recording.
            costs: Give the default threshold of a calibrated system, which costs least.
            threshold: Replaces that threshold.
            max_false_accept_rate: Replaces it by the lowest threshold at which the system's
                cross-validated trials accept at most this fraction of other people's recordings.
        """
        if threshold is not None and max_false_accept_rate is not None:
            raise InputError("give threshold or max_false_accept_rate, not both")
        if threshold is not None and not math.isfinite(threshold):
            raise InputError(f"threshold is {threshold}, not a finite number")
        gallery, parties = self.prepare_test(test)
        speaker = gallery._make_speaker_set(gallery._load_speaker(name))
        parties = [party.select_gender(speaker.genders[0]) for party in parties]
        searches = [self._search_all(speaker, party) for party in parties]
        scores, (best,) = self._combine_parties(searches)
        is_calibrated, miss_rate = self.trained.calibration is not None, None
        if max_false_accept_rate is not None:
            threshold, _, miss_rate = self._find_point(max_false_accept_rate, 1, len(parties))
        elif threshold is None and is_calibrated:
            threshold = costs.bayes_threshold
        trials = [
            PartyScore(
                party.label,
                party.channel,
                float(search.scores[0]),
                _to_seconds(search.frames[1, 0]),
                search.undecided.get(0),
            )
            for party, search in zip(parties, searches, strict=True)
        ]
        trial, (test_side,) = trials[best], parties[best].operand.first_sides.values()
        model_seconds = _to_seconds(searches[best].frames[0, 0])
        return Verification(
            float(scores[0]),
            is_calibrated,
            threshold,
            None if threshold is None or trial.reason else bool(scores[0] >= threshold),
            trial.reason,
            [
                RecordingSummary(name, model_seconds, speaker.genders[0] or None),
                RecordingSummary(get_speech_name(test), trial.seconds, test_side.gender or None),
            ],
            trial.party,
            trial.channel,
            trials if trial.party else [],
            miss_rate,
            report_skips(speaker.operand, *(party.operand for party in parties)).reasons,
        )

    def identify(
        self,
        test: Speech,
        p_none: float = P_NONE,
        *,
        max_false_accept_rate: float | None = None,
        top: int | None = None,
    ) -> Identification:
        """Identify the speaker of the `Recording` `test`. The system must be calibrated.

        Args:
            test: The recording.
            p_none: The prior of an unenrolled speaker, in [0, 1). Enrolled ones have equal priors.
            max_false_accept_rate: If given, this and not `p_none` sets the threshold: it is the
                fraction of unenrolled speakers' recordings that may get a name.
            top: The number of speakers to list. By default all, or 5 of a database of over 64.
        """
        gallery, parties = self.prepare_test(test)
        result = gallery.identify_parties(parties, p_none, max_false_accept_rate, top)
        return replace(result, skipped=report_skips(*(party.operand for party in parties)).reasons)

    def identify_batch(
        self,
        tests: Mapping[str, LazySpeech],
        p_none: float = P_NONE,
        *,
        max_false_accept_rate: float | None = None,
        top: int | None = None,
        jobs: int = 1,
    ) -> Iterator[tuple[str, Identification | InputError]]:
        """Yield each name of the `Recording`s `tests`, with its `identify` result or its error.

        The work runs on `jobs` threads. Errors and progress are logged.
        """
        with self._open_speakers() as speakers:
            self._check_identification(len(speakers.names), 1, p_none, max_false_accept_rate, top)
        identify = partial(self.identify, max_false_accept_rate=max_false_accept_rate, top=top)
        return map_batch(
            lambda test: identify(load_speech(test), p_none), tests, "recordings", jobs
        )

    def identify_parties(
        self,
        parties: Sequence[Party],
        p_none: float = P_NONE,
        max_false_accept_rate: float | None = None,
        top: int | None = None,
    ) -> Identification:
        """Do the part of `identify` that follows the extraction of the test's `parties`."""
        parties = [self._enroll_party(party) for party in parties]
        with self._open_speakers() as speakers:
            names, full_count = speakers.names, max(top or 0, MIN_FULL_TRIALS)
            point = self._check_identification(
                len(names), len(parties), p_none, max_false_accept_rate, top
            )
            searches = [
                Search(self.trained, speakers, party.operand, self._jobs).find_best(full_count)
                for party in parties
            ]
            # A speaker's score sums over the parties, so the best need a full trial with each.
            while True:
                scores, best_parties = self._combine_parties(searches)
                best = find_highest(scores, full_count)
                if all(search.is_final[best].all() for search in searches):
                    break
                for search in searches:
                    search.run_trials(best)
            is_exact = speakers.is_first_pass_exact
        none_score = math.log(p_none / (1 - p_none) * len(names)) if p_none else -math.inf
        threshold = point.threshold if point else none_score
        is_complete = is_exact or all(search.is_final.all() for search in searches)
        listed_count = top or (len(names) if is_complete else full_count)

        def describe(scores: Floats, party_indices: Ints) -> Identification:
            listed = find_highest(scores, listed_count).tolist()
            best, log_total = listed[0], np.logaddexp(_compute_log_sum(scores), none_score)
            reasons = ((i, searches[party_indices[i]].undecided.get(i)) for i in listed)
            undecided = {names[index]: reason for index, reason in reasons if reason}
            reason, party = undecided.get(names[best]), parties[party_indices[best]]
            return Identification(
                names[best] if scores[best] > threshold and not reason else None,
                {names[index]: float(scores[index]) for index in listed},
                {names[index]: math.exp(scores[index] - log_total) for index in listed},
                undecided,
                math.exp(none_score - log_total),
                reason,
                threshold if math.isfinite(threshold) else None,
                point.miss_rate if point else None,
                party.label,
                party.channel,
            )

        by_party = [
            describe(search.scores - math.log(len(parties)), np.full(len(names), index))
            for index, search in enumerate(searches)
            if parties[index].label
        ]
        return replace(describe(scores, best_parties), parties=by_party)

    def _check_identification(
        self,
        speaker_count: int,
        party_count: int,
        p_none: float,
        rate: float | None,
        top: int | None,
    ) -> OperatingPoint | None:
        """Validate the arguments, and return the operating point for any false accept `rate`."""
        self.trained.require_calibration()
        if not 0 <= p_none < 1:
            raise InputError(f"p_none must be in [0, 1), got {p_none}")
        if top is not None and top < 1:
            raise InputError(f"top must be at least 1, got {top}")
        if not speaker_count:
            raise InputError("there are no enrolled speakers")
        return None if rate is None else self._find_point(rate, speaker_count, party_count)

    def _find_point(self, rate: float, speaker_count: int, party_count: int) -> OperatingPoint:
        """Return the point for the false accept `rate` of a recording, on the combined scores."""
        self.trained.require_calibration()
        if (points := self.trained.operating_points) is None:
            raise InputError(
                "max_false_accept_rate needs the error rates of the system's cross-validated "
                "trials, and this system was stored without them; train it again"
            )
        point = points.find_point(rate, speaker_count * party_count)
        return point._replace(threshold=point.threshold - math.log(party_count))

    def _make_speaker_set(self, operand: ScreenedOperand) -> InMemorySpeakers:
        reasons = enumerate(map(self.rejections.get, operand.keys))
        rejections = {index: reason for index, reason in reasons if reason}
        return InMemorySpeakers(self.trained, operand, rejections, self._jobs)

    def _enroll_party(self, party: Party) -> Party:
        return replace(party, operand=enroll_operand(self.trained, party.operand))

    def _search_all(self, speakers: SpeakerSet, party: Party) -> Search:
        search = Search(self.trained, speakers, self._enroll_party(party).operand, self._jobs)
        return search.run_trials(np.arange(len(speakers.names)))

    def _combine_parties(self, searches: Sequence[Search]) -> tuple[Floats, Ints]:
        """Return each speaker's score over all parties, and the index of the best party."""
        scores = np.array([search.scores for search in searches])
        if self.trained.calibration is None:
            return scores.max(0), scores.argmax(0)
        return combine_party_scores(scores, 0), scores.argmax(0)


def _compute_log_sum(scores: Floats) -> float:
    return float(scores.max() + np.log(np.exp(scores - scores.max()).sum()))


def _to_seconds(frames: float) -> float:
    return round(float(frames) / FRAMES_PER_SECOND, 1)
