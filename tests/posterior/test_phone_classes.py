# ruff: noqa: RUF001
from dataclasses import replace

import numpy as np
import pytest

from kaldiplug import AcousticModel, InputError, make_classes, read_model
from kaldiplug.gmm.phone_sets import classify_phones

SETS = {
    "ARPAbet": ("IY1_B eh0 AY2", "AA1_E UW ER0", "P_I t Y NG HH"),
    "IPA": ("iː ɪ ˈɛ æ aj eɪ ỹ", "ɑː ə ɚ aw ɔj u˥˩ ã o3", "p t k m tʃ t͡s ŋ j ɹ n̩ pʰ ç ʔ ɫ̩"),
    "X-SAMPA": (
        'i: I_B E { aI 2: 9 e_" Y',
        "A: @ 3` V Q aU 6 }",
        r"p t k m tS N j r\ n= 4 ? M\ t_h",
    ),
}


@pytest.mark.parametrize("alphabet", SETS)
def test_vowels_and_consonants_are_classified(alphabet, caplog):
    groups = zip(("front", "vowel", "consonant"), SETS[alphabet], strict=True)
    expected = {phone: kind for kind, phones in groups for phone in phones.split()}
    assert dict(zip(expected, classify_phones(list(expected)), strict=True)) == expected
    assert (f"read as {alphabet}" in caplog.text) == (alphabet != "ARPAbet")


@pytest.mark.parametrize("phones", ["p1 p2 p3 p4", "1 2 3 4", "A B E K M P T V", "а б в п т к"])
def test_unknown_phone_sets_are_not_misidentified(phones):
    assert classify_phones(phones.split()) is None


def test_addition_to_arpabet_is_named(caplog):
    assert classify_phones(["AA", "IY", "P", "T", "K", "S", "M", "N", "OH"])[-1] == "vowel"
    assert "OH as a vowel" in caplog.text


def test_clusters_of_ubm_are_its_separate_groups():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(60) % 4)
    means = 10 * rng.standard_normal((4, 5))[groups] + rng.standard_normal((60, 5))
    ubm = AcousticModel.ubm(np.full(60, 1 / 60), means, np.ones((60, 5)))
    classes = make_classes("4C", ubm, None)
    assert len(classes) == len(set(zip(groups, classes.gaussian_to_class, strict=True))) == 4
    assert set(classes.gaussian_to_class) == {0, 1, 2, 3}
    for spec in ("0c", "61c"):
        with pytest.raises(InputError, match="1 to 60 clusters"):
            make_classes(spec, ubm, None)


def test_unknown_set_is_clustered_with_warning(demo, caplog):
    model = read_model("exp/tri/final.mdl")
    named = model.inventory.with_lang("data/lang")
    unnamed = replace(named, phone_names=tuple(f"p{i}" for i in range(len(named.phone_names))))
    clusters = make_classes("2t", model.gaussians, unnamed).gaussian_to_class
    assert "no known set" in caplog.text
    phonetic = make_classes("2t", model.gaussians, named).gaussian_to_class
    assert ((clusters < 0) == (phonetic < 0)).all()
    agreement = (clusters == phonetic)[phonetic >= 0].mean()
    assert max(agreement, 1 - agreement) > 0.65
