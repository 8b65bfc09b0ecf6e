"""Behaviour common to all commands: help, progress and signal handling."""

import logging
import re
import signal
import subprocess
import sys

import pytest

from kaldiplug import log
from kaldiplug.cli.main import COMMANDS

# One call that releases the GIL and never returns, inside an output that is half written.
STUCK_VERB = """
import ctypes, os, sys
from kaldiplug.cli.main import main
from kaldiplug.cli.commands import systems
from kaldiplug.io.output import atomic_output

def run(args):
    libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(128)
    libc.pthread_mutex_init(mutex, None)
    with atomic_output("out"):
        libc.pthread_mutex_lock(mutex)
        print(flush=True)
        libc.pthread_mutex_lock(mutex)

systems.run = run
sys.exit(main(["systems"]))
"""


def test_overview_lists_every_command(cli):
    assert re.findall(r"(?m)^  ([a-z-]+)  +[A-Z]", cli("--help").out) == list(COMMANDS)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_in_place_on_terminal_and_plain_in_log(terminal, monkeypatch, capsys, caplog):
    monkeypatch.setattr(
        log, "TERMINAL_INTERVAL_SECONDS" if terminal else "LOG_FILE_INTERVAL_SECONDS", 0
    )
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    caplog.set_level(logging.INFO, "kaldiplug")
    assert list(log.report_progress("ab", "sides", 2)) == ["a", "b"]
    lines = ["sides: 1 of 2", "sides: 2 of 2"]
    in_place = "\x1b[K\r".join([*lines, "\x1b[K"])
    assert (capsys.readouterr().err, caplog.messages) == (
        (in_place, []) if terminal else ("", lines)
    )


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_signal_interrupts_blocking_call(tmp_path, stop):
    process = subprocess.Popen(
        [sys.executable, "-c", STUCK_VERB],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        process.stdout.readline()
        assert list(tmp_path.glob(".out.*"))
        process.send_signal(stop)
        _, stderr = process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode == 130 and stderr == b"kaldiplug systems: interrupted\n"
    assert not list(tmp_path.iterdir())
