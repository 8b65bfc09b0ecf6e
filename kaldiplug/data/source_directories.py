"""The sources of copied or augmented data directories.

Kaldi's `copy_data_dir.sh` drops tables that it does not know, such as `side2spk`, and its
augmentation scripts add an affix to every key.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from kaldiplug.io.text import read_map

MAX_MEAN_CHAPTER_COUNT = 20  # larger groups of keys are corpora or sites, not people

_COPY_PREFIX = re.compile(r"^(?:sp\d\.\d+-|rev(?:erb)?\d+[-_])+(?=.)")
# These may be part of a name, so they count only if the key without them exists too.
_NOISE_NAMES = "(?:reverb|noise|music|babble)"
_NOISE_AFFIX = re.compile(rf"^{_NOISE_NAMES}\d*[-_]|[-_]{_NOISE_NAMES}\d*$")
_CALL_SIDE = re.compile(r"(.*\d)[-_][AB]", re.IGNORECASE)
_CHAPTER = re.compile(r"(.*\d.*)[-_]\d+")


def find_original_utterances(directory: Path, utterances: Collection[str]) -> dict[str, str]:
    """Map each of `utterances` that is a copy to its original's key, by utt2uniq and by affix."""
    utt2uniq = read_map(directory / "utt2uniq") if (directory / "utt2uniq").exists() else {}
    originals = {}
    for key in utterances:
        original = utt2uniq.get(key, key)
        if (clean := _NOISE_AFFIX.sub("", original)) in utterances:
            original = clean
        if (original := _COPY_PREFIX.sub("", original)) != key:
            originals[key] = original
    return originals


def remove_copy_affixes(name: str, utterance: str, original: str) -> str:
    """Return the side or speaker `name` without the affixes that `utterance` adds to `original`."""
    if utterance == original:
        return name
    prefix, match, suffix = utterance.partition(original)
    if match:
        name = name.removeprefix(prefix).removesuffix(suffix) or name
    return _COPY_PREFIX.sub("", name)


def find_source_directory(
    directory: Path, utt2spk: Mapping[str, str], originals: Mapping[str, str]
) -> tuple[Path, dict[str, str]] | None:
    """Return the directory that `directory` was copied from, and each Kaldi speaker's side there.

    Its name is that of `directory` without suffixes (`train` for `train_sp_hires`), and its
    side2spk covers all of `utt2spk`. `originals` is from `find_original_utterances`.
    """
    for source in _list_candidate_sources(directory.absolute()):
        if not ((source / "side2spk").is_file() and (source / "utt2spk").is_file()):
            continue
        side2spk, source_utt2spk = read_map(source / "side2spk"), read_map(source / "utt2spk")
        matches: dict[str, set[str]] = defaultdict(set)
        for key, speaker in utt2spk.items():
            original = originals.get(key, key)
            names = (source_utt2spk.get(key), source_utt2spk.get(original), speaker)
            fallback = remove_copy_affixes(speaker, key, original)
            matches[speaker].add(next((n for n in names if n and n in side2spk), fallback))
        if all(len(sides) == 1 and side2spk.keys() >= sides for sides in matches.values()):
            return source, {speaker: sides.pop() for speaker, sides in matches.items()}
    return None


def describe_side_like_keys(speakers: Collection[str]) -> str:
    """Return why the keys `speakers` appear to name call sides or chapters; empty if not."""
    keys = sorted(speakers)
    calls = {match[1] if (match := _CALL_SIDE.fullmatch(key)) else "" for key in keys}
    if "" not in calls and (len(calls) < len(keys) or all(c.startswith("sw") for c in calls)):
        return f"sides of calls, such as {keys[0]}"
    groups: dict[str, list[str]] = defaultdict(list)
    for key in keys:
        groups[match[1] if (match := _CHAPTER.fullmatch(key)) else ""].append(key)
    if "" in groups or not 1 < len(groups) < len(keys) <= MAX_MEAN_CHAPTER_COUNT * len(groups):
        return ""
    first, second, *_ = max(groups.values(), key=len)
    return f"chapters or sessions of fewer people, such as {first} and {second}"


def _list_candidate_sources(directory: Path) -> Iterator[Path]:
    if re.fullmatch(r"split\d+(utt)?", directory.parent.name):
        directory = directory.parent.parent
        yield directory
    for separator in reversed(list(re.finditer(r"(?<=\w)[-_.]", directory.name))):
        yield directory.with_name(directory.name[: separator.start()])
