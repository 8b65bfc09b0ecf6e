"""Fingerprints of the files that table entries and `command |` names read.

A fingerprint changes whenever the data may have changed. If the files cannot be determined, it is
transient: valid for one run only, as is every cache entry that depends on it.
"""

import glob
import os
import re
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from kaldiplug.errors import InputError
from kaldiplug.execution.cache import generate_run_token, stat_files
from kaldiplug.io import store
from kaldiplug.io.records import TRANSIENT_PREFIX
from kaldiplug.io.shell_words import DynamicCommandError, parse_pipeline
from kaldiplug.io.specifier import Entry, Specifier
from kaldiplug.io.text import read_script
from kaldiplug.log import log

# Programs that read only their standard input and the files that their arguments name.
_TRANSPARENT_PROGRAM = re.compile(
    r"cat|head|tail|dd|g(un)?zip|pigz|zcat|b(un)?zip2|bzcat|(un)?xz|xzcat|(un)?zstd|zstdcat"
    r"|sox|sph2pipe|flac|ffmpeg|lame|mpg123|oggdec|opusdec|shorten"
    r"|(lattice|ali|post|wav|gmm|nnet3|copy|compute|apply|extract|convert)-[a-z0-9-]+"
    r"|(splice|transform|subsample|select|paste|subset)-feats|add-deltas|(weight|scale)-[a-z-]*post"
)
# URLs, playlists, file lists and option files, which name further inputs.
_INDIRECT_ARGUMENT = re.compile(
    r"\w://|\.(m3u8?|pls|ffconcat|mpd)$|^(concatf?|lavfi|hls|--recursive|-@)(:|$)|movie="
    r"|^--(effects-file|list)|^-(filter|filter_complex)_script"
)
_SPECIFIER = re.compile(r"(?:--[\w-]+=)?((?:\w+,)*(?:ark|scp)(?:,\w+)*:.*)", re.DOTALL)
_STANDARD_STREAMS = {"-", "/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"}


class InputFingerprinter:
    """Fingerprints the inputs of the run `run_token`, by default a new run."""

    def __init__(self, run_token: str = "") -> None:
        self._run_token = run_token or generate_run_token()
        self._has_logged = False

    def fingerprint_tables(self, rspecifiers: Sequence[str]) -> str:
        """Return a digest of the archives and scripts in `rspecifiers`, and of the listed files."""
        scripts, entries = [], []
        for specifier in map(Specifier.parse, rspecifiers):
            name = specifier.script
            # Reading standard input or a FIFO here would consume it.
            if not name or name == "-" or _is_special_file(name):
                entries.append(specifier.archive or name or "")
            else:
                script = read_script(name)
                scripts.append("\n".join(script))
                entries.extend(script.values())
        return store.compute_fingerprint(scripts, self.fingerprint_entries(entries))

    def fingerprint_entries(self, entries: Sequence[str]) -> str:
        """Return a digest of the extended file names `entries`, and of the files that they read."""
        text = "\n".join(entries)
        try:
            return store.compute_fingerprint(text, stat_files(_list_entry_files(entries)))
        except DynamicCommandError as error:
            if not self._has_logged:
                self._has_logged = True
                log.info("Results are not cached for later runs: %s", error)
            return store.compute_fingerprint(text, TRANSIENT_PREFIX + self._run_token)


def _list_entry_files(entries: Iterable[str]) -> set[str]:
    """Return a superset of the paths that `entries` read."""
    paths: set[str] = set()
    for name in {name for entry in entries for name in _list_names(entry.strip())}:
        if name.endswith("|"):
            try:
                paths |= _list_command_files(name[:-1])
            except DynamicCommandError as error:
                raise DynamicCommandError(f"the inputs of '{name}' are unknown; {error}") from None
        elif name == "-" or _is_special_file(name):
            raise DynamicCommandError(f"'{name}' is not a regular file")
        else:
            paths.add(name)
    return paths


def _list_names(entry: str) -> set[str]:
    """In `a:12` and `a[1:2]`, the suffix is either Kaldi's offset or range, or part of the path."""
    try:
        name = Entry.parse(entry).name
    except InputError:
        return {entry}
    return {name, entry} if name != entry and _is_file(entry) else {name}


def _list_command_files(text: str) -> set[str]:
    paths: set[str] = set()
    for index, command in enumerate(parse_pipeline(text)):
        program, *arguments = command.words or [""]
        if not _TRANSPARENT_PROGRAM.fullmatch(Path(program).name):
            raise DynamicCommandError(f"'{program}' may open files that its arguments do not name")
        candidates = set(command.input_files)
        for argument in arguments:
            candidates |= _list_argument_files(argument)
        candidates -= _STANDARD_STREAMS
        if special := sorted(filter(_is_special_file, candidates)):
            raise DynamicCommandError(f"'{special[0]}' is not a regular file")
        files = set(filter(_is_file, candidates))
        if index == 0 and not files:
            raise DynamicCommandError(f"'{program}' names no existing file")
        paths |= files | ({program} if "/" in program else set())
    return paths


def _list_argument_files(argument: str) -> set[str]:
    """Return the paths that one expanded `argument` may name, including those of nested tables."""
    if _INDIRECT_ARGUMENT.search(argument):
        raise DynamicCommandError(f"'{argument}' may name further inputs")
    if _is_file(argument):
        return {argument}
    if (table := _SPECIFIER.fullmatch(argument)) and (entries := _list_table_entries(table[1])):
        return _list_entry_files(set(entries) - _STANDARD_STREAMS)
    if "|" in argument:  # Kaldi's `command |` or a list of them, or sox's `| command`
        commands = re.sub(r"^--[\w-]+=", "", argument).strip().strip("|").split("|,")
        return {path for command in commands for path in _list_command_files(command)}
    # `if=FILE`, `file:FILE`, `--option=FILE,FILE`, and patterns that sox expands itself.
    suffixes = {argument, *(argument[match.end() :] for match in re.finditer("[=:]", argument))}
    names = {name for suffix in suffixes for name in (suffix, *suffix.split(","))}
    paths = {path for name in names for path in _list_names(name)}
    # gunzip and zcat append the suffix themselves.
    return paths | {f"{argument}.gz"} | set(glob.glob(argument))  # noqa: PTH207


def _list_table_entries(rspecifier: str) -> list[str]:
    try:
        specifier = Specifier.parse(rspecifier)
        if not specifier.script:
            return [specifier.archive or ""]
        if _is_file(specifier.script):
            return [specifier.script, *read_script(specifier.script).values()]
    except InputError as error:
        raise DynamicCommandError(str(error)) from None
    raise DynamicCommandError(f"the script of '{rspecifier}' is not a regular file")


def _is_file(name: str) -> bool:
    return os.path.isfile(name)  # noqa: PTH113 - it is False for an impossible name


def _is_special_file(name: str) -> bool:
    try:
        mode = Path(name).stat().st_mode
    except OSError, ValueError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))
