"""The fuzzer's seeds must be good files, and what it found must stay fixed."""

import pytest
from python_readers import SEEDS, run_reader, write_seed_files

from kaldiplug import InputError

STORED = SEEDS["back_end.npz"]


def patch_bytes(content, marker, offset, new):
    start = content.index(marker) + offset
    return content[:start] + new + content[start + len(new) :]


# The file, its content, and what the refusal must say.
FINDINGS = {
    "no models": ("sre/male/1side.trn", b"", "no models"),
    "a row of commas": ("sre/male/1side.trn", b"1 abcd\n2 abcd\n, ,\n3\n", "model 3"),
    "zip version": ("back_end.npz", patch_bytes(STORED, b"PK\1\2", 6, b"\xd3"), "damaged"),
    "zip flags": ("back_end.npz", patch_bytes(STORED, b"PK\1\2", 8, b"\x20"), "damaged"),
    "zip compression": ("back_end.npz", patch_bytes(STORED, b"PK\1\2", 10, b"\x63"), "damaged"),
    "zip offset": ("back_end.npz", STORED[:14] + STORED[200:], "damaged"),
    "a rate of 1 Hz": (
        "sre/abce.wav",
        patch_bytes(SEEDS["sre/abce.wav"], b"fmt ", 12, b"\1\0"),
        "Hz",
    ),
    "only blanks": ("tokens/tokens.txt", b"#0 0", "no tokens but blanks"),
    "huge deltas": ("deltas/delta_opts", b"--delta-order=100 --delta-window=100", "delta-order"),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_seed_files()


def test_every_seed_is_accepted():
    refused = {}
    for path, content in SEEDS.items():
        try:
            run_reader(path, content)
        except InputError as error:
            refused[path] = str(error)
    assert not refused


@pytest.mark.parametrize("finding", FINDINGS)
def test_fuzzer_finding_is_refused(finding):
    path, content, args = FINDINGS[finding]
    with pytest.raises(InputError, match=args):
        run_reader(path, content)
