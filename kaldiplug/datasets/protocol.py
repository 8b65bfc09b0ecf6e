"""The interface through which a system reads audio, features and posteriors."""

from collections.abc import Mapping, Sequence
from typing import Protocol, Self

from kaldiplug.arrays import Floats
from kaldiplug.asr.recogniser import Decoding, Recogniser
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import Side
from kaldiplug.execution.input_fingerprints import InputFingerprinter
from kaldiplug.posterior.sources import PosteriorOptions, PosteriorSource


class Dataset(Protocol):
    """A set of sides with their audio, stored features and posteriors. Reading is thread-safe.

    A dataset has no disk cache and starts no threads; `CachedDataset` adds both. The `kind`
    parameters take the values of a system's `posteriors` setting, such as "lattices".
    """

    @property
    def data(self) -> DataDir:
        """The sides, speakers and segments."""

    @property
    def has_features(self) -> bool:
        """Whether there are stored features."""

    @property
    def lists_audio(self) -> bool:
        """Whether audio is listed, readable or not."""

    def find_audio_failure(self) -> str:
        """Return the reason that the listed audio is unreadable, or "" if it is readable."""

    def with_sides(self, sides: Sequence[Side]) -> Self:
        """Return a view of `sides`, in their order, that shares the open tables."""

    def order_utterances(self, side: Side, digests: Mapping[str, str]) -> list[str]:
        """Return the utterance keys of `side` by start time. `digests`, by key, may break ties."""

    def has_recording(self, key: str) -> bool:
        """Return whether the recording `key` is listed."""

    def read_recording(self, key: str, channel: int | None, rate: int) -> Floats:
        """Return `channel` of the recording `key`: (sample_count,), 16-bit scale, at `rate` Hz."""

    def read_stored_features(self, side: Side) -> dict[str, Floats]:
        """Return the raw features (frame_count, dim) of each utterance of `side` that has any."""

    def read_vad(self, utterance: str) -> Floats | None:
        """Return the stored VAD decisions (frame_count,) of `utterance`, or None if it has none."""

    def get_decoding(self, kind: str) -> Decoding | None:
        """Return the decoding that was supplied for `kind`; None if the recogniser provides it."""

    def open_posteriors(
        self, kind: str, decoding: Decoding, recogniser: Recogniser, options: PosteriorOptions
    ) -> PosteriorSource:
        """Return the source of `kind` posteriors from `decoding`. The dataset closes it."""

    def fingerprint_table(self, name: str, fingerprinter: InputFingerprinter) -> str:
        """Return a digest of the script `name`, such as "feats.scp", and of the files it lists."""

    def fingerprint_decoding(self, decoding: Decoding, fingerprinter: InputFingerprinter) -> str:
        """Return a digest of the files and settings of `decoding`."""

    def __exit__(self, error_type: object, *details: object) -> None: ...
