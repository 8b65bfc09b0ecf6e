"""Kaldi regression trees. The leaves become regression classes; internal nodes are ignored."""

import numpy as np

from kaldiplug.arrays import Ints
from kaldiplug.errors import InputError
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.io.encode import BINARY_MARKER, Part, encode
from kaldiplug.io.objects import open_reader
from kaldiplug.io.output import PathLike
from kaldiplug.io.streams import open_output


def is_regtree(name: PathLike) -> bool:
    """Return whether the file `name` starts with a `<REGTREE>` token."""
    with open_reader(name) as reader:
        return reader.peek(32).removeprefix(BINARY_MARKER).lstrip().startswith(b"<REGTREE>")


def read_regtree(name: PathLike, model: AcousticModel) -> Ints:
    """Read the tree `name` and return the leaf of each Gaussian of `model`, (gaussian_count,)."""
    leaves = np.full(len(model), -1, np.int32)
    offsets = model.offsets.tolist()
    mismatch_error = InputError(
        "the tree does not list the model's Gaussians; was it made for another?"
    )
    with open_reader(name) as reader:
        reader.begin_object()

        def expect_tokens(*tokens: str) -> None:
            for token in tokens:
                reader.expect_token(token)

        expect_tokens("<REGTREE>", "<NUMNODES>")
        reader.read_integer()
        expect_tokens("<PARENTS>")
        reader.read_integers()
        expect_tokens("</PARENTS>", "<BASECLASSES>", "<NUMBASECLASSES>")
        for leaf in range(reader.read_integer()):
            expect_tokens("<CLASS>")
            if reader.read_integer() != leaf or (size := reader.read_integer()) < 1:
                raise InputError(f"class {leaf} is empty or out of order")
            for _ in range(size):
                pdf, index = reader.read_integer(), reader.read_integer()
                is_in_range = (
                    0 <= pdf < model.num_pdfs and 0 <= index < offsets[pdf + 1] - offsets[pdf]
                )
                if not is_in_range or leaves[offsets[pdf] + index] >= 0:
                    raise mismatch_error
                leaves[offsets[pdf] + index] = leaf
            expect_tokens("</CLASS>")
        expect_tokens("</BASECLASSES>")
        if leaves.min() < 0:
            raise mismatch_error
    return leaves


def write_regtree(name: PathLike, leaves: Ints, model: AcousticModel) -> None:
    """Write a depth-one tree for `model` to `name`; `leaves` (gaussian_count,) must be >= 0."""
    leaf_count = int(leaves.max()) + 1
    node_count = leaf_count + (leaf_count > 1)
    parts: list[Part] = [
        "<REGTREE>",
        "<NUMNODES>",
        node_count,
        "<PARENTS>",
        np.full(node_count, node_count - 1),
    ]
    parts += ["</PARENTS>", "<BASECLASSES>", "<NUMBASECLASSES>", leaf_count]
    pdfs = model.gaussian_to_pdf
    pairs = np.column_stack([pdfs, np.arange(len(model)) - model.offsets[pdfs]])
    for leaf in range(leaf_count):
        members = pairs[leaves == leaf]
        parts += ["<CLASS>", leaf, len(members), *members.ravel().tolist(), "</CLASS>"]
    with open_output(str(name)) as file:
        file.write(BINARY_MARKER + encode(*parts, "</BASECLASSES>"))
