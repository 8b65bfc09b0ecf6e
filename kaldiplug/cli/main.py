"""Entry point: dispatches to a command, and maps errors to a message and an exit status."""

import argparse
import ast
import gc
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from kaldiplug.cli.interrupts import INTERRUPTED_STATUS, handle_interrupts
from kaldiplug.errors import InputError
from kaldiplug.log import log

COMMANDS = {
    path.stem.replace("_", "-"): path
    for path in sorted(Path(__file__).with_name("commands").glob("[a-z]*.py"))
}


class Parser(argparse.ArgumentParser):
    """An argument parser that reports usage errors in one line."""

    def error(self, message: str) -> NoReturn:
        """Print `message` to stderr, and exit with status 2."""
        self.exit(2, f"{self.prog}: error: {message}; see {self.prog} --help\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (default: `sys.argv[1:]`), and return its exit status.

    The status is 0 on success, 1 on an input, OS or memory error, and 130 on an interrupt.
    A usage error raises SystemExit(2).
    """
    command, *command_args = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help", "--version"):
        print(_format_version() if command == "--version" else _format_overview())
        return 0
    if command not in COMMANDS:
        Parser(prog="kaldiplug").error(f"there is no command '{command}'")

    # Only --jobs starts threads: BLAS threads would oversubscribe a cluster and vary rounding.
    os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    interrupt_message = f"kaldiplug {command}: interrupted"
    try:
        with handle_interrupts(interrupt_message):
            module, parser = load_command(command) if argv else _load_command_standalone(command)
            module.run(parser.parse_intermixed_args(command_args))
    except (InputError, OSError, MemoryError) as error:
        log.error("kaldiplug %s: error: %s", command, _format_error(error))
        return 1
    except KeyboardInterrupt:
        log.error(interrupt_message)
        return INTERRUPTED_STATUS
    finally:
        log.removeHandler(handler)
    return 0


def load_command(command: str) -> tuple[ModuleType, Parser]:
    """Import `command`, a key of `COMMANDS`, and return its module and argument parser."""
    module = importlib.import_module(f"kaldiplug.cli.commands.{COMMANDS[command].stem}")
    parser = Parser(
        prog=f"kaldiplug {command}",
        description=module.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
        suggest_on_error=True,
    )
    module.add_arguments(parser)
    return module, parser


def _load_command_standalone(command: str) -> tuple[ModuleType, Parser]:
    """Call `load_command`, with process-wide allocator and garbage collector tuning."""
    # Freeing a large block raises glibc's mmap threshold, so per-side buffers reuse heap memory.
    bytes(16 << 20)
    gc.disable()  # imports create no garbage, so the collector need not scan their objects
    loaded = load_command(command)
    gc.freeze()
    gc.enable()
    return loaded


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return "out of memory" if isinstance(error, MemoryError) else str(error)


def _format_version() -> str:
    from importlib.metadata import version

    return f"kaldiplug {version('kaldiplug')}"


def _format_overview() -> str:
    # Parsing the docstrings, instead of importing the commands, keeps NumPy out of --help.
    summaries = {
        command: str(ast.get_docstring(ast.parse(path.read_bytes()))).splitlines()[0]
        for command, path in COMMANDS.items()
    }
    return "\n".join(
        [
            "usage: kaldiplug COMMAND [--help] ...\n",
            "Speaker verification and speaker adaptation for Kaldi recognisers.\n",
            *(f"  {command:<19}{summary}" for command, summary in summaries.items()),
            "\nexample:\n  kaldiplug demo",
        ]
    )
