"""Apply a back end's NAP and scaling to vectors.

examples:
  kaldiplug apply-backend backend.npz ark:background.ark ark:impostors.ark
  kaldiplug apply-backend backend.npz ark:dev.ark ark:ready.ark
"""

import argparse

from kaldiplug.backend.chain import BackEnd
from kaldiplug.cli.options.common import add_jobs, report_done
from kaldiplug.errors import add_error_context
from kaldiplug.io import store
from kaldiplug.io.provenance import require_provenance, write_provenance
from kaldiplug.io.writer import write_table
from kaldiplug.supervector.vectors import read_vectors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("backend", metavar="BACKEND")
    parser.add_argument("vectors", metavar="VECTORS_R")
    parser.add_argument("output", metavar="VECTORS_W")
    add_jobs(parser)


def run(args: argparse.Namespace) -> None:
    """Transform `args.vectors` by `args.backend`, and write them to `args.output`."""
    back_end = store.load(args.backend, BackEnd)
    keys, values = read_vectors(args.vectors)
    with add_error_context(args.vectors):
        values = back_end.transform(values, args.jobs)
    require_provenance(args.vectors, back_end.provenance, f"those behind {args.backend}")
    with write_table(args.output) as writer:
        for key, vector in zip(keys, values, strict=True):
            writer.write(key, vector)
    write_provenance(args.output, store.compute_fingerprint(back_end))
    report_done(writer.count, "vectors")
