import contextlib
import functools
import os
import shutil
import subprocess
from dataclasses import dataclass

import pytest
from hypothesis import settings

from kaldiplug.cli.main import main
from kaldiplug.config.presets import find_system
from kaldiplug.demo import unpack
from kaldiplug.execution.cache import Cache
from kaldiplug.pipeline.run import run as run_pipeline

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def kaldi():
    """Run a shell command of Kaldi programs and return its stdout."""
    if not shutil.which("gmm-est-fmllr"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Kaldi's programs on PATH")

    def run(command, cwd=None):
        completed = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", command], cwd=cwd, capture_output=True, text=True
        )
        assert completed.returncode == 0, completed.stderr
        return completed.stdout

    return run


@dataclass
class Outcome:
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    """Run `kaldiplug ARGS...` in this process and check its exit status."""

    def run(*args, fails=False):
        capfd.readouterr()
        try:
            status = main([str(arg) for arg in args])
        except SystemExit as error:
            status = error.code
        outcome = Outcome(*capfd.readouterr())
        assert (status != 0) == fails, outcome.err
        return outcome

    return run


@pytest.fixture
def no_report_plots(monkeypatch):
    """Omit the plots of `report.html`, which take longer than a small system does."""
    monkeypatch.setattr("kaldiplug.scoring.report._render_plots", lambda *_: {})


@pytest.fixture(scope="session")
def demo_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    unpack(directory)
    return directory


@pytest.fixture
def demo(demo_directory, monkeypatch):
    """Change to the demo directory, which all tests share: write only to `tmp_path`."""
    monkeypatch.chdir(demo_directory)
    return demo_directory


@pytest.fixture
def demo_copy(demo_directory, tmp_path, monkeypatch):
    """Change to a copy of the demo directory that the test may modify."""
    directory = shutil.copytree(demo_directory, tmp_path / "demo")
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture(scope="session")
def stage_cache(tmp_path_factory):
    """A cache for runs on the shared experiment."""
    return Cache(tmp_path_factory.mktemp("stages"))


@pytest.fixture(scope="session")
def trained(demo_directory, tmp_path_factory, stage_cache):
    """Run a preset on the demo data, once per session, and return its output directory.

    With `audio_only`, it is trained without the recogniser.
    """

    @functools.cache
    def train(name, audio_only=False):
        out, system = tmp_path_factory.mktemp(name), find_system(name)
        sets = {"background": "data/background", "enroll": "data/dev", "trials": "data/dev/trials"}
        uses_recogniser = system.uses_posteriors and not audio_only
        recogniser = {"asr": "exp/tri", "lang": "data/lang"} if uses_recogniser else {}
        with contextlib.chdir(demo_directory):
            run_pipeline(out, system=system, cache=stage_cache, **sets, **recogniser)
        return out

    return train
