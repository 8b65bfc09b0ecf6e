"""Tabulate and plot the singular values of transforms.

Prints means over the matrices A of each table: the largest and smallest singular value, how many
are above 1, the condition number, the variance across keys, and the 2-norm of AAᵀ − I. CMLLR is
shown both in model space and in feature space.

example:
  kaldiplug singular-values --mllr ark:transforms.ark --plot singular.svg
"""

import argparse

import numpy as np

from kaldiplug.adapt.estimator import METHODS
from kaldiplug.adapt.transforms import Transforms
from kaldiplug.arrays import Floats
from kaldiplug.cli.options.common import report_done
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.objects import MATRIX
from kaldiplug.io.table import read_table
from kaldiplug.supervector.singular_values import describe_spectra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    for method in METHODS:
        parser.add_argument(f"--{method}", metavar="R", help=f"{method.upper()} from `adapt`")
    parser.add_argument("--plot", metavar="FILE", help="an .svg, .png or .pdf of the values")


def run(args: argparse.Namespace) -> None:
    """Print singular value statistics of `args.mllr` and `args.cmllr`; plot them if requested."""
    if not (args.mllr or args.cmllr):
        raise InputError("give --mllr, --cmllr or both")
    spectra = {"MLLR": _read_spectra(args.mllr, invert=False)} if args.mllr else {}
    if args.cmllr:
        spectra["CMLLR, model space"] = _read_spectra(args.cmllr, invert=True)
    matrix_count = sum(map(len, spectra.values()))
    if args.cmllr:
        spectra["CMLLR, feature space"] = 1 / spectra["CMLLR, model space"][:, ::-1]
    if args.plot:
        from kaldiplug.scoring.plots import plot_spectrum, save_plot

        save_plot(args.plot, plot_spectrum(spectra))
    columns = [describe_spectra(values) for values in spectra.values()]
    print(" " * 18 + "".join(f"{name:>22}" for name in spectra))
    for row in columns[0]:
        print(f"{row:<18}" + "".join(f"{column[row]:>22.4g}" for column in columns))
    report_done(matrix_count, "matrices")


def _read_spectra(rspecifier: str, invert: bool) -> Floats:
    spectra: list[Floats] = []
    for key, matrix in read_table(rspecifier, MATRIX):
        with add_error_context(f"{rspecifier}: key {key}"):
            transforms = Transforms.from_stacked(matrix)
            if spectra and transforms.dim != len(spectra[0]):
                raise InputError(f"the dimension is {transforms.dim}, not {len(spectra[0])}")
            linear = (transforms.inverse() if invert else transforms).linear
        spectra.extend(np.linalg.svd(linear.astype(np.float64), compute_uv=False))
    if not spectra:
        raise InputError(f"{rspecifier}: there are no transforms")
    return np.array(spectra)
