"""Dependencies between settings. An explicit setting that has no effect is an error."""

from collections.abc import Collection, Mapping
from types import SimpleNamespace
from typing import Any

from kaldiplug.errors import InputError

_TRANSFORM_SETTINGS = "singular_values sub_bands symmetry"
_FUSION_SETTINGS = "streams augment svm_weight embedding_model embedding_script"
_STATE_MODELS, _STATES_TEXT = ("states", "phones"), "model = 'states' or 'phones'"


def format_setting(name: str, value: object) -> str:
    """Return `name = value`, in TOML syntax."""
    return f"{name} = '{value}'" if isinstance(value, str) else f"{name} = {str(value).lower()}"


def require_consistency(settings: Mapping[str, Any], explicit: Collection[str]) -> None:
    """Raise InputError if `settings` describe no system that can be trained.

    `explicit` names the settings that the user gave.
    """
    s = SimpleNamespace(**settings)
    has_transforms = "mllr" in s.vectors
    is_reshaped = s.singular_values or s.sub_bands > 1 or s.symmetry != "none"
    if s.classifier == "joined":
        has_explicit_scaling = "scaling" in explicit and s.scaling not in ("kl", "none")
        conflicts = [
            ("compensation", s.compensation != "nap", "classifier = 'svm'"),
            ("scaling", has_explicit_scaling, "classifier = 'svm'"),
        ]
    elif s.classifier == "svm":
        conflicts = [
            ("vectors", s.vectors in ("gsv", "glds") and s.model != "ubm", "model = 'ubm'"),
            (
                "model",
                s.model == "phones" and s.front_end == "asr",
                "a front end that starts from audio",
            ),
            (
                "scaling",
                s.scaling == "kl" and s.vectors in ("gsv", "glds"),
                "transforms; a GSV has it already",
            ),
            ("sat_rounds", s.sat_rounds and s.vectors == "glds", "a model, and GLDS has none"),
            ("matched", s.matched and s.cmllr_classes != "1t", "cmllr_classes = '1t'"),
        ]
        if s.scaling == "kl" and (is_reshaped or s.coefficients != "model") and has_transforms:
            defaults = {"coefficients": "model", "singular_values": "", "sub_bands": 1}
            name = next((name for name in defaults if settings[name] != defaults[name]), "symmetry")
            conflicts.append((name, True, "another scaling than 'kl'"))
    else:
        conflicts = [("classifier", s.model != "ubm", "model = 'ubm'")]
    if s.classifier != "joined":
        conflicts.append(("lda_dim", s.lda_dim and s.model not in _STATE_MODELS, _STATES_TEXT))
    for name, is_conflict, requirement in conflicts:
        if is_conflict:
            raise InputError(f"{format_setting(name, settings[name])} needs {requirement}")


def find_unmet_requirements(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the settings that have no effect under `settings`, each with what it needs."""
    s = SimpleNamespace(**settings)
    is_svm, is_gmm = s.classifier == "svm", s.classifier in ("gmm", "jfa")
    has_transforms = is_svm and "mllr" in s.vectors
    has_classes = is_svm and s.vectors not in ("gsv", "glds")
    uses_posteriors = s.model != "ubm" or s.speech == "posteriors"
    has_ubm_sat = s.cleaning_rounds > 0 or (s.model == "ubm" and s.sat_rounds > 0)
    has_model = s.vectors != "glds"
    trains_gaussians = (s.model != "hmm" and has_model) or s.channel_map != "none"
    has_factors = is_gmm and (s.factors != "none" or s.classifier == "jfa")
    rules = [
        ("cohort", s.norm != "none", "a norm"),
        ("channel_map_form reference_handset", s.channel_map != "none", "a channel_map"),
    ]
    # A joined system passes all other settings to its subsystems, which validate them.
    rules += [] if s.classifier == "joined" else [
        (_FUSION_SETTINGS, False, "classifier = 'joined'"),
        ("sample_rate", s.front_end != "asr", "a front end that starts from audio"),
        ("audio_channel", s.front_end != "asr" or s.vad, "a front end that starts from audio"),
        ("lda_dim", s.model in _STATE_MODELS, _STATES_TEXT),
        ("phone_model", s.model == "phones", "model = 'phones'"),
        ("splice", s.lda_dim or (s.front_end == "asr" and uses_posteriors), "lda_dim"),
        ("cleaning_gaussians cleaning_rounds", s.cleaning, "cleaning = true"),
        ("cleaning_rank", s.cleaning or s.sat_keeps_session, "cleaning or sat_keeps_session"),
        ("gaussians", trains_gaussians, "a UBM or model = 'states'"),
        ("training_sides", is_svm and has_model, "classifier = 'svm' and a model to train"),
        ("sat_rounds", has_model, "a model, and GLDS has none"),
        ("sat_keeps_session", has_ubm_sat, "cleaning_rounds, or sat_rounds and model = 'ubm'"),
        ("posteriors acoustic_scale min_posterior", uses_posteriors, "a recogniser's states"),
        ("vectors compensation nap_rank scaling", is_svm, "classifier = 'svm'"),
        ("classes prior_frames", has_classes, "vectors of MLLR or CMLLR transforms"),
        (_TRANSFORM_SETTINGS, has_transforms, "vectors of MLLR or CMLLR transforms"),
        ("classes", s.model != "ubm" or s.classes not in ("2t", "3t"), "a recogniser's phones"),
        ("coefficients", "cmllr" in s.vectors, "CMLLR vectors, as MLLR has no feature space"),
        ("cmllr_classes matched", s.vectors == "cmllr+mllr", "vectors = 'cmllr+mllr'"),
        ("nap_rank", s.compensation != "none", "a compensation"),
        ("speaker_weight", s.compensation == "dnap", "compensation = 'dnap'"),
        ("relevance map_iterations", is_gmm or s.vectors == "gsv", "a GMM or GSV system"),
        ("top_gaussians factors", is_gmm, "classifier = 'gmm' or 'jfa'"),
        ("channel_rank", has_factors and s.factors != "voice", "factors = 'channel' or 'both'"),
        ("voice_rank", has_factors and s.factors != "channel", "factors = 'voice' or 'both'"),
    ]  # fmt: skip
    unmet: dict[str, str] = {}
    for names, is_met, requirement in rules:
        for name in () if is_met else names.split():
            unmet.setdefault(name, requirement)
    return unmet
