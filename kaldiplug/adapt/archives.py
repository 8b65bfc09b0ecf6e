"""Tables of transforms: stacked matrices, or the objects of Kaldi's regtree programs."""

from dataclasses import dataclass

import numpy as np

from kaldiplug._core import kaldi
from kaldiplug.adapt.transforms import Transforms
from kaldiplug.errors import InputError
from kaldiplug.io.encode import BINARY_MARKER, Part
from kaldiplug.io.objects import MATRIX, Kind
from kaldiplug.io.table import read_table

REGTREE_TAGS = {"mllr": "MLLRXFORM", "cmllr": "FMLLRXFORM"}


@dataclass(frozen=True)
class TransformTable:
    """An in-memory table of transforms: `name` is its rspecifier, and `by_key` its entries."""

    name: str
    by_key: dict[str, Transforms]

    @classmethod
    def read(cls, rspecifier: str, method: str) -> TransformTable:
        """Read `method` (mllr or cmllr) transforms from `rspecifier`.

        A regtree object yields one transform per leaf of its tree.
        """
        kind = Kind("array", lambda reader: _read_transforms(reader, method))
        return cls(rspecifier, dict(read_table(rspecifier, kind)))

    def __getitem__(self, key: str) -> Transforms:
        if key not in self.by_key:
            example = "".join(
                f", but keys such as {other_key}" for other_key in list(self.by_key)[:1]
            )
            raise InputError(
                f"{self.name} has no transform for {key}{example}; if they are speakers', "
                "look them up by speaker (give --spk2utt)"
            )
        return self.by_key[key]


def encode_regtree_transforms(transforms: Transforms, method: str) -> list[Part]:
    """Encode `transforms` as Kaldi's regtree object for `method`, with transform n for leaf n."""
    tag = REGTREE_TAGS[method]
    parts: list[Part] = [f"<{tag}>", "<NUMXFORMS>", len(transforms), "<DIMENSION>", transforms.dim]
    for matrix in transforms.matrices:
        parts += ["<XFORM>", matrix]
    return [*parts, "<BCLASS2XFORMS>", np.arange(len(transforms)), f"</{tag}>"]


def _read_transforms(reader: kaldi.Reader, method: str) -> Transforms:
    header = reader.peek(20).removeprefix(BINARY_MARKER).lstrip()
    matching_methods = [
        name for name, tag in REGTREE_TAGS.items() if header.startswith(f"<{tag}>".encode())
    ]
    if not matching_methods:
        return Transforms.from_stacked(MATRIX.read(reader))
    if matching_methods != [method]:
        raise InputError(f"this transform is {matching_methods[0].upper()}, not {method.upper()}")
    reader.begin_object()
    reader.expect_token(f"<{REGTREE_TAGS[method]}>")
    reader.expect_token("<NUMXFORMS>")
    transform_count = reader.read_integer()
    reader.expect_token("<DIMENSION>")
    dim, matrices = reader.read_integer(), []
    for _ in range(transform_count):
        reader.expect_token("<XFORM>")
        matrices.append(reader.read_nested_array())
    reader.expect_token("<BCLASS2XFORMS>")
    leaf_to_transform = reader.read_integers()
    reader.expect_token(f"</{REGTREE_TAGS[method]}>")
    is_valid = all(m.shape == (dim, dim + 1) and np.isfinite(m).all() for m in matrices)
    if not (
        matrices
        and is_valid
        and len(leaf_to_transform)
        and -1 <= leaf_to_transform.min() <= leaf_to_transform.max() < transform_count
    ):
        raise InputError("the transform is empty or corrupt; estimate it again")
    # A leaf with too little data has the index -1, which means the identity.
    return Transforms(
        np.stack([*matrices, np.eye(dim, dim + 1)], dtype=np.float32)[leaf_to_transform]
    )
