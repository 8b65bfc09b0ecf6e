"""Bad input, through the command line: one clear line, a non-zero status, and no file left."""

import gzip
import json
import resource
import shlex
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tables import (
    FEATS,
    MODEL,
    assert_close,
    make_run_args,
    read_dict,
    read_rows,
    read_scores,
    write_dict,
    write_rows,
)

import kaldiplug as kp
from kaldiplug.io import store

ADAPT = f"adapt --lang data/lang {MODEL}"
POSTERIORS = "--posteriors reference/post.ark"
ON_FEATURES = f"{ADAPT} {POSTERIORS} bad out/x"
ON_SCRIPT = f"{ADAPT} {POSTERIORS} scp:bad out/x"
VALID_ADAPT = f"{ADAPT} {POSTERIORS} {FEATS}"
ON_MODEL = f"adapt --lang data/lang {POSTERIORS} bad {FEATS} out/x"
ON_LATTICES = "posteriors bad out/x"
RUN = shlex.join(map(str, make_run_args("out")))
KEY = "d00-0-1"


@pytest.fixture(autouse=True)
def inputs(demo_copy):
    """Beside the demo: vectors of impostors and targets, and trials of those."""
    rng = np.random.default_rng(0)
    write_dict("impostors", {f"i{n}": rng.normal(size=12) for n in range(20)})
    write_dict("targets", {key: rng.normal(size=12) for key in "abc"})
    write_rows("side2spk", [[f"i{n}", f"s{n // 2}"] for n in range(20)])
    write_rows("trials", [["a", "a", "target"], ["a", "b", "nontarget"]])


@pytest.fixture
def refuses(cli):
    def run(command, args):
        *_, last = lines = cli(*shlex.split(command), fails=True).err.splitlines()
        assert [line for line in lines if "error" in line.lower()] == [last] and len(last) < 400
        assert all(word in last for word in args.split(";")), last
        left = [path for path in Path("out").rglob("*") if path.is_file()]
        assert not [path for path in left if "cache" not in path.parts or path.suffix == ".partial"]

    return run


def make_file_writer(content, path="bad"):
    return lambda: Path(path).write_bytes(content.encode() if isinstance(content, str) else content)


def make_file_editor(source, change, path=None):
    """Change a file's bytes, in place unless `path` is given."""
    return lambda: make_file_writer(change(Path(source).read_bytes()), path or source)()


def make_text_replacer(path, old, new):
    make_file_editor(path, lambda data: data.replace(old.encode(), new.encode()))()


def make_first_line_remover(path):
    return make_file_editor(path, lambda data: data.split(b"\n", 1)[1])


def make_features_writer(change, every=False):
    return lambda: write_dict(
        "bad", {k: change(x) if every or k == KEY else x for k, x in read_dict(FEATS).items()}
    )


def read_raw_features(change):
    return {key: change(x) for key, x in read_dict("mfcc/dev.ark").items()}


def make_array_writer(header, *sizes):
    return make_file_writer(
        b"d00-0-0 \0B" + header + b"".join(struct.pack("<bi", 4, n) for n in sizes)
    )


def do_nothing():
    pass


def write_models():
    kp.save("models", kp.Impostors(np.eye(12)).enroll({"a": np.ones(12)}))


def make_manifest_writer(content):
    def save():
        with Path("bad").open("wb") as file:
            np.savez(file, manifest=np.frombuffer(json.dumps(content).encode(), np.uint8))

    return save


def make_rows_writer(table):
    return lambda: write_rows("bad", table)


LAT = "exp/tri/decode_dev/lat.1.gz"
ENROLL = "enroll --impostors impostors"

# What to prepare, the command, and what its message must hold.
CASES = {
    "NaN": (make_features_writer(lambda x: x * np.nan), ON_FEATURES, f"bad;{KEY};NaN"),
    "infinity": (make_features_writer(lambda x: x + np.inf), ON_FEATURES, f"bad;{KEY};infinity"),
    "values that overflow": (make_features_writer(lambda x: x * 1e30), ON_FEATURES, f"bad;{KEY}"),
    "doubles that overflow": (
        make_file_writer(b"k \0BDV \4\1\0\0\0" + struct.pack("<d", 1e300)),
        f"{ENROLL} bad out/x",
        "bad;key k",
    ),
    "another dimension": (
        make_features_writer(lambda x: x[:, :13], True),
        ON_FEATURES,
        "bad;13;20;features",
    ),
    "another length": (make_features_writer(lambda x: x[:-3]), ON_FEATURES, f"{KEY};257;260"),
    "duplicate key": (
        make_file_editor("reference/feats.ark", lambda x: x * 2, "bad"),
        ON_FEATURES,
        "bad;d00-0-0;twice",
    ),
    "archive cut short": (
        make_file_editor("reference/feats.ark", lambda x: x[:-9], "bad"),
        ON_FEATURES,
        "bad;d00-0-3;truncated",
    ),
    "archive cut in a key": (
        make_file_editor("reference/feats.ark", lambda x: x + b"d00", "bad"),
        ON_FEATURES,
        "bad;d00-0-3;truncated",
    ),
    "empty archive": (make_file_writer(""), ON_FEATURES, "bad;none"),
    "no transforms": (make_file_writer(""), "supervectors --method mllr bad out/x", "bad;no "),
    "2³¹ - 1 rows": (
        make_array_writer(b"FM ", 2**31 - 1, 20),
        ON_FEATURES,
        "bad;d00-0-0;2147483647 rows;limit",
    ),
    "2³¹ rows": (make_array_writer(b"FM ", -(2**31), 20), ON_FEATURES, "bad;d00-0-0;rows;limit"),
    "rows that are not there": (
        make_array_writer(b"FM ", 40_000_000, 20),
        ON_FEATURES,
        "bad;truncated",
    ),
    "rows of nothing": (
        make_array_writer(b"FM ", 99_999_999, 0),
        ON_FEATURES,
        "bad;d00-0-0;no columns",
    ),
    "ragged text": (make_file_writer("k [\n1 2\n3 ]\n"), ON_FEATURES, "bad;key k;row 2"),
    "no spaces": (make_file_writer("k" * 2_000_000), ON_FEATURES, "bad;not Kaldi data"),
    "Latin-1 key": (make_file_writer(b"zo\xeb [ 1 ]\n"), ON_FEATURES, "bad;UTF-8"),
    "gzip under another name": (
        make_file_writer(gzip.compress(b"k [ 1 ]\n")),
        ON_FEATURES,
        "bad;gunzip",
    ),
    "scp as an archive": (
        do_nothing,
        f"{ADAPT} {POSTERIORS} ark:data/dev/feats.scp out/x",
        "feats.scp;expected a matrix",
    ),
    "archive as an scp": (
        do_nothing,
        f"{ADAPT} {POSTERIORS} scp:mfcc/dev.ark out/x",
        "dev.ark;text",
    ),
    "alignments as features": (
        do_nothing,
        f"{ADAPT} {POSTERIORS} reference/best.ali out/x",
        "best.ali;alignment",
    ),
    "missing file": (do_nothing, ON_FEATURES, "bad;No such file"),
    "folder": (do_nothing, f"{ADAPT} {POSTERIORS} ark:data out/x", "data;directory"),
    "unknown option": (do_nothing, f"{ADAPT} {POSTERIORS} ark,z:x out/x", "ark,z:x;'z'"),
    "scp to a missing file": (make_file_writer("k gone.ark:3\n"), ON_SCRIPT, "bad;key k;gone.ark"),
    "scp offset": (make_file_writer("k mfcc/dev.ark:99\n"), ON_SCRIPT, "bad;key k;dev.ark"),
    "scp offset past the end": (
        make_file_writer("k mfcc/dev.ark:99999999\n"),
        ON_SCRIPT,
        "bad;key k;unexpected end of file",
    ),
    "scp range": (make_file_writer("k mfcc/dev.ark:8[0:999]\n"), ON_SCRIPT, "bad;key k;0:999;338"),
    "scp range backwards": (
        make_file_writer("k mfcc/dev.ark:8[9:0]\n"),
        ON_SCRIPT,
        "bad;key k;9:0",
    ),
    "scp range of many digits": (
        make_file_writer(f"k mfcc/dev.ark:8[0:{'9' * 5000}]\n"),
        ON_SCRIPT,
        "bad;key k;range",
    ),
    "scp pipe fails": (make_file_writer("k false |\n"), ON_SCRIPT, "bad;key k;status 1"),
    "scp command fails": (
        do_nothing,
        f"{ADAPT} {POSTERIORS} 'scp:head -1 data/dev/feats.scp; false |' out/x",
        "status 1",
    ),
    "pipe fails at its end": (
        do_nothing,
        f"{ADAPT} {POSTERIORS} 'ark:cat reference/feats.ark gone |' out/x",
        "gone;status 1",
    ),
    "pipe fails at its start": (
        do_nothing,
        "posteriors 'ark:gunzip -c gone.gz | cat |' out/x",
        "gone.gz;status 1",
    ),
    "gzip cut short": (
        make_file_editor(LAT, lambda x: x[:9000], "bad.gz"),
        "posteriors bad.gz out/x",
        "bad.gz;key d0;cut short",
    ),
    "gzip cut past the last key used": (
        make_file_editor(LAT, lambda x: x[:-4]),
        f"{ADAPT} --lattices {LAT} {FEATS} out/x",
        f"{LAT};cut short",
    ),
    "gzip cut in a pipe": (
        make_file_editor(LAT, lambda x: x[:9000]),
        f"posteriors 'ark:gunzip -c {LAT} |' out/x",
        f"{LAT};key d0;status 1",
    ),
    "gzip scp cut short": (
        make_file_writer(gzip.compress(b"k x\n")[:-5], "bad.gz"),
        f"{ADAPT} {POSTERIORS} scp:bad.gz out/x",
        "bad.gz;cut short",
    ),
    "cyclic lattice": (
        make_file_writer("k \n0 1 1 0,0,\n1 0 1 0,0,\n1\n\n"),
        ON_LATTICES,
        "bad;key k;cycle",
    ),
    "uneven lattice": (
        make_file_writer("k \n0 1 1 0,0,2\n0 1 1 0,0,2_2\n1\n\n"),
        ON_LATTICES,
        "bad;key k;length",
    ),
    "NaN in a lattice": (
        make_file_writer("k \n0 1 1 nan,0,2\n1\n\n"),
        ON_LATTICES,
        "bad;key k;nan",
    ),
    "text lattice cut short": (
        make_file_writer("k \n0 1 1 0,0,2\n"),
        ON_LATTICES,
        "bad;key k;truncated",
    ),
    "scale past precision": (
        do_nothing,
        f"posteriors --acoustic-scale 1e30 {LAT} out/x",
        f"{LAT};key d00-0-0;scale",
    ),
    "features as lattices": (
        do_nothing,
        f"posteriors {FEATS} out/x",
        "feats.ark;d00-0-0;expected a lattice",
    ),
    "lattices of a smaller model": (
        do_nothing,
        f"{ADAPT} --lattices exp/chain/decode_dev/lat.1.gz {FEATS} out/x",
        "lat.1.gz;d00-0-0;another model",
    ),
    "lattices of a larger model": (
        make_file_writer("d00-0-0 \n0 1 1 0,0,9999\n1\n\n"),
        f"{ADAPT} --lattices bad {FEATS} out/x",
        "bad;d00-0-0;another model",
    ),
    "lattices of another set": (
        do_nothing,
        f"{ADAPT} --lattices {LAT.replace('dev', 'background')} {FEATS} out/x",
        "4 of 4;d00-0-0",
    ),
    "negative posterior": (
        make_file_writer("d00-0-0 [ 1 -1 ]\n"),
        f"{ADAPT} --posteriors bad {FEATS} out/x",
        "bad;d00-0-0;-1",
    ),
    "no posteriors": (do_nothing, f"{ADAPT} {FEATS} out/x", "--lattices"),
    "negative tolerance": (
        do_nothing,
        f"{VALID_ADAPT} --length-tolerance -1 out/x",
        "--length-tolerance",
    ),
    "model cut short": (
        make_file_editor(MODEL, lambda x: x[:-9], "bad"),
        ON_MODEL,
        "bad;truncated",
    ),
    "empty model": (make_file_writer(""), ON_MODEL, "bad;unexpected end of file"),
    "tree as a model": (
        make_file_editor("exp/tri/tree", bytes, "bad"),
        ON_MODEL,
        "bad;expected a Kaldi model",
    ),
    "neural model": (make_file_editor("exp/chain/final.mdl", bytes, "bad"), ON_MODEL, "bad;neural"),
    "occs of another model": (
        make_file_writer("[ 1 2 ]\n", "exp/tri/final.occs"),
        f"{VALID_ADAPT} out/x",
        "final.occs;144",
    ),
    "lang of another model": (
        make_file_writer("a 1\n", "data/lang/phones.txt"),
        f"{VALID_ADAPT} out/x",
        "phones.txt;lang",
    ),
    "only silence": (
        make_file_writer(":".join(map(str, range(300))), "data/lang/phones/silence.csl"),
        f"{VALID_ADAPT} out/x",
        "silence.csl",
    ),
    "singular statistics": (
        make_file_writer("few AA\n"),
        f"{VALID_ADAPT} --classes bad --prior-frames 0 out/x",
        "d00-0-0;few;--prior-frames",
    ),
    "unknown phone": (
        make_file_writer("v AA QQ\n"),
        f"{VALID_ADAPT} --classes bad out/x",
        "bad;QQ;phones.txt",
    ),
    "phone in two classes": (
        make_file_writer("v AA\nw AA\n"),
        f"{VALID_ADAPT} --classes bad out/x",
        "bad;v and w;AA",
    ),
    "no classes": (make_file_writer("\n"), f"{VALID_ADAPT} --classes bad out/x", "bad;no classes"),
    "blocks": (do_nothing, f"{VALID_ADAPT} --form 13,13,13 out/x", "13;20"),
    "utterance of two speakers": (
        make_file_writer("a u\nb u\n"),
        f"{VALID_ADAPT} --spk2utt bad out/x",
        "bad;under a;under b",
    ),
    "output under a file": (do_nothing, f"{VALID_ADAPT} ark:trials/x", "trials"),
    "output is a folder": (do_nothing, f"{VALID_ADAPT} ark:data", "data;directory"),
    "scp output fails": (do_nothing, f"{VALID_ADAPT} ark,scp:out/x,trials/x", "trials"),
    "second output fails": (do_nothing, f"{VALID_ADAPT} --write-frames trials/x out/x", "trials"),
    "output pipe fails": (do_nothing, f"{VALID_ADAPT} 'ark:| false'", "false;status 1"),
    "full disk": (do_nothing, f"{VALID_ADAPT} ark:/dev/full", "/dev/full;No space"),
    "features as transforms": (
        do_nothing,
        f"supervectors --method mllr {FEATS} out/x",
        "feats.ark;d00-0-0;transforms",
    ),
    "transforms as vectors": (
        do_nothing,
        f"{ENROLL} reference/fmllr.ark out/x",
        "fmllr.ark;supervectors",
    ),
    "vectors of two lengths": (
        make_file_writer("a [ 1 ]\nb [ 1 2 ]\n"),
        f"{ENROLL} bad out/x",
        "bad;key b;2 values",
    ),
    "targets unlike impostors": (
        make_file_writer("a [ 1 ]\n"),
        f"{ENROLL} bad out/x",
        "bad;1 values;12",
    ),
    "target among impostors": (do_nothing, f"{ENROLL} impostors out/x", "i0;--allow-overlap"),
    "no impostor of the gender": (
        make_rows_writer([*([k, "m"] for k in "abc"), *([f"i{n}", "f"] for n in range(20))]),
        f"{ENROLL} --genders bad targets out/x",
        "a has gender m",
    ),
    "nobody to enrol": (make_file_writer(""), f"{ENROLL} --spk2utt bad targets out/x", "bad;no "),
    "NAP rank": (
        do_nothing,
        "train-backend --side2spk side2spk --nap-rank 11 impostors out/x",
        "11;10",
    ),
    "unknown test": (
        lambda: (write_models(), make_file_writer("a zz\n")()),
        "score models targets bad out/x",
        "bad;zz",
    ),
    "unknown model": (
        lambda: (write_models(), make_file_writer("b a\n")()),
        "score models targets bad out/x",
        "bad;models;for b",
    ),
    "a path is not a command": (
        write_models,
        "score models targets 'cat trials |' out/x",
        "cat trials |;No such file",
    ),
    "trial with no score": (make_file_writer("a a 1\n"), "evaluate trials bad", "bad;a b"),
    "not a stored model": (
        make_file_writer("x"),
        "score bad targets trials out/x",
        "bad;not a kaldiplug model",
    ),
    "another stored model": (
        write_models,
        "apply-backend models targets out/x",
        "models;speaker models;back end",
    ),
    "a later format": (
        make_manifest_writer({"format": store.FORMAT_VERSION + 1}),
        "score bad targets trials out/x",
        "bad;upgrade",
    ),
    "run: unknown key": (
        make_file_writer("d00-0 zz\n", "data/dev/trials"),
        RUN,
        "trials;zz;data/dev",
    ),
    "run: ambiguous key": (
        make_file_editor("data/dev/side2spk", lambda x: x.replace(b" d00", b" d00-0")),
        RUN,
        "d00-0;rename",
    ),
    "run: overlap": (
        make_file_editor("data/dev/side2spk", lambda x: x.replace(b" d00", b" b00")),
        RUN,
        "b00;--allow-overlap",
    ),
    "run: overlap, with the accent encoded otherwise": (
        lambda: (
            make_text_replacer("data/dev/side2spk", " d00", " Zoe\u0308"),
            make_text_replacer("data/background/side2spk", " b00", " Zoë"),
        ),
        RUN,
        "Zoë;--allow-overlap",
    ),
    "run: one person in two encodings": (
        lambda: (
            make_text_replacer("data/dev/side2spk", "-0 d00", "-0 Zoë"),
            make_text_replacer("data/dev/side2spk", " d00", " Zoe\u0308"),
        ),
        RUN,
        "data/dev;Zoë;two ways",
    ),
    "scores in another encoding": (
        lambda: (
            make_file_writer("a Zoe\u0308 1\na b 0\n")(),
            make_file_writer("a Zoë target\na b nontarget\n", "trials")(),
        ),
        "evaluate trials bad",
        "bad;Zoë;two ways",
    ),
    "features in another encoding": (
        lambda: (
            write_dict("bad", {"Zoe\u0308": read_dict(FEATS)[KEY]}),
            make_file_writer("ann Zoë\n", "spk2utt")(),
        ),
        f"{ON_FEATURES} --spk2utt spk2utt",
        "bad;Zoë;two ways",
    ),
    "run: no second sides": (
        lambda: Path("data/background/side2spk").unlink(),
        RUN,
        "data/background;NAP;side2spk",
    ),
    "run: NAP rank": (do_nothing, f"{RUN} --set nap_rank=41", "41;40"),
    "run: no impostor of the gender": (
        make_file_editor("data/background/spk2gender", lambda x: x.replace(b" m", b" f")),
        RUN,
        "gender m;spk2gender",
    ),
    "run: side with no person": (
        make_first_line_remover("data/dev/side2spk"),
        RUN,
        "side2spk;d00-0",
    ),
    "run: side with no gender": (
        make_first_line_remover("data/dev/spk2gender"),
        RUN,
        "spk2gender;d00-0",
    ),
    "run: no segment": (make_first_line_remover("data/dev/segments"), RUN, "segments;d00-0-0"),
    "run: segment backwards": (
        make_file_editor("data/dev/segments", lambda x: x.replace(b"0.00", b"9.99")),
        RUN,
        "segments;d00-0-0;9.99",
    ),
    "run: gender": (
        make_file_writer("d00-0 x\n", "data/dev/spk2gender"),
        RUN,
        "spk2gender;d00-0;'x'",
    ),
    "run: duplicate utterance": (
        make_file_editor("data/dev/utt2spk", lambda x: x + b"d00-0-0 d01-0\n"),
        RUN,
        "utt2spk;d00-0-0;line 1",
    ),
    "run: lost job": (
        lambda: Path(LAT).unlink(),
        f"{RUN} --eval-lattices exp/tri/decode_dev",
        "decode_dev/lat.1.gz;job 1 of 2;missing",
    ),
    "run: no lattices": (
        lambda: [shutil.rmtree(f"exp/{n}_dev") for n in ("tri/decode", "tri_ali")],
        RUN,
        "exp/tri;--eval-lattices",
    ),
    "run: lattices of another model": (
        do_nothing,
        f"{RUN} --eval-lattices exp/chain/decode_dev",
        "chain;d00-0-0;another model",
    ),
    "run: no final.mat": (lambda: Path("exp/tri/final.mat").unlink(), RUN, "20;39;final.mat"),
    "run: splice_opts": (
        make_file_writer("--left-context=4", "exp/tri/splice_opts"),
        RUN,
        "final.mat;91;117",
    ),
    "run: cmvn_opts": (
        make_file_writer("--skip-dims=0", "exp/tri/cmvn_opts"),
        RUN,
        "cmvn_opts;--skip-dims",
    ),
    "run: unknown system": (do_nothing, f"{RUN} --system mlr-2t", "mlr-2t;mllr-2t"),
    "run: not TOML": (make_file_writer("classes: 2t"), f"{RUN} --system bad", "bad;line 1"),
    "run: unknown setting": (
        make_file_writer("clases = '2t'"),
        f"{RUN} --system bad",
        "bad;clases;classes",
    ),
    "run: wrong type": (
        make_file_writer("prior_frames = 'ten'"),
        f"{RUN} --system bad",
        "bad;prior_frames;ten",
    ),
    "run: no Gaussians": (do_nothing, f"{RUN} --set model=ubm --set gaussians=0", "gaussians"),
    "run: unwritable": (make_file_writer("", "out"), RUN, "out"),
    "run: features gone": (lambda: Path("mfcc/dev.ark").unlink(), RUN, "feats.scp;d00-0-0;dev.ark"),
    "run: features cut short": (
        make_file_editor("mfcc/dev.ark", lambda x: x[:-50_000]),
        RUN,
        "feats.scp;key d07;dev.ark",
    ),
    "run: features of another dimension": (
        lambda: write_dict("ark,scp:x,data/dev/feats.scp", read_raw_features(lambda x: x[:, :12])),
        RUN,
        "data/dev;12;13",
    ),
    "run: one recording gone": (
        lambda: Path("audio/dev/d05-1.wav").unlink(),
        f"{RUN} --system joined",
        "wav.scp;key d05-1;No such file",
    ),
    "run: no vad.scp": (do_nothing, f"{RUN} --set speech=vad", "vad.scp;No such file"),
    "run: no conf file": (do_nothing, f"{RUN} --set front_end=plp:gone", "gone;No such file"),
    "info: a trial list": (do_nothing, "info trials", "trials;key a;not a matrix"),
    "info: a graph": (do_nothing, "info data/lang/L.fst", "L.fst;fstinfo"),
    "info: a folder": (do_nothing, "info exp", "exp;utt2spk"),
    "info: cut short": (
        make_file_editor(LAT, lambda x: x[:9000]),
        f"info {LAT}",
        f"{LAT};key d0;cut short",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_invalid_input_is_refused(refuses, case):
    prepare, command, args = CASES[case]
    prepare()
    refuses(command, args)


@pytest.mark.parametrize("case", [case for case in CASES if case.startswith("run: ")])
def test_check_refuses_same_input_as_run(refuses, case):
    prepare, command, args = CASES[case]
    prepare()
    refuses(command.replace("run", "check", 1), args)
    assert not Path("out").is_dir()


def test_full_disk_leaves_no_partial_output():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    args = ["-m", "kaldiplug", "features", "--asr", "exp/tri", "data/dev", "ark,scp:out/x,out/y"]
    completed = subprocess.run(
        [sys.executable, *args], preexec_fn=limit, capture_output=True, text=True
    )
    assert completed.returncode == 1 and "out/x: cannot write" in completed.stderr.splitlines()[-1]
    assert not list(Path("out").iterdir())


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("missing", "no lattice"), ("empty", "an empty lattice"), ("no frames", "no frames")],
)
def test_missing_utterance_is_skipped(cli, fault, reason):
    data = gzip.decompress(Path(LAT).read_bytes())
    first, second = data.index(f"{KEY} ".encode()), data.index(b"d00-0-2 ")
    middle = {"missing": b"", "empty": f"{KEY} \n\n".encode()}.get(fault, data[first:second])
    make_file_writer(data[:first] + middle + data[second:], "lattices")()
    make_features_writer(lambda x: x[:0] if fault == "no frames" else x)()
    stderr = cli(*ADAPT.split(), "--lattices", "lattices", "bad", "x").err
    assert f"1 with {reason}" in stderr and KEY in stderr and stderr.endswith("skipped 1.\n")
    assert list(read_dict("x")) == ["d00-0-0", "d00-0-2", "d00-0-3"]


def test_small_frame_count_mismatch_is_tolerated(cli):
    cli(*VALID_ADAPT.split(), "expected")
    for change in (lambda x: x[:-2], lambda x: np.vstack([x, x[-2:]])):
        make_features_writer(change, every=True)()
        cli(*ON_FEATURES.split())
        assert_close(read_dict("out/x"), read_dict("expected"), 1e-2)


@pytest.mark.parametrize("method", ["mllr", "cmllr"])
def test_class_with_few_frames_is_smoothed(cli, method):
    make_file_writer("few OY\nfewer ZH CH\n")()
    cli(*VALID_ADAPT.split(), "--method", method, "--classes", "bad", "--prior-frames", 10, "x")
    for stacked in read_dict("x").values():
        assert np.abs(stacked - kp.Transforms.identity(20, 2).stacked).max() < 100


@pytest.mark.parametrize("layout", ["{0} {1} {2}", "{3} {0} {1}"])
def test_eer_lies_on_convex_hull(cli, layout):
    trials = [("a", f"t{n}", "target" if n % 2 else "nontarget", n % 2) for n in range(4)]
    write_rows("trials", [[layout.format(*trial)] for trial in trials])
    write_rows("scores", [["a", f"t{n}", n] for n in range(4)])
    assert json.loads(cli("evaluate", "--json", "trials", "scores").out)["eer"] == pytest.approx(25)


@pytest.mark.parametrize("name", ["a", "z"])
def test_target_scores_are_higher_regardless_of_key_order(cli, name):
    write_dict(
        "targets",
        {name: read_dict("targets", kp.VECTOR)["a"], "i": read_dict("impostors", kp.VECTOR)["i0"]},
    )
    cli(*ENROLL.split(), "targets", "models")
    cli("score", "models", "targets", write_rows("trials", [[name, name], [name, "i"]]), "scores")
    same, other = read_scores("scores")
    assert same > other and read_rows("scores")[0][:2] == [name, name]
