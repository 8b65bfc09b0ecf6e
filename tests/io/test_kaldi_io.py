import gzip
import os
import subprocess
import sys
from pathlib import Path

import kaldi_native_io
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from tables import (
    FEATS,
    FORMATS,
    MODEL,
    assert_close,
    read_dict,
    read_rows,
    read_single,
    write_dict,
)

import kaldiplug as kp
from kaldiplug._core import kaldi as core
from kaldiplug.io.encode import BINARY_MARKER, encode

pytestmark = pytest.mark.usefixtures("demo")

TABLE = {
    "a": np.arange(12, dtype=np.float32).reshape(4, 3) / 7,
    "zoë-語": np.array([[1e-20, -3e20]], np.float32),
    "b": np.ones((2, 1), np.float32),
}


def assert_same(actual, expected):
    assert list(actual) == list(expected)
    for key in expected:
        np.testing.assert_array_equal(actual[key], expected[key], strict=True)


@pytest.mark.parametrize("form", ["FM", "DM", "CM", "CM2", "CM3"])
def test_binary_matrices_match_kaldi(form):
    assert f"\0B{form} ".encode() in (FORMATS / f"matrix.{form}.ark").read_bytes()
    actual = read_single(FORMATS / f"matrix.{form}.ark")
    assert actual.dtype == (np.float64 if form == "DM" else np.float32)
    assert_close(actual, read_single(FORMATS / f"matrix.{form}.decoded.ark"), 1e-6)


def test_text_and_binary_agree():
    matrix = read_single(FORMATS / "matrix.txt")
    assert_close(read_single(FORMATS / "matrix.FM.ark"), matrix, 1e-6)
    for name in ("vector.ark", "vector.txt"):
        assert_close(read_single(FORMATS / name, kp.VECTOR), matrix.sum(0), 1e-5)
    for name in ("alignment.ark", "alignment.txt"):
        alignment_fields = read_rows(FORMATS / "alignment.txt")[0][1:]
        assert read_single(FORMATS / name, kp.ALIGNMENT).tolist() == list(
            map(int, alignment_fields)
        )
    text, binary = (
        read_single(FORMATS / f"posterior.{end}", kp.POSTERIORS) for end in ("txt", "ark")
    )
    for actual, expected in zip(text, binary, strict=True):
        assert_close(actual, expected, 1e-6)


def test_kaldi_native_io_reads_same():
    with kaldi_native_io.SequentialFloatMatrixReader("scp:data/dev/feats.scp") as reader:
        assert_close(read_dict("scp:data/dev/feats.scp"), {k: m.copy() for k, m in reader}, 1e-6)
    actual = read_dict("reference/post.ark", kp.POSTERIORS)
    with kaldi_native_io.SequentialPosteriorReader("ark:reference/post.ark") as reader:
        for key, frames in reader:
            offsets, ids, weights = actual.pop(key)
            assert np.diff(offsets).tolist() == [len(frame) for frame in frames]
            assert list(zip(ids, weights, strict=True)) == [pair for f in frames for pair in f]
    assert not actual


@pytest.mark.parametrize("method", range(1, 8))
def test_every_compression_method_in_one_mixed_archive(kaldi, tmp_path, method):
    rng = np.random.default_rng(method)
    shapes = [(1, 1), (8, 3), (9, 13), (131, 17), (0, 0), (300, 1)]
    write_dict(tmp_path / "in", {f"k{n}": rng.random(shape) for n, shape in enumerate(shapes)})
    compress = f"copy-feats --compress --compression-method={method} ark:in"
    kaldi(f"{compress} ark:packed", tmp_path)
    actual = read_dict(tmp_path / "packed")
    assert actual.pop("k4").size == 0
    write_dict(tmp_path / "in", {k: m for k, m in read_dict(tmp_path / "in").items() if m.size})
    kaldi(f"{compress} ark:- | copy-feats ark:- ark:x", tmp_path)
    assert_close(actual, read_dict(tmp_path / "x"), 1e-6)


@pytest.mark.parametrize(
    "rspecifier",
    [
        "{0}/x.ark",
        "{0}/x.scp",
        "ark:{0}/x.ark",
        "ark,s,cs:{0}/x.ark",
        "t,ark,p:{0}/x.ark",
        "scp,o,bg:{0}/x.scp",
        "ark:{0}/x.ark.gz",
        "ark:cat '{0}/x.ark' |",
        "ark: gunzip -c '{0}'/x.*.gz | cat | ",
        "scp:cat '{0}/x.scp' |",
        "scp:{0}/x.scp.gz",
    ],
)
def test_rspecifiers(tmp_path, rspecifier):
    directory = tmp_path / "a földer"
    write_dict(f"ark,scp:{directory}/x.ark,{directory}/x.scp", TABLE)
    for name in ("x.ark", "x.scp.gz"):
        packed = gzip.compress((directory / name.removesuffix(".gz")).read_bytes())
        (directory / f"{name.removesuffix('.gz')}.gz").write_bytes(packed)
    assert_same(read_dict(rspecifier.format(directory).replace("x.*.gz", "x.a*.gz")), TABLE)


@pytest.mark.parametrize(
    ("wspecifier", "for_kaldi"),
    [
        ("ark:x", "ark:x"),
        ("ark,t:x", "ark:x"),
        ("ark,scp:x,y", "scp:y"),
        ("ark,t,scp:x,y", "scp:y"),
        ("ark:x.gz", "ark:gunzip -c x.gz |"),
        ("ark:| gzip -c > x.gz", "ark:gunzip -c x.gz |"),
    ],
)
def test_kaldi_reads_written_tables(kaldi, tmp_path, monkeypatch, wspecifier, for_kaldi):
    monkeypatch.chdir(tmp_path)
    write_dict(wspecifier, TABLE)
    kaldi(f"copy-feats '{for_kaldi}' ark:copy")
    assert_same(read_dict("copy"), TABLE)
    assert_same(read_dict(for_kaldi), TABLE)


@given(
    arrays(
        np.float32,
        array_shapes(max_dims=2, max_side=9),
        elements=st.floats(width=32, allow_nan=False, allow_infinity=False),
    ),
    st.booleans(),
    st.integers(1, 9),
)
def test_arrays_are_intact_after_short_reads(array, text, step):
    data = bytearray(b"" if text else BINARY_MARKER) + encode(array, text=text)

    def trickle(buffer):
        size = min(step, len(buffer), len(data))
        buffer[:size] = data[:size]
        del data[:size]
        return size

    np.testing.assert_array_equal(core.Reader(trickle).read_array(), array, strict=True)


@pytest.mark.parametrize("span", ["0:9", "3:3,1:12", ":,4:4", "330:340"])
def test_scp_ranges_and_pipes_match_kaldi(kaldi, tmp_path, span):
    entry = read_rows("data/dev/feats.scp")[0][1]
    script = tmp_path / "x.scp"
    script.write_text(f"a {entry}[{span}]\nb copy-matrix {entry} - |\nc exp/tri/final.mat\n")
    kaldi(f"copy-feats scp:{script} ark:{tmp_path}/x.ark")
    assert_close(read_dict(script), read_dict(tmp_path / "x.ark"), 1e-6)


def test_scp_with_spreadsheet_quoting(tmp_path):
    entries = read_rows("data/dev/feats.scp")[:3]
    (tmp_path / "x.scp").write_text("".join(f'"{key}"\t"{entry}"\r\n' for key, entry in entries))
    assert_same(
        read_dict(tmp_path / "x.scp"), {k: kp.read_object(e, kp.MATRIX) for k, e in entries}
    )


@pytest.mark.parametrize("single_pass", [False, True])
@pytest.mark.parametrize("rspecifier", [FEATS, "ark:cat reference/feats.ark |"])
def test_random_access_accepts_any_key_order(rspecifier, single_pass):
    expected = read_dict(FEATS)
    keys = [list(expected)[n] for n in (2, 0, 3, 1)]
    with kp.Table(rspecifier, kp.MATRIX, single_pass) as table:
        assert_same({key: table.get(key) for key in keys}, {key: expected[key] for key in keys})
        assert table.get("nobody") is None


def test_standard_input_and_output(tmp_path):
    args = ["-m", "kaldiplug", "supervectors", "--method", "mllr", "ark:-", "ark:-"]
    completed = subprocess.run(
        [sys.executable, *args],
        input=Path("reference/fmllr.ark").read_bytes(),
        capture_output=True,
    )
    assert completed.stderr == b"Done 1 vectors, skipped 0.\n"
    (tmp_path / "x").write_bytes(completed.stdout)
    assert_close(
        read_single(tmp_path / "x", kp.VECTOR), read_single("reference/fmllr.ark").ravel(), 0
    )


def test_kaldi_io_reads_written_tables_without_import_side_effects(tmp_path):
    program = """if True:
        import os, sys, numpy, kaldiplug
        before = dict(os.environ)
        with kaldiplug.write_table("ark,scp:m.ark,m.scp") as out:
            out.write("m", numpy.eye(2, 3))
        with kaldiplug.write_table("ark:v.ark") as out:
            out.write("v", numpy.arange(2.0))
        assert dict(os.environ) == before
        kaldi_io = sys.modules["kaldi_io"]
        for key, value in (*kaldi_io.read_mat_scp("m.scp"), *kaldi_io.read_vec_flt_ark("v.ark")):
            print(key, value.tolist())
    """
    environment = {name: value for name, value in os.environ.items() if name != "KALDI_ROOT"}
    completed = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True
    )
    assert completed.stderr == b""
    assert completed.stdout == b"m [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]\nv [0.0, 1.0]\n"


def test_failed_write_keeps_existing_file(tmp_path):
    write_dict(tmp_path / "x", TABLE)
    with pytest.raises(kp.InputError, match="white space"):
        write_dict(f"ark,scp:{tmp_path}/x,{tmp_path}/y", {"a": np.ones(1), "b c": np.ones(1)})
    assert [path.name for path in tmp_path.iterdir()] == ["x"]
    assert_same(read_dict(tmp_path / "x"), TABLE)


def assert_same_gaussians(actual, expected):
    for name in ("offsets", "weights", "means", "variances"):
        assert_close(getattr(actual, name), getattr(expected, name), 1e-5)


@pytest.mark.parametrize("name", ["final.dubm", "final.dubm.txt"])
def test_ubm_is_read_and_written(tmp_path, name):
    ubm = kp.read_model(FORMATS / name)
    assert ubm.inventory is None and ubm.gaussians.means.shape == (4, 20)
    kp.write_model(tmp_path / "copy", ubm.gaussians, ubm)
    assert_same_gaussians(
        kp.read_model(tmp_path / "copy").gaussians, kp.read_model(FORMATS / "final.dubm").gaussians
    )


def test_model_scores_frames_as_in_kaldi(kaldi, tmp_path):
    kaldi(f"gmm-copy --binary=false {MODEL} {tmp_path}/text.mdl")
    kaldi(f"gmm-compute-likes {MODEL} {FEATS} ark:{tmp_path}/expected")
    for name in (MODEL, tmp_path / "text.mdl"):
        model = kp.read_model(name)
        actual = {key: model.gaussians.log_likelihoods(x) for key, x in read_dict(FEATS).items()}
        assert_close(actual, read_dict(tmp_path / "expected"))
        kp.write_model(tmp_path / "copy.mdl", model.gaussians, model)
        kaldi(f"gmm-compute-likes {tmp_path}/copy.mdl {FEATS} ark:{tmp_path}/copy")
        assert_close(read_dict(tmp_path / "copy"), read_dict(tmp_path / "expected"))


@pytest.mark.parametrize("binary", ["true", "false"])
@pytest.mark.parametrize("directory", ["exp/tri", "exp/chain"])
def test_transition_ids_map_to_kaldi_pdfs(kaldi, tmp_path, directory, binary):
    kaldi(f"copy-transition-model --binary={binary} {directory}/final.mdl {tmp_path}/x.mdl")
    transition_info = kp.read_model(tmp_path / "x.mdl").inventory
    ids = " ".join(map(str, range(1, len(transition_info.pdfs))))
    (tmp_path / "ali").write_text(f"k {ids}\n")
    pdfs = kaldi(f"ali-to-pdf {directory}/final.mdl ark:{tmp_path}/ali ark,t:-").split()[1:]
    assert transition_info.pdfs[1:].tolist() == list(map(int, pdfs))
    assert np.array_equal(
        kp.read_model(f"{directory}/final.mdl").inventory.phones, transition_info.phones
    )


def test_gzip_members_and_padding_are_read_as_one_stream(tmp_path):
    table = {f"k{index}": np.full((5000, 20), index, np.float32) for index in range(9)}
    data = write_dict(tmp_path / "x", table).read_bytes()
    members = [gzip.compress(part) for part in (data[:777], b"", data[777:])]
    (tmp_path / "x.gz").write_bytes(b"\0\0".join(members) + bytes(100_000))
    assert_same(read_dict(tmp_path / "x.gz"), table)


def test_truncated_gzip_names_key_at_cut(tmp_path):
    table = {f"k{index}": np.full((10, 10), index, np.float32) for index in range(50)}
    compressed = gzip.compress(write_dict(tmp_path / "x", table).read_bytes(), 0)
    for size, message in ((compressed.index(b"k37 ") + 99, "key k37"), (0, "at its start")):
        (tmp_path / "x.gz").write_bytes(compressed[:size])
        with pytest.raises(kp.InputError, match=rf"x\.gz: {message}: .*cut short"):
            read_dict(tmp_path / "x.gz")
