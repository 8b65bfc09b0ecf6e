"""Options such as --eval-lattices, which name the posterior source of one data directory."""

import argparse

from kaldiplug.asr.recogniser import ARCHIVE_PREFIXES, Decoding
from kaldiplug.cli.options.labels import SOURCES, make_label_options


def add_sources(parser: argparse.ArgumentParser, role: str) -> None:
    """Add a mutually exclusive `--ROLE-KIND` option per source kind to `parser`, for `role`."""
    group = parser.add_mutually_exclusive_group()
    for kind in ARCHIVE_PREFIXES:
        group.add_argument(
            f"--{role}-{kind}", metavar="DIR|R", help="overrides the automatic search"
        )
    for kind, (metavar, help_text) in SOURCES.items():
        group.add_argument(f"--{role}-{kind}", metavar=metavar, help=help_text)


def add_file_sources(parser: argparse.ArgumentParser) -> None:
    """Add a `--KIND` option per kind of label to `parser`, for audio files: the role ""."""
    group = parser.add_mutually_exclusive_group()
    for kind, (metavar, help_text) in SOURCES.items():
        group.add_argument(
            f"--{kind}",
            dest=f"_{kind}".replace("-", "_"),
            metavar=metavar,
            help=f"of the audio files, keyed by their names or segments: {help_text}",
        )


def parse_decoding(args: argparse.Namespace, role: str) -> Decoding | None:
    """Return the posterior source that `args` gives for `role`, or None if there is none."""
    for kind in (*ARCHIVE_PREFIXES, *SOURCES):
        if location := vars(args).get(f"{role}_{kind}".replace("-", "_")):
            return Decoding.from_location(location, kind, make_label_options(args, kind))
    return None
