"""Vosk and Montreal Forced Aligner (MFA) models, as directories in Kaldi's layout."""

import json
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from kaldiplug.errors import InputError, add_error_context
from kaldiplug.execution.cache import stat_files
from kaldiplug.io.output import PathLike, atomic_output
from kaldiplug.io.store import compute_fingerprint
from kaldiplug.io.streams import CHUNK_BYTES
from kaldiplug.log import log
from kaldiplug.posterior.phone_names import is_silence, strip_position

ARCHIVE_SUFFIXES = (".zip", ".am")
MAX_MODEL_FILE_BYTES = 1 << 31
MAX_TEXT_FILE_BYTES = 1 << 24
# The files of the converted directory, each with its possible paths in a model.
COPIED_FILES = {
    "conf/mfcc.conf": ("conf/mfcc.conf",),
    "tree": ("am/tree", "tree"),
    "lda.mat": ("lda.mat",),
    "final.occs": ("final.occs",),
    "final.alimdl": ("final.alimdl",),
    "final.mdl": ("am/final.mdl", "final.mdl"),
}
PHONE_TABLES = ("graph/phones.txt", "am/phones.txt", "phones.txt")
SILENCE_LISTS = ("graph/phones/silence.csl", "phones/silence.csl")
MFA_SILENCE_KEYS = ("optional_silence_phone", "oov_phone", "other_noise_phone")
# Kaldi's MFCC option for each key of meta.json's features.
MFA_MFCC_OPTIONS = {
    **{name: name for name in ("use_energy", "snip_edges", "dither", "energy_floor")},
    **{name: name for name in ("sample_frequency", "frame_length", "num_mel_bins")},
    **{name: name for name in ("cepstral_lifter", "preemphasis_coefficient")},
    **{"low_frequency": "low_freq", "high_frequency": "high_freq", "num_coefficients": "num_ceps"},
}
CONFIG_FILES = (*PHONE_TABLES, *SILENCE_LISTS, "meta.json", "conf/model.conf")

type _Root = Path | zipfile.Path


def is_packaged_model(path: PathLike) -> bool:
    """Return whether `path` is a Vosk or MFA model: a directory in its layout, or a ZIP archive."""
    root = Path(path)
    if root.is_file():
        return root.suffix.lower() in ARCHIVE_SUFFIXES
    is_mfa = (root / "meta.json").is_file() and (root / "final.mdl").is_file()
    return is_mfa or (root / "am/final.mdl").is_file()


def resolve_model_directory(path: PathLike) -> Path:
    """Return `path`, or for a Vosk or MFA model a directory that is both experiment and lang.

    That directory is written once, under `$XDG_CACHE_HOME/kaldiplug/models`.
    """
    if not is_packaged_model(path):
        return Path(path)
    source = Path(path).resolve()
    names = [*CONFIG_FILES, *(name for names in COPIED_FILES.values() for name in names)]
    digest = compute_fingerprint(stat_files([source, *(source / name for name in names)]))
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    output_directory = cache_home / "kaldiplug" / "models" / f"{source.stem}-{digest}"
    if not (output_directory / "final.mdl").exists():  # which is written last
        with add_error_context(path), _open_root(source) as root:
            _convert_model(root, output_directory)
        log.info("%s: converted to Kaldi's layout in %s", path, output_directory)
    return output_directory


@contextmanager
def _open_root(source: Path) -> Iterator[_Root]:
    """Yield the model's top directory, which in an archive may be at any depth."""
    if source.is_dir():
        yield source
        return
    try:
        with zipfile.ZipFile(source) as archive:
            models = [p for p in map(PurePosixPath, archive.namelist()) if p.name == "final.mdl"]
            if len(models) != 1:
                raise InputError(f"expected one final.mdl in the archive, but found {len(models)}")
            parts = models[0].parts[: -2 if models[0].parent.name == "am" else -1]
            yield zipfile.Path(archive, "".join(f"{part}/" for part in parts))
    except InputError, MemoryError:
        raise
    except Exception as error:  # zipfile raises many exception types on damaged data
        raise InputError(f"not a ZIP archive, or a damaged one ({error})") from None


def _convert_model(root: _Root, output_directory: Path) -> None:
    if not (phone_table := _read_first_text(root, *PHONE_TABLES)):
        raise InputError(f"the model has no table of phone names: {' or '.join(PHONE_TABLES)}")
    metadata = _parse_metadata(_read_first_text(root, "meta.json"))
    config = _read_first_text(root, "conf/model.conf")
    texts = {"phones.txt": phone_table, **_format_mfa_options(root, metadata)}
    texts["phones/silence.csl"] = (
        _read_first_text(root, *SILENCE_LISTS)
        or _find_option(config, r"endpoint\.silence[-_]phones")
        or _list_silence_ids(phone_table, metadata)
    )
    if subsampling := _find_option(config, "frame[-_]subsampling[-_]factor"):
        texts["frame_subsampling_factor"] = subsampling
    for name, text in texts.items():
        with atomic_output(output_directory / name) as output:
            output.write(text.encode())
    for name, candidates in COPIED_FILES.items():
        if source := _find_file(root, *candidates):
            with source.open("rb") as file, atomic_output(output_directory / name) as output:
                while chunk := file.read(CHUNK_BYTES):
                    if output.write(chunk) and output.tell() > MAX_MODEL_FILE_BYTES:
                        raise InputError(f"{name} exceeds {MAX_MODEL_FILE_BYTES >> 30} GiB")


def _find_file(root: _Root, *names: str) -> _Root | None:
    return next((root / name for name in names if (root / name).is_file()), None)


def _read_first_text(root: _Root, *names: str) -> str:
    """Return the text of the first of `names` that exists, or ""."""
    if (path := _find_file(root, *names)) is None:
        return ""
    with path.open("rb") as file:
        content = file.read(MAX_TEXT_FILE_BYTES + 1)
    if len(content) > MAX_TEXT_FILE_BYTES:
        raise InputError(f"{path.name} exceeds {MAX_TEXT_FILE_BYTES >> 20} MiB")
    return content.decode("utf-8-sig", "replace")


def _find_option(config: str, name_pattern: str) -> str:
    match = re.search(rf"(?m)^[ \t]*--{name_pattern}=([^\s#]*)", config)
    return match[1] if match else ""


def _parse_metadata(text: str) -> Mapping[str, Any]:
    try:
        metadata = json.loads(text or "{}")
    except (ValueError, RecursionError) as error:
        raise InputError(f"meta.json: invalid JSON: {error}") from None
    if not isinstance(metadata, dict):
        raise InputError("meta.json: expected a JSON object")
    return metadata


def _format_mfa_options(root: _Root, metadata: Mapping[str, Any]) -> dict[str, str]:
    """Return Kaldi's option files for the feature pipeline that `metadata` describes."""
    features = metadata.get("features")
    if not isinstance(features, dict):
        return {}
    if features.get("frame_shift", 10) != 10:
        raise InputError(f"meta.json: frame_shift must be 10 ms, got {features['frame_shift']}")
    options = {"cmvn_opts": f"--norm-means={bool(features.get('uses_cmvn', True))}"}
    options["conf/mfcc.conf"] = "".join(
        f"--{option.replace('_', '-')}={json.dumps(features[key])}\n"
        for key, option in MFA_MFCC_OPTIONS.items()
        if key in features
    )
    contexts = [features.get(f"splice_{side}_context") for side in ("left", "right")]
    if None not in contexts:  # otherwise the width of lda.mat gives them
        options["splice_opts"] = "--left-context={} --right-context={}".format(*contexts)
    if not (_find_file(root, "lda.mat") or features.get("uses_deltas", True)):
        options["delta_opts"] = "--delta-order=0"
    return options


def _list_silence_ids(phone_table: str, metadata: Mapping[str, Any]) -> str:
    """Return the ids of the phones that `metadata` or their names mark as silence, as in a .csl."""
    declared = [metadata.get(key) for key in MFA_SILENCE_KEYS]
    rows = (line.split() for line in phone_table.splitlines())
    ids = [
        row[1]
        for row in rows
        if len(row) == 2 and row[1] != "0"
        if is_silence(row[0]) or strip_position(row[0]) in declared
    ]
    if not ids:
        raise InputError("no phone is named as silence; list their ids in phones/silence.csl")
    return ":".join(ids)
