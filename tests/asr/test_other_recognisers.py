"""`run` and `adapt` on words, tokens and packaged models that derive from the demo's alignments."""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from tables import read_scores

import kaldiplug as kp
from kaldiplug.asr.model_directory import resolve_model_directory
from kaldiplug.asr.recogniser import Recogniser
from kaldiplug.posterior.phone_names import normalize_phone_name

pytestmark = pytest.mark.usefixtures("no_report_plots")

MODEL, FEATS = "exp/tri/final.mdl", "ark:reference/feats.ark"


@pytest.fixture(scope="module")
def outputs(demo_directory, tmp_path_factory):
    """Write each format for all utterances. The tokens are phones, which also spell the words."""
    directory = tmp_path_factory.mktemp("outputs")
    with contextlib.chdir(demo_directory):
        info = Recogniser.read("exp/tri", "data/lang").inventory
        archives = [f"ark:{path}" for path in Path("exp").glob("tri_ali_*/ali.*.gz")]
        with kp.Table(archives, kp.ALIGNMENT) as table:
            alignments = dict(table.items())
    names = [normalize_phone_name(name) for name in info.phone_names]
    speech = sorted({names[p] for p in info.used_phones if p not in info.silence_phones})
    tokens = ["<blk>", "|", *speech]
    (directory / ".tokens.json").write_text(json.dumps(tokens))
    lexicon, logits = set(), {}
    for key, alignment in alignments.items():
        phones, words = info.phones[alignment], []
        starts = np.flatnonzero(np.diff(phones, prepend=-1)).tolist()
        path = np.zeros(len(phones), int)
        for start, end in zip(starts, [*starts[1:], len(phones)], strict=True):
            if (phone := phones[start]) in info.silence_phones:
                continue
            if info.phone_names[phone].endswith(("_B", "_S")):
                words.append({"word": "", "start": start / 100, "phones": ""})
                path[start] = tokens.index("|")
            words[-1] |= {"end": end / 100, "word": words[-1]["word"] + names[phone]}
            words[-1]["phones"] += f" {names[phone]}"
            path[(start + end) // 2] = tokens.index(names[phone])
        lexicon |= {f"{word['word']}{word['phones']}\n" for word in words}
        logits[key] = 12 * np.eye(len(tokens), dtype=np.float16)[path] - 1
        (directory / f"{key}.json").write_text(json.dumps({"result": words}))
        (directory / f"{key}.slf").write_text(format_slf(words))
        arcs = "".join(f"{row} {row + 1} {token} 0\n" for row, token in enumerate([*path, -1]))
        (directory / f"{key}.fsa").write_text(f"{arcs}{len(path) + 1}\n")
    (directory / "lexicon").write_text("".join(sorted(lexicon)))
    np.savez(directory / "logits.npz", **logits)
    return directory


def format_slf(words):
    nodes = [(0, "!NULL")]
    for word in words:
        nodes += [(word["start"], "!NULL"), (word["end"], word["word"])]
    lines = [f"I={n} t={time} W={word}" for n, (time, word) in enumerate(nodes)]
    lines += [f"J={n} S={n} E={n + 1}" for n in range(len(nodes) - 1)]
    return "\n".join([f"N={len(nodes)} L={len(nodes) - 1}", *lines])


@pytest.fixture(autouse=True)
def cache_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def adapt(demo, cli, tmp_path):
    def estimate_mllr(*options, model=MODEL):
        cli("adapt", "--classes=2t", *options, model, FEATS, f"ark:{tmp_path}/out")
        matrices = [matrix for _, matrix in kp.read_table(f"ark:{tmp_path}/out", kp.MATRIX)]
        return (np.array(matrices) - np.tile(np.eye(20, 21), (2, 1))).ravel()

    return estimate_mllr


def test_adapt_accepts_words_and_tokens(adapt, outputs):
    expected = adapt("--lang=data/lang", "--posteriors=ark:reference/post.ark")
    lexicon, tokens = f"--lexicon={outputs}/lexicon", f"--tokens={outputs}/.tokens.json"
    for options in (
        (f"--words={outputs}", lexicon),
        (f"--slf={outputs}", lexicon, "--data=data/dev"),
        (f"--ctc={outputs}/logits.npz", tokens),
        (f"--k2={outputs}", tokens, lexicon, "--data=data/dev"),
    ):
        assert np.corrcoef(adapt("--lang=data/lang", *options), expected)[0, 1] > 0.5, options


def test_words_train_system_that_scores_other_formats(demo, cli, outputs, tmp_path):
    def run_system(*options):
        common = ("--eval=data/dev", "--trials=data/dev/trials", "--jobs=1")
        labels = (f"--lexicon={outputs}/lexicon", f"--tokens={outputs}/.tokens.json")
        return float(cli("run", *common, *labels, *options).out.split()[2])

    training = ("--system=mllr-2t-kl", "--background=data/background")
    sources = (f"--background-words={outputs}", f"--eval-slf={outputs}")
    assert run_system(*training, *sources, tmp_path / "a") < 20
    scoring = (f"--trained={tmp_path}/a", f"--eval-ctc={outputs}/logits.npz", tmp_path / "b")
    assert run_system(*scoring) < 20

    # Audio files: by their segments' keys, and then by their own names.
    lexicon, files = f"--lexicon={outputs}/lexicon", [f"audio/dev/d00-{n}.wav" for n in (0, 1)]
    verify = ("verify", "--json", "--jobs=1", lexicon, tmp_path / "a")

    def verify_speech(*args):
        return json.loads(cli(*verify, *args).out)["score"]

    expected = verify_speech("--data=data/dev", f"--data-slf={outputs}", "d00-0", "d00-1")
    by_segment = verify_speech("--segments=data/dev/segments", f"--slf={outputs}", *files)
    assert by_segment == pytest.approx(expected, abs=0.1)
    assert "no entry for d00-0;" in cli(*verify, f"--words={outputs}", *files, fails=True).err
    assert "--words" in cli(*verify, *files, fails=True).err
    rows = [
        f"{segment.recording} 1 {segment.start + word['start']} {word['end'] - word['start']} "
        f"{word['word']}\n"
        for key, segment in kp.DataDir.read("data/dev").segments.items()
        for word in json.loads((outputs / f"{key}.json").read_text())["result"]
    ]
    (tmp_path / "ctm").write_text("".join(rows))
    labels = kp.LabelOptions(lexicon=f"{outputs}/lexicon")
    decoding = kp.Decoding.from_location(f"{tmp_path}/ctm", "words", labels)
    recordings = [kp.Recording(file, decoding=decoding) for file in files]
    by_file = kp.verify(kp.TrainedSystem.load(tmp_path / "a"), *recordings)
    assert by_file == pytest.approx(expected, abs=0.5)


def test_default_system_uses_labels_of_audio_files(demo, cli, outputs, tmp_path):
    common = ("--jobs=1", f"--lexicon={outputs}/lexicon")
    sets = ("--background=data/background", "--eval=data/dev", "--trials=data/dev/trials")
    sources = (f"--background-words={outputs}", f"--eval-words={outputs}")
    cli("run", *common, *sets, *sources, "--set=augment=0", tmp_path)
    files = [f"audio/dev/d00-{n}.wav" for n in (0, 1)]
    verify = ("verify", "--json", tmp_path, "--segments=data/dev/segments", *files)
    with_labels, without_labels = (
        json.loads(cli(*verify, *options).out)["score"]
        for options in ((*common, f"--words={outputs}"), ())
    )
    assert with_labels == pytest.approx(read_scores(tmp_path / "scores")[0], abs=1e-3)
    assert 1e-2 < abs(with_labels - without_labels) < 2


def copy_files(directory, files):
    for name, source in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, directory / name)
    return directory


@pytest.fixture
def mfa_model(demo, tmp_path):
    files = {name: f"exp/tri/{name}" for name in ("final.mdl", "final.occs", "phones.txt")}
    directory = copy_files(tmp_path / "models/english", files | {"lda.mat": "exp/tri/final.mat"})
    features = {"uses_cmvn": True, "sample_frequency": 8000, "use_energy": False}
    (directory / "meta.json").write_text(json.dumps({"oov_phone": "spn", "features": features}))
    return directory


def zip_directory(directory):
    return shutil.make_archive(str(directory), "zip", directory.parent, directory.name)


def test_mfa_model_equals_its_kaldi_directory(adapt, mfa_model):
    source = "--posteriors=ark:reference/post.ark"
    expected = adapt("--lang=data/lang", source)
    for model in (mfa_model, zip_directory(mfa_model)):
        np.testing.assert_array_equal(adapt(source, model=model), expected)
        directory = resolve_model_directory(model)
        chains = [kp.FeatureChain.from_experiment(path, 13) for path in (directory, "exp/tri")]
        np.testing.assert_array_equal(chains[0].matrix, chains[1].matrix)
        cepstra = kp.Cepstra.from_kaldi_config("mfcc", directory / "conf/mfcc.conf")
        assert (cepstra.sample_frequency, cepstra.use_energy) == (8000, False)


def test_vosk_model_equals_its_kaldi_directory(demo, cli, tmp_path):
    files = {"am/final.mdl": "exp/chain/final.mdl", "graph/phones.txt": "data/lang/phones.txt"}
    directory = copy_files(tmp_path / "vosk-model", files | {"conf/mfcc.conf": "conf/mfcc.conf"})
    silence = Path("data/lang/phones/silence.csl").read_text()
    config = f"--frame-subsampling-factor=3\n--endpoint.silence-phones={silence}"
    (directory / "conf/model.conf").write_text(config)
    expected = Recogniser.read("exp/chain", "data/lang")
    for actual in map(Recogniser.read, (directory, zip_directory(directory))):
        assert actual.subsampling == 3
        assert actual.inventory.phone_names == expected.inventory.phone_names
        assert actual.inventory.silence_phones == expected.inventory.silence_phones
    sets = ("--background=data/background", "--eval=data/dev", "--trials=data/dev/trials")
    lattices = [
        f"--{role}-lattices=exp/chain/decode_{name}"
        for role, name in (("background", "background"), ("eval", "dev"))
    ]
    model = ("--system=mllr-2t", f"--asr={directory}.zip")
    assert "Found no fault" in cli("check", *model, *sets, *lattices, tmp_path / "out").err


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("phones.txt", "", "no table of phone names"),
        ("phones.txt", "AA 1\n", "no phone is named as silence"),
        ("meta.json", "{", "invalid JSON"),
        ("meta.json", '{"features": {"frame_shift": 5}}', "frame_shift must be 10"),
    ],
)
def test_invalid_models_are_refused(mfa_model, name, text, message):
    (mfa_model / name).write_text(text)
    with pytest.raises(kp.InputError, match=f"english.zip: .*{message}"):
        Recogniser.read(zip_directory(mfa_model))
