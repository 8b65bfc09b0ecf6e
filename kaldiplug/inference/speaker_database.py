"""Speakers enrolled in a file, which holds their vectors and models and no audio."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from kaldiplug.arrays import Floats, subsample
from kaldiplug.data.sides import Side
from kaldiplug.errors import InputError
from kaldiplug.inference.batch import (
    LazySpeech,
    catch_input_error,
    load_speech,
    map_batch,
    report_failure,
)
from kaldiplug.inference.database_file import (
    DatabaseFile,
    EmptyDatabaseError,
    delete_speaker,
    find_speaker_id,
    normalize_name,
)
from kaldiplug.inference.database_index import DatabaseIndex, Sketches
from kaldiplug.inference.enrolment_checks import (
    EnrolmentRefusedError,
    make_refusal,
    require_new_voice,
    require_one_voice,
)
from kaldiplug.inference.gallery import Gallery
from kaldiplug.inference.parties import MIXED_ENROLMENT, Speech, collect_speakers, prepare_speakers
from kaldiplug.inference.search import SpeakerSet
from kaldiplug.inference.stored_speakers import (
    StoredRecording,
    insert_speaker,
    make_operand,
    read_operand,
    read_recordings,
)
from kaldiplug.io.output import PathLike
from kaldiplug.io.store import compute_fingerprint
from kaldiplug.memo import get_or_compute, memoized_property
from kaldiplug.pipeline.screened_operand import ScreenedOperand
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.pipeline.trial_scoring import enroll_operand, report_skips
from kaldiplug.scoring.reliability import FRAMES_PER_SECOND, MIN_SPEECH_FRAMES
from kaldiplug.verifiers.linear import LinearVerifier

MAX_RECORDINGS = 500  # of one speaker
HASHED_IMPOSTORS = 32  # part of the database format


@dataclass(frozen=True)
class Addition:
    """What became of one speaker's new recordings. Fields are JSON keys.

    Attributes:
        added: The file names or keys of the recordings that were enrolled.
        already_enrolled: Those that the speaker already had.
        errors: The message for each recording that failed, or for a refused speaker.
    """

    added: Sequence[str] = ()
    already_enrolled: Sequence[str] = ()
    errors: Sequence[str] = ()


class _Extracted(NamedTuple):
    operand: ScreenedOperand  # one key, the speaker's name
    gender: str  # replaces that of the speaker's earlier recordings, unless it is empty


def require_linear_verifier(trained: TrainedSystem) -> LinearVerifier:
    """Return the verifier of `trained`, which must score by one vector per recording."""
    if not isinstance(trained.verifier, LinearVerifier):
        raise InputError(
            f"{trained.system.name} does not score by one vector per recording; use the default "
            "system, or an SVM system without a norm or a channel map"
        )
    return trained.verifier


def compute_system_fingerprint(trained: TrainedSystem) -> str:
    """Return a digest of what gives the vectors and scores of `trained` their meaning.

    The impostors stand for the extractors and back ends that made them, which may hold paths.
    """
    verifier = require_linear_verifier(trained)
    values = verifier.impostors.values
    impostors = replace(verifier.impostors, values=values[subsample(len(values), HASHED_IMPOSTORS)])
    parts = verifier.cosine, trained.screener, trained.calibration, trained.background_conditions
    return get_or_compute(
        trained, "fingerprint", lambda: compute_fingerprint(impostors, len(values), *parts)
    )


class SpeakerDatabase(Gallery):
    """The speaker database at `path`, for the calibrated system `trained`.

    The first `add_speaker` creates the file. Any number of threads and processes may read and
    write it, and each call sees all changes that were committed before it. It can be pickled.
    """

    def __init__(self, path: PathLike, trained: TrainedSystem) -> None:
        super().__init__(trained)
        self._impostors = require_linear_verifier(trained).impostors
        trained.require_calibration()
        self.file = DatabaseFile(path, compute_system_fingerprint(trained))
        if self.file.is_created():
            # A writer's first transaction may have been killed, which leaves no schema.
            with suppress(EmptyDatabaseError), self.file.open_transaction():
                pass

    def add_speaker(
        self,
        name: str,
        recordings: Speech | Sequence[Speech],
        *,
        force: bool = False,
    ) -> Addition:
        """Enrol `recordings` under `name`, together with any that the speaker already has.

        Either all new recordings are committed, or none. One that is already there is left out.

        Raises:
            EnrolmentRefusedError: Unless `force`, if a recording has under 2 s of speech or two
                speakers, the recordings do not match each other, or their voice matches another
                name.
        """
        return self._commit(self._extract(normalize_name(name), recordings, force), force)

    def add_speakers(
        self, speakers: Mapping[str, Sequence[LazySpeech]], *, force: bool = False, jobs: int = 1
    ) -> Iterator[tuple[str, Addition]]:
        """Add the `Recording`s of each name in `speakers`, as the result is iterated.

        Each speaker is one commit. An unusable recording or a refused speaker is logged and listed
        in `Addition.errors`, and the rest goes on. Vectors are extracted on `jobs` threads.
        """

        def extract_usable(name: str) -> tuple[_Extracted | None, list[InputError]]:
            def extract(group: Sequence[LazySpeech]) -> _Extracted:
                return self._extract(normalize_name(name), list(map(load_speech, group)), force)

            normalize_name(name)
            group = speakers[name]
            _require_recording_count(len(group))
            if not isinstance(result := catch_input_error(extract, group), InputError):
                return result, []
            errors = {
                index: outcome
                for index, each in enumerate(group if len(group) > 1 else ())
                if isinstance(outcome := catch_input_error(extract, [each]), InputError)
            }
            usable = [each for index, each in enumerate(group) if index not in errors]
            return extract(usable) if errors and usable else None, [*errors.values()] or [result]

        names = {name: name for name in speakers}
        for name, outcome in map_batch(extract_usable, names, "speakers", jobs):
            if isinstance(outcome, InputError):
                yield name, Addition(errors=[str(outcome)])
                continue
            extracted, errors = outcome
            commit = partial(self._commit, force=force)
            addition = catch_input_error(commit, extracted) if extracted else Addition()
            if isinstance(addition, InputError):
                errors, addition = [*errors, addition], Addition()
            messages = [str(report_failure(name, error)) for error in errors]
            yield name, replace(addition, errors=messages)

    def _extract(self, name: str, recordings: Speech | Sequence[Speech], force: bool) -> _Extracted:
        speaker, mixed = collect_speakers(self.trained, {name: recordings})
        if mixed and not force:
            raise EnrolmentRefusedError(f"{next(iter(mixed)).key} {MIXED_ENROLMENT}")
        sides = speaker.list_sides()
        _require_recording_count(len(sides))
        gender = next((side.gender for side in sides if side.gender), "")
        if self.trained.gender_detector or self.trained.splits_genders:
            gender = self._choose_gender(name, gender)
        sides = list(self.trained.with_gender(speaker.dataset, _set_gender(sides, gender)))
        operand = prepare_speakers(self.trained, speaker.dataset, {name: sides})
        for side, frames in zip(operand.sides, operand.representations.frames, strict=True):
            if frames < MIN_SPEECH_FRAMES and not force:
                raise make_refusal(
                    f"{side.key} has too little speech: {frames / FRAMES_PER_SECOND:.1f} s, and a "
                    f"decision needs {MIN_SPEECH_FRAMES / FRAMES_PER_SECOND:g} s"
                )
        report_skips(operand)
        return _Extracted(operand, gender)

    def _commit(self, extracted: _Extracted, force: bool) -> Addition:
        operand, (name,) = extracted.operand, extracted.operand.keys
        candidates = [StoredRecording.from_operand(operand, n) for n in range(len(operand.sides))]
        with self.file.open_transaction(writes=True) as connection:
            speaker_id = find_speaker_id(connection, name)
            stored = [] if speaker_id is None else read_recordings(connection, speaker_id)
            digest_to_row = dict.fromkeys((each.digest for each in stored), -1)
            rows = [
                row
                for row, candidate in enumerate(candidates)
                if digest_to_row.setdefault(candidate.digest, row) == row
            ]
            if rows:
                _require_recording_count(len(stored) + len(rows))
                if not force:
                    new = replace(operand, rows=[rows])
                    existing = read_operand(connection, {name: speaker_id}) if speaker_id else None
                    require_one_voice(self.trained, new, existing)
                    require_new_voice(self.trained, name, new, self._get_index(connection))
                if speaker_id is not None:
                    delete_speaker(connection, speaker_id)
                gender = extracted.gender or (stored[0].gender if stored else "")
                stored += [candidates[row] for row in rows]
                self.write_speaker(connection, name, _set_gender(stored, gender))
        return Addition(
            [candidates[row].source for row in rows],
            [each.source for row, each in enumerate(candidates) if row not in rows],
        )

    def write_speaker(
        self, connection: sqlite3.Connection, name: str, recordings: Sequence[StoredRecording]
    ) -> None:
        """Train and insert the new speaker `name` of `recordings`, unchecked, into `connection`."""
        operand = enroll_operand(self.trained, make_operand({name: recordings}))
        assert operand.models is not None
        sketch = Sketches.from_models(operand.models, self._center)
        insert_speaker(connection, operand, recordings, sketch.to_columns())

    def _choose_gender(self, name: str, given: str) -> str:
        """Return the gender for new recordings of `name`, on which their vectors may depend."""
        with self.file.open_transaction(writes=True) as connection:
            query = "SELECT gender FROM speakers WHERE id = ?"
            row = connection.execute(query, (find_speaker_id(connection, name),)).fetchone()
        if row and given not in ("", row[0]) and self.trained.splits_genders:
            raise InputError(
                f"{name} is enrolled with gender {row[0]}, not {given}; remove the speaker first"
            )
        return given or (row[0] if row else "")

    @memoized_property
    def _center(self) -> Floats:
        center: Floats = self._impostors.values.mean(0, "float32")
        return center

    def _get_index(self, connection: sqlite3.Connection) -> DatabaseIndex:
        arguments = connection, self.trained, self._center
        return get_or_compute(self, connection, lambda: DatabaseIndex(*arguments)).refresh()

    @contextmanager
    def _open_speakers(self) -> Iterator[SpeakerSet]:
        with self.file.open_transaction() as connection:
            yield self._get_index(connection)

    def _load_speaker(self, name: str) -> ScreenedOperand:
        with self.file.open_transaction() as connection:
            return read_operand(connection, {name: self.file.require_speaker_id(connection, name)})

    def _list_genders(self) -> Sequence[str]:
        return sorted(set(self._impostors.genders))


def _set_gender[T: (Side, StoredRecording)](items: Sequence[T], gender: str) -> Sequence[T]:
    return [replace(item, gender=gender) for item in items] if gender else items


def _require_recording_count(count: int) -> None:
    if count > MAX_RECORDINGS:
        raise InputError(f"a speaker may have {MAX_RECORDINGS} recordings, got {count:,}")
