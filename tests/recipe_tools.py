"""Running the shell steps and recipes without Kaldi's scripts."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from tables import read_rows

import kaldiplug

RUN_PL = Path(__file__).with_name("run.pl").read_text()


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def make_shell(directory, bin_directory):
    """Return a command runner for `directory`, with `run.pl` and this kaldiplug on its PATH."""
    write_script(bin_directory / "run.pl", RUN_PL)
    write_script(
        bin_directory / "kaldiplug", f'#!/bin/sh\nexec "{sys.executable}" -m kaldiplug "$@"\n'
    )
    write_script(bin_directory / "python", f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    environment = os.environ | {
        "PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(Path(kaldiplug.__file__).parents[1]),
    }

    def shell(command, fails=False):
        completed = subprocess.run(
            ["bash", "-ec", command],
            cwd=directory,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (completed.returncode != 0) == fails, completed.stdout
        return completed.stdout

    return shell


def assert_same_scores(path, reference, tolerance=1e-3):
    actual, expected = np.array(read_rows(path)), np.array(read_rows(reference))
    np.testing.assert_array_equal(actual[:, :2], expected[:, :2])
    np.testing.assert_allclose(
        actual[:, 2].astype(float), expected[:, 2].astype(float), atol=tolerance
    )
