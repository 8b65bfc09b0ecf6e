"""Posteriors from chain models, phone CTMs, TextGrids and matrices."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import kaldiplug as kp
from kaldiplug.asr.phone_labels import list_utterance_spans
from kaldiplug.asr.recogniser import Decoding, Recogniser
from kaldiplug.data.datadir import DataDir
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.posterior import label_sources
from kaldiplug.posterior.label_sources import (
    LabelOptions,
    make_phone_transition_info,
    make_timed_source,
)
from kaldiplug.posterior.labels import Span, read_labels
from kaldiplug.posterior.sources import PosteriorOptions

pytestmark = pytest.mark.usefixtures("no_report_plots")

MODEL = "exp/tri/final.mdl"
FEATS = "ark:reference/feats.ark"
CTM = "u 1 0.02 0.06 AA1_B\nu 1 0.08 0.03 T_E\nu 1 0.11 0.03 SIL\n"
STATES = [0, 0, 3, 3, 4, 4, 5, 5, 6, 7, 8, 0, 1, 2, 0]  # of sil, AA and T, in threes
TRANSITION_INFO = make_phone_transition_info(["AA", "T"], 3, LabelOptions())


def read_state_ids(kind, path, spans=None, options=LabelOptions(), frames=15):  # noqa: B008
    source = make_timed_source(read_labels(kind, str(path), spans), TRANSITION_INFO, options)
    return source.read_posteriors("u", source.entries.get("u"), frames).ids.tolist()


def write_text(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def format_textgrid(tiers):
    """As the Montreal Forced Aligner writes one."""
    end = max(intervals[-1][1] for intervals in tiers.values())
    span = f"xmin = 0 \nxmax = {end} \n"
    text = f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{span}tiers? <exists> \n'
    text += f"size = {len(tiers)} \nitem []: \n"
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        text += f'    item [{number}]:\n        class = "IntervalTier" \n        name = "{name}" \n'
        text += f"{span}        intervals: size = {len(intervals)} \n"
        for n, (start, stop, label) in enumerate(intervals, 1):
            text += f'intervals [{n}]:\n xmin = {start} \n xmax = {stop} \n text = "{label}" \n'
    return text


PHONES = [(0, 0.02, ""), (0.02, 0.08, "AA1"), (0.08, 0.11, "T"), (0.11, 0.14, "spn")]


def reverse_columns(text):
    return "".join(" ".join(line.split()[::-1]) + "\n" for line in text.splitlines())


@pytest.mark.parametrize(
    "text",
    [
        CTM,
        "\ufeff;; a comment\r\n\r\n" + CTM.replace(" ", "\t").replace("\n", "\t0.9\r\n"),
        "\n".join(reversed(CTM.splitlines() * 2)),
        reverse_columns("key channel start duration phone\n" + CTM),
        CTM.replace("u 1 ", "u 1.0 "),
        CTM.replace("\n", " NA lex ann\n") + "u 1 0.03 0.1 %cough 0.5 non-lex ann\n",
        ";; a, b\n;; c\n;; d\n;; e\nkey channel start duration phone\n" + CTM,
        CTM.replace("AA1_B", "aa").replace("SIL", "+NSN+"),
    ],
)
def test_phones_are_split_into_three_states(tmp_path, text):
    assert read_state_ids("ctm", write_text(tmp_path / "ctm", text)) == STATES


def test_ids_are_named_by_table(tmp_path):
    ctm = CTM.replace("AA1_B", "7").replace("T_E", "9").replace("SIL", "1")
    table = write_text(tmp_path / "phones.txt", "<eps> 0\nSIL 1\nAA1_B 7\nT_E 9\n")
    assert (
        read_state_ids("ctm", write_text(tmp_path / "ctm", ctm), options=LabelOptions(str(table)))
        == STATES
    )


def test_recordings_channel_is_cut_by_its_segments(tmp_path):
    ctm = write_text(tmp_path / "ctm", "r A 0 9 T\nr B 1 1 T\nr B 5.02 0.06 AA\nr B 5.08 0.03 T\n")
    assert (
        read_state_ids("ctm", ctm, {"u": Span("r-B", 5, 5.11, ("b",), "r")}, frames=11)
        == STATES[:11]
    )
    with pytest.raises(kp.InputError, match="channels or speakers A, B"):
        read_state_ids("ctm", ctm, {"u": Span("r", 5, 5.11)})


@pytest.mark.parametrize(
    ("segments", "channel_table"),
    [
        ("a r 0 1 0\nb r 0 1 1\n", ""),
        ("a r-A 0 1\nb r-B 0 1\n", "r-A r A\nr-B r B\n"),
        ("a r 0 1\nb r 0 1\n", ""),
    ],
)
@pytest.mark.parametrize(("name", "expected"), [("A", "a"), ("1", "a"), ("0", "a"), ("B", "b")])
def test_other_channel_is_skipped(tmp_path, caplog, segments, channel_table, name, expected):
    write_text(tmp_path / "utt2spk", "a r-A\nb r-B\n")
    write_text(tmp_path / "side2spk", "r-A ann\nr-B bob\n")
    write_text(tmp_path / "segments", segments)
    write_text(tmp_path / "reco2file_and_channel", channel_table)
    spans = list_utterance_spans(DataDir.read(tmp_path))
    ctm = write_text(tmp_path / "ctm", f"r {name} 0 0.5 AA\n")
    assert read_labels("ctm", str(ctm), spans).keys() == [expected]
    assert "skipping 1 utterances" in caplog.text
    write_text(tmp_path / "r.TextGrid", format_textgrid({"bob - phones": PHONES}))
    assert read_labels("textgrids", str(tmp_path), spans).keys() == ["b"]
    write_text(tmp_path / "r.TextGrid", format_textgrid({"phones": PHONES}))
    assert read_labels("textgrids", str(tmp_path), spans).keys() == []


@pytest.mark.parametrize(
    "span",
    [Span("u", 0, 1, ("2",), "u"), Span("r", 0, 1, ("2",), "r"), Span("u", 0, 1, ("B",), "r")],
)
def test_channel_1_of_utterance_key_fits_side_b(tmp_path, span):
    assert read_state_ids("ctm", write_text(tmp_path / "ctm", CTM), {"u": span}) == STATES


def test_textgrid_accepts_exponents_and_empty_tiers(tmp_path):
    phones = [(0, 5e-05, "sil"), (5e-05, 0.02, ""), *PHONES[1:]]
    write_text(
        tmp_path / "u.TextGrid",
        format_textgrid({"words": [(0, 0.14, 'a ""b"" ! 5')], "phones": phones}),
    )
    header = 'File type = "ooTextFile"\nObject class = "TextGrid"\n0 1 <exists> 2 ! 3 tiers\n'
    tiers = '"TextTier" "marks" 0 1 1 0.5 "x"\n"IntervalTier" "phones" 0 1 0\n'
    write_text(tmp_path / "empty.TextGrid", header + tiers)
    assert read_state_ids("textgrids", tmp_path) == STATES
    assert len(read_labels("textgrids", str(tmp_path)).get("empty").starts) == 0


def test_unseen_phones_are_reported_and_skipped(tmp_path, caplog):
    ids = read_state_ids("ctm", write_text(tmp_path / "ctm", CTM.replace("T_E", "ZH")))
    assert ids[8:11] == [0, 1, 2]
    assert "not seen in training: ZH" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CTM + "u 1 0.2 AA\n", "line 4: expected a key"),
        (CTM + "u 1 0.2 nan AA\n", "line 4: expected a key"),
        (reverse_columns(CTM), "line 1: expected a key"),
        (CTM + "u 1 0.03 0.1 T\n", "overlap at 0.03 s"),
        (CTM + "u 1 5 0.1 T\n", "features last 0.15 s"),
        ("u 1 0 0.1 hello\n", "another phone set"),
    ],
)
def test_invalid_ctms_are_refused(tmp_path, text, message):
    with pytest.raises(kp.InputError, match=message):
        read_state_ids("ctm", write_text(tmp_path / "ctm", text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_textgrids_equal_ctm(tmp_path, encoding):
    text = format_textgrid({"words": [(0, 0.14, "ought")], "phones": PHONES}).replace("\n", "\r\n")
    (tmp_path / "speaker").mkdir()
    write_text(tmp_path / "speaker/u.TextGrid", text, encoding)
    assert read_state_ids("textgrids", tmp_path) == STATES


def test_textgrid_tier_is_selected_by_speaker(tmp_path):
    tiers = {"ann - phones": [(0, 0.14, "T")], "bob - phones": PHONES}
    write_text(tmp_path / "r.textgrid", format_textgrid(tiers))
    assert read_state_ids("textgrids", tmp_path, {"u": Span("r", 0, 0.15, ("bob",))}) == STATES


@pytest.mark.parametrize(
    "text",
    ["", "hello", format_textgrid({"words": PHONES}), format_textgrid({"phones": PHONES})[:-56]],
)
def test_invalid_textgrids_are_refused(tmp_path, text):
    write_text(tmp_path / "u.TextGrid", text)
    with pytest.raises(kp.InputError, match=r"u\.TextGrid"):
        read_state_ids("textgrids", tmp_path)


def read_matrix_posteriors(directory, matrix, frames, rate=100.0):
    labels = LabelOptions(
        str(write_text(directory / "columns", "<blank>\nAA0\nT\nAA1\n")), (), rate
    )
    with kp.write_table(f"ark:{directory}/ark") as out:
        out.write("u", np.array(matrix, np.float32))
    transition_info = make_phone_transition_info(labels.read_column_names(), 1, labels)
    rspecifiers = [f"ark:{directory}/ark"]
    with label_sources.make_matrix_source(
        rspecifiers, transition_info, labels, PosteriorOptions()
    ) as source:
        posteriors = source.read_posteriors("u", source.entries.get("u"), frames)
    return np.column_stack([posteriors.mass(state) for state in np.eye(3)])


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("form", [np.array, np.log, lambda p: np.log(p) + 5])
def test_matrices_hold_probabilities_logs_or_logits(tmp_path, form):
    matrix = form(np.array([[1, 0, 0, 0], [0, 0.25, 0.5, 0.25]]))
    expected = np.repeat([[1, 0, 0], [0, 0.5, 0.5]], 2, 0)
    np.testing.assert_allclose(read_matrix_posteriors(tmp_path, matrix, 4, 50), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 0, 0]] * 20, "3 columns for 4 phones"),
        ([[1, 0, 0, 0]] * 10, "frame rate"),
        ([[1, 2, 3, 4]] * 20, "neither probabilities nor"),
        ([[np.nan, 0, 0, 0]] * 20, "NaN"),
    ],
)
def test_invalid_matrices_are_refused(tmp_path, matrix, message):
    with pytest.raises(kp.InputError, match=message):
        read_matrix_posteriors(tmp_path, matrix, 20)


@pytest.fixture(scope="module")
def ctms(kaldi, demo_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("ctm")
    for name in ("background", "dev"):
        alignments = f"'ark:gunzip -c exp/tri_ali_{name}/ali.*.gz |'"
        kaldi(f"ali-to-phones --ctm-output {MODEL} {alignments} {directory}/{name}", demo_directory)
    return directory


def run_system(cli, out, options, **outcome):
    trials = ("--eval=data/dev", "--trials=data/dev/trials", "--jobs=1")
    return cli("run", *trials, *options.split(), out, **outcome)


def parse_eer(outcome):
    return float(outcome.out.split()[2])


def test_ctm_trains_system_that_scores_textgrids(demo, cli, ctms, tmp_path):
    labels = f"--lang data/lang --background-ctm {ctms}/background --eval-ctm {ctms}/dev"
    assert parse_eer(run_system(cli, tmp_path / "a", f"--background data/background {labels}")) < 15

    dev, segments = read_labels("ctm", f"{ctms}/dev"), DataDir.read("data/dev").segments
    names, recordings = LabelOptions("data/lang/phones.txt").list_phone_names(dev.names), {}
    for key, track in dev.by_key.items():
        offset, phones = segments[key].start, recordings.setdefault(segments[key].recording, [])
        for start, end, label in zip(*track, strict=True):
            phones.append((round(offset + start, 5), round(offset + end, 5), names[label]))
    for recording, phones in recordings.items():
        write_text(tmp_path / f"{recording}.TextGrid", format_textgrid({"phones": sorted(phones)}))
    run_system(cli, tmp_path / "b", f"--trained {tmp_path}/a --eval-textgrids {tmp_path}")
    scores = [np.loadtxt(tmp_path / name / "scores", usecols=2) for name in "ab"]
    np.testing.assert_allclose(*scores, atol=1e-4)
    assert "serves alone" in run_system(cli, tmp_path / "c", f"--trained {tmp_path}/a").err
    assert np.abs(np.loadtxt(tmp_path / "c/scores", usecols=2) - scores[0]).max() > 1e-2
    only_background = f"--system mllr-2t --background data/background {labels.split(' --eval')[0]}"
    assert "--eval-ctm" in run_system(cli, tmp_path / "d", only_background, fails=True).err
    with_asr = f"--background data/background --asr exp/tri {labels}"
    assert "no --asr" in run_system(cli, tmp_path / "c", with_asr, fails=True).err


def test_adapt_accepts_every_posterior_source(demo, cli, kaldi, ctms, tmp_path):
    def mllr(options):
        args = f"--lang data/lang --classes 2t {options} {MODEL} {FEATS} ark:{tmp_path}/out"
        cli("adapt", *args.split())
        matrices = [matrix for _, matrix in kp.read_table(f"ark:{tmp_path}/out", kp.MATRIX)]
        return (np.array(matrices) - np.tile(np.eye(20, 21), (2, 1))).ravel()

    model = kp.read_model(MODEL)
    phones = len(LabelOptions("data/lang/phones.txt").read_column_names())
    for name, program, size in (
        ("pdf", "pdf", model.inventory.num_pdfs),
        ("phone", "phone", phones),
    ):
        kaldi(
            f"post-to-{program}-post {MODEL} ark:reference/post.ark ark:- |"
            f"post-to-feats --post-dim={size} ark:- ark:{tmp_path}/{name}"
        )
    exact = mllr("--posteriors ark:reference/post.ark")
    np.testing.assert_allclose(mllr(f"--frame-posteriors ark:{tmp_path}/pdf"), exact, atol=1e-4)
    by_phone = f"--frame-posteriors ark:{tmp_path}/phone --phones data/lang/phones.txt"
    for options in (by_phone, f"--ctm {ctms}/dev", f"--ctm {ctms}/dev --data data/dev"):
        assert np.corrcoef(mllr(options), exact)[0, 1] > 0.9
    cli("acc-stats", "--lang=data/lang", f"--ctm={ctms}/dev", MODEL, FEATS, tmp_path / "stats")
    frames = sum(len(matrix) for _, matrix in kp.read_table(FEATS, kp.MATRIX))
    assert kp.load(tmp_path / "stats", kp.GaussStats).counts.sum() == pytest.approx(frames, 0.01)


def read_chain_posteriors(directory):
    recogniser, key = Recogniser.read(directory, "data/lang"), read_first_key()
    decoding = Decoding.from_location(f"{directory}/decode_dev", "lattices")
    with CachedDataset(DataDir.read("data/dev"), "eval", recogniser, decoding) as dataset:
        source = dataset.open_posteriors("lattices", PosteriorOptions(min_posterior=0))
        frames = len(next(kp.read_table(FEATS, kp.MATRIX))[1])
        return source.read_posteriors(key, source.entries.get(key), frames)


def read_first_key():
    return Path("reference/utts").read_text().split()[0]


def test_chain_lattices_give_kaldi_posteriors_at_either_scale(demo, kaldi, tmp_path):
    chain = shutil.copytree("exp/chain", tmp_path / "chain")
    lattices = "'ark:gunzip -c exp/chain/decode_dev/lat.1.gz |'"
    kaldi(
        f"lattice-to-post --acoustic-scale=0.083333 {lattices} ark:- |"
        f"post-to-pdf-post {chain}/final.mdl ark:- ark:{tmp_path}/post;"
        f"lattice-scale --acoustic-scale=0.1 {lattices} 'ark:| gzip >{chain}/decode_dev/lat.1.gz'"
    )
    (chain / "decode_dev/log").mkdir()
    command = '# nnet3-latgen-faster --acoustic-scale=1.0 final.mdl "ark:|gzip -c >lat.1.gz"\n'
    write_text(chain / "decode_dev/log/decode.1.log", command)
    expected = kp.Posteriors(
        *dict(kp.read_table(f"ark:{tmp_path}/post", kp.POSTERIORS))[read_first_key()]
    )
    test_vector = np.random.default_rng(0).random(1000)
    for directory in ("exp/chain", chain):
        actual = read_chain_posteriors(directory).mass(test_vector)
        np.testing.assert_allclose(actual[::3], expected.mass(test_vector), atol=1e-3)
        np.testing.assert_array_equal(actual[2:-1:3], actual[3::3])

    write_text(chain / "frame_subsampling_factor", "2\n")
    with pytest.raises(kp.InputError, match="at 50 a second"):
        read_chain_posteriors(chain)


def test_chain_recogniser_verifies_speakers(demo, cli, tmp_path):
    assert (
        parse_eer(
            run_system(
                cli, tmp_path, "--asr exp/chain --lang data/lang --background data/background"
            )
        )
        < 15
    )
