"""Readers of Kaldi objects, and conversion of lattices to posteriors.

`PosteriorArrays` is (offsets, ids, weights), of shapes (frame_count + 1,), (entry_count,) and
(entry_count,). Frame t has entries offsets[t]:offsets[t + 1], and weights are probabilities.
"""

from collections.abc import Callable
from typing import overload

from kaldiplug.arrays import Floats, Ints

PosteriorArrays = tuple[Ints, Ints, Floats]

class Lattice:
    """An immutable lattice without word labels.

    `arc_count` includes one arc per final weight.
    """

    state_count: int
    arc_count: int

class Reader:
    """A buffered reader of Kaldi's binary and text formats. Not thread-safe.

    `binary` is the mode of the current object. Malformed or truncated data raises `InputError`.
    """

    binary: bool
    @overload
    def __init__(self, read_into: Callable[[memoryview], int]) -> None:
        """Read a stream: `read_into` fills a buffer and returns the byte count, 0 at the end."""

    @overload
    def __init__(self, descriptor: int, offset: int) -> None:
        """Read the file `descriptor` from byte `offset`. The caller keeps it open."""

    def get_position(self) -> int:
        """Return the byte offset of the next unread byte."""

    def peek(self, size: int) -> bytes:
        """Return up to `size` bytes without consuming them."""

    def read_key(self) -> bytes:
        """Read an archive's next key. Return b"" at the end of the archive."""

    def begin_object(self) -> None:
        """Consume the binary marker, if present, and set `binary` accordingly."""

    def expect_token(self, token: str) -> None:
        """Read a token, and raise `InputError` unless it equals `token`."""

    def read_integer(self) -> int:
        """Read one integer of the current object."""

    def read_integers(self) -> Ints:
        """Read an integer vector of the current object, as int32."""

    def read_array(self) -> Floats:
        """Read a matrix (rows, cols) or vector (size,): float64 for DM and DV, else float32."""

    def read_nested_array(self) -> Floats:
        """Read an array that is part of the current object, and so has no binary marker."""

    def read_lattice(self) -> Lattice:
        """Read a Lattice or CompactLattice."""

    def read_alignment(self) -> Ints:
        """Read one id per frame, as int32 (frame_count,)."""

    def read_posteriors(self) -> PosteriorArrays:
        """Read a Posterior as stored, without validating its ids and weights."""

    def skip_object(self, kind: str) -> None:
        """Advance past one object of `kind` "array", "lattice" or "alignment", else a Posterior."""

    def read_object_bytes(self, kind: str) -> bytes:
        """Advance as `skip_object` does, and return the object's bytes."""

    def read_transitions(self) -> tuple[Ints, Ints, Ints, bytes]:
        """Read a transition model.

        Returns:
            The pdf and the phone of each transition id, both (transition_count + 1,); codes of its
            source and destination HMM states, interleaved, -1 for a self-loop; and the model's
            serialized bytes. Transition id 0 is unused and has -1.
        """

    def read_gmms(self) -> tuple[Ints, Floats, Floats, Floats]:
        """Read a diagonal UBM, or the GMMs that follow a transition model.

        Returns:
            Offsets (pdf_count + 1,), weights (gaussian_count,), and means and variances
            (gaussian_count, dim). A neural model has no pdfs.
        """

def compute_lattice_posteriors(
    lattice: Lattice,
    acoustic_scale: float,
    graph_scale: float,
    one_best: bool,
    new_ids: Ints | None,
    min_weight: float,
) -> PosteriorArrays:
    """Return per-frame posteriors, with no frames if the lattice has no complete path.

    Args:
        lattice: An acyclic lattice whose paths have equal length.
        acoustic_scale: Factor on the acoustic costs.
        graph_scale: Factor on the graph costs.
        one_best: Use the Viterbi path instead of forward-backward.
        new_ids: Map from transition ids to output ids, as in `merge_posteriors`.
        min_weight: Posteriors below it are dropped, without renormalization.
    """

def merge_posteriors(
    posteriors: PosteriorArrays, new_ids: Ints | None, min_weight: float
) -> PosteriorArrays:
    """Map the ids, sum each frame's duplicates, and sort each frame by id.

    Args:
        posteriors: The input, which is not modified.
        new_ids: The new id at the index of each old id, negative if invalid. None keeps the ids.
        min_weight: Sums below it are dropped, without renormalization.
    """

def encode_posteriors(posteriors: PosteriorArrays) -> bytes:
    """Return `posteriors` as a binary Kaldi Posterior, without the binary marker."""
