"""Regression classes: which Gaussians share a transform."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.errors import InputError, add_error_context, format_key_list
from kaldiplug.gmm.clustering import cluster_model
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.phone_sets import classify_phones
from kaldiplug.gmm.regtree import is_regtree, read_regtree
from kaldiplug.io.output import PathLike
from kaldiplug.io.store import serializable
from kaldiplug.io.text import read_lists
from kaldiplug.log import log
from kaldiplug.posterior.phone_names import strip_position, strip_stress
from kaldiplug.posterior.transition_info import TransitionInfo

PHONETIC_CLASSES: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    "2t": {"vowels": ("front", "vowel"), "consonants": ("consonant",)},
    "3t": {"front-vowels": ("front",), "other-vowels": ("vowel",), "consonants": ("consonant",)},
}


@serializable("regression classes", {"gaussian_to_class": "of_gaussian"})
@dataclass(frozen=True, eq=False)
class Classes:
    """An assignment of Gaussians to regression classes.

    Attributes:
        names: The name of each class.
        gaussian_to_class: Class indices, (gaussian_count,); -1 excludes one, such as silence.
    """

    names: tuple[str, ...]
    gaussian_to_class: Ints

    @classmethod
    def numbered(cls, prefix: str, gaussian_to_class: Ints) -> Classes:
        """Return classes named `prefix`-0, `prefix`-1, ... for indices (gaussian_count,)."""
        return cls(
            tuple(f"{prefix}-{n}" for n in range(gaussian_to_class.max() + 1)), gaussian_to_class
        )

    def __len__(self) -> int:
        return len(self.names)

    def add_silence_class(self) -> Classes:
        """Return these classes plus a `silence` class for the excluded Gaussians, if any."""
        if self.gaussian_to_class.min() >= 0:
            return self
        gaussian_to_class = np.where(self.gaussian_to_class < 0, len(self), self.gaussian_to_class)
        return Classes((*self.names, "silence"), gaussian_to_class.astype(np.int32))

    def pdf_weights(self, model: AcousticModel) -> Floats:
        """Return 1 for each pdf of `model` with a Gaussian in a class, else 0; (pdf_count,)."""
        return (model.sum_by_pdf((self.gaussian_to_class >= 0) * 1.0) > 0).astype(np.float32)


def make_classes(spec: PathLike, model: AcousticModel, inventory: TransitionInfo | None) -> Classes:
    """Build regression classes for the Gaussians of `model`.

    Args:
        spec: `1t`, `2t`, `3t`, a cluster count such as `4c`, or a path. The file is a Kaldi
            regression tree, or has a class name and its phones on each line.
        model: The acoustic model or UBM.
        inventory: The model's transition information; None for a UBM. Phonetic classes require its
            phone names.
    """
    spec = str(spec)
    if spec.lower() == "1t":
        is_speech = np.ones(model.num_pdfs, bool) if inventory is None else inventory.is_speech
        return Classes(
            ("speech",), np.where(is_speech, 0, -1).astype(np.int32)[model.gaussian_to_pdf]
        )
    if cluster_match := re.fullmatch(r"(\d{1,6})c", spec.lower()):
        return _make_cluster_classes(int(cluster_match[1]), model, inventory)
    class_to_categories = PHONETIC_CLASSES.get(spec.lower())
    if not class_to_categories and not Path(spec).is_file():
        raise InputError(f"{spec}: the classes are not 1t, 2t, 3t, clusters such as 4c, or a file")
    if not class_to_categories and is_regtree(spec):
        return Classes.numbered("leaf", read_regtree(spec, model))
    if inventory is None or not inventory.phone_names:
        raise InputError(
            f"classes {spec} need a recogniser's model and its lang directory; clusters such as "
            "2c need neither"
        )
    if class_to_categories:
        return _make_phonetic_classes(class_to_categories, model, inventory)
    rows = read_lists(spec)
    with add_error_context(spec):
        return _make_classes_from_phones(_resolve_phone_names(rows, inventory), model, inventory)


def _get_speech_phones(transition_info: TransitionInfo) -> list[int]:
    return [
        phone
        for phone in transition_info.used_phones
        if phone not in transition_info.silence_phones
    ]


def _make_cluster_classes(
    cluster_count: int, model: AcousticModel, transition_info: TransitionInfo | None
) -> Classes:
    is_speech = transition_info.is_speech if transition_info else None
    return Classes.numbered("cluster", cluster_model(model, cluster_count, is_speech))


def _make_phonetic_classes(
    class_to_categories: Mapping[str, tuple[str, ...]],
    model: AcousticModel,
    transition_info: TransitionInfo,
) -> Classes:
    phones = _get_speech_phones(transition_info)
    categories = classify_phones([transition_info.phone_names[phone] for phone in phones])
    if categories is None:
        log.warning(
            "The phones are of no known set (ARPAbet, IPA, X-SAMPA), so the classes are %d "
            "clusters of the model's states; to choose them, give the classes in a file",
            len(class_to_categories),
        )
        return _make_cluster_classes(len(class_to_categories), model, transition_info)
    class_to_phones = {
        name: [
            phone for phone, category in zip(phones, categories, strict=True) if category in members
        ]
        for name, members in class_to_categories.items()
    }
    return _make_classes_from_phones(class_to_phones, model, transition_info)


def _resolve_phone_names(
    rows: Mapping[str, list[str]], transition_info: TransitionInfo
) -> dict[str, list[int]]:
    """Map each class in `rows` to phone ids.

    A phone name also matches its stress and word-position variants. An exact match takes precedence
    over a case-insensitive one.
    """
    exact_index, casefolded_index = defaultdict(set), defaultdict(set)
    for phone in transition_info.used_phones:
        name = transition_info.phone_names[phone]
        for variant in (name, strip_position(name), strip_stress(name)):
            exact_index[variant].add(phone)
            casefolded_index[variant.casefold()].add(phone)
    if unknown := [
        n for names in rows.values() for n in names if n.casefold() not in casefolded_index
    ]:
        raise InputError(
            f"phone {format_key_list(unknown)} is not one of the model's; see phones.txt"
        )
    class_to_phones = {
        name: sorted(
            {phone for n in names for phone in exact_index.get(n) or casefolded_index[n.casefold()]}
        )
        for name, names in rows.items()
    }
    unassigned_phones = set(_get_speech_phones(transition_info)).difference(
        *class_to_phones.values()
    )
    if class_to_phones and unassigned_phones:
        names = sorted(
            {strip_stress(transition_info.phone_names[phone]) for phone in unassigned_phones}
        )
        log.warning("Phones in no class are left out: %s", format_key_list(names, 8))
    return class_to_phones


def _make_classes_from_phones(
    class_to_phones: Mapping[str, list[int]], model: AcousticModel, transition_info: TransitionInfo
) -> Classes:
    names = tuple(class_to_phones)
    if not names:
        raise InputError("there are no classes")
    pdf_to_class = np.full(model.num_pdfs, -1, np.int32)
    for index, (name, phones) in enumerate(class_to_phones.items()):
        if not phones:
            raise InputError(f"class {name} has no phones")
        pdf_mask = transition_info.get_pdf_mask(phones)
        if (shared := np.flatnonzero(pdf_mask & (pdf_to_class >= 0))).size:
            sharing_phones = transition_info.phones[transition_info.pdfs == shared[0]]
            phone_list = format_key_list(
                sorted({strip_position(transition_info.phone_names[p]) for p in sharing_phones})
            )
            raise InputError(
                f"classes {names[pdf_to_class[shared[0]]]} and {name} share pdf {shared[0]}, of "
                f"{phone_list}; put those phones in one class"
            )
        pdf_to_class[pdf_mask] = index
    return Classes(names, pdf_to_class[model.gaussian_to_pdf])
