"""Write fuzzing seeds to DIR/HARNESS: Kaldi output, synthetic and regression inputs."""

import shutil
import struct
import sys
import tarfile
from pathlib import Path

DEMO_ARCHIVE = Path(__file__).parents[2] / "kaldiplug/demo/experiment.tar.xz"
FORMAT_TO_HARNESS = {
    "matrix": "arrays",
    "vector": "arrays",
    "lattice": "lattices",
    "compact_lattice": "lattices",
    "alignment": "alignments",
    "posterior": "posteriors",
    "final": "models",
}


def encode_binary(*parts):
    """Encode tokens, integers and floats as a binary Kaldi object; bytes are copied verbatim."""
    packers = {
        str: lambda token: f"{token} ".encode(),
        int: lambda number: struct.pack("<bi", 4, number),
        float: lambda number: struct.pack("<bf", 4, number),
        bytes: bytes,
    }
    return b"\0B" + b"".join(packers[type(part)](part) for part in parts)


def pack_raw(layout, *values):
    return struct.pack(f"<{layout}", *values)


def encode_fst(arc_type, state_count, body):
    names = b"".join(pack_raw("i", len(name)) + name for name in (b"vector", arc_type))
    return (
        b"k "
        + pack_raw("I", 0x7EB2FDD6)
        + names
        + pack_raw("iiqqqq", 2, 0, 0, 0, state_count, 0)
        + body
    )


INFINITY = float("inf")
TEXT_MODEL = b"""<TransitionModel> <Topology> <TopologyEntry> <ForPhones> 1 </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State>
</TopologyEntry> </Topology> <Triples> 1 1 0 0 </Triples> <LogProbs> [ 0 -1 -1 ] </LogProbs>
</TransitionModel> <DIMENSION> 2 <NUMPDFS> 1 <DiagGMM> <WEIGHTS> [ 1 ] <MEANS_INVVARS> [
0 1 ] <INV_VARS> [
1 2 ] </DiagGMM>
"""
CHAIN_MODEL = encode_binary(
    *("<TransitionModel>", "<Topology>", 1, pack_raw("i", 1), 2, pack_raw("2i", -1, 0), -1, 1),
    *(2, 0, 1, 2, 0, 0.5, 1, 0.5, -1, -1, 0, "</Topology>", "<Tuples>", 1, 1, 0, 0, 1, "</Tuples>"),
    *(
        "<LogProbs>",
        "FV",
        3,
        pack_raw("3f", 0, -1, -1),
        "</LogProbs>",
        "</TransitionModel>",
        "<Nnet3>",
    ),
)

SYNTHETIC_SEEDS = {
    "arrays/text-and-binary": b"a [ 1 2 ]\nb [\n 1 2\n 3 4 ]\nc "
    + encode_binary("DV", 1, pack_raw("d", 1)),
    "lattices/text": b"k \n0 1 5 1,2,3_4\n0 1 6 2,1,5_6\n1 0,0,7\n\n",
    "lattices/plain": encode_fst(
        b"lattice4",
        2,
        pack_raw("ffqiiffi", INFINITY, INFINITY, 1, 3, 0, 1, 1, 1) + pack_raw("ffq", 0, 0, 0),
    ),
    "lattices/compact": encode_fst(
        b"compactlattice44",
        2,
        pack_raw("ffiqiiffiiii", INFINITY, INFINITY, 0, 1, 3, 3, 1, 1, 2, 8, 9, 1)
        + pack_raw("ffiiq", 0, 0, 1, 7, 0),
    ),
    "alignments/text-and-binary": b"a 1 2 3\nb " + encode_binary(2, 5, 6),
    "posteriors/text-and-binary": b"a [ 1 0.5 2 0.5 ] [ ]\nb " + encode_binary(1, 1, 7, 1.0),
    "models/text": TEXT_MODEL,
    "models/chain": CHAIN_MODEL,
    "tables/scores": b"\xef\xbb\xbfa b 1.5\r\n\r\nmodel-with-a-long-name\tc -2e3 target\n",
    "tables/spreadsheet": b'"a ""x""";b;+1,25;\nc;"d";\xe2\x88\x920,5\n',
}

# Inputs that exposed a bug in a reader; each must be rejected.
REGRESSION_SEEDS = {
    "arrays/bad-rows-without-columns": b"k " + encode_binary("FM", 99_999_999, 0),
    "lattices/bad-costs-out-of-range": b"k \n0 1 5 1,1e30,3\n0 1 6 2,1e30,4\n1 2 5 1,0,3\n2\n\n",
    "posteriors/bad-sum-overflows": b"k [ 1 3e38 1 3e38 ]\n",
    "models/bad-no-transitions": TEXT_MODEL.replace(b"<Triples> 1 1 0 0", b"<Triples> 0"),
}


def read_kaldi_seeds():
    with tarfile.open(DEMO_ARCHIVE) as archive:
        for member in archive:
            path = Path(member.name)
            if path.parent.name == "formats" and "decoded" not in path.name:
                harness = FORMAT_TO_HARNESS[path.name.split(".")[0]]
                yield f"{harness}/{path.name}", archive.extractfile(member).read()


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    shutil.rmtree(output_directory, ignore_errors=True)
    for name, content in (dict(read_kaldi_seeds()) | SYNTHETIC_SEEDS | REGRESSION_SEEDS).items():
        (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (output_directory / name).write_bytes(content)
