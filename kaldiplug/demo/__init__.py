"""A miniature Kaldi experiment on synthetic speech, made by recipes/demo."""

import tarfile
from pathlib import Path

_ARCHIVE = Path(__file__).with_name("experiment.tar.xz")


def unpack(output_directory: Path) -> None:
    """Extract the experiment to `output_directory`, to which its tables' paths are relative."""
    with tarfile.open(_ARCHIVE) as archive:
        archive.extractall(output_directory, filter="data")
