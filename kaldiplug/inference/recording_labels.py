"""Posteriors of in-memory recordings, from label files that are keyed by the audio files' names."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from kaldiplug.arrays import Floats
from kaldiplug.asr.factory import open_posterior_source
from kaldiplug.asr.recogniser import Decoding, Recogniser
from kaldiplug.data.datadir import DataDir, Segment
from kaldiplug.data.sides import Side
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.posterior.entries import InMemoryEntries
from kaldiplug.posterior.sources import PosteriorOptions, PosteriorSource


class LabelledRecording(NamedTuple):
    """A recording's `decoding`, and the keys that it has there.

    Attributes:
        decoding: The location of the labels.
        audio_path: The audio file, whose name is the recording's key; empty for samples.
        utterance_keys: The key in `decoding` of each of the dataset's utterances, or "".
    """

    decoding: Decoding
    audio_path: str
    utterance_keys: Mapping[str, str]


def open_recording_labels(
    recordings: list[LabelledRecording],
    segments: Mapping[str, Segment],
    recogniser: Recogniser,
    options: PosteriorOptions,
    one_best: bool,
    read_samples: Callable[[str, int], Floats | None],
) -> PosteriorSource:
    """Return one source for all `recordings`, whose entries are read at once.

    `segments` and `read_samples` take the dataset's utterance keys. The other parameters are as in
    `open_posterior_source`.
    """

    def read_entries(recording: LabelledRecording) -> dict[str, Any]:
        decoding, audio_path, utterance_keys = recording
        decoding.require_states(recogniser)
        stem = Path(audio_path or decoding.name).stem
        keys = {}  # from the decoding's to the dataset's
        for index, (key, given_key) in enumerate(utterance_keys.items()):
            is_whole = len(utterance_keys) == 1 and not segments[key].start
            keys[given_key or (stem if is_whole else f"{stem}[{index}]")] = key
        spans = {name: replace(segments[key], recording=stem) for name, key in keys.items()}
        data = DataDir(Path(decoding.name), {stem: Side(stem, tuple(keys), stem)}, spans, True)
        with open_posterior_source(
            decoding,
            recogniser,
            options,
            one_best=one_best,
            data=data,
            read_samples=lambda name, rate: read_samples(keys[name], rate),
        ) as source:
            entries = {name: source.entries.get(name) for name in keys}
        if missing := [name for name, entry in entries.items() if entry is None]:
            raise InputError(
                f"{decoding.name}: there is no entry for {format_key_list(missing)}; a key is the "
                "audio file's name without the suffix, or an utterance's key"
            )
        return {keys[name]: (source, name, entry) for name, entry in entries.items()}

    by_key = {key: entry for each in recordings for key, entry in read_entries(each).items()}
    return PosteriorSource(
        InMemoryEntries("recordings", by_key),
        lambda entry, frame_count: entry[0].read_posteriors(*entry[1:], frame_count),
    )
