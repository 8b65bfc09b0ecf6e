"""List the named systems, or print one's settings.

The settings are TOML: save them, change them, and give the file to `run --system`.

example:
  kaldiplug systems mllr-2t
"""

import argparse

from kaldiplug.cli.options.common import report_done
from kaldiplug.config.presets import DEFAULT, SYSTEMS, find_system, format_toml


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("name", nargs="?", metavar="NAME")


def run(args: argparse.Namespace) -> None:
    """Print the settings of the system `args.name` as TOML, or list all the presets."""
    if args.name:
        print(format_toml(find_system(args.name)), end="")
    else:
        width = max(map(len, SYSTEMS)) + 2
        for name, system in SYSTEMS.items():
            print(f"{name:<{width}}{system.summary}{' (the default)' * (name == DEFAULT)}")
    report_done(1 if args.name else len(SYSTEMS), "systems")
