"""Resolves a command's inputs to speech: audio files with their lattices, or data directories."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from kaldiplug._core import kaldi
from kaldiplug.asr.recogniser import Decoding
from kaldiplug.data.datadir import DataDir, Segment, read_segments
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.execution.cache import Cache
from kaldiplug.execution.executor import Executor
from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.inference.parties import Speech, format_channel
from kaldiplug.inference.recording_lists import ListedFile, list_audio_files
from kaldiplug.inference.recordings import Recording, SpeakerSides, Utterance, escape_path
from kaldiplug.io.audio import count_channels
from kaldiplug.io.objects import LATTICE
from kaldiplug.io.table import Table
from kaldiplug.pipeline.overlap import collect_identifiers
from kaldiplug.pipeline.trained import TrainedSystem


@dataclass(frozen=True)
class InputOptions:
    """How a command's inputs are read.

    Attributes:
        data: The data directory whose keys the inputs are; None if they are audio files.
        decodings: The posterior source of each role's data directory; by default it is searched.
            That of the role "" is the audio files'.
        asr: The recogniser's directory, if it has moved.
        allow_overlap: Whether a data directory may hold speakers of the background.
        lattices: One table for all audio files, or one for each.
        segments: The path of the files' segments.
        mfcc_config: The path of the recogniser's feature configuration.
        channels: One channel index for all stereo files, or one for each file.
        gender: The gender of the files' speakers, or empty.
        party: The party to enrol of each mono call, or None.
        single_speaker: Whether each audio file is known to hold one speaker.
        audio_directory: Where the files of a list are searched.
        jobs: The thread count.
    """

    data: str | None = None
    decodings: Mapping[str, Decoding | None] = field(default_factory=dict)
    asr: str | None = None
    allow_overlap: bool = False
    lattices: Sequence[str] = ()
    segments: str | None = None
    mfcc_config: str | None = None
    channels: Sequence[int] = ()
    gender: str = ""
    party: int | None = None
    single_speaker: bool = False
    audio_directory: str | None = None
    jobs: int = 1


@dataclass(frozen=True)
class Input:
    """One recording or key, which is read when it is called, so that a batch can survive it.

    `name` is its name in results, and `key` in a table of vectors. `speaker` may be empty.
    """

    name: str
    key: str
    speaker: str
    load: Callable[[], Speech]

    def __call__(self) -> Speech:
        """Return the speech."""
        return self.load()


class InputResolver(ExitStack):
    """Resolves inputs for `trained` under `options`. Tables stay open until the context exits."""

    def __init__(self, trained: TrainedSystem, options: InputOptions) -> None:
        super().__init__()
        self.trained, self._options = trained, options
        file_options = {
            "lattices": options.lattices,
            "segments": options.segments,
            "mfcc-config": options.mfcc_config,
            "channel": options.channels,
            "party": options.party is not None,
        }
        if labels := options.decodings.get(""):
            file_options[labels.kind] = labels.name
        if options.data and (given := [name for name, value in file_options.items() if value]):
            raise InputError(
                f"--{given[0]} describes audio files, not --data; name a directory's lattices "
                "with --data-lattices"
            )

    def load_speakers(self, data_directory: str, role: str = "data") -> SpeakerSides:
        """Return all speakers of `data_directory`, with the posterior source of `role`."""
        dataset = self._open_dataset(data_directory, role)
        return self._require_disjoint(SpeakerSides(dataset, dataset.data.speakers))

    def list_sides(self, data_directory: str) -> list[Input]:
        """Return an input for each side of `data_directory`."""
        dataset = self.load_speakers(data_directory).dataset
        return [
            Input(key, key, side.speaker, partial(SpeakerSides, dataset, {key: [side]}))
            for key, side in dataset.data.sides.items()
        ]

    def resolve(self, singles: Sequence[str], batches: Sequence[str] = ()) -> list[Input]:
        """Return an input for each of `singles`, and then those of `batches`.

        All are audio files, or all are keys of the `data` option. Without that option, a member of
        `batches` may also be a directory of audio files, a list, or a data directory.
        """
        if self._options.data:
            dataset = self._open_dataset(self._options.data, "data")
            return [
                Input(key, key, "", partial(self._load_key, dataset, key))
                for key in (*singles, *batches)
            ]
        files, sides = list(map(ListedFile.from_path, singles)), []
        for location in batches:
            if Path(location, "utt2spk").is_file():
                sides += self.list_sides(location)
            else:
                files += list_audio_files(location, self._options.audio_directory)
        return self.resolve_files(files, len(singles)) + sides

    def resolve_files(self, files: Sequence[ListedFile], first_batch_index: int = 0) -> list[Input]:
        """Return an input for each of `files`.

        From `first_batch_index` on, a file that occurs with several channels is named with each.
        """
        options, count = self._options, len(files)
        for name, values in (("lattices", options.lattices), ("channel", options.channels)):
            if len(values) not in (0, 1, count):
                raise InputError(f"give --{name} once, or once for each of the {count} files")
        paths = {file.path for file in files}
        is_keyed = options.segments or len(options.lattices) == 1 or options.decodings.get("")
        if is_keyed and len({Path(path).stem for path in paths}) < len(paths):
            raise InputError("two files have one name, so their keys are alike; rename one")
        reader = _FileReader(self, options, files)
        channels = [reader.get_named_channel(index) for index in range(count)]
        pairs = [(file.name, channel) for file, channel in zip(files, channels, strict=True)]
        variant_counts = Counter(name for name, _ in set(pairs[first_batch_index:]))
        inputs = []
        for index, (file, channel) in enumerate(zip(files, channels, strict=True)):
            is_ambiguous = channel is not None and variant_counts[file.name] > 1
            suffix = f"-{format_channel(channel or 0)}" if is_ambiguous else ""
            load = partial(reader.load_recording, index)
            name, key = (escape_path(text) + suffix for text in (file.name, file.key))
            inputs.append(Input(name, key, file.speaker, load))
        return inputs

    def load_enrolment(self, enrolment: Input) -> Speech:
        """Return the speech of `enrolment`, with the `party` option unless its list names one."""
        speech = enrolment()
        if isinstance(speech, Recording) and speech.party is None:
            return replace(speech, party=self._options.party)
        return speech

    def _open_dataset(self, data_directory: str, role: str) -> CachedDataset:
        options = self._options
        return self.enter_context(
            CachedDataset(
                DataDir.read(data_directory),
                role,
                self.trained.locate_recogniser(options.asr),
                options.decodings.get(role),
                Cache(None, Executor(options.jobs)),
            )
        )

    def _load_key(self, dataset: CachedDataset, key: str) -> SpeakerSides:
        return self._require_disjoint(SpeakerSides(dataset, {key: dataset.data.resolve(key)}))

    def _require_disjoint(self, speakers: SpeakerSides) -> SpeakerSides:
        if not self._options.allow_overlap:
            identifiers = collect_identifiers(speakers.dataset.data, speakers.list_sides())
            self.trained.overlap_index.require_disjoint(identifiers)
        return speakers


class _FileReader:
    """Makes a `Recording` of each of `files`, by `options`. `stack` closes the lattice tables."""

    def __init__(
        self, stack: ExitStack, options: InputOptions, files: Sequence[ListedFile]
    ) -> None:
        self._options, self._files = options, files
        self._segments: dict[str, dict[str, Segment]] = {}
        for key, segment in read_segments(options.segments).items() if options.segments else ():
            self._segments.setdefault(segment.recording, {})[key] = segment
        config = options.mfcc_config
        self._cepstra = Cepstra.from_kaldi_config("mfcc", config) if config else None
        self._decodings = [Decoding.from_location(name, "lattices") for name in options.lattices]
        self._tables = [
            stack.enter_context(Table(decoding.rspecifiers, LATTICE))
            for decoding in self._decodings
        ]
        self._has_stereo_file = cache(lambda: any(map(_is_stereo, files)))

    def get_named_channel(self, index: int) -> int | None:
        """Return the channel that the list, or else the options, give for the file at `index`."""
        listed, channels = self._files[index].channel, self._options.channels
        return channels[index % len(channels)] if channels and listed is None else listed

    def load_recording(self, index: int) -> Recording:
        """Return the file at `index`, with its lattices."""
        file, options = self._files[index], self._options
        path, channel = file.locate(), self.get_named_channel(index)
        is_shared_channel = file.channel is None and len(options.channels) == 1 < len(self._files)
        # One channel for all files skips the mono ones, unless all are mono.
        if is_shared_channel and count_channels(path) == 1 and self._has_stereo_file():
            channel = None
        stem, table, acoustic_factor = Path(path).stem, None, 1.0
        segments = self._segments.get(stem, {})
        if options.segments and not segments:
            raise InputError(f"{options.segments}: there is no segment of the recording {stem}")
        if self._tables:
            table = self._tables[index % len(self._tables)]
            acoustic_factor = self._decodings[index % len(self._tables)].acoustic_factor
            if len(self._tables) == len(self._files) and len(table.keys()) == 1:
                stem = table.keys()[0]
        utterances = _load_utterances(segments or {stem: Segment(stem)}, table)
        gender = file.gender or options.gender
        return Recording(
            path,
            utterances,
            self._cepstra,
            channel,
            gender,
            acoustic_factor,
            options.decodings.get(""),
            file.party,
            options.single_speaker,
        )


def _is_stereo(file: ListedFile) -> bool:
    with suppress(InputError, OSError):  # the file's own turn reports it
        return count_channels(file.locate()) > 1
    return False


def _load_utterances(
    segments: Mapping[str, Segment], table: Table[kaldi.Lattice] | None
) -> list[Utterance]:
    if table is not None and (missing := [key for key in segments if key not in table]):
        raise InputError(
            f"{table}: there is no lattice for {format_key_list(missing)}; a lattice's key is "
            "its file's name without the suffix, or an utterance of --segments"
        )
    return [
        Utterance(None if table is None else table.get(key), None, segment.start, segment.end, key)
        for key, segment in segments.items()
    ]
