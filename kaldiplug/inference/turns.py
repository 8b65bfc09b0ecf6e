"""Who speaks when in a recording, with the names of enrolled speakers, and its RTTM form."""

from dataclasses import dataclass

from kaldiplug.diarization.split import Turn
from kaldiplug.errors import InputError
from kaldiplug.inference.diarization import find_turns, split_parties
from kaldiplug.inference.gallery import P_NONE, Gallery
from kaldiplug.inference.parties import Speech
from kaldiplug.inference.recordings import Recording, SpeakerSides
from kaldiplug.inference.results import Identification
from kaldiplug.io.keys import make_key
from kaldiplug.pipeline.trained import TrainedSystem


@dataclass(frozen=True)
class Diarization:
    """Who speaks when in a recording.

    Attributes:
        turns: The speech, by start time. Party 0 speaks first, and turns do not overlap.
        speaker_count: 1 or 2; 0 if there is no speech.
        parties: Each party's identification; empty unless enrolled speakers were given.
    """

    turns: tuple[Turn, ...]
    speaker_count: int
    parties: tuple[Identification, ...] = ()

    def format_rttm(self, recording_id: str) -> str:
        """Return one RTTM line per turn of the recording `recording_id`.

        A party without a name is `party0` or `party1`. Whitespace in a field becomes `_`.
        """
        names = {
            index: make_key(party.speaker)
            for index, party in enumerate(self.parties)
            if party.speaker
        }
        prefix = "unnamed" if {"party0", "party1"} & set(names.values()) else "party"
        return "".join(
            f"SPEAKER {make_key(recording_id)} 1 {turn.start:.2f} {turn.end - turn.start:.2f} "
            f"<NA> <NA> {names.get(turn.party, f'{prefix}{turn.party}')} <NA> <NA>\n"
            for turn in self.turns
        )


def diarize(
    trained: TrainedSystem,
    recording: Speech,
    speakers: Gallery | None = None,
    p_none: float = P_NONE,
) -> Diarization:
    """Split the speech in one channel of a `Recording` between one or two speakers.

    Args:
        trained: The system that detects speech, embeds frames and decides doubtful splits.
        recording: The call.
        speakers: A `SpeakerDatabase` or an `Enrolment` of `trained`, which names the parties.
        p_none: The prior that a party is not among `speakers`, in [0, 1).
    """
    trained.require_frame_embedding()
    if isinstance(recording, Recording):
        recording = SpeakerSides.from_recordings(trained, {"call": recording})
    dataset, sides = recording.dataset, recording.list_sides()
    segments = [dataset.data.segments[key] for side in sides for key in side.utterances]
    if len(sides) > 1 or len({(each.recording, each.channel) for each in segments}) > 1:
        raise InputError("diarization takes one side, in one channel of one recording")
    if not dataset.has_audio:
        raise InputError(f"diarization needs audio: {dataset.find_audio_failure() or 'none given'}")
    parties = split_parties(trained, dataset, sides[0])
    if not (turns := find_turns(trained, dataset, parties)):
        return Diarization((), 0)
    tests = [SpeakerSides(dataset, {side.key: [side]}) for side in parties]
    identifications = (
        [] if speakers is None else [speakers.identify(test, p_none) for test in tests]
    )
    return Diarization(turns, len(parties), tuple(identifications))
