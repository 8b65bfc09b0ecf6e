"""A small input that claims a huge size is refused, without the memory that it claims."""

import io
import json
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from tables import make_run_args

# Runs each command of a JSON list, and prints its status, its last message and the peak memory.
PROGRAM = """
import contextlib, io, json, re, resource, sys
from pathlib import Path
from kaldiplug.cli.main import main

resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
for args in json.load(sys.stdin):
    with contextlib.redirect_stderr(io.StringIO()) as stderr:
        status = main(args)
    peak = re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]
    print(json.dumps([status, stderr.getvalue().splitlines()[-1], int(peak) * 1024]))
"""
INT32_MAX = 2**31 - 1


def encode_ints(*numbers):
    return b"".join(struct.pack("<bi", 4, number) for number in numbers)


def encode_lattice(states, arcs=1, frames=0):
    names = b"".join(struct.pack("<i", len(x)) + x for x in (b"vector", b"compactlattice44"))
    header = b"k \xd6\xfd\xb2\x7e" + names + struct.pack("<iiQqqq", 2, 0, 0, 0, states, 0)
    return header + struct.pack("<ffiq", 0, 0, frames, arcs)


def encode_topology(*counts):
    return b"\0B<TransitionModel> <Topology> " + encode_ints(0, 0, *counts)


def encode_transitions(*counts):
    return encode_topology(0) + b"</Topology> <Triples> " + encode_ints(*counts)


def encode_stored_array(length):
    header, content = io.BytesIO(), io.BytesIO()
    layout = {"descr": "|u1", "fortran_order": False, "shape": (length,)}
    np.lib.format.write_array_header_1_0(header, layout)
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("manifest.npy", header.getvalue())
    return content.getvalue()


# A file's content, and a word of its refusal. Those within a limit are refused as truncated.
FILES = {
    "key": (b"k" * (2 << 20), "without a space"),
    "rows": (b"k \0BFM " + encode_ints(INT32_MAX, 1), "limit"),
    "values": (b"k \0BFM " + encode_ints(10**6, 10**6), "limit"),
    "values within the limit": (b"k \0BDM " + encode_ints(10**8, 10), "truncated"),
    "compressed rows": (b"k \0BCM " + struct.pack("<ffii", 0, 1, INT32_MAX, 1), "limit"),
    "compressed, within the limit": (
        b"k \0BCM2 " + struct.pack("<ffii", 0, 1, 10**8, 9),
        "truncated",
    ),
    "vector": (b"k \0BFV " + encode_ints(INT32_MAX), "limit"),
    "alignment": (b"k \0B" + encode_ints(INT32_MAX), "limit"),
    "alignment within the limit": (b"k \0B" + encode_ints(10**8), "truncated"),
    "posteriors": (b"k \0B" + encode_ints(1, INT32_MAX), "limit"),
    "lattice states": (encode_lattice(10**12), "limit"),
    "lattice states within the limit": (encode_lattice(10**8), "truncated"),
    "arcs": (encode_lattice(1, 10**12), "limit"),
    "arcs within the limit": (encode_lattice(1, 10**8), "truncated"),
    "frames of a lattice": (encode_lattice(1, 1, INT32_MAX), "limit"),
    "state of a text lattice": (b"k \n0 2000000000 1 0,0,2\n\n", "limit"),
    "HMMs": (encode_topology(INT32_MAX), "limit"),
    "HMM states": (encode_topology(1, INT32_MAX), "limit"),
    "transitions": (encode_transitions(INT32_MAX), "limit"),
    "phones": (encode_transitions(1, INT32_MAX), "limit"),
    "pdfs": (encode_transitions(1, 1, 0, INT32_MAX), "limit"),
    "Gaussians": (b"\0B<DiagGMM> <WEIGHTS> FV " + encode_ints(INT32_MAX), "limit"),
    "stored array": (encode_stored_array(10**12), "damaged"),
}
# A system, one setting, and a word of the refusal.
SETTINGS = {
    "splice": ("stream-stored", "splice=3000", "at most"),
    "sub-bands": ("mllr-2t", "sub_bands=100000000", "at most"),
    "sample rate": ("mg12", "sample_rate=2000000000", "at most"),
}


def generate_commands(directory):
    for number, (content, _) in enumerate(FILES.values()):
        (directory / str(number)).write_bytes(content)
        yield ["info", str(directory / str(number))]
    for system, setting, _ in SETTINGS.values():
        yield list(map(str, make_run_args(directory / "out", "--set", setting, system=system)))


@pytest.fixture(scope="module")
def outcomes(demo_directory, tmp_path_factory):
    completed = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        input=json.dumps(list(generate_commands(tmp_path_factory.mktemp("limits")))),
        cwd=demo_directory,
        stdout=subprocess.PIPE,
        text=True,
    )
    return dict(zip(FILES | SETTINGS, map(json.loads, completed.stdout.splitlines()), strict=False))


@pytest.mark.parametrize("case", FILES | SETTINGS)
def test_oversized_input_is_refused_within_memory_limit(outcomes, case):
    status, message, peak = outcomes[case]
    assert status == 1 and (FILES | SETTINGS)[case][-1] in message, message
    assert peak < 200e6
