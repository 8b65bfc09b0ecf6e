"""Pronunciation lexicons in the formats of Kaldi, CMUdict, HTK and the Montreal Forced Aligner."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from kaldiplug.errors import InputError
from kaldiplug.io.dialect import CTM_COMMENT
from kaldiplug.io.headers import Column
from kaldiplug.io.text import TextTable
from kaldiplug.posterior.phone_names import is_silence

MAX_WORD_PHONES = 100
MAX_PRONUNCIATIONS = 64  # of one word

_VARIANT_SUFFIX = re.compile(r"(?<=.)\(\d+\)$")
_PROBABILITY = re.compile(r"\d*[.,]\d+(?:[eE][-+]?\d+)?|\d[eE]-\d+")
_SENTENCE_MARKER = re.compile(r"!(NULL|SIL|ENTER|EXIT|SENT_START|SENT_END)|SENT-(START|END)")


class Pronunciation(NamedTuple):
    """A sequence of `phones` with its prior `probability`, which need not be normalized."""

    phones: tuple[str, ...]
    probability: float = 1.0


@dataclass(frozen=True)
class Lexicon:
    """The `entries` of a lexicon: for each case-folded word, the other fields of its rows.

    `has_probabilities` is whether every row has a number there, which makes "1" a probability.
    """

    entries: Mapping[str, Sequence[Sequence[str]]]
    has_probabilities: bool = False

    @classmethod
    def read(cls, path: str) -> Lexicon:
        """Read the rows `word [probabilities] phone phone ...` of `path`."""
        table = TextTable(path)
        word_column, phone_cells = 0, slice(1, None)
        if columns := table.find_columns((Column.WORD, Column.PRONUNCIATION)):
            is_last = columns[1] == len(table.header) - 1  # each phone may then have its own cell
            word_column = columns[0]
            phone_cells = slice(columns[1], None if is_last else columns[1] + 1)
        rows = [
            (line, record[word_column], " ".join(record[phone_cells]).partition(" # ")[0].split())
            for line, record in table.iter_records()
            if len(record) > word_column and not record[0].startswith(CTM_COMMENT)
        ]
        if not any(fields for _, _, fields in rows):
            raise InputError(f"{path}: the lexicon is empty, or has no phones")
        # Kaldi's phones/align_lexicon.txt repeats each word.
        first_field = int(all(fields[:1] == [word] for _, word, fields in rows[:1000]))
        first_field &= any(len(fields) > 1 for _, _, fields in rows)
        entries: dict[str, list[Sequence[str]]] = {}
        for line, word, fields in rows:
            variants = entries.setdefault(_fold_word(word), [])
            variants.append(fields[first_field:])
            if len(fields) > MAX_WORD_PHONES or len(variants) > MAX_PRONUNCIATIONS:
                raise table.error(
                    line,
                    f"'{word[:40]}' has over {MAX_WORD_PHONES} phones or over "
                    f"{MAX_PRONUNCIATIONS} pronunciations; is this a lexicon?",
                )
        is_numeric = (f and (f[0] == "1" or _PROBABILITY.fullmatch(f[0])) for _, _, f in rows)
        if all(len(fields) == 1 and fields[0].isdecimal() for _, _, fields in rows):
            raise InputError(f"{path}: this is a symbol table; a lexicon gives each word's phones")
        return cls(entries, all(is_numeric))

    def find_pronunciations(self, text: str) -> list[Pronunciation] | None:
        """Return the pronunciations of `text`: none for non-speech, and None if it is missing.

        Case is ignored. A word that is not listed is tried without its outer punctuation, and then
        as a compound of its parts between hyphens or spaces.
        """
        word = _fold_word(text)
        if word in self.entries and (pronunciations := self._parse_entry(word)):
            return pronunciations
        if is_non_speech_word(text):
            return []
        parts = [_strip_punctuation(word)]
        if parts[0] not in self.entries:
            parts = [_strip_punctuation(part) for part in re.split(r"[-\s]+", parts[0]) if part]
        variants = [self._parse_entry(part) for part in parts[: MAX_WORD_PHONES + 1]]
        if not variants or not all(variants):
            return None
        if len(variants) == 1:
            return variants[0]
        phones = tuple(phone for part in variants for phone in part[0].phones)
        return [Pronunciation(phones)] if len(phones) <= MAX_WORD_PHONES else None

    def _parse_entry(self, word: str) -> list[Pronunciation]:
        """Return the distinct pronunciations of the folded `word`, which are parsed on demand."""
        probabilities: dict[tuple[str, ...], float] = {}
        for row in self.entries.get(word, ()):
            has_output_symbol = len(row) > 1 and row[0].startswith("[") and row[0].endswith("]")
            fields = row[has_output_symbol:]
            numbers = list(takewhile(_PROBABILITY.fullmatch, fields))
            if phones := tuple(fields[len(numbers) or self.has_probabilities :]):
                probability = float(numbers[0].replace(",", ".")) if numbers else 1.0
                probabilities[phones] = min(max(probability, 1e-6), 1)
        return list(map(Pronunciation._make, probabilities.items()))


def is_non_speech_word(text: str) -> bool:
    """Return whether `text` is a label for silence or noise, a sentence marker, or punctuation."""
    return is_silence(text) or bool(_SENTENCE_MARKER.fullmatch(text)) or not re.search(r"\w", text)


def _fold_word(word: str) -> str:
    if not word.isascii():
        word = unicodedata.normalize("NFC", word).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return (_VARIANT_SUFFIX.sub("", word) if word.endswith(")") else word).casefold()


def _strip_punctuation(word: str) -> str:
    """Return `word` without outer punctuation. Combining marks, as in Devanagari, are kept."""
    return word.strip("".join(c for c in set(word) if unicodedata.category(c)[0] in "PZ"))
