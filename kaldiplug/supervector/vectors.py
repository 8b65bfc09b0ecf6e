"""Per-side vectors, in memory and in Kaldi tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.data.sides import Side
from kaldiplug.errors import InputError
from kaldiplug.io.objects import VECTOR
from kaldiplug.io.store import serializable
from kaldiplug.io.table import read_table


@serializable("vectors")
@dataclass(frozen=True, eq=False)
class Vectors:
    """One vector per side. `+` concatenates two sets.

    Attributes:
        sides: The side of each row.
        values: The vectors, (side_count, dim).
        frames: Speech frame count of each side, (side_count,).
        skipped: Reason for each skipped utterance, by key.
    """

    sides: tuple[Side, ...]
    values: Floats
    frames: Floats
    skipped: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.sides)

    def select(self, rows: Sequence[int] | Ints) -> Vectors:
        """Return the vectors at the indices `rows`, in that order."""
        sides = tuple(self.sides[row] for row in rows)
        return Vectors(sides, self.values[rows], self.frames[rows], self.skipped)

    def select_sides(self, sides: Sequence[Side]) -> Vectors:
        """Return the vectors of `sides`, in that order."""
        side_to_row = {side: row for row, side in enumerate(self.sides)}
        return self.select([side_to_row[side] for side in sides])

    def __add__(self, other: Vectors) -> Vectors:
        return Vectors(
            self.sides + other.sides,
            np.concatenate([self.values, other.values]),
            np.concatenate([self.frames, other.frames]),
            {**self.skipped, **other.skipped},
        )

    def with_values(self, values: Floats) -> Vectors:
        """Return a copy with `values` (side_count, new_dim) as the vectors."""
        return replace(self, values=values)


def read_vectors(rspecifier: str) -> tuple[list[str], Floats]:
    """Return the keys of the table `rspecifier`, and its vectors as (key_count, dim)."""
    keys: list[str] = []
    values = np.empty((0, 0), np.float32)
    for key, vector in read_table(rspecifier, VECTOR):
        if not keys:
            values = np.empty((64, len(vector)), vector.dtype)
        if len(vector) != values.shape[1] or not len(vector):
            raise InputError(
                f"{rspecifier}: key {key} has {len(vector)} values"
                + (f", but {keys[0]} has {values.shape[1]}" if keys else "")
            )
        if len(keys) == len(values):  # resize in place, to avoid a second copy in memory
            values.resize((len(keys) * 5 // 4, len(vector)), refcheck=False)
        values[len(keys)] = vector
        keys.append(key)
    if not keys:
        raise InputError(f"{rspecifier}: there are no vectors")
    return keys, values[: len(keys)]
