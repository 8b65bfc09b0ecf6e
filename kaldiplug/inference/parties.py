"""The parties of a recording: its channels, or the speakers that diarization finds in one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError
from kaldiplug.feat.landmarks import select_spans
from kaldiplug.feat.vad_regions import find_runs
from kaldiplug.inference.diarization import split_parties
from kaldiplug.inference.recordings import Recording, SpeakerSides, escape_path
from kaldiplug.inference.search import pair_with_genders
from kaldiplug.pipeline.screened_operand import ScreenedOperand
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.pipeline.trial_scoring import prepare_operands

MAX_CHANNELS = 8
MIN_PARTY_FRAMES = 50  # a channel with less speech is idle, and does not count as a try
MIXED_ENROLMENT = (
    "holds two speakers; select one with `party` (--party), as `diarize` numbers them, or set "
    "`single_speaker` (--single-speaker)"
)

# A recording, or sides that are known to be one speaker's.
type Speech = Recording | SpeakerSides


@dataclass(frozen=True)
class Party:
    """One voice in a recording.

    Attributes:
        operand: Its speech. There is one key, or one per gender that was asked for.
        label: Such as "channel B" or "party 0"; None if the recording was not split.
        channel: The channel's index, if the channels were tried.
    """

    operand: ScreenedOperand
    label: str | None = None
    channel: int | None = None

    def select_gender(self, gender: str) -> Party:
        """Return this party with only the key that is scored against models of `gender`."""
        operand = pair_with_genders(self.operand, [gender])
        return replace(self, operand=operand.select(np.zeros(1, int)))


def get_speech_name(speech: Speech) -> str:
    """Return the path or the key of the test `speech`."""
    return (
        escape_path(speech.name) or "test"
        if isinstance(speech, Recording)
        else ", ".join(speech.sides)
    )


def format_channel(index: int) -> str:
    """Return the letter of the channel `index`, from A."""
    return chr(ord("A") + index) if index < MAX_CHANNELS else str(index)


def collect_speakers(
    trained: TrainedSystem, speakers: Mapping[str, Speech | Sequence[Speech]]
) -> tuple[SpeakerSides, dict[Side, list[Side]]]:
    """Return the enrolment speech of each name in `speakers`, and the parties of its mixes.

    A mix is a side with two speakers. The speech is all `Recording`s, which `trained` diarizes,
    or all sides of one dataset.
    """
    recordings: dict[str, list[Recording]] = {}
    sides: dict[str, list[Side]] = {}
    datasets = set()
    for name, value in speakers.items():
        group = [value] if isinstance(value, Recording | SpeakerSides) else value
        if not group:
            raise InputError(f"{name} has no recording")
        for speech in group:
            if isinstance(speech, SpeakerSides):
                sides.setdefault(name, []).extend(speech.list_sides())
                datasets.add(speech.dataset)
            else:
                recordings.setdefault(name, []).append(speech)
    if len(datasets) + bool(recordings) > 1:
        raise InputError("an enrolment takes audio files, or the sides of one data directory")
    if datasets:
        return SpeakerSides(datasets.pop(), sides), {}
    whole = SpeakerSides.from_recordings(trained, recordings)
    mixed: dict[Side, list[Side]] = {}
    for name, group in recordings.items():
        for recording, side in zip(group, whole.sides[name], strict=True):
            parties = _split_side(trained, whole.dataset, side, recording)
            mixed |= {side: parties} if len(parties) > 1 else {}
            sides.setdefault(name, []).append(side if len(parties) > 1 else parties[0])
    return SpeakerSides(whole.dataset, sides), mixed


def prepare_speakers(
    trained: TrainedSystem, dataset: CachedDataset, sides: Mapping[str, Sequence[Side]]
) -> ScreenedOperand:
    """Screen and represent the `sides` of each key in `dataset`, with one trial per key."""
    keys = list(sides), list(sides.values()), np.arange(len(sides))
    (operand,) = prepare_operands(trained, dataset, keys)
    analyses = list(operand.analyses)
    # Screening fingerprints only whole sides, so a party takes its share of that fingerprint.
    for row, side in enumerate(operand.sides):
        if side.speech_runs and not analyses[row].landmark_arrays:
            (whole,) = trained.screener.analyze(dataset, [replace(side, speech_runs=())])
            landmarks = select_spans(whole.landmarks, find_runs(side.get_joined_speech_mask()))
            analyses[row] = replace(analyses[row], landmark_arrays=tuple(landmarks))
    return replace(operand, analyses=analyses)


def prepare_parties(
    trained: TrainedSystem, speech: Speech, genders: Sequence[str] = ()
) -> list[Party]:
    """Split the test `speech` into its parties, and screen and represent each with `trained`.

    A gender-dependent system represents a party once for each of `genders`, if any are given.
    """

    def prepare(dataset: CachedDataset, sides: Sequence[Side]) -> ScreenedOperand:
        variants = (
            {gender: [replace(side, gender=gender) for side in sides] for gender in genders}
            if trained.splits_genders and genders
            else {"": trained.with_gender(dataset, sides)}
        )
        return replace(prepare_speakers(trained, dataset, variants), trial_to_key=np.zeros(1, int))

    if isinstance(speech, SpeakerSides):
        return [Party(prepare(speech.dataset, speech.list_sides()))]
    channels = _open_active_channels(trained, speech)
    parties = []
    for channel, (dataset, side) in channels.items():
        # Each of several active channels is one party's, but a single one may hold both.
        sides = _split_side(trained, dataset, side, speech) if len(channels) == 1 else [side]
        label = None if channel is None else f"channel {format_channel(channel)}"
        parties += [
            Party(prepare(dataset, [each]), f"party {index}" if len(sides) > 1 else label, channel)
            for index, each in enumerate(sides)
        ]
    return parties


def _open_active_channels(
    trained: TrainedSystem, recording: Recording
) -> dict[int | None, tuple[CachedDataset, Side]]:
    """Return each channel to try, by index; or the whole `recording` under None."""

    def open_side(recording: Recording) -> tuple[CachedDataset, Side]:
        speaker = SpeakerSides.from_recordings(trained, {"test": recording})
        return speaker.dataset, speaker.list_sides()[0]

    # Lattices, labels and features are those of one channel.
    is_decoded = any(each.lattice or each.features is not None for each in recording.utterances)
    is_decoded |= recording.decoding is not None
    is_selected = is_decoded or (recording.channel, trained.screener.channel) != (None, None)
    count = 1 if is_selected else recording.count_distinct_channels()
    if count == 1:
        return {None: open_side(recording)}
    if count > MAX_CHANNELS:
        raise InputError(
            f"{recording.name}: has {count} channels, and at most {MAX_CHANNELS} are tried; "
            "select one with `channel` (--channel)"
        )
    channels: dict[int | None, tuple[CachedDataset, Side]] = {
        index: open_side(replace(recording, channel=index)) for index in range(count)
    }
    active = {
        index: (dataset, side)
        for index, (dataset, side) in channels.items()
        if trained.screener.analyze(dataset, [side])[0].frame_count >= MIN_PARTY_FRAMES
    }
    return active or channels


def _split_side(
    trained: TrainedSystem, dataset: CachedDataset, side: Side, recording: Recording
) -> list[Side]:
    """Return the speakers of `side` in `dataset`, or the one that its `recording` selects."""
    party = recording.party
    if party is None and (recording.single_speaker or recording.channel is not None):
        return [side]
    if party is not None:
        trained.require_frame_embedding()
    parties = split_parties(trained, dataset, side)
    if party is not None and party not in range(len(parties)):
        raise InputError(f"{side.key}: has no party {party}; the last is {len(parties) - 1}")
    return parties if party is None else [parties[party]]
