"""A Kaldi experiment directory, and the lattices and alignments made with it."""

import glob
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kaldiplug.asr.model_directory import resolve_model_directory
from kaldiplug.data.skips import MAX_SKIPPED_FRACTION
from kaldiplug.errors import InputError, add_error_context, format_key_list
from kaldiplug.execution.cache import Cache, stat_files
from kaldiplug.execution.parallel import ordered_map
from kaldiplug.gmm.kaldi_model import KaldiModel, read_model
from kaldiplug.io.objects import open_reader
from kaldiplug.io.output import PathLike
from kaldiplug.io.store import serializable
from kaldiplug.io.table import iter_archive_keys
from kaldiplug.io.text import read_rows
from kaldiplug.log import log
from kaldiplug.posterior.label_sources import LABEL_KINDS, MATRIX_KIND, LabelOptions
from kaldiplug.posterior.sources import TABLE_KINDS
from kaldiplug.posterior.transition_info import TransitionInfo
from kaldiplug.posterior.tree import DecisionTree

ARCHIVE_PREFIXES = {"lattices": "lat", "alignments": "ali"}
STANDARD_ACOUSTIC_SCALE = 0.1  # the acoustic scale that recipes assume for stored lattices


class MissingDecodingError(InputError):
    """A set has no recogniser output at all, which a system with a phone model tolerates."""


@dataclass(frozen=True)
class Decoding:
    """The location of a recogniser's output for one set.

    Attributes:
        kind: A key of `TABLE_KINDS`, one of `LABEL_KINDS`, or "phone-loop".
        rspecifiers: The tables to read, or the path of the labels.
        name: The location, for messages.
        labels: How to interpret phone labels.
        acoustic_factor: Multiplies the acoustic scale, for lattices stored at a non-standard one.
    """

    kind: str
    rspecifiers: tuple[str, ...]
    name: str
    labels: LabelOptions = LabelOptions()  # noqa: RUF009
    acoustic_factor: float = 1.0

    @property
    def has_phone_states(self) -> bool:
        """Whether the posteriors are over phones or tokens, rather than a Kaldi model's pdfs."""
        return self.kind in LABEL_KINDS and (self.kind != MATRIX_KIND or bool(self.labels.phones))

    def require_states(self, recogniser: Recogniser) -> None:
        """Raise InputError unless this and `recogniser` both use phone labels, or both use pdfs."""
        if self.has_phone_states == bool(recogniser.directory):
            directory = recogniser.directory
            raise InputError(
                f"{self.name}: the system works on "
                f"{f'the pdfs of {directory}' if directory else 'phone labels'}, and these "
                f"{self.kind} do not; phone labels go without asr (no --asr), for every set, and "
                "matrices over phones with `phones` (--phones)"
            )

    @classmethod
    def from_location(
        cls,
        location: str,
        kind: str,
        labels: LabelOptions = LabelOptions(),  # noqa: B008
    ) -> Decoding:
        """Return the decoding of `kind` at `location`: a directory, a file or an rspecifier.

        `labels` specifies how to read phone labels. Lattices in a decode directory get the
        `acoustic_factor` from its log, also if `location` is a file or an rspecifier.
        """
        if kind in LABEL_KINDS:
            return cls(kind, (location,), location, labels)
        if not Path(location).is_dir():
            directories = re.findall(r"""([^\s'":|<]*?)lat\.[^\s/]*gz""", location)
            if Path(location).is_file():
                directories = [Path(location).parent] if directories else []
            factor = _read_acoustic_factor(Path(directories[0])) if directories else 1.0
            return cls(kind, (location,), location, labels, factor)
        for archive_kind in (kind, *ARCHIVE_PREFIXES):
            if files := list_job_archives(Path(location), archive_kind):
                _require_all_jobs(Path(location), archive_kind)
                archives = tuple(f"ark:{file}" for file in files)
                return cls(
                    archive_kind,
                    archives,
                    location,
                    acoustic_factor=_read_acoustic_factor(Path(location)),
                )
        raise InputError(f"{location}: there is no lat.*.gz or ali.*.gz in this directory")


@serializable("recogniser", {"directory": "folder"})
@dataclass(frozen=True, eq=False)
class Recogniser:
    """A speech recogniser whose states the posteriors refer to.

    Attributes:
        directory: The absolute path of the experiment directory; empty if there are only labels.
        inventory: The mapping from transition ids to pdfs and phones.
        subsampling: The frame subsampling factor; 0 if the directory does not specify it.
    """

    directory: str
    inventory: TransitionInfo
    subsampling: int = 0

    @classmethod
    def read(cls, directory: PathLike, lang: PathLike | None = None) -> Recogniser:
        """Read the experiment `directory`, with the phone names of the directory `lang`.

        A Vosk or Montreal Forced Aligner model, which may be zipped, needs no `lang`.
        """
        lang, directory = map(resolve_model_directory, (lang or directory, directory))
        model = read_model(Path(directory, "final.mdl"))
        if model.inventory is None:
            raise InputError(f"{model.name}: this is a UBM, not a recogniser")
        inventory = model.inventory.with_lang(lang, directory)
        return cls(str(Path(directory).absolute()), inventory, _read_subsampling(Path(directory)))

    @cached_property
    def tree(self) -> DecisionTree | None:
        """The decision tree of a chain model, needed to detect another model's lattices."""
        path = Path(self.directory, "tree")
        is_needed = self.directory and self.inventory.has_single_state_hmms
        return DecisionTree.read(path) if is_needed and path.is_file() else None

    def read_model(self, name: str = "final.mdl") -> KaldiModel:
        """Read the model file `name`. Without a directory, return a model that has no Gaussians."""
        if not self.directory:
            return KaldiModel("the phone labels", self.inventory, None)
        return read_model(Path(self.directory, name))

    def read_unadapted_model(self) -> KaldiModel:
        """Read the model for unadapted features: final.alimdl after SAT, or else final.mdl."""
        has_alimdl = Path(self.directory, "final.alimdl").exists()
        return self.read_model("final.alimdl" if has_alimdl else "final.mdl")

    def find(
        self, kinds: Sequence[str], utterances: Collection[str], role: str, cache: Cache
    ) -> Decoding:
        """Search the experiment's directories for the first of `kinds` that covers `utterances`.

        Args:
            kinds: Keys of `ARCHIVE_PREFIXES`, in order of preference.
            utterances: The keys to cover; a fraction `MAX_SKIPPED_FRACTION` may be missing.
            role: The name of the set, for messages.
            cache: Stores the keys of each archive, and provides the thread count.
        """
        if not self.directory:
            raise MissingDecodingError(
                f"the {role} set needs labels too; give one of "
                + ", ".join(f"--{role}-{kind}" for kind in LABEL_KINDS)
            )
        min_count = (1 - MAX_SKIPPED_FRACTION) * len(utterances)
        coverage_note = ""
        for kind in kinds:
            all_keys = {
                path: _read_archive_keys(path, kind, cache) for path in self._list_directories(kind)
            }
            matches = {
                path: keys
                for path, directory_keys in all_keys.items()
                if (keys := directory_keys.intersection(utterances))
            }
            # First-pass (.si) lattices and the training alignments are only a fallback.
            preferred = {
                path: keys
                for path, keys in matches.items()
                if path.suffix != ".si" and str(path) != self.directory
            }
            if len(set().union(*preferred.values())) >= min_count:
                matches = preferred
            covered_count = len(set().union(*matches.values()))
            if covered_count < min_count:
                for path, keys in all_keys.items():  # a failed job may be the cause
                    if path in matches or not keys:
                        _require_all_jobs(path, kind)
                if covered_count and not coverage_note:
                    names = format_key_list([path.name for path in matches])
                    coverage_note = f" (only {covered_count:,} in {names})"
                continue
            if sum(map(len, matches.values())) > covered_count:
                sufficient = {
                    path: keys for path, keys in matches.items() if len(keys) >= min_count
                }
                if len(sufficient) != 1:
                    raise InputError(
                        f"several directories hold {kind} of the {role} set: "
                        f"{format_key_list([str(path) for path in sufficient or matches], 6)}; "
                        f"choose one with --{role}-{kind}"
                    )
                matches = sufficient
            parts = [Decoding.from_location(str(path), kind) for path in matches]
            rspecifiers = tuple(rspecifier for part in parts for rspecifier in part.rspecifiers)
            name = ", ".join(part.name for part in parts)
            if len({part.acoustic_factor for part in parts}) > 1:
                raise InputError(f"{name}: these were decoded at different acoustic scales")
            return replace(parts[0], rspecifiers=rspecifiers, name=name)
        raise (InputError if coverage_note else MissingDecodingError)(
            f"{self.directory}: found no {' or '.join(kinds)} for the {len(utterances):,} "
            f"utterances of the {role} set{coverage_note}; make them, or name them in decodings "
            f"(--{role}-{kinds[0]})"
        )

    def _list_directories(self, kind: str) -> list[Path]:
        if not (root := Path(self.directory)).is_dir():
            return []
        siblings = (
            root.parent.glob(f"{glob.escape(root.name)}_ali*") if kind == "alignments" else ()
        )
        return sorted([*root.iterdir(), *siblings, root])


def list_job_archives(directory: Path, kind: str) -> list[Path]:
    """Return the expected lat.JOB.gz or ali.JOB.gz paths of `directory`; [] if none exists.

    `kind` is a key of `ARCHIVE_PREFIXES`. Archives numbered above `num_jobs` are stale and ignored.
    """
    numbers = [
        int(match[1])
        for file in directory.glob(f"{ARCHIVE_PREFIXES[kind]}.*.gz")
        if (match := re.fullmatch(r"\w+\.([1-9][0-9]{0,4})\.gz", file.name))
    ]
    rows = (
        read_rows(directory / "num_jobs") if numbers and (directory / "num_jobs").exists() else []
    )
    has_job_count = rows and re.fullmatch(r"[0-9]{1,5}", rows[0][1][0])
    job_count = int(rows[0][1][0]) if has_job_count else max(numbers, default=0)
    return [directory / f"{ARCHIVE_PREFIXES[kind]}.{job}.gz" for job in range(1, job_count + 1)]


def _has_data(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _require_all_jobs(directory: Path, kind: str) -> None:
    paths = list_job_archives(directory, kind)
    for job, path in enumerate(paths, 1):
        if not _has_data(path):
            state = "empty (0 bytes)" if path.exists() else "missing"
            raise InputError(
                f"{path}: the archive of job {job} of {len(paths)} is {state}; run that job again"
            )


def _read_subsampling(directory: Path) -> int:
    path = directory / "frame_subsampling_factor"
    if not path.exists():
        return 0
    tokens = [token for _, row in read_rows(path) for token in row]
    if len(tokens) != 1 or not re.fullmatch(r"[1-9]\d?", tokens[0]):
        raise InputError(f"{path}: expected one positive integer, such as 3")
    return int(tokens[0])


def _read_acoustic_factor(directory: Path) -> float:
    """Return an nnet3 decode's effective acoustic scale divided by `STANDARD_ACOUSTIC_SCALE`.

    The effective scale is the decoder's divided by that of any lattice-scale in the log.
    run.pl writes the command on line 1; queue.pl and slurm.pl write it after other lines.
    """
    path = directory / "log" / "decode.1.log"
    if not path.is_file():
        return 1.0
    text = path.read_text(errors="replace")
    scale = r"\s[^|\n]*?--acoustic[-_]scale=['\"]?((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
    decoded, stored = (
        re.search(program + scale, text) for program in (r"nnet3-latgen\S*", "lattice-scale")
    )
    multiplier = float(stored[1]) if stored else 1.0
    if not decoded or not multiplier:
        return 1.0
    factor = round(float(decoded[1]) / multiplier / STANDARD_ACOUSTIC_SCALE, 6)
    if factor != 1:
        log.info("%s: its scales make the acoustic scale %g times the usual", path, factor)
    return factor


def _read_archive_keys(directory: Path, kind: str, cache: Cache) -> set[str]:
    files = [path for path in list_job_archives(directory, kind) if _has_data(path)]

    def scan_archive(file: Path) -> list[str]:
        keys = []
        with open_reader(file) as reader:
            for key in iter_archive_keys(reader):
                with add_error_context(f"key {key}"):
                    reader.skip_object(TABLE_KINDS[kind].encoding)
                keys.append(key)
        return keys

    def scan_archives() -> list[str]:
        return [
            key for keys in ordered_map(scan_archive, files, cache.executor.jobs) for key in keys
        ]

    return set(cache.run_stage("keys", stat_files(files), scan_archives)) if files else set()
