"""Vocabularies, CTC logits and k2 lattices."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import kaldiplug as kp
from kaldiplug.asr.factory import (
    make_label_transition_info,
    open_posterior_source,
    read_timed_labels,
)
from kaldiplug.asr.recogniser import Decoding, Recogniser
from kaldiplug.posterior.k2 import read_k2_posteriors
from kaldiplug.posterior.label_sources import LabelOptions
from kaldiplug.posterior.sources import PosteriorOptions
from kaldiplug.posterior.tokens import Vocabulary, decode_words

TOKENS = ["<pad>", "|", "A", "T"]
PATH = [0, 2, 0, 0, 3, 1, 0, 0, 0, 0, 0, 0]  # at 25 rows a second
LOGITS = 20 * np.eye(4, dtype=np.float32)[PATH] - 3
EXPECTED_PHONES = "A" * 12 + "T" * 16 + "-" * 20
K2_LATTICE = "0 1 2 -1\n0 1 3 -2\n1 2 0 0.5\n2 3 -1 0\n3\n"


@pytest.fixture(autouse=True)
def vocabulary(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("vocab.json").write_text(json.dumps({token: n for n, token in enumerate(TOKENS)}))
    Path("outputs").mkdir()


def write_text(name, text):
    Path(name).write_text(text)
    return name


def read_best_phones(kind, location, frame_count=48, tokens="vocab.json", **options):
    decoding = Decoding.from_location(location, kind, LabelOptions(tokens=tokens, **options))
    info = make_label_transition_info(decoding, read_timed_labels(decoding, None))
    with open_posterior_source(decoding, Recogniser("", info), PosteriorOptions()) as source:
        posteriors = source.read_posteriors("u", source.entries.get("u"), frame_count)
    masses = np.array([posteriors.mass(1.0 * (info.phones == n)) for n in info.used_phones])
    np.testing.assert_allclose(masses.sum(0), 1, atol=0.05)
    return "".join(info.phone_names[n].replace("sil", "-") for n in masses.argmax(0))


def test_logit_containers_agree():
    np.save("outputs/u.npy", np.asfortranarray(LOGITS[None].astype(np.float16)))
    np.savez_compressed("all.npz", v=LOGITS[:1], u=LOGITS)
    np.savez("u.npz", LOGITS)
    with kp.write_table("ark:logits") as writer:
        writer.write("u", LOGITS)
    for location in ("outputs", "outputs/u.npy", "all.npz", "u.npz", "ark:logits"):
        assert read_best_phones("ctc", location) == EXPECTED_PHONES


@pytest.mark.parametrize(
    ("name", "text", "columns"),
    [
        ("tokens.txt", "<blk> 0\n▁ 1\n▁A 2\nT 3\n#0 4\n", [0, 1, 2, 3]),
        ("tokens.txt", "  0\r\nA 1\r\nT 2\r\n<blk> 3\r\n", [1, 2, 3, 0]),
        ("tokenizer.vocab", "▁\t-0.5\nA\t-1.5\nT\t-2.5\n", [1, 2, 3, 0]),
        ("labels.json", '[" ", "A", "T"]', [1, 2, 3, 0]),
    ],
)
def test_vocabulary_formats_agree(name, text, columns):
    np.save("u.npy", LOGITS[:, columns])
    assert read_best_phones("ctc", "u.npy", tokens=write_text(name, text)) == EXPECTED_PHONES


def test_tokens_spell_words_for_lexicon():
    np.save("u.npy", LOGITS)
    phones = read_best_phones("ctc", "u.npy", lexicon=write_text("lexicon", "at X Y\n"))
    assert phones == "X" * 15 + "Y" * 15 + "-" * 18


def test_repeated_tokens_merge_unless_blank_separates_them():
    vocabulary = Vocabulary("", ("<blk>", "▁TO", "O", "▁A"))
    tokens = kp.Posteriors.from_alignment(np.array([1, 1, 2, 2, 0, 2, 0, 3, 0, 3, 3]))
    words = [(h.start, h.end, h.word.text) for h in decode_words(tokens, vocabulary)]
    assert words == [(0, 6, "TOOO"), (7, 8, "A"), (9, 11, "A")]


@pytest.mark.parametrize(
    ("logits", "options", "message"),
    [
        (LOGITS.T, {}, "12 columns for 4 tokens"),
        (np.stack([LOGITS] * 2), {}, "expected floats of shape"),
        (np.array([[None]]), {}, "expected floats of shape"),
        (LOGITS * np.nan, {}, "NaN"),
        (LOGITS, {"frame_count": 300}, "same segments"),
        (LOGITS, {"frame_rate": 50}, "frame rate"),
        (LOGITS, {"tokens": ""}, "--tokens"),
    ],
)
def test_invalid_logits_are_refused(logits, options, message):
    np.save("u.npy", logits)
    with pytest.raises(kp.InputError, match=message):
        read_best_phones("ctc", "u.npy", **options)


@pytest.mark.parametrize("text", ['{"a": 0, "b": 0}', '{"en": {"a": 0}}', "3"])
def test_invalid_vocabularies_are_refused(text):
    with pytest.raises(kp.InputError, match="distinct ids"):
        Vocabulary.read(write_text("vocab.json", text))


@pytest.mark.parametrize(
    "text",
    [
        K2_LATTICE,
        "k2.Fsa: 0 1 2 7 [ 4 5 ] -1\n0 1 3 0 [ ] -2\n1 2 0 0 [ ] 0\n2 3 -1 -1 [ -1 ] 0\n3\n",
        "5\t1\t2\t0\t0.5\n5\t7\t3\t0\t1\n1\t2\t0\n7\t3\t0\n2 0.5\n3 1\n",  # OpenFst's costs
    ],
)
def test_k2_forms_give_same_posteriors(text):
    path = Path(write_text("u.txt", text))
    posteriors, weight = read_k2_posteriors(path, 4), 1 / (1 + math.exp(-1))
    actual = np.column_stack([posteriors.mass(token) for token in np.eye(4)])
    np.testing.assert_allclose(actual, [[0, 0, weight, 1 - weight], [1, 0, 0, 0]], atol=1e-6)
    assert read_k2_posteriors(path, 4, one_best=True).ids.tolist() == [2, 0]


def test_k2_lattice_equals_its_logits():
    arcs = [f"{row} {row + 1} {n} {LOGITS[row, n]}\n" for row, n in np.ndindex(LOGITS.shape)]
    write_text("outputs/u.txt", "".join(arcs) + "12 13 -1 0\n13\n")
    assert read_best_phones("k2", "outputs") == EXPECTED_PHONES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (K2_LATTICE[:-2], "truncated"),
        ("0 2 3 0\n" + K2_LATTICE, "paths differ in length"),
        ("0 0 3 0\n" + K2_LATTICE, "cycle"),
        ("0 1 900 0\n" + K2_LATTICE, "line 1: label 900"),
        ("k2.FsaVec: \nFsaVec[0]: " + K2_LATTICE, "single Fsa"),
    ],
)
def test_invalid_k2_lattices_are_refused(text, message):
    with pytest.raises(kp.InputError, match=message):
        read_k2_posteriors(Path(write_text("u.txt", text)), 4)
