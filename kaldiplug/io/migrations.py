"""Upgrades of records from older format versions, applied before any object is built.

A migration takes one record's fields in version N and returns them in version N + 1, or a whole
record if the kind changes. The records nested in its argument and in its result are still in
version N; they are upgraded afterwards.
A new field with a constant value for older files needs no migration, only `schema.Added`.
"""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kaldiplug.io.key_hashes import generate_salt, hash_keys
from kaldiplug.io.records import Record, compute_digest, iter_records, map_records
from kaldiplug.io.schema import FORMAT_VERSION

type Fields = dict[str, Any]
type Migration = Callable[[Fields], Fields | Record]


def upgrade_records(value: Any, version: int) -> Any:
    """Upgrade every record in `value` from format `version` to `FORMAT_VERSION`."""
    for source_version in range(version, FORMAT_VERSION):
        value = map_records(value, partial(_migrate, MIGRATIONS[source_version]), top_down=True)
    return value


def _migrate(migrations: Mapping[str, Migration], record: Record) -> Record:
    migration = migrations.get(record.kind)
    upgraded = migration(dict(record.fields)) if migration else record
    return upgraded if isinstance(upgraded, Record) else Record(record.kind, upgraded)


def _upgrade_trained_system_v1(fields: Fields) -> Fields:
    """Replace the background's sides and skipped keys by salted hashes, and add a screener."""
    sides = [side.fields for side in fields.pop("background")]
    del fields["skipped"]
    identifiers = {
        "speaker": [side["speaker"] for side in sides],
        "side": [side["key"] for side in sides],
        "utterance": [key for side in sides for key in side["utterances"]],
    }
    salt = generate_salt()
    hashes = {name: np.unique(hash_keys(keys, salt)) for name, keys in identifiers.items()}
    has_genders = all(side["gender"] for side in sides)
    front_ends = [each for each in iter_records(fields["verifier"]) if each.kind == "front end"]
    screener = {
        "needs_audio": any(each.fields["cepstra"] for each in front_ends),
        "prefers_audio": True,
        "channel": fields["system"].fields["audio_channel"],
        "vad": True,
        "prompt_arrays": (),
    }
    return fields | {
        "screener": Record("screener", screener),
        "overlap_index": Record("overlap index", {"salt": salt, "hashes": hashes}),
        "splits_genders": fields["system"].fields["gender_dependent"] and has_genders,
    }


def _upgrade_mapped_verifier_v1(fields: Fields) -> Fields:
    """Version 1 keyed each map by the digest of its front end; store the front ends instead."""
    front_ends = {
        compute_digest((record,)): record
        for record in iter_records(fields["plain"])
        if record.kind == "front end"
    }
    return fields | {
        "front_ends": tuple(front_ends[digest] for digest in fields["maps"]),
        "maps": tuple(fields["maps"].values()),
    }


def _upgrade_svm_verifier_v1(fields: Fields) -> Record:
    """An SVM verifier is a linear verifier with one unnamed subsystem."""
    subsystem = {"name": "", "extractor": fields["extractor"], "back_end": fields["back_end"]}
    subsystems = (Record("subsystem", subsystem),)
    upgraded = {"subsystems": subsystems, "impostors": fields["impostors"], "cosine": None}
    return Record("linear verifier", upgraded)


def _upgrade_joined_verifier_v1(fields: Fields) -> Record:
    """A joined verifier is a linear verifier with a cosine, whose constants were in the code."""
    pairs = zip(fields["extractors"].items(), fields["back_ends"], strict=True)
    subsystems = tuple(
        Record("subsystem", {"name": name, "extractor": extractor, "back_end": back_end})
        for (name, extractor), back_end in pairs
    )
    constants = {"cohort_share": 0.5, "min_cohort_stddev": 1e-3, "impostor_score": -1.0}
    cosine = Record("cosine fusion", {"svm_weight": fields["svm_weight"]} | constants)
    upgraded = {"subsystems": subsystems, "impostors": fields["impostors"], "cosine": cosine}
    return Record("linear verifier", upgraded)


def _upgrade_stream_back_end_v1(fields: Fields) -> Record:
    """Spell the fixed sequence of operations as a chain of steps."""
    shares = np.ones(len(fields["nuisance"]), np.float32)
    steps = [
        Record("affine scaling", {"centre": fields["centre"], "scale": np.ones(1, np.float32)}),
        Record("projection", {"directions": fields["nuisance"], "shares": shares}),
    ]
    if fields["row_mixes"] is not None:
        steps.append(Record("row transform", {"matrices": fields["row_mixes"]}))
    steps.append(Record("gender projection", {"axis": fields["gender_axis"]}))
    steps.append(Record("length scaling", {"centre": np.zeros(1, np.float32)}))
    chain = {"dim": len(fields["centre"]), "steps": tuple(steps), "origin": ""}
    return Record("back end", chain | {"single_precision": True})


def _upgrade_recogniser_v1(fields: Fields) -> Fields:
    """In version 1, a relative directory was relative to the working directory."""
    return fields | {"folder": fields["folder"] and str(Path(fields["folder"]).absolute())}


# By source version, then by record kind.
MIGRATIONS: Mapping[int, Mapping[str, Migration]] = {
    1: {
        "trained system": _upgrade_trained_system_v1,
        "mapped verifier": _upgrade_mapped_verifier_v1,
        "SVM verifier": _upgrade_svm_verifier_v1,
        "joined verifier": _upgrade_joined_verifier_v1,
        "stream back end": _upgrade_stream_back_end_v1,
        "recogniser": _upgrade_recogniser_v1,
    },
}
