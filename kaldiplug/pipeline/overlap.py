"""The check that evaluated speech is not in the background, without storing the background's keys.

An evaluated speaker who is also an impostor, and in NAP's training data, biases the error rates.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from kaldiplug.arrays import Ints
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import Side
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.extraction.screening import SideAnalysis
from kaldiplug.io.key_hashes import generate_salt, hash_keys
from kaldiplug.io.keys import normalize_nfc
from kaldiplug.io.store import serializable

# Identifiers by their type, which is a noun for messages, such as "speaker".
type Identifiers = Mapping[str, Collection[str]]


def collect_identifiers(data: DataDir, sides: Sequence[Side]) -> dict[str, set[str]]:
    """Return the speaker, side and utterance keys of `sides`. Files hold these type names.

    An augmented copy in `data`, such as `sp0.9-KEY`, has the keys of its original.
    """
    sides = [data.to_original(side) for side in sides]
    return {
        "speaker": {side.speaker for side in sides},
        "side": {side.key for side in sides},
        "utterance": {key for side in sides for key in side.utterances},
    }


@serializable("overlap index")
@dataclass(frozen=True, eq=False)
class OverlapIndex:
    """The background's identifiers, hashed under a random `salt`.

    `hashes` maps each identifier type to its sorted hashes, shape (identifier_count,), whose order
    is therefore unrelated to that of any stored vectors.
    """

    salt: str
    hashes: Mapping[str, Ints]

    @classmethod
    def from_background(
        cls, data: DataDir, analyses: Sequence[SideAnalysis], salt: str = ""
    ) -> OverlapIndex:
        """Index the keys of `data`, and the content of the utterances that `analyses` describe."""
        digests = {digest for analysis in analyses for digest in _list_digests(analysis)}
        identifiers = collect_identifiers(data, list(data.sides.values()))
        return cls.from_identifiers(identifiers | {"content": digests}, salt)

    @classmethod
    def from_identifiers(cls, identifiers: Identifiers, salt: str = "") -> OverlapIndex:
        """Hash `identifiers`, of any types, under `salt`, or else a new one."""
        salt = salt or generate_salt()
        hashes = {name: np.unique(hash_keys(keys, salt)) for name, keys in identifiers.items()}
        return cls(salt, hashes)

    def merge(self, other: OverlapIndex) -> OverlapIndex:
        """Return the union with `other`, which must have the same salt."""
        shared = self.hashes.keys() & other.hashes.keys()
        unions = {
            name: np.union1d(self.hashes[name], other.hashes[name]) for name in sorted(shared)
        }
        return OverlapIndex(self.salt, {**self.hashes, **other.hashes, **unions})

    def count_identifiers(self, identifier_type: str) -> int:
        """Return the number of distinct identifiers of `identifier_type`."""
        return len(self.hashes.get(identifier_type, ()))

    def find_shared(self, identifier_type: str, keys: Collection[str]) -> list[str]:
        """Return the `keys` that are indexed under `identifier_type`, sorted and in NFC."""
        if identifier_type not in self.hashes:
            return []
        is_shared = np.isin(hash_keys(keys, self.salt), self.hashes[identifier_type])
        return sorted(map(normalize_nfc, compress(keys, is_shared)))

    def require_disjoint(self, identifiers: Identifiers) -> None:
        """Raise InputError if any of the evaluated speech's `identifiers` is in the index."""
        for identifier_type, keys in identifiers.items():
            if shared := self.find_shared(identifier_type, keys):
                raise _make_overlap_error(f"{identifier_type} {format_key_list(shared)}")

    def require_disjoint_audio(
        self, sides: Sequence[Side], analyses: Sequence[SideAnalysis]
    ) -> None:
        """Raise InputError if most utterances of one of `sides` are indexed under any key."""
        digests = [_list_digests(analysis) for analysis in analyses]
        indexed = set(self.find_shared("content", [digest for side in digests for digest in side]))
        shared = {
            side.key
            for side, side_digests in zip(sides, digests, strict=True)
            if 2 * sum(digest in indexed for digest in side_digests) > len(side_digests)
        }
        if shared:
            raise _make_overlap_error(f"the audio of {format_key_list(sorted(shared))}")


def _list_digests(analysis: SideAnalysis) -> list[str]:
    """Return the digests of utterances with speech; silent ones can match across speakers."""
    return [analysis.digests[key] for key, runs in analysis.speech_runs if len(runs) > 1]


def _make_overlap_error(shared: str) -> InputError:
    return InputError(
        f"the background and the trials share {shared}, which falsifies the result; take them out "
        "of the background, or set allow_overlap (--allow-overlap)"
    )
