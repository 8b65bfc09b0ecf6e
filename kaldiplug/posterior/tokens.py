"""Token posteriors of CTC models: the vocabulary, token durations and word times."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.errors import InputError
from kaldiplug.posterior.keyed_files import read_json_values, read_text
from kaldiplug.posterior.label_sources import FEATURE_RATE
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.posterior.words import Hypothesis, Word

MAX_TOKENS = 200_000
MAX_EXTRA_COLUMNS = (
    2  # NeMo's blank, or the added tokens of Transformers, which no vocabulary lists
)
WORD_START = "\N{LOWER ONE EIGHTH BLOCK}"  # SentencePiece's marker
WORD_DELIMITERS = ("|", " ", "<space>", WORD_START)
MIN_TOKEN_POSTERIOR = 1e-3
MAX_TOKEN_DISTANCE_FRAMES = 10  # a blank frame that is further from every token is silence
SUBSAMPLING_FACTORS = (1, 2, 3, 4, 6, 8)
MAX_EDGE_FRAMES = 8  # that a model's convolutions remove

_BLANK = re.compile(r"(?i)|<(blk|blank|b|pad|eps|epsilon|/?s|sos/eos|ctc_blank)>|\[pad\]|#\d+")


@dataclass(frozen=True)
class Vocabulary:
    """The `tokens` of a model by id, from the file `path`; "" for ids that it omits."""

    path: str
    tokens: tuple[str, ...]

    @classmethod
    def read(cls, path: str) -> Vocabulary:
        """Read `path`: a JSON object of ids or list of tokens, or lines of `token [id]`."""
        if not path:
            raise InputError("CTC logits and k2 lattices need the model's vocabulary (--tokens)")
        if path.lower().endswith(".json"):
            match read_json_values(Path(path)):
                case [dict(ids)]:
                    pairs = list(ids.items())
                case [list(tokens)]:
                    pairs = [(token, index) for index, token in enumerate(tokens)]
                case _:
                    pairs = []
        else:
            lines = [line for line in re.split(r"\r?\n", read_text(Path(path))) if line]
            matches = [re.fullmatch(r"(\S*)[ \t]+([0-9]{1,9})\s*", line) for line in lines]
            pairs = [(match[1] or " ", int(match[2])) for match in matches if match]
            if not pairs:
                pairs = [(line.split("\t")[0], index) for index, line in enumerate(lines)]
            elif len(pairs) < len(lines):
                raise InputError(f"{path}: '{lines[matches.index(None)][:40]}' has no token id")
        by_id = {
            index: token
            for token, index in pairs
            if isinstance(token, str) and isinstance(index, int) and 0 <= index < MAX_TOKENS
        }
        if not pairs or len(by_id) < len(pairs):
            raise InputError(f"{path}: expected tokens with distinct ids from 0 to {MAX_TOKENS:,}")
        vocabulary = cls(path, tuple(by_id.get(index, "") for index in range(max(by_id) + 1)))
        if vocabulary.is_blank.all():
            raise InputError(f"{path}: there are no tokens but blanks and delimiters")
        return vocabulary

    @cached_property
    def names(self) -> list[str]:
        """The text of each token, without a word-start marker; "" for blanks and delimiters."""
        return [
            "" if token in WORD_DELIMITERS or _BLANK.fullmatch(token) else token.lstrip(WORD_START)
            for token in self.tokens
        ]

    @cached_property
    def is_blank(self) -> Bools:
        """Whether each token has no sound of its own, (token_count,)."""
        return np.array([not name for name in self.names])

    @cached_property
    def starts_word(self) -> Bools:
        """Whether each token is a word delimiter or a word's first piece, (token_count,)."""
        return np.array([t in WORD_DELIMITERS or t.startswith(WORD_START) for t in self.tokens])

    @cached_property
    def _output_count(self) -> int:
        """The token count, without the disambiguation symbols that end icefall's tables."""
        return 1 + max(n for n, token in enumerate(self.tokens) if not re.fullmatch(r"#\d+", token))

    def convert_matrix(self, probabilities: Floats) -> Posteriors:
        """Return the sparse form of `probabilities` (row_count, column_count) over these tokens.

        Columns past the vocabulary are blanks, and are dropped.
        """
        column_count = probabilities.shape[1]
        if not self._output_count <= column_count <= len(self.tokens) + MAX_EXTRA_COLUMNS:
            raise InputError(
                f"there are {column_count} columns for {self._output_count} tokens in {self.path}; "
                "the shape must be (frames, tokens)"
            )
        rows, ids = np.nonzero(probabilities[:, : len(self.tokens)] > MIN_TOKEN_POSTERIOR)
        return Posteriors.from_entries(len(probabilities), rows, ids, probabilities[rows, ids])


def spread_tokens(tokens: Posteriors, is_blank: Bools, max_distance: int) -> Posteriors:
    """Return the posteriors of each row's nearest token, summed over all CTC paths.

    On a path, a blank row belongs to the nearest row that has a token, or to the earlier of two. A
    forward and a backward recursion give the probability that all nearer rows are blank.

    Args:
        tokens: Token posteriors by row. The weight that a row lacks is blank.
        is_blank: Which token ids are blanks, (token_count,).
        max_distance: Blank rows that are further than this from any token get no entry.

    Returns:
        Posteriors whose id is 3 * token, plus 0, 1 or 2 for a row before, at or after the token's.
    """
    row_count, is_token = len(tokens), ~is_blank[tokens.ids]
    rows, ids = tokens.entry_frames[is_token], 3 * tokens.ids[is_token]
    weights = tokens.weights[is_token]
    blanks = np.pad(1 - np.bincount(rows, weights, row_count), max_distance, constant_values=1)
    blanks = blanks.clip(0)
    parts = [(rows, ids + 1, weights)]
    all_blank = blanks[max_distance:][:row_count].copy()
    for distance in range(1, max_distance + 1):
        for shift, position in ((distance, 2), (-distance, 0)):
            is_inside = (rows + shift >= 0) & (rows + shift < row_count)
            targets = rows[is_inside] + shift
            shares = weights[is_inside] * all_blank[targets]
            parts.append((targets, ids[is_inside] + position, shares))
            all_blank *= blanks[max_distance - shift :][:row_count]
    return Posteriors.from_entries(row_count, *map(np.concatenate, zip(*parts, strict=True)))


def decode_words(tokens: Posteriors, vocabulary: Vocabulary) -> list[Hypothesis]:
    """Return the words that each row's best token spells, with times in rows."""
    best_ids = _find_best_ids(tokens)
    texts: list[str] = []
    bounds: list[tuple[int, int]] = []
    is_open = False
    for row in np.flatnonzero(best_ids >= 0).tolist():
        token, is_new = best_ids[row], row == 0 or best_ids[row] != best_ids[row - 1]
        is_open &= not (is_new and vocabulary.starts_word[token])
        if name := vocabulary.names[token]:
            if not is_open:
                texts.append("")
                bounds.append((row, row))
                is_open = True
            texts[-1] += name * bool(is_new)
            bounds[-1] = (bounds[-1][0], row + 1)
    return [Hypothesis(*span, Word(text)) for span, text in zip(bounds, texts, strict=True)]


def find_row_step(row_count: int, frame_count: int, frame_rate: float) -> float:
    """Return the feature frames per row of a model's output, for an utterance of `frame_count`.

    Raises InputError unless that is near `frame_rate` rows a second, or, if `frame_rate` is the
    features' own, near one of `SUBSAMPLING_FACTORS`.
    """
    factors = SUBSAMPLING_FACTORS if frame_rate == FEATURE_RATE else (FEATURE_RATE / frame_rate,)
    margin = MAX_EDGE_FRAMES + frame_count / 200
    if not any(abs(row_count * factor - frame_count) <= margin + factor for factor in factors):
        raise InputError(
            f"the features have {frame_count} frames, but the model's output has {row_count}; were "
            "they made from the same segments, without padding, and is the frame rate right?"
        )
    return frame_count / row_count


def _find_best_ids(tokens: Posteriors) -> Ints:
    """Return the likeliest id of each row, (row_count,); -1 where the missing weight is larger."""
    rows, best_ids = tokens.entry_frames, np.full(len(tokens), -1)
    best_weights = 1 - np.bincount(rows, tokens.weights, len(tokens))
    np.maximum.at(best_weights, rows, tokens.weights)
    is_best = tokens.weights == best_weights[rows]
    best_ids[rows[is_best]] = tokens.ids[is_best]
    return best_ids
