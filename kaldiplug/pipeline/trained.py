"""A trained system: all that is needed to enrol and score new recordings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from kaldiplug.asr.model_directory import resolve_model_directory
from kaldiplug.asr.recogniser import Recogniser
from kaldiplug.config.system import System
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.diarization.frame_embedding import FrameEmbedding
from kaldiplug.embedding import table_extractor  # noqa: F401 (register its kind)
from kaldiplug.embedding.onnx_extractor import OnnxExtractor
from kaldiplug.errors import InputError
from kaldiplug.extraction import phonetic_front_end  # noqa: F401 (register its kind)
from kaldiplug.extraction.feature_config import list_feature_configs, require_feature_config
from kaldiplug.extraction.screening import Screener
from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.gmm.kaldi_model import read_model
from kaldiplug.io import store
from kaldiplug.io.output import PathLike
from kaldiplug.pipeline.overlap import OverlapIndex
from kaldiplug.scoring.calibration import Calibration
from kaldiplug.scoring.domain import ConditionModel
from kaldiplug.scoring.operating_points import OperatingPoints
from kaldiplug.supervector import cleaning, glds, gsv  # noqa: F401 (register stored kinds)
from kaldiplug.verifiers.gender_detector import GenderDetector
from kaldiplug.verifiers.gmm import GmmVerifier
from kaldiplug.verifiers.linear import LinearVerifier
from kaldiplug.verifiers.mapped import MappedVerifier
from kaldiplug.verifiers.normed import NormedVerifier
from kaldiplug.verifiers.protocol import Verifier

FILE_NAME = "system.npz"
# Importing a class registers its record kind, without which a file that holds it cannot be read.
VERIFIER_TYPES = (GmmVerifier, LinearVerifier, MappedVerifier, NormedVerifier)
PATH_SETTINGS = (
    "front_end",
    "classes",
    "cmllr_classes",
    "streams",
    "phone_model",
    "embedding_model",
)  # which may name files


@store.serializable("trained system", {"skipped": None})
@dataclass(frozen=True, eq=False)
class TrainedSystem:
    """The settings `system`, and everything that was trained from them.

    `splits_genders` is whether the models are gender-dependent. `skipped` maps the background keys
    that training left out to the reasons; it is not stored, so it is empty in a loaded system.
    """

    system: System
    verifier: Verifier
    recogniser: Recogniser | None
    overlap_index: OverlapIndex
    background_posteriors: str  # their kind; empty if the system uses none
    splits_genders: bool
    screener: Screener
    calibration: Calibration | None = None
    background_conditions: ConditionModel | None = None
    feature_configs: tuple[Cepstra, ...] | None = None  # None if training did not look for any
    gender_detector: GenderDetector | None = None  # a joined verifier has its own
    operating_points: OperatingPoints | None = None  # of the calibrated, cross-validated trials
    frame_embedding: FrameEmbedding | None = None  # for diarization
    skipped: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, path: PathLike) -> TrainedSystem:
        """Read a system from `path`: the output directory of `run`, or its `system.npz`."""
        return store.load(Path(path, FILE_NAME) if Path(path).is_dir() else path, cls)

    def save(self, directory: PathLike) -> None:
        """Write the system to `system.npz` in `directory`."""
        store.save(Path(directory, FILE_NAME), self)

    def to_stored_fields(self) -> dict[str, Any]:
        """Return the stored fields, with absolute paths in the settings reduced to file names."""
        return store.get_stored_attributes(replace(self, system=_strip_directories(self.system)))

    @property
    def condition_model(self) -> ConditionModel:
        """What limits a ratio's confidence. It has no conditions if the scores are not ratios."""
        if self.calibration is None:
            return ConditionModel({}, {})
        return self.background_conditions or ConditionModel.for_any_telephone_speech()

    @property
    def embedding_extractor(self) -> OnnxExtractor | None:
        """The pretrained embedding that the system joins, if any."""
        subsystems = self.verifier.subsystems if isinstance(self.verifier, LinearVerifier) else ()
        extractors = (subsystem.extractor for subsystem in subsystems)
        return next((each for each in extractors if isinstance(each, OnnxExtractor)), None)

    def with_embedding_model(self, model: PathLike) -> TrainedSystem:
        """Return a copy that reads its embedding model from `model`, which must be identical."""
        verifier, extractor = self.verifier, self.embedding_extractor
        if extractor is None or not isinstance(verifier, LinearVerifier):
            raise InputError(f"{model}: {self.system.name} was trained without an embedding model")
        subsystems = tuple(
            replace(each, extractor=extractor.with_model(model))
            if each.extractor is extractor
            else each
            for each in verifier.subsystems
        )
        return replace(self, verifier=replace(verifier, subsystems=subsystems))

    def require_calibration(self) -> None:
        """Raise InputError unless the scores are log-likelihood ratios."""
        if self.calibration is None:
            raise InputError(
                f"the scores of {self.system.name} are not likelihood ratios; use the default "
                "system, or train this one with the setting calibrated=true (--set calibrated=true)"
            )

    def require_frame_embedding(self) -> None:
        """Raise InputError unless the system can diarize."""
        if self.frame_embedding is None:
            raise InputError(
                f"{self.system.name} has no frame embedding for diarization; retrain it as a "
                "calibrated system, such as the default, on a background with readable audio"
            )

    def locate_recogniser(self, asr: PathLike | None) -> Recogniser | None:
        """Return the recogniser, at the directory `asr` if it has moved; None if there is none.

        Raises InputError if the model there is not the one that the system was trained with.
        """
        recogniser = self.recogniser
        if recogniser is None or not self.system.uses_posteriors:
            return None
        if not recogniser.directory:
            return recogniser
        model = Path(resolve_model_directory(asr) if asr else recogniser.directory, "final.mdl")
        if asr or model.exists():
            inventory = read_model(model).inventory
            if inventory is None or not np.array_equal(inventory.pdfs, recogniser.inventory.pdfs):
                raise InputError(f"{model}: the system was trained with another model")
        return replace(recogniser, directory=str(model.parent.absolute()))

    def with_gender(self, dataset: CachedDataset, sides: Sequence[Side]) -> Sequence[Side]:
        """Return one speaker's `sides` in `dataset`, with a detected gender if they have none."""
        gender = next((side.gender for side in sides if side.gender), "")
        if not gender and self.gender_detector:
            gender = self.gender_detector(dataset, self.screener.screen(dataset, sides))
        return [replace(side, gender=gender) for side in sides]

    def choose_feature_config(self, given: Cepstra | None) -> Cepstra | None:
        """Return the config for a new recording's features: `given`, or else training's.

        Raises InputError if `given` is not the config of the background's stored features.
        """
        expected: Sequence[Cepstra] | None = self.feature_configs
        if expected is None:
            directory = self.recogniser and self.recogniser.directory
            expected = list_feature_configs([Path(directory)] if directory else [])
        elif given is None and len(expected) == 1:
            return expected[0]
        if given is not None:
            require_feature_config(given, expected)
        return given


def _strip_directories(system: System) -> System:
    """Scoring never reads the files that settings name, so their directories are not needed."""
    settings = {}
    for name in PATH_SETTINGS:
        value = getattr(system, name)
        items = value.split(",") if name == "streams" else [value]
        stripped = ",".join(re.sub(r"^(\s*|\w+:)/(.*/)?", r"\1", item) for item in items)
        if stripped != value:
            settings[name] = stripped
    return system.with_settings(settings)
