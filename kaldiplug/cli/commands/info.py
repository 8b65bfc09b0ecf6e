"""Describe models, archives, lattices and data directories.

A FILE is a Kaldi model, UBM or matrix; an archive, scp or rspecifier; a .npz file of kaldiplug's;
a data directory; or the OUT of `run`. It is read in full, so any corruption is an error.

example:
  kaldiplug info exp/tri/final.mdl exp/tri/decode_dev/lat.1.gz data/dev/feats.scp data/dev
"""

import argparse
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from kaldiplug.adapt.archives import REGTREE_TAGS, TransformTable
from kaldiplug.cli.options.common import report_done
from kaldiplug.config.system import DEFAULT_SETTINGS
from kaldiplug.data.datadir import DataDir
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.gmm.kaldi_model import read_model
from kaldiplug.io import store
from kaldiplug.io.objects import open_reader
from kaldiplug.io.provenance import read_provenance
from kaldiplug.io.records import Record
from kaldiplug.io.specifier import Specifier
from kaldiplug.io.survey import (
    FST_MAGIC,
    PEEK_BYTES,
    Shape,
    iter_archive_shapes,
    iter_script_shapes,
    read_shape,
)
from kaldiplug.log import report_progress
from kaldiplug.pipeline.trained import FILE_NAME, TrainedSystem

type Description = tuple[str, Mapping[str, object]]  # the object type, and its fields by label


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("files", nargs="+", metavar="FILE")


def run(args: argparse.Namespace) -> None:
    """Print the type and the fields of each of `args.files`."""
    for name in args.files:
        kind, fields = (
            _describe_directory(Path(name)) if Path(name).is_dir() else _describe_file(name)
        )
        print(f"{name}: {kind}")
        width = max(map(len, fields), default=0)
        for label, value in fields.items():
            print(f"  {label:<{width}}  {value:{',' * (type(value) is int)}}")
    report_done(len(args.files), "files")


def _describe_directory(path: Path) -> Description:
    if (path / FILE_NAME).exists():
        return _describe_stored_file(path / FILE_NAME)
    if not (path / "utt2spk").exists():
        raise InputError(f"{path}: this directory has no utt2spk and no {FILE_NAME}; name a file")
    data = DataDir.read(path)
    sides = data.sides.values()
    return "data folder", {
        "speakers": len(data.speakers),
        "sides": len(sides),
        "utterances": len(data.segments),
        "genders of sides": _format_counts(side.gender or "unknown" for side in sides),
        "handsets": _format_counts(side.handset or "unknown" for side in sides),
        "tables": ", ".join(sorted(table.name for table in path.glob("*.scp"))) or "no scp",
    }


def _describe_file(name: str) -> Description:
    specifier = Specifier.parse(name)
    if specifier.script:
        return _describe_table("script", name, iter_script_shapes(specifier.script))
    path = str(specifier.archive)
    if path.endswith(".npz"):
        return _describe_stored_file(Path(path))
    with open_reader(path) as reader:
        header = reader.peek(PEEK_BYTES)
        if header.startswith(FST_MAGIC):
            raise InputError("this is a decoding graph or another bare FST; try fstinfo")
        if re.match(rb"\0B[CDF][MV]|\s*\[", header):
            return read_shape(reader)
        tag = re.match(rb"\S+ (?:\0B)?\s*<(F?MLLRXFORM)>", header)
        is_model = re.match(rb"\0B|\s*<(TransitionModel|DiagGMM|DIMENSION|REGTREE|Nnet3)>", header)
        is_stored = header.startswith(b"PK\3\4")
        if not (tag or is_model or is_stored):
            return _describe_table("archive", name, iter_archive_shapes(reader))
        if path == "-":
            raise InputError("this kind of file has to be given by its name")
    if tag:
        method = next(
            method for method, method_tag in REGTREE_TAGS.items() if method_tag == tag[1].decode()
        )
        return _describe_table("archive", name, _read_regtree_shapes(name, method))
    if b"<REGTREE>" in header[:20]:
        return "regression tree", {}
    return _describe_stored_file(Path(path)) if is_stored else _describe_model(path)


def _read_regtree_shapes(rspecifier: str, method: str) -> Iterator[tuple[str, Shape]]:
    for key, transforms in TransformTable.read(rspecifier, method).by_key.items():
        sizes = {"classes": len(transforms), "dimensions": transforms.dim}
        yield key, Shape(f"regtree {method.upper()}", sizes)


def _describe_table(
    table_type: str, name: str, entries: Iterable[tuple[str, Shape]]
) -> Description:
    keys, kinds, sizes = Counter[str](), [], defaultdict(list)
    for key, shape in report_progress(entries, "entries"):
        keys[key] += 1
        kinds.append(shape.kind)
        for label, size in shape.sizes.items():
            sizes[label].append(size)
    if not keys:
        return f"empty {table_type}", {}
    fields = {"entries": _format_counts(kinds), "keys": format_key_list(list(keys))}
    if repeated := [key for key, count in keys.items() if count > 1]:
        fields["repeated keys"] = format_key_list(repeated)
    for label, values in sizes.items():
        min_size, max_size = min(values), max(values)
        size_range = f"{min_size:,} to {max_size:,}, and {sum(values):,} in all"
        fields[label] = (
            f"{min_size:,}" if min_size == max_size and len(values) == len(kinds) else size_range
        )
    if provenance := read_provenance(name):
        fields["origin"] = provenance
    return table_type, fields


def _describe_model(path: str) -> Description:
    model = read_model(path)
    transition_info, gaussians = model.inventory, model.optional_gaussians
    fields = {}
    if transition_info:
        fields["phones"] = len(transition_info.used_phones)
        fields["transition ids"] = len(transition_info.pdfs) - 1
        fields["pdfs"] = transition_info.num_pdfs
    if gaussians:
        fields |= {"Gaussians": len(gaussians), "dimensions": gaussians.dim}
    if transition_info is None:
        return "diagonal UBM", fields
    return "GMM model" if gaussians else "transitions of a neural model", fields


def _describe_stored_file(path: Path) -> Description:
    stored = store.load_records(path)
    if not isinstance(stored, Record):
        return "stored data", {"holds": _summarize_value(stored)}
    if stored.kind == "trained system":
        return stored.kind, _describe_trained_system(TrainedSystem.load(path))
    return stored.kind, {name: _summarize_value(value) for name, value in stored.fields.items()}


def _describe_trained_system(trained: TrainedSystem) -> dict[str, object]:
    system = trained.system
    fields: dict[str, object] = {"name": system.name}
    if system.summary:
        fields["summary"] = system.summary
    fields |= {k: value for k, value in system.settings.items() if value != DEFAULT_SETTINGS[k]}
    if trained.recogniser:
        fields["recogniser"] = trained.recogniser.directory or "known by its labels"
    speaker_count, side_count = map(trained.overlap_index.count_identifiers, ("speaker", "side"))
    fields["background"] = f"{speaker_count:,} speakers, {side_count:,} sides"
    return fields


def _summarize_value(value: object) -> str:
    if isinstance(value, Record):
        return value.kind
    if isinstance(value, np.ndarray):
        return " × ".join(f"{size:,}" for size in value.shape) + f" {value.dtype}"
    if isinstance(value, tuple | dict):
        return format_key_list([_summarize_value(element) for element in value]) or "none"
    return "none" if value in (None, "") else str(value)


def _format_counts(labels: Iterable[str]) -> str:
    return ", ".join(f"{label} ({count:,})" for label, count in Counter(labels).most_common())
