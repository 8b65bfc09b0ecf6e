"""The mapping from a recogniser's transition ids to pdfs and phones."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kaldiplug.arrays import Bools, Ints
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.output import PathLike
from kaldiplug.io.store import serializable
from kaldiplug.io.text import read_map, read_rows
from kaldiplug.posterior.tree import DecisionTree

WORD_POSITIONS = ("_B", "_I", "_E", "_S")


@serializable("inventory")
@dataclass(frozen=True, eq=False)
class TransitionInfo:
    """The pdf and phone of each transition id.

    Attributes:
        pdfs: Pdf id by transition id, (id_count,); -1 for unused ids.
        phones: Phone id by transition id, (id_count,); -1 for unused ids.
        phone_names: Name by phone id.
        silence_phones: Ids of the silence phones.
        links: Source and destination HMM state by transition id, (id_count, 2); -1 for self-loops.
    """

    pdfs: Ints
    phones: Ints
    phone_names: tuple[str, ...] = ()
    silence_phones: tuple[int, ...] = ()
    links: Ints | None = None

    @cached_property
    def num_pdfs(self) -> int:
        """The number of pdfs."""
        return int(self.pdfs.max()) + 1

    @cached_property
    def used_phones(self) -> list[int]:
        """The sorted ids of the phones that have a transition id."""
        return sorted(set(self.phones.tolist()) - {-1})

    @cached_property
    def is_speech(self) -> Bools:
        """For each pdf, whether a phone other than silence uses it."""
        return self.get_pdf_mask(sorted(set(self.used_phones) - set(self.silence_phones)))

    def get_pdf_mask(self, phones: list[int]) -> Bools:
        """Return the mask (num_pdfs,) of the pdfs that any of the phone ids `phones` uses."""
        mask = np.zeros(self.num_pdfs, bool)
        mask[self.pdfs[np.isin(self.phones, phones)]] = True
        return mask

    @cached_property
    def has_single_state_hmms(self) -> bool:
        """Whether every phone has one HMM state, as in a chain model."""
        return self.links is not None and bool(self.links.max() <= 0)

    def check_path(self, ids: Ints, tree: DecisionTree | None = None) -> None:
        """Raise InputError if the transition ids `ids` (frame_count,) come from another model.

        Such ids may be in range, but do not follow the HMMs. Any sequence follows single-state
        HMMs, so there the phones must agree with `tree`, if given, and with their word positions.
        """
        if self.links is None:
            return
        ids = ids[self.links[ids, 0] >= 0]  # without self-loops
        sources, destinations = self.links[ids].T
        violations, rule = sources[1:] != destinations[:-1], "the model's HMMs"
        max_violations = max(3, len(ids) / 5)
        if self.has_single_state_hmms and tree:
            violations = tree.find_first_pdfs(self.phones[ids]) != self.pdfs[ids]
            rule, max_violations = f"the tree {tree.name}", max(1, len(ids) / 20)
        elif self.has_single_state_hmms and self._word_positions is not None:
            positions = self._word_positions[self.phones[ids]]
            is_open, continues = (np.isin(positions, p) for p in (("_B", "_I"), ("_I", "_E")))
            violations, rule = is_open[:-1] != continues[1:], "the word positions of the phones"
        if violations.sum() > max_violations:
            raise InputError(
                f"the transition ids do not follow {rule}; was this made with another model?"
            )

    @cached_property
    def _word_positions(self) -> NDArray[np.str_] | None:
        """The suffix of each phone's name, by id; None unless phones are position-dependent."""
        suffixes = [name[-2:] for name in self.phone_names]
        return np.array(suffixes) if set(suffixes).issuperset(WORD_POSITIONS) else None

    def with_lang(self, lang: PathLike, model_directory: PathLike | None = None) -> TransitionInfo:
        """Add the names in `lang/phones.txt` and the silence in `lang/phones/silence.csl`.

        If `model_directory` has a phones.txt, the two must name the model's phones alike.
        """
        table_path, silence_path = Path(lang, "phones.txt"), Path(lang, "phones", "silence.csl")
        names = read_symbols(table_path)
        if unnamed := [phone for phone in self.used_phones if phone not in names]:
            raise InputError(
                f"{table_path}: the model's phone {unnamed[0]} is missing; "
                "is this its lang directory?"
            )
        if model_directory and (model_table_path := Path(model_directory, "phones.txt")).exists():
            model_names = read_symbols(model_table_path)
            for phone in self.used_phones:
                if names[phone] != model_names.get(phone):
                    raise InputError(
                        f"{table_path}: phone {phone} is {names[phone]}, but "
                        f"{model_names.get(phone)} in {model_table_path}; "
                        "use the lang directory that the model was trained with"
                    )
        tokens = re.split(r"[:\s]+", " ".join(" ".join(row) for _, row in read_rows(silence_path)))
        with add_error_context(silence_path):
            silence_ids = tuple(_parse_phone_id(token) for token in tokens if token)
        if set(silence_ids).issuperset(self.used_phones):
            raise InputError(f"{silence_path}: every phone is listed as silence")
        phone_names = tuple(names.get(phone, "") for phone in range(self.used_phones[-1] + 1))
        return replace(self, phone_names=phone_names, silence_phones=silence_ids)


def read_symbols(path: PathLike) -> dict[int, str]:
    """Read the symbol table at `path`, such as phones.txt, as a mapping from id to name."""
    table = read_map(path)
    with add_error_context(path):
        return {_parse_phone_id(number): name for name, number in table.items()}


def _parse_phone_id(text: str) -> int:
    if not text.isdecimal():
        raise InputError(f"'{text}' is not an integer phone id")
    return int(text)
