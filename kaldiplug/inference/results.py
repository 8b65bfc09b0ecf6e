"""The results of verification and identification. Their fields are the commands' JSON keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class RecordingSummary:
    """One operand of a trial: its `name`, its `seconds` of speech and its `gender`, if known."""

    name: str
    seconds: float
    gender: str | None


@dataclass(frozen=True)
class PartyScore:
    """One party's own trial, with no correction for the others.

    Attributes:
        party: Such as "channel B" or "party 0".
        channel: The channel's index, if the party is a channel.
        score: The trial's score.
        seconds: The party's speech.
        reason: Why the trial has no decision, or None.
    """

    party: str | None
    channel: int | None
    score: float
    seconds: float
    reason: str | None


@dataclass(frozen=True)
class Verification:
    """Whether an enrolled speaker is in a test recording.

    Attributes:
        score: The natural log of the parties' mean likelihood ratio. If the system is not
            `calibrated`, it is the highest of their scores.
        calibrated: Whether `score` is a log-likelihood ratio.
        threshold: The lowest score that is accepted; None if there is no basis for one.
        same: The decision; None if there is no threshold, or there is a `reason`.
        reason: Why the best party's trial has no decision, or None.
        recordings: The enrolment, and the test's best party.
        party: The best party, such as "channel B"; None if the test was not split.
        channel: That party's channel index, if it is a channel.
        parties: The trial of each party; empty if the test was not split.
        expected_miss_rate: The cross-validated miss rate, if a false accept rate set `threshold`.
        skipped: The reason for each utterance or side that was not used, by key.
    """

    score: float
    calibrated: bool
    threshold: float | None
    same: bool | None
    reason: str | None
    recordings: Sequence[RecordingSummary]
    party: str | None = None
    channel: int | None = None
    parties: Sequence[PartyScore] = ()
    expected_miss_rate: float | None = None
    skipped: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Identification:
    """The result of open-set identification. Mappings are in descending order of score.

    Attributes:
        speaker: The most probable speaker, or None if an unenrolled speaker is more probable.
        scores: Each speaker's natural log-likelihood ratio, corrected for the number of parties.
            A large database lists only its best speakers.
        probabilities: Each listed speaker's posterior.
        undecided: The reason for each listed speaker whose trial has no decision. Such a trial has
            the ratio 1, and its speaker is never `speaker`.
        unenrolled_probability: The posterior of an unenrolled speaker.
        reason: Why the best speaker's trial has no decision, or None.
        threshold: The score that `speaker` had to reach; None if `p_none` is 0.
        expected_miss_rate: The cross-validated miss rate, if a false accept rate set `threshold`.
        party: The party that is most like the best speaker; None if the test was not split.
        channel: That party's channel index, if it is a channel.
        parties: Each party's own identification, since both may be enrolled; empty if the test was
            not split.
        skipped: The reason for each of the test's utterances or sides that was not used, by key.
    """

    speaker: str | None
    scores: Mapping[str, float]
    probabilities: Mapping[str, float]
    undecided: Mapping[str, str]
    unenrolled_probability: float
    reason: str | None = None
    threshold: float | None = None
    expected_miss_rate: float | None = None
    party: str | None = None
    channel: int | None = None
    parties: Sequence[Identification] = ()
    skipped: Mapping[str, str] = field(default_factory=dict)
