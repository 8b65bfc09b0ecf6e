"""A recording's final vector, for an index of the user's own, and the score of two of them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from zipfile import BadZipFile

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.data.skips import SkipLog
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.feat.landmarks import concatenate_landmarks
from kaldiplug.inference.batch import LazySpeech, load_speech, map_batch
from kaldiplug.inference.parties import Speech, prepare_parties
from kaldiplug.inference.speaker_database import compute_system_fingerprint
from kaldiplug.inference.stored_speakers import StoredRecording, make_operand
from kaldiplug.io.keys import make_key
from kaldiplug.io.output import PathLike, atomic_output
from kaldiplug.io.provenance import write_provenance
from kaldiplug.io.writer import write_table
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.pipeline.trial_scoring import score_operands
from kaldiplug.scoring.reliability import FRAMES_PER_SECOND, MIN_SPEECH_FRAMES
from kaldiplug.verifiers.linear import compute_mean_vectors


@dataclass(frozen=True, eq=False)
class SpeakerVector:
    """One party's final vector, and what calibration needs to know of its recording.

    Attributes:
        values: The vector, float32 of shape (dim,).
        seconds: The speech behind it.
        gender: "m" or "f", given or detected; empty if the system uses none.
        distances: Its distances from the background's conditions, shape (condition_count,).
        system: The fingerprint of the system that extracted it.
        party: Such as "channel B"; empty if the recording was not split.
    """

    values: Floats
    seconds: float
    gender: str
    distances: Floats
    system: str
    party: str = ""

    def to_recording(self) -> StoredRecording:
        """Return this vector as a database holds it, with an empty audio fingerprint."""
        frames, landmarks = self.seconds * FRAMES_PER_SECOND, concatenate_landmarks([])
        return StoredRecording("", "", self.gender, frames, self.distances, landmarks, self.values)


@dataclass(frozen=True)
class Export:
    """The outcome of `export_vectors`, by key. Fields are JSON keys.

    Attributes:
        seconds: The speech behind each vector that was written.
        skipped: The reason for each recording that had too little speech.
        errors: The message for each recording that failed.
    """

    seconds: dict[str, float]
    skipped: dict[str, str]
    errors: dict[str, str]


def extract_vectors(trained: TrainedSystem, recording: Speech) -> list[SpeakerVector]:
    """Return the vector of each party of the `Recording` `recording`, by the system `trained`.

    A party with under 2 s of speech is left out, since such vectors all resemble each other.
    """
    fingerprint, vectors = compute_system_fingerprint(trained), []
    for party in prepare_parties(trained, recording):
        operand, ((_, side),) = party.operand, party.operand.first_sides.items()
        if operand.frames[0] >= MIN_SPEECH_FRAMES:
            vectors.append(
                SpeakerVector(
                    compute_mean_vectors(operand)[0].astype(np.float32),
                    float(operand.frames[0]) / FRAMES_PER_SECOND,
                    side.gender,
                    operand.distances[0],
                    fingerprint,
                    party.label or "",
                )
            )
    return vectors


def score_vectors(
    trained: TrainedSystem, enrolment: SpeakerVector | Sequence[SpeakerVector], test: SpeakerVector
) -> float:
    """Return the score of `verify` for one speaker's `enrolment` vectors and the vector `test`.

    `trained` extracted them. Unlike `verify`, it cannot remove audio that the two recordings share.
    """
    groups = [enrolment] if isinstance(enrolment, SpeakerVector) else enrolment, [test]
    vectors = [*groups[0], test]
    if not groups[0]:
        raise InputError("enrolment holds no vector")
    if any(vector.system != compute_system_fingerprint(trained) for vector in vectors):
        raise InputError("the vectors come from another system than trained; extract them again")
    if trained.splits_genders and len({vector.gender for vector in vectors}) > 1:
        raise InputError("the system is gender-dependent, and the vectors differ in gender")
    models, tests = (
        make_operand({"": [each.to_recording() for each in group]}) for group in groups
    )
    return float(score_operands(trained, models, tests).scores[0])


def export_vectors(
    trained: TrainedSystem,
    recordings: Sequence[tuple[str, LazySpeech]],
    destination: str,
    jobs: int = 1,
) -> Export:
    """Write the vectors of `recordings`, each a key and a `Recording`, on `jobs` threads.

    `destination` is an `.npz` file, or a Kaldi wspecifier, whose table holds the values alone. A
    party's key ends in its channel or number, as in KEY-B. A recording that fails is logged.
    """
    fingerprint, export = compute_system_fingerprint(trained), Export({}, {}, {})
    key_counts = Counter(make_key(key) for key, _ in recordings)
    _require_unique_keys([key for key, count in key_counts.items() if count > 1])
    by_key = {make_key(key): recording for key, recording in recordings}

    def iter_vectors() -> Iterator[tuple[str, SpeakerVector]]:
        for key, result in map_batch(
            lambda each: extract_vectors(trained, load_speech(each)), by_key, "recordings", jobs
        ):
            if isinstance(result, InputError):
                export.errors[key] = str(result)
                continue
            if not result:
                export.skipped[key] = f"with under {MIN_SPEECH_FRAMES} frames of speech"
            for vector in result:
                party_key = f"{key}-{vector.party.split()[-1]}" if vector.party else key
                _require_unique_keys([party_key] if party_key in export.seconds else [])
                export.seconds[party_key] = round(vector.seconds, 1)
                yield party_key, vector
        SkipLog(export.skipped).report()
        if not export.seconds:
            raise InputError(f"{destination}: not written, since no recording gave a vector")

    if destination.endswith(".npz"):
        _write_npz(destination, iter_vectors())
        return export
    with write_table(destination) as table:
        for key, vector in iter_vectors():
            table.write(key, vector.values)
    write_provenance(destination, fingerprint)
    return export


def _write_npz(path: str, vectors: Iterable[tuple[str, SpeakerVector]]) -> None:
    with atomic_output(path, private=True) as file:
        keys, rows = zip(*vectors, strict=True)
        np.savez(
            file,
            keys=keys,
            vectors=[row.values for row in rows],
            seconds=[row.seconds for row in rows],
            genders=[row.gender for row in rows],
            distances=[row.distances for row in rows],
            parties=[row.party for row in rows],
            system=rows[0].system,
        )


def read_speaker_vectors(path: PathLike) -> dict[str, SpeakerVector]:
    """Return the vectors, by key, of the `.npz` file that `kaldiplug extract` wrote at `path`."""
    names = ("keys", "vectors", "seconds", "genders", "distances", "parties")
    try:
        with np.load(path) as arrays:
            system, rows = str(arrays["system"]), zip(*map(arrays.__getitem__, names), strict=True)
            return {
                str(key): SpeakerVector(
                    values, float(seconds), str(gender), distances, system, str(party)
                )
                for key, values, seconds, gender, distances, party in rows
            }
    except (KeyError, ValueError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(
            f"{path}: not an .npz file of `extract`, or a damaged one ({error})"
        ) from None


def _require_unique_keys(repeated_keys: Sequence[str]) -> None:
    if repeated_keys:
        raise InputError(
            f"two recordings have the key {format_key_list(repeated_keys)}; name their common "
            "directory, or give their keys in a wav.scp"
        )
