"""Trial lists and score files."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import SupportsIndex

import numpy as np

from kaldiplug._core import scoring
from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.io.keys import MEDIA_SUFFIX, find_key_alias, require_consistent_normalization
from kaldiplug.io.output import PathLike, atomic_output
from kaldiplug.io.text import TextTable, Words, quote_field
from kaldiplug.log import log
from kaldiplug.scoring.trial_layouts import (
    CHANNELS,
    LABELS,
    detect_score_layout,
    detect_trial_layout,
)

LINES_PER_WRITE = 1 << 20


@dataclass(frozen=True, eq=False)
class Trials:
    """Trial `i` compares `model_keys[model[i]]` with `test_keys[test[i]]`. True is a target."""

    model_keys: tuple[str, ...]
    test_keys: tuple[str, ...]
    model: Ints
    test: Ints
    labels: Bools | None = None

    def __post_init__(self) -> None:
        if any(part is not None and len(part) != len(self) for part in (self.test, self.labels)):
            raise InputError("each trial needs one model, one test and at most one label")

    def __len__(self) -> int:
        return len(self.model)

    @classmethod
    def from_pairs(
        cls, pairs: Iterable[tuple[str, str]], labels: Sequence[bool] | Bools | None = None
    ) -> Trials:
        """Build trials from (model key, test key) `pairs`, and optional target `labels`."""
        pairs = list(pairs)
        models, tests = _encode(pair[0] for pair in pairs), _encode(pair[1] for pair in pairs)
        flags = None if labels is None else as_labels(labels)
        return cls(models.words, tests.words, models.codes, tests.codes, flags)

    def select(self, mask: Bools | Ints) -> Trials:
        """Return the trials that `mask` (booleans or indices) selects, without unused keys."""
        models = _drop_unused(self.model_keys, self.model[mask])
        tests = _drop_unused(self.test_keys, self.test[mask])
        labels = None if self.labels is None else self.labels[mask]
        return Trials(models.words, tests.words, models.codes, tests.codes, labels)

    def format_trial(self, index: SupportsIndex) -> str:
        """Return the trial at `index` as 'model test'."""
        return f"{self.model_keys[self.model[index]]} {self.test_keys[self.test[index]]}"

    def _pair_codes(self) -> Ints:
        narrow = len(self.model_keys) * len(self.test_keys) < 2**31  # and so quicker to sort
        codes: Ints = self.model.astype(np.int32 if narrow else np.int64)
        codes *= len(self.test_keys)
        codes += self.test
        return codes

    @cached_property
    def _repeats(self) -> int:
        codes = self._pair_codes()
        codes.sort()
        return int(np.count_nonzero(codes[1:] == codes[:-1]))


def as_labels(labels: Sequence[bool] | Bools | Ints) -> Bools:
    """Booleans from booleans or from 1 and 0. Any word, or -1, would count as true."""
    array = np.asarray(labels)
    if array.dtype != bool and not np.isin(array, (0, 1)).all():
        raise InputError("labels must be True or 1 for targets, and False or 0 for non-targets")
    return array.astype(bool, copy=False)


def read_trials(path: PathLike) -> Trials:
    """Read `a b`, `a b target` or `1 a b` rows, or a NIST trial list or key, from `path`."""
    table = TextTable(path)
    if not table.sample:
        raise InputError(f"{path}: holds no trials")
    layout = detect_trial_layout(table)
    indices = (layout.model, layout.test, layout.channel, layout.value)
    lines, (models, tests, *other_columns), _ = table.read_columns(
        [c for c in indices if c is not None]
    )
    if layout.nist:
        tests = _make_nist_side_keys(tests, None if layout.channel is None else other_columns[0])
    require_consistent_normalization(path, models.words, tests.words)
    labels = None if layout.value is None else _decode_labels(table, lines, other_columns[-1])
    trials = Trials(models.words, tests.words, models.codes, tests.codes, labels)
    if trials._repeats:
        if labels is not None:
            _check_duplicate_conflicts(table, lines, trials, labels, "label")
        log.warning("%s: %d trials repeat earlier ones, and count again", path, trials._repeats)
    return trials


def read_scored_pairs(path: PathLike) -> tuple[Trials, Floats]:
    """All the pairs of a score file, and their scores."""
    table, lines, models, tests, scores = _read_score_columns(path)
    scored = Trials(models.words, tests.words, models.codes, tests.codes)
    if scored._repeats:
        _check_duplicate_conflicts(table, lines, scored, scores, "score")
    return scored, scores


def _read_score_columns(path: PathLike) -> tuple[TextTable, Ints, Words, Words, Floats]:
    table = TextTable(path)
    if not table.sample:
        raise InputError(f"{path}: holds no scores")
    layout = detect_score_layout(table)
    assert layout.value is not None
    indices = [index for index in (layout.model, layout.test, layout.channel) if index is not None]
    lines, (models, tests, *channels), scores = table.read_columns(indices, layout.value)
    if channels:
        tests = _make_nist_side_keys(tests, channels[0])
    return table, lines, models, tests, scores


def read_scores(path: PathLike, trials: Trials) -> Floats:
    """Return the score of each of `trials`, shape (trial_count,), from the score file `path`.

    Rows may come in any order, and may spell keys as `find_key_alias` allows.
    """
    table, lines, models, tests, scores = _read_score_columns(path)
    # Keys that the trial list lacks are numbered after its own.
    models, tests = _recode(models, trials.model_keys), _recode(tests, trials.test_keys)
    require_consistent_normalization(path, models.words, tests.words)
    scored = Trials(models.words, tests.words, models.codes, tests.codes)
    in_order = np.array_equal(scored.model, trials.model) and np.array_equal(
        scored.test, trials.test
    )
    if (trials if in_order else scored)._repeats:
        _check_duplicate_conflicts(table, lines, scored, scores, "score")
    if in_order:
        return scores

    expected = Trials(models.words, tests.words, trials.model, trials.test)
    codes = np.concatenate([scored._pair_codes(), expected._pair_codes()])
    rows = scoring.find_first_occurrences(codes)[len(scored) :]
    if len(missing := np.flatnonzero(rows >= len(scored))):
        names = format_key_list([f"'{trials.format_trial(i)}'" for i in missing[:3]])
        raise InputError(
            f"{path}: no score for {len(missing):,} of {len(trials):,} trials, starting with "
            f"{names}; score this trial list, with the model first on each line"
        )
    if unused := len(scored) - scored._repeats - len(trials) + trials._repeats:
        log.info("%s: %d scores are for trials that are not in the list", path, unused)
    return scores[rows]


def write_scores(path: PathLike, trials: Trials, scores: Floats) -> None:
    """Write a `model test score` line to `path` for each of `trials` and `scores`, in order."""
    if np.shape(scores) != (len(trials),):
        raise InputError(f"{path}: {len(trials):,} trials, but scores of shape {np.shape(scores)}")
    if len(bad := np.flatnonzero(~np.isfinite(scores))):
        raise InputError(
            f"{path}: the score of '{trials.format_trial(bad[0])}' is {scores[bad[0]]}"
        )
    model_keys = list(map(quote_field, trials.model_keys))
    test_keys = list(map(quote_field, trials.test_keys))
    with atomic_output(path) as file:
        for start in range(0, len(trials), LINES_PER_WRITE):
            part = slice(start, start + LINES_PER_WRITE)
            columns = trials.model[part], trials.test[part], scores[part]
            file.write(scoring.format_scores(model_keys, test_keys, *columns))


def _encode(keys: Iterable[str], known: Sequence[str] = ()) -> Words:
    index = {key: code for code, key in enumerate(known)}
    codes = np.array([index.setdefault(key, len(index)) for key in keys], np.int32)
    return Words(tuple(index), codes)


def _recode(column: Words, known: tuple[str, ...]) -> Words:
    if column.words == known:
        return column
    aliases = _match_aliases(column.words, known)
    words, codes = _encode((aliases.get(word, word) for word in column.words), known)
    return Words(words, codes[column.codes])


def _match_aliases(score_keys: Sequence[str], trial_keys: Sequence[str]) -> dict[str, str]:
    """Map score keys to the trial keys that they spell differently, where that is one to one."""
    scored, listed = set(score_keys), set(trial_keys)
    if not (unscored := listed - scored):
        return {}
    unlisted = scored - listed
    pairs = {(alias, key) for key in unscored if (alias := find_key_alias(key, unlisted))}
    pairs |= {(key, alias) for key in unlisted if (alias := find_key_alias(key, unscored))}
    counts = Counter(key for pair in pairs for key in pair)
    return {
        key: alias
        for key, alias in pairs
        if counts[key] == counts[alias] == 1
        and not (key.endswith("-A") and f"{key[:-2]}-B" in scored)  # the trial names no channel
    }


def _drop_unused(keys: Sequence[str], codes: Ints) -> Words:
    used = np.zeros(len(keys), bool)
    used[codes] = True
    renumbered = np.cumsum(used, dtype=np.int32) - 1
    return Words(tuple(compress(keys, used)), renumbered[codes])


def _make_nist_side_keys(segments: Words, channels: Words | None) -> Words:
    """`dir/abcd.sph:a`, or `abcd` with `a` in another column, becomes `abcd-A`."""
    names, rows = segments
    if channels is not None:
        count = len(channels.words)
        used, rows = np.unique(rows.astype(np.int64) * count + channels.codes, return_inverse=True)
        names = tuple(f"{names[code // count]}:{channels.words[code % count]}" for code in used)

    def make_side_key(name: str) -> str:
        segment, _, channel = re.split(r"[/\\]", name)[-1].partition(":")
        segment = MEDIA_SUFFIX.sub("", segment)
        return f"{segment}-{channel.upper()}" if channel.lower() in CHANNELS else segment

    words, codes = _encode(map(make_side_key, names))
    return Words(words, codes[rows])


def _decode_labels(table: TextTable, lines: Ints, column: Words) -> Bools:
    for code, word in enumerate(column.words):
        if word.lower() not in LABELS:
            line = lines[np.argmax(column.codes == code)]
            raise table.error(line, f"'{word[:60]}' is not a label; write target or nontarget")
    return np.array([LABELS[word.lower()] for word in column.words])[column.codes]


def _check_duplicate_conflicts(
    table: TextTable, lines: Ints, trials: Trials, values: Floats | Bools, what: str
) -> None:
    first = scoring.find_first_occurrences(trials._pair_codes())
    if len(conflicts := np.flatnonzero(values != values[first])):
        row = conflicts[0]
        cause = f"'{trials.format_trial(row)}' has another {what} on line {lines[first[row]]}"
        raise table.error(lines[row], f"{cause}; keep one of them")
