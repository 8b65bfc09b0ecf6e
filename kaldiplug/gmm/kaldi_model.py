"""Kaldi's `final.mdl`, `final.dubm` and `final.occs`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.io.encode import BINARY_MARKER, encode
from kaldiplug.io.objects import VECTOR, open_reader, read_object
from kaldiplug.io.output import PathLike
from kaldiplug.io.streams import open_output
from kaldiplug.posterior.transition_info import TransitionInfo


@dataclass(frozen=True, eq=False)
class KaldiModel:
    """The contents of a Kaldi model file.

    Attributes:
        name: The path or rxfilename that was read.
        inventory: The transition information; None for a UBM.
        optional_gaussians: The GMMs; None for a neural model.
        transitions: The serialized transition model, which `write_model` copies verbatim.
        text: Whether the file is in text mode.
    """

    name: str
    inventory: TransitionInfo | None
    optional_gaussians: AcousticModel | None
    transitions: bytes = b""
    text: bool = False

    @property
    def gaussians(self) -> AcousticModel:
        """The GMMs. Raises `InputError` for a neural model."""
        if self.optional_gaussians is None:
            raise InputError(
                f"{self.name}: a neural model has no Gaussians; `kaldiplug run` trains some from "
                "its lattices"
            )
        return self.optional_gaussians

    def read_training_occupancy(self) -> Floats | None:
        """Return occupancies in frames, (gaussian_count,), from the model's `.occs` file.

        Return None for a UBM, or if the file does not exist.
        """
        path = Path(self.name).with_suffix(".occs")
        if self.inventory is None or not path.is_file():
            return None
        counts, model = read_object(path, VECTOR), self.gaussians
        if len(counts) != model.num_pdfs or counts.min() < 0:
            raise InputError(f"{path}: these are not counts of the model's {model.num_pdfs} pdfs")
        return counts[model.gaussian_to_pdf] * model.weights


def read_model(name: PathLike) -> KaldiModel:
    """Read a GMM, nnet3 or chain model, or a diagonal UBM, from the binary or text file `name`."""
    with open_reader(name) as reader:
        reader.begin_object()
        transition_info, transitions = None, b""
        if reader.peek(32).lstrip().startswith(b"<TransitionModel>"):
            pdfs, phones, links, transitions = reader.read_transitions()
            transition_info = TransitionInfo(pdfs, phones, links=links.reshape(-1, 2))
        gaussians = None
        if transition_info is None or reader.peek(32).strip():
            arrays = reader.read_gmms()
            gaussians = AcousticModel(*arrays) if len(arrays[1]) else None
        if transition_info is None and gaussians is None:
            raise InputError("this is a bare network; give the final.mdl, which has transitions")
        if transition_info and gaussians and transition_info.num_pdfs != gaussians.num_pdfs:
            raise InputError(
                f"{transition_info.num_pdfs} pdfs are used, but {gaussians.num_pdfs} defined"
            )
        return KaldiModel(str(name), transition_info, gaussians, transitions, not reader.binary)


def write_model(name: PathLike, model: AcousticModel, like: KaldiModel | None = None) -> None:
    """Write `model` to `name` as a `final.mdl` with the transition model and mode of `like`.

    Without a transition model, a single-pdf `model` is written as a `final.dubm`.
    """
    text = like is not None and like.text
    precisions = 1 / model.variances
    scaled_means = model.means * precisions
    exponents = (np.log(2 * np.pi * model.variances) + model.means * scaled_means).sum(1)
    gconsts = np.log(np.maximum(model.weights, 1e-30)) - exponents / 2
    with open_output(str(name)) as file:
        file.write(b"" if text else BINARY_MARKER)
        if like and like.transitions:
            file.write(like.transitions + (b"\n" if text else b""))
        if (like and like.transitions) or model.num_pdfs > 1:
            file.write(encode("<DIMENSION>", model.dim, "<NUMPDFS>", model.num_pdfs, text=text))
        for rows in map(slice, model.offsets[:-1], model.offsets[1:], strict=True):
            parts = (
                *("<DiagGMM>", "<GCONSTS>", gconsts[rows], "<WEIGHTS>", model.weights[rows]),
                *("<MEANS_INVVARS>", scaled_means[rows], "<INV_VARS>", precisions[rows]),
            )
            file.write(encode(*parts, "</DiagGMM>", text=text))
