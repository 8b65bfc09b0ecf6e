"""Vowel and consonant classification of ARPAbet, IPA and X-SAMPA phones."""
# ruff: noqa: RUF001, RUF002

import re
import unicodedata
from collections.abc import Sequence

from kaldiplug.errors import format_key_list
from kaldiplug.log import log
from kaldiplug.posterior.phone_names import strip_position, strip_stress

FRONT_VOWELS = {"IY", "IH", "EY", "EH", "AE", "AY", "IX"}
OTHER_VOWELS = {"AA", "AH", "AO", "AW", "AX", "AX-H", "AXR", "ER", "OW", "OY", "UH", "UW", "UX"}
CONSONANTS = {
    *("B", "CH", "D", "DH", "DX", "EL", "EM", "EN", "F", "G", "HH", "JH", "K", "L", "M", "N"),
    *("NG", "NX", "P", "Q", "R", "S", "SH", "T", "TH", "V", "W", "WH", "Y", "Z", "ZH"),
    *("BCL", "DCL", "GCL", "KCL", "PCL", "TCL", "ENG", "HV"),  # TIMIT's
}
ARPABET = (
    dict.fromkeys(FRONT_VOWELS, "front")
    | dict.fromkeys(OTHER_VOWELS, "vowel")
    | dict.fromkeys(CONSONANTS, "consonant")
)
MIN_ARPABET_FRACTION = 0.85  # below 1, because lexicons add nonstandard phones

IPA_VOWELS = "iyɪʏeøɛœæaɶɨʉɘɵəɜɞɐɯuʊɤoʌɔɑɒɚɝᵻᵿ"
XSAMPA_VOWELS = "iyIYe2E9{a&1}@8@336MuU7oVOAQ"  # in the same order
IPA_LETTERS = re.compile(r"[a-zæðøħŋœβθχǀ-ǃɐ-ʯᵻᵿⱱ]{1,4}")
XSAMPA_LETTERS = re.compile(r"(?:[A-Za-z1-9@{}&?]\\?`?){1,4}")
XSAMPA_MARKS = re.compile(r"""_.*|[:"%'~=.)^-]""")
COMMON_CONSONANTS = set("ptkmnsl")  # identical in IPA and X-SAMPA; every language has several


def classify_phones(phones: Sequence[str]) -> list[str] | None:
    """Return 'front', 'vowel' or 'consonant' for each of `phones`; None for an unknown set."""
    if categories := _classify_arpabet([strip_stress(phone).upper() for phone in phones]):
        return categories
    names = [strip_position(phone) for phone in phones]
    for alphabet, extract_letters in (
        ("IPA", _extract_ipa_letters),
        ("X-SAMPA", _extract_xsampa_letters),
    ):
        spellings = [extract_letters(name) for name in names]
        if all(spellings) and len(COMMON_CONSONANTS.intersection(spellings)) >= 3:
            categories = [_classify_ipa(letters) for letters in spellings]
            vowels = {
                name
                for name, category in zip(names, categories, strict=True)
                if category != "consonant"
            }
            if vowels:
                log.warning(
                    "The phones are read as %s, with the vowels %s; if that is wrong, give the "
                    "classes in a file",
                    alphabet,
                    format_key_list(sorted(vowels), 60),
                )
                return categories
    return None


def _classify_arpabet(names: list[str]) -> list[str] | None:
    distinct = set(names)
    unknown_phones = sorted(distinct - ARPABET.keys())
    if len(unknown_phones) > (1 - MIN_ARPABET_FRACTION) * len(distinct) or not distinct & (
        FRONT_VOWELS | OTHER_VOWELS
    ):
        return None
    inferred = {name: "vowel" if name[:1] in "AEIOU" else "consonant" for name in unknown_phones}
    if inferred:
        phone_list = format_key_list(
            [f"{name} as a {category}" for name, category in inferred.items()], 20
        )
        log.warning(
            "These phones are not ARPAbet, and are taken by their first letter: %s", phone_list
        )
    return [ARPABET.get(name) or inferred[name] for name in names]


def _extract_ipa_letters(name: str) -> str:
    """Strip length, stress, tone and articulation marks from `name`; return "" if it is not IPA."""
    letters = "".join(
        symbol
        for symbol in unicodedata.normalize("NFD", name)
        if unicodedata.category(symbol) not in ("Mn", "Lm", "Sk", "No") and symbol not in ":'"
    )
    # Tones may be numbered, but in plain ASCII a digit may be an X-SAMPA vowel.
    letters = re.sub(rf"(?<=[{IPA_VOWELS}])_?\d+$", "", letters)
    return letters if IPA_LETTERS.fullmatch(letters) else ""


def _extract_xsampa_letters(name: str) -> str:
    """Strip marks from `name` and convert its vowels to IPA; return "" if it is not X-SAMPA."""
    letters = XSAMPA_MARKS.sub("", name)
    if not XSAMPA_LETTERS.fullmatch(letters):
        return ""
    to_ipa = str.maketrans(XSAMPA_VOWELS, IPA_VOWELS[: len(XSAMPA_VOWELS)])
    return letters.replace("M\\", "w").translate(to_ipa)  # M is a vowel, but M\ a glide


def _classify_ipa(letters: str) -> str:
    """Classify a phone by its first vowel, except that /aɪ/ is front, like ARPAbet's AY."""
    nucleus = re.search(rf"[{IPA_VOWELS}].*", letters)
    if nucleus is None:
        return "consonant"
    return "front" if re.match(r"[iyɪʏeøɛœæ]|a[iɪj]", nucleus[0]) else "vowel"
