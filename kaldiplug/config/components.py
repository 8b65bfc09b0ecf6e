"""One config for each component of a system. docs/systems.md explains each setting."""

import math
import typing
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from typing import Any

from kaldiplug.adapt.channel.forms import FORMS
from kaldiplug.adapt.channel.maps import METHODS as MAP_METHODS
from kaldiplug.backend.chain import COMPENSATIONS
from kaldiplug.backend.nap_variants import SPEAKER_WEIGHT
from kaldiplug.backend.scaling import SCALINGS
from kaldiplug.errors import InputError
from kaldiplug.feat.front_ends import FRONT_ENDS, parse_config_name
from kaldiplug.io.audio import MAX_SAMPLE_RATE, parse_channel
from kaldiplug.posterior.posteriors import ACOUSTIC_SCALE, MIN_POSTERIOR
from kaldiplug.scoring.norm import NORMS
from kaldiplug.supervector.representation import COEFFICIENTS, SYMMETRIES
from kaldiplug.supervector.singular_values import parse_function


def _declare_choice(default: str, choices: Collection[str]) -> Any:
    return field(default=default, metadata={"choices": choices})


def _declare_count(default: int | None, minimum: int = 1, maximum: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (minimum, maximum)})


@dataclass(frozen=True)
class ComponentConfig:
    """Validates the type and range of each field. A field's name is its public setting name."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, value = setting.name, getattr(self, setting.name)
            types = typing.get_args(setting.type) or (setting.type,)
            if type(value) not in types and not (type(value) is int and float in types):
                raise InputError(f"{name} must be of type {types[0].__name__}, not {value!r}")
            if choices := setting.metadata.get("choices"):
                if value.lower() not in choices:
                    raise InputError(
                        f"{name} is '{value}', but must be one of {', '.join(choices)}"
                    )
                object.__setattr__(self, name, value.lower())
            if isinstance(value, int | float):
                minimum, maximum = setting.metadata.get("range", (0, math.inf))
                if not 0 <= value < math.inf:
                    raise InputError(f"{name} must be a number of at least 0, not {value}")
                if value < minimum:
                    raise InputError(f"{name} must be at least {minimum}, not {value}")
                if value > maximum:
                    raise InputError(f"{name} must be at most {maximum:,}, not {value:,}")


@dataclass(frozen=True)
class FrontEndConfig(ComponentConfig):
    """Features, and the selection of frames. `None` selects the named front end's default."""

    front_end: str = "asr"  # or one of FRONT_ENDS, or a Kaldi conf file
    sample_rate: int | None = _declare_count(None, 0, MAX_SAMPLE_RATE)
    audio_channel: int | None = None
    vad: bool = True
    speech: str = _declare_choice("auto", ("auto", "voiced", "energy", "posteriors", "vad"))
    feature_mapping: bool | None = None
    warp: bool | None = None
    lda_dim: int | None = _declare_count(None)
    splice: int = _declare_count(3, 0, 20)

    def __post_init__(self) -> None:
        if isinstance(self.audio_channel, str):
            object.__setattr__(self, "audio_channel", parse_channel(self.audio_channel))
        super().__post_init__()
        if self.front_end.lower() in ("asr", *FRONT_ENDS):
            object.__setattr__(self, "front_end", self.front_end.lower())
        else:
            parse_config_name(self.front_end)

    @property
    def reads_audio(self) -> bool:
        """Whether features are computed from the audio, and not read from `feats.scp`."""
        return self.front_end != "asr"


@dataclass(frozen=True)
class CleaningConfig(ComponentConfig):
    """Feature-level session compensation by CMLLR and NAP."""

    cleaning: bool = False
    cleaning_gaussians: int = _declare_count(512)
    cleaning_rounds: int = 0
    cleaning_rank: int | None = None


@dataclass(frozen=True)
class ModelConfig(ComponentConfig):
    """The acoustic model that is adapted to each side."""

    model: str = _declare_choice("hmm", ("hmm", "states", "phones", "ubm"))
    phone_model: str = ""  # a file; empty selects the English model in the package
    gaussians: int = _declare_count(512)
    training_sides: int | None = _declare_count(None)
    gender_dependent: bool = False
    sat_rounds: int = 0
    sat_keeps_session: bool = False


@dataclass(frozen=True)
class PosteriorConfig(ComponentConfig):
    """The source and pruning of state posteriors."""

    posteriors: str = _declare_choice("lattices", ("lattices", "1best", "alignments", "phone-loop"))
    acoustic_scale: float = ACOUSTIC_SCALE
    min_posterior: float = MIN_POSTERIOR


@dataclass(frozen=True)
class SupervectorConfig(ComponentConfig):
    """The estimation of transforms, and their representation as a supervector."""

    vectors: str = _declare_choice(
        "mllr", ("mllr", "cmllr", "cmllr+mllr", "basis", "covariance", "gsv", "glds")
    )
    classes: str = "2t"
    prior_frames: float = 10.0
    cmllr_classes: str = "1t"
    matched: bool = False
    coefficients: str = _declare_choice("model", COEFFICIENTS)
    singular_values: str = ""
    sub_bands: int = _declare_count(1, 1, 100)
    symmetry: str = _declare_choice("none", SYMMETRIES)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.singular_values:
            parse_function(self.singular_values)


@dataclass(frozen=True)
class BackendConfig(ComponentConfig):
    """Session compensation and scaling of supervectors."""

    compensation: str = _declare_choice("nap", COMPENSATIONS)
    nap_rank: int | None = None
    speaker_weight: float = SPEAKER_WEIGHT
    scaling: str = _declare_choice("minmax", SCALINGS)


@dataclass(frozen=True)
class MapConfig(ComponentConfig):
    """MAP adaptation and factor analysis of a UBM."""

    relevance: float = 10.0
    map_iterations: int = _declare_count(3)
    top_gaussians: int = _declare_count(20)
    factors: str = _declare_choice("none", ("none", "channel", "voice", "both"))
    channel_rank: int | None = None
    voice_rank: int | None = None


@dataclass(frozen=True)
class FusionConfig(ComponentConfig):
    """The subsystems of a joined system, and how they are combined."""

    streams: str = ""  # comma-separated system names
    augment: int = 1
    svm_weight: float = 2.0
    embedding_model: str = ""  # an ONNX file, or a Hugging Face name
    embedding_script: str = ""  # the name of a script of x-vectors in each data directory


@dataclass(frozen=True)
class ScoringConfig(ComponentConfig):
    """The classifier, score normalization and calibration."""

    classifier: str = _declare_choice("svm", ("svm", "gmm", "jfa", "joined"))
    calibrated: bool = False
    scoring: str = _declare_choice("fb", ("f", "fb"))
    norm: str = _declare_choice("none", ("none", *NORMS))
    cohort: int | None = _declare_count(None, 3)


@dataclass(frozen=True)
class ChannelMapConfig(ComponentConfig):
    """Discriminative feature mapping between handset types."""

    channel_map: str = _declare_choice("none", ("none", *MAP_METHODS))
    channel_map_form: str = _declare_choice("subspace", FORMS)
    reference_handset: str = ""  # empty selects the background's most frequent handset
