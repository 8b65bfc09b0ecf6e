"""Every reader that is written in Python, each with a file that it accepts.

Whatever a file holds, its reader must return or raise InputError. `make fuzz` searches for others.
"""

import gzip
import io
import os
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import soundfile

import kaldiplug as kp
from kaldiplug.adapt.archives import TransformTable, encode_regtree_transforms
from kaldiplug.asr import factory
from kaldiplug.asr.model_directory import resolve_model_directory
from kaldiplug.asr.recogniser import Decoding, Recogniser
from kaldiplug.dataprep import nist
from kaldiplug.dataprep.call_table import read_calls
from kaldiplug.dataprep.switchboard import prepare_switchboard
from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.io.audio import read_audio
from kaldiplug.io.encode import BINARY_MARKER, encode
from kaldiplug.io.specifier import Entry, Specifier
from kaldiplug.io.text import read_script
from kaldiplug.posterior.label_sources import LabelOptions
from kaldiplug.posterior.labels import read_labels
from kaldiplug.posterior.lexicon import Lexicon
from kaldiplug.posterior.sources import PosteriorOptions
from kaldiplug.posterior.transition_info import TransitionInfo
from kaldiplug.scoring.trials import read_scored_pairs

MODEL = kp.AcousticModel(np.arange(4, dtype=np.int32), np.ones(3), np.eye(3), np.ones((3, 3)))
TRANSITION_INFO = TransitionInfo(
    np.arange(-1, 3), np.array([-1, 1, 2, 3]), ("", "SIL", "AA1_B", "T"), (1,)
)
TRANSFORM = encode_regtree_transforms(kp.Transforms.identity(1), "mllr")
TEXTGRID = """File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n1\n<exists>\n1
"IntervalTier"\n"ann - phones"\n0\n1\n2\n0\n0.5\n"AA"\n0.5\n1\n""\n"""
TREE = """<REGTREE> <NUMNODES> 3 <PARENTS> [ 2 2 2 ] </PARENTS> <BASECLASSES> <NUMBASECLASSES> 2
<CLASS> 0 2 0 0 1 0 </CLASS> <CLASS> 1 1 2 0 </CLASS> </BASECLASSES>\n"""


def encode_audio(container, coding):
    file = io.BytesIO()
    soundfile.write(file, np.sin(np.arange(40)) / 2, 8000, coding, format=container)
    return file.getvalue()


def read_audio_file(path):
    read_audio(path, 8000, 0)


def read_data_directory(_):
    data = kp.DataDir.read("data")
    data.resolve(next(iter(data.sides)))


def parse_specifiers(path):
    for text in read_script(path).values():
        with suppress(kp.InputError):
            Specifier.parse(text)
        Entry.parse(text)


def read_classes(path):
    kp.make_classes(path, MODEL, TRANSITION_INFO)


def read_lang(_):
    TRANSITION_INFO.with_lang("lang")


def read_feature_chain(path):
    kp.FeatureChain.from_experiment(Path(path).parent, 1)([np.ones((3, 1), np.float32)])


def read_cepstra_config(path):
    Cepstra.from_kaldi_config("plp", path).compute(np.ones(400, np.float32))


def read_decode_directory(_):
    Decoding.from_location("decode", "lattices")


def make_sre_reader(year):
    return lambda _: nist.prepare_evaluation(year, [Path("sre")], [Path(f"{year}.key")], Path("o"))


def read_sre04(_):
    nist.prepare_background([Path("sre")], [Path("2004.key")], Path("o"))


def read_switchboard(_):
    prepare_switchboard(kp.DataDir.read("data"), Path("swbd"), Path("o"))


def read_transforms(path):
    TransformTable.read(path, "mllr")


def make_source_reader(kind, tokens="tokens/vocab.json"):
    def read_posteriors(path):
        for lexicon in ("words/lexicon", "") if kind in ("ctc", "k2") else ("words/lexicon",):
            labels = LabelOptions(lexicon=lexicon, tokens=tokens)
            decoding = Decoding.from_location(path, kind, labels)
            timed_labels = factory.read_timed_labels(decoding, None)
            recogniser = Recogniser("", factory.make_label_transition_info(decoding, timed_labels))
            with factory.open_posterior_source(
                decoding, recogniser, PosteriorOptions(), timed_labels=timed_labels
            ) as source:
                for key in source.entries.keys():  # noqa: SIM118
                    posteriors = source.read_posteriors(key, source.entries.get(key), 20)
                    assert posteriors is None or np.isfinite(posteriors.weights).all()

    return read_posteriors


def read_lexicon(path):
    lexicon = Lexicon.read(path)
    for word in (*lexicon.entries, "a-at,"):
        lexicon.find_pronunciations(word)
    make_source_reader("words")("words/a.ctm")


def read_vocabulary(path):
    make_source_reader("ctc", path)("tokens/a.npy")


def read_packaged_model(path):
    try:
        with mock.patch.dict(os.environ, XDG_CACHE_HOME="cache"):
            directory = resolve_model_directory(path)
        TRANSITION_INFO.with_lang(directory)
        kp.FeatureChain.from_experiment(directory, 1)
    finally:
        shutil.rmtree("cache", ignore_errors=True)


def encode_arrays(save, *arrays, **named_arrays):
    file = io.BytesIO()
    save(file, *arrays, **named_arrays)
    return file.getvalue()


def encode_zip(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return file.getvalue()


# A path, its content and its reader. Readers of directories see the other files unchanged.
TRIALS = {
    "trials": ("a b target\na c nontarget\n", kp.read_trials),
    "trials.csv": ('model,test,label\r\n"a",b,1\r\na,c,0\r\n', kp.read_trials),
    "trials.ndx": ("7029 f abcd.sph:A\n7030 m abce.sph:B\n", kp.read_trials),
    "trials.gz": (gzip.compress(b"1 a b\n0 a c\n", mtime=0), kp.read_trials),
    "scores": ("a b 1.5\na c -2e3\n", read_scored_pairs),
    "scores.csv": ("model;test;score\na;b;1,5\na;c;-2\n", read_scored_pairs),
}
DIRECTORIES = {
    "feats.scp": ("a x.ark:12[0:9,1:2]\nb ark,scp,t:x,y\nc cat x |\n", parse_specifiers),
    "data/utt2spk": ("u1 s1\nu2 s2\n", read_data_directory),
    "data/segments": ("u1 sw02001-A 0 1.5\nu2 sw02001-B 0.5 -1 1\n", read_data_directory),
    "data/side2spk": ("side,speaker\ns1,ann\ns2,bob\n", read_data_directory),
    "data/spk2gender": ("ann f\ns2 Male\n", read_data_directory),
}
PHONES = {
    "classes": ("vowels AA\nstops t\n", read_classes),
    "regtree": (TREE, read_classes),
    "lang/phones.txt": ("<eps> 0\nSIL 1\nAA 2\nT 3\n", read_lang),
    "lang/phones/silence.csl": ("1:2\n", read_lang),
    "columns": ("sil 0\nAA 1\n#0 2\n", lambda path: LabelOptions(path).read_column_names()),
}
LABELS = {
    "ctm": (";; note\na 1 0 0.5 AA\na 1 0.5 0.25 T 0.9\n", lambda path: read_labels("ctm", path)),
    "grids/a.TextGrid": (TEXTGRID, lambda _: read_labels("textgrids", "grids")),
}
SLF = """VERSION=1.0\nU=a\nbase=10 lmscale=9 wdpenalty=-1 tscale=1 start=0\nN=3 L=3
I=0 t=0\nI=1 t=0.1 W="\\141t"\nI=2 t=0.2\nJ=0 S=0 E=1 a=-3 l=-1
J=1 S=0 E=1 W=a d=:s-AA+T,0.05,-1:T,0.05:\nJ=2 S=1 E=2 W=!NULL\n"""
SPHINX_SLF = """# Lattice generated by PocketSphinx\nstart=1\nend=0\nN=2 L=1
I=0 t=0.1 W=a\nI=1 t=0 W=at\nJ=0 S=1 E=0 a=-9 p=1\n"""
WORD_JSON = """{"segments":[{"words":[{"word":" At,","start":0,"end":0.1}]}]}
[{"result":[{"word":"a","start":0.1,"end":0.2}]},{"chunks":[{"text":"a","timestamp":[0,null]}]}]"""
CLOUD_JSON = """
{"results":[{"channelTag":0,"alternatives":[{"words":[{"word":"a","endTime":"1s"}]}]}]}
{"results":{"items":[{"type":"","start_time":"0","end_time":"1","alternatives":[{"content":"a"}]}]}}
{"recognizedPhrases":[{"nBest":[{"words":[{"word":"a","offsetInTicks":0,"durationInTicks":9}]}]}]}
{"audio_url":"","words":[{"text":"a","start":0,"end":90,"channel":null}]}"""
LOGITS = np.log(np.full((5, 4), 0.01, np.float32) + np.eye(4, dtype=np.float32)[[2, 0, 3, 1, 2]])
WORDS = {
    "words/htk.slf": (SLF, make_source_reader("slf")),
    "words/sphinx.slf": (SPHINX_SLF, make_source_reader("slf")),
    "words/whisper.json": (WORD_JSON, make_source_reader("words")),
    "words/cloud.json": (CLOUD_JSON, make_source_reader("words")),
    "words/a.ctm": ("a 1 0 0.1 at 0.9\na 1 0.1 0.1 a-at\n", make_source_reader("words")),
    "words/lexicon": (
        ";;; note\nAT [at] AA1 T sp\nat(2) 0.5 T # rare\na\tAA\n",
        read_lexicon,
    ),
}
TOKENS = {
    "tokens/a.npy": (encode_arrays(np.save, LOGITS), make_source_reader("ctc")),
    "tokens/all.npz": (encode_arrays(np.savez, a=LOGITS), make_source_reader("ctc")),
    "tokens/k2.txt": ("0 1 2 7 [ 1 ] -1\n0 1 3 -2\n1 2 0\n2 3 -1 0\n3\n", make_source_reader("k2")),
    "tokens/openfst.txt": ("0 1 2 0 1\n1 2 3 0 2\n2 0.5\n", make_source_reader("k2")),
    "tokens/vocab.json": ('{"<pad>": 0, "|": 1, "A": 2, "T": 3}', read_vocabulary),
    "tokens/tokens.txt": ("<blk> 0\n  1\n▁A 2\nT 3\n#0 4\n", read_vocabulary),
}
MFA_FILES = {
    "mfa/meta.json": '{"oov_phone": "x", "features": {"frame_shift": 10, "uses_deltas": false, '
    '"splice_left_context": 1, "splice_right_context": 1, "dither": 0}}',
    "mfa/phones.txt": "<eps> 0\nsil 1\nAA_B 2\nx_S 3\n",
    "mfa/conf/model.conf": "--frame-subsampling-factor=3\n--endpoint.silence-phones=1:3\n",
}
MODELS = {
    **{path: (text, lambda _: read_packaged_model("mfa")) for path, text in MFA_FILES.items()},
    "mfa.zip": (encode_zip(MFA_FILES | {"mfa/final.mdl": ""}), read_packaged_model),
}
OPTIONS = {
    "system.toml": (
        'base = "mllr-2t"\nnap_rank = 4\nwarp = true\nprior_frames = 1.5\n',
        kp.find_system,
    ),
    "deltas/delta_opts": ("--delta-order=1 --delta-window=3", read_feature_chain),
    "deltas/cmvn_opts": ("--norm-means=true --norm-vars=false", read_feature_chain),
    "lda/splice_opts": ("--left-context=1 --right-context=0", read_feature_chain),
    "lda/final.mat": ("[\n1 2\n3 4 ]\n", read_feature_chain),
    "plp.conf": (
        "--sample-frequency=8000 # note\n--num-ceps=9\n--frame-length=20\n",
        read_cepstra_config,
    ),
    "decode/num_jobs": ("1\n", read_decode_directory),
    "decode/log/decode.1.log": (
        "# nnet3-latgen-faster --acoustic-scale=1.0 a | lattice-scale --acoustic-scale=10 b\n",
        read_decode_directory,
    ),
}
BINARY = {
    "transforms.txt": (b"k " + encode(*TRANSFORM, text=True), read_transforms),
    "transforms.ark": (b"k " + BINARY_MARKER + encode(*TRANSFORM), read_transforms),
    "back_end.npz": (
        (Path(__file__).parent / "stored/v1/back_end.npz").read_bytes(),
        lambda path: kp.load(path, kp.BackEnd),
    ),
    "sre/abcd.sph": (encode_audio("NIST", "ULAW"), read_audio_file),
    "sre/abce.wav": (encode_audio("WAV", "PCM_16"), read_audio_file),
    "sre/abcf.flac": (encode_audio("FLAC", "PCM_16"), read_audio_file),
    "sre/abcg.wav": (encode_audio("WAV", "GSM610"), read_audio_file),
}
CORPORA = {
    "sre/male/1side.trn": ("1 abcd.sph\n2 abcd.sph,abce\n", read_sre04),
    "sre/male/1conv4w.trn": ("7029 abcd.sph:A\n", make_sre_reader(2006)),
    "sre/1conv4w-1conv4w.ndx": ("7029 m abce B\n", make_sre_reader(2006)),
    "sre/male/short2.trn": ("7029 abcd.sph:A\n", make_sre_reader(2008)),
    "sre/short2-short3.ndx": ("7029 m abce.sph:B\n", make_sre_reader(2008)),
    "2004.key": ("abcf 1side 77 a ENG 5 m\n", read_sre04),
    "2005.key": ("M7029 abce ENG 9 B ann 9.sph - m\n", make_sre_reader(2005)),
    "2006.key": ("7029 1conv4w ann m ENG\nabce 1conv4w 9 - ann m b ENG\n", make_sre_reader(2006)),
    "2008.key": ("7029,abce,b,target,N,N,N,N,N,Y,Y,N\n", make_sre_reader(2008)),
    "swbd/call_con_tab.csv": ('2001, "A", 7, "1"\n2001, "B", 8, "1"\n', read_switchboard),
    "swbd/caller_tab.csv": ('7, 32, "N", "FEMALE"\n8, 32, "N", "MALE"\n', read_switchboard),
    "calls.csv": (
        "file,speaker,channel,set\n"
        "abcd,a,A,eval\nabce.wav,b,B,eval\nabcf,c,1,background\nabcg,d,2,background\n",
        lambda path: read_calls(Path(path), Path("sre"), 0.5),
    ),
}
FAMILIES = {
    "trials": TRIALS,
    "folders": DIRECTORIES,
    "phones": PHONES,
    "labels": LABELS,
    "words": WORDS,
    "tokens": TOKENS,
    "models": MODELS,
    "options": OPTIONS,
    "binary": BINARY,
    "corpora": CORPORA,
}
FILES = {path: entry for family in FAMILIES.values() for path, entry in family.items()}
SEEDS = {
    path: seed.encode() if isinstance(seed, str) else seed for path, (seed, _) in FILES.items()
}


def write_seed_files():
    """Write all files into the working directory."""
    stubs = {"decode/lat.1.gz": gzip.compress(b""), "data/wav.scp": b"", "mfa/final.mdl": b""}
    for path, content in (SEEDS | stubs).items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content)


def run_reader(path, content):
    """Run the reader of `path` on `content` instead of the seed."""
    Path(path).write_bytes(content)
    try:
        FILES[path][1](path)
    finally:
        Path(path).write_bytes(SEEDS[path])
