"""A speaker's rows in a database, and the operands that are built from them."""

import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kaldiplug.arrays import Floats
from kaldiplug.data.sides import Side, encode_speech_runs
from kaldiplug.extraction.screening import SideAnalysis
from kaldiplug.feat.landmarks import Landmarks
from kaldiplug.inference.database_file import compute_bucket, insert_row
from kaldiplug.io.store import compute_fingerprint
from kaldiplug.pipeline.screened_operand import ScreenedOperand
from kaldiplug.pipeline.trial_scoring import drop_short_sides
from kaldiplug.supervector.vectors import Vectors
from kaldiplug.svm.models import LinearModels

FLOAT = "<f4"
# The column and the dtype of each field of `Landmarks`.
LANDMARK_COLUMNS = {
    "speech_frames": "<i4",
    "frame_codes": "<u4",
    "peak_frames": "<i4",
    "peak_bins": "u1",
}


@dataclass(frozen=True, eq=False)
class StoredRecording:
    """All that a database keeps of one recording.

    Attributes:
        source: Its file name or key.
        digest: A digest of its samples and speech frames, which recognises it if it is added again.
        gender: Given or detected; may be empty.
        frames: Its speech frame count.
        distances: Its distances from the background, shape (condition_count,).
        landmarks: Its audio fingerprint.
        vector: Its final vector, shape (dim,).
    """

    source: str
    digest: str
    gender: str
    frames: float
    distances: Floats
    landmarks: Landmarks
    vector: Floats

    @classmethod
    def from_operand(cls, operand: ScreenedOperand, row: int) -> StoredRecording:
        """Take the side at `row` of `operand`, which holds vectors."""
        vectors, analysis = operand.get_representations(Vectors), operand.analyses[row]
        content = [(analysis.digests.get(key), runs) for key, runs in analysis.speech_runs]
        return cls(
            vectors.sides[row].key,
            compute_fingerprint(content),
            vectors.sides[row].gender,
            float(vectors.frames[row]),
            operand.side_distances[row],
            analysis.landmarks,
            vectors.values[row],
        )


def make_operand(
    speakers: Mapping[str, Sequence[StoredRecording]], models: LinearModels | None = None
) -> ScreenedOperand:
    """Return one trial for each of `speakers`, whose trained `models` may be known."""
    sides: list[Side] = []
    analyses, rows = [], []
    for name, group in speakers.items():
        rows.append(list(range(len(sides), len(sides) + len(group))))
        for recording in group:
            utterance, frames = str(len(sides)), recording.landmarks.frames
            is_speech = np.zeros(frames.max(initial=0) + 1, bool)
            is_speech[frames] = True
            runs = encode_speech_runs({utterance: len(is_speech)}, is_speech)
            sides.append(Side(name, (utterance,), name, recording.gender, speech_runs=runs))
            analyses.append(SideAnalysis((utterance,), runs, recording.landmarks, {}, {}))
    recordings = [recording for group in speakers.values() for recording in group]
    frame_counts = np.array([recording.frames for recording in recordings])
    return ScreenedOperand(
        Vectors(tuple(sides), np.array([each.vector for each in recordings]), frame_counts),
        list(speakers),
        [drop_short_sides(speaker_rows, frame_counts) for speaker_rows in rows],
        np.arange(len(speakers)),
        None,
        sides,
        analyses,
        np.array([recording.distances for recording in recordings]),
        models,
    )


def insert_speaker(
    connection: sqlite3.Connection,
    operand: ScreenedOperand,
    recordings: Sequence[StoredRecording],
    sketch: Mapping[str, bytes],
) -> None:
    """Write the one enrolled speaker of `operand`, its `recordings` and its `sketch` columns."""
    ((name, side),), models = operand.first_sides.items(), operand.models
    assert models is not None
    speaker = {
        "bucket": compute_bucket(name),
        "name": name,
        "gender": side.gender,
        "frames": float(operand.frames[0]),
        "distances": _encode(operand.distances),
    }
    key = {"speaker_id": insert_row(connection, "speakers", {**speaker, **sketch})}
    mean_vector = _encode(models.vectors) if len(recordings) > 1 else None
    model = {"weights": _encode(models.weights), "mean_vector": mean_vector}
    insert_row(connection, "models", {**key, **model})
    for recording in recordings:
        landmarks = zip(LANDMARK_COLUMNS.items(), recording.landmarks, strict=True)
        columns = {
            "source": recording.source,
            "digest": recording.digest,
            "gender": recording.gender,
            "frames": recording.frames,
            "distances": _encode(recording.distances),
            "vector": _encode(recording.vector),
            **{column: array.astype(dtype).tobytes() for (column, dtype), array in landmarks},
        }
        insert_row(connection, "recordings", {**key, **columns})


def read_recordings(connection: sqlite3.Connection, speaker_id: int) -> list[StoredRecording]:
    """Return the recordings of the speaker `speaker_id`, in the order of their addition."""
    query = f"""SELECT source, digest, gender, frames, distances, vector,
        {", ".join(LANDMARK_COLUMNS)} FROM recordings WHERE speaker_id = ? ORDER BY id"""
    return [
        StoredRecording(
            source,
            digest,
            gender,
            frames,
            np.frombuffer(distances, FLOAT),
            Landmarks._make(map(np.frombuffer, blobs, LANDMARK_COLUMNS.values(), strict=True)),
            np.frombuffer(vector, FLOAT),
        )
        for source, digest, gender, frames, distances, vector, *blobs in connection.execute(
            query, (speaker_id,)
        )
    ]


def read_models(connection: sqlite3.Connection, speaker_ids: Mapping[str, int]) -> LinearModels:
    """Return the model of each name in `speaker_ids`."""
    query = """SELECT weights, mean_vector, vector FROM models LEFT JOIN recordings
        ON recordings.speaker_id = models.speaker_id AND mean_vector IS NULL
        WHERE models.speaker_id = ?"""
    rows = [connection.execute(query, (each,)).fetchone() for each in speaker_ids.values()]
    weights = decode_rows([row[0] for row in rows], FLOAT)
    vectors = decode_rows([mean or only_vector for _, mean, only_vector in rows], FLOAT)
    return LinearModels(tuple(speaker_ids), weights, vectors)


def read_operand(connection: sqlite3.Connection, speaker_ids: Mapping[str, int]) -> ScreenedOperand:
    """Return one trial for each name in `speaker_ids`, with its model."""
    speakers = {name: read_recordings(connection, each) for name, each in speaker_ids.items()}
    return make_operand(speakers, read_models(connection, speaker_ids))


def decode_rows(blobs: Sequence[bytes], dtype: str) -> NDArray[Any]:
    """Return the matrix of `dtype` whose rows are `blobs`."""
    return np.frombuffer(b"".join(blobs), dtype).reshape(len(blobs), -1)


def _encode(values: Floats) -> bytes:
    return values.astype(FLOAT).tobytes()
