"""The stored format: every record kind that a user's file can hold, with its fields and types.

The names here are those in files, and do not follow Python names. Values that only the cache holds
have no entry. `docs/stored-files.md` says how to change the format.

A type is `none`, `bool`, `int`, `float`, `str`, `array`, `path`, a record kind, `list[TYPE]`,
`dict[TYPE]` (with string keys), or several of these joined by `|`. A `path` is absolute in memory,
and relative to the stored file on disk. Field order is part of the format: digests depend on it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Added:
    """A field of type `type` that files older than it lack; they are read with `default`.

    Digests omit the field while it equals `default`, so the origins in older files still match.
    `default` is a literal that reproduces the older behaviour, and never changes.
    """

    type: str
    default: bool | int | float | str | tuple[()] | None


type Schema = Mapping[str, Mapping[str, str | Added]]

_VERIFIER = "linear verifier | GMM verifier | normed verifier | mapped verifier"
_FRONT_END_STEP = "warping | feature mapping | feature cleaning | channel maps | by gender"
_BACK_END_STEP = (
    "projection | kernel expansion | affine scaling | rank scaling | length scaling"
    " | row transform | gender projection"
)
_GENDER_DEPENDENT = (
    "side transforms | Gaussian supervectors | monomial means | representation | GMM scorer"
    " | feature cleaning | basis MLLR | residual covariances"
)
_FRONT_END = "front end | phonetic front end"
_FRONT_END_FIELDS = {
    "chain": "feature chain",
    "cepstra": "cepstra | none",
    "posteriors": "str",
    "options": "posterior options",
    "speech": "str",
    "steps": f"list[{_FRONT_END_STEP}]",
    "channel": "int | none",
}

SCHEMA: Schema = {
    # Trained systems
    "trained system": {
        "system": "system settings",
        "verifier": _VERIFIER,
        "recogniser": "recogniser | none",
        "background_posteriors": "str",
        "calibration": "calibration | none",
        "gender_detector": "gender detector | none",
        "overlap_index": "overlap index",
        "splits_genders": "bool",
        "screener": "screener",
        "background_conditions": Added("condition model | none", None),
        "feature_configs": Added("list[cepstra] | none", None),
        "operating_points": Added("operating points | none", None),
        "frame_embedding": Added("frame embedding | none", None),
    },
    "screener": {
        "needs_audio": "bool",
        "prefers_audio": "bool",
        "channel": "int | none",
        "vad": "bool",
        "prompt_arrays": "list[array]",
    },
    "condition model": {
        "means": "dict[array]",
        "whitening": "dict[array]",
        "sampling_noise_frames": "int",
    },
    "overlap index": {"salt": "str", "hashes": "dict[array]"},
    "system settings": {
        "name": "str",
        "summary": "str",
        "front_end": "str",
        "sample_rate": "int | none",
        "audio_channel": "int | none",
        "speech": "str",
        "feature_mapping": "bool | none",
        "warp": "bool | none",
        "lda_dim": "int | none",
        "splice": "int",
        "cleaning": "bool",
        "cleaning_gaussians": "int",
        "cleaning_rounds": "int",
        "cleaning_rank": "int | none",
        "model": "str",
        "gaussians": "int",
        "training_sides": "int | none",
        "gender_dependent": "bool",
        "sat_rounds": "int",
        "sat_keeps_session": "bool",
        "posteriors": "str",
        "acoustic_scale": "float",
        "min_posterior": "float",
        "vectors": "str",
        "classes": "str",
        "prior_frames": "float",
        "cmllr_classes": "str",
        "matched": "bool",
        "coefficients": "str",
        "singular_values": "str",
        "sub_bands": "int",
        "symmetry": "str",
        "compensation": "str",
        "nap_rank": "int | none",
        "speaker_weight": "float",
        "scaling": "str",
        "classifier": "str",
        "relevance": "float",
        "map_iterations": "int",
        "top_gaussians": "int",
        "factors": "str",
        "channel_rank": "int | none",
        "voice_rank": "int | none",
        "streams": "str",
        "augment": "int",
        "svm_weight": "float",
        "calibrated": "bool",
        "scoring": "str",
        "norm": "str",
        "cohort": "int | none",
        "channel_map": "str",
        "channel_map_form": "str",
        "reference_handset": "str",
        "vad": Added("bool", True),
        "explicit": Added("list[str]", ()),
        "phone_model": Added("str", ""),
        "embedding_model": Added("str", ""),
        "embedding_script": Added("str", ""),
    },
    "recogniser": {"folder": "path", "inventory": "inventory", "subsampling": "int"},
    "inventory": {
        "pdfs": "array",
        "phones": "array",
        "phone_names": "list[str]",
        "silence_phones": "list[int]",
        "links": "array | none",
    },
    "calibration": {"fusion": "fusion", "half_reliable_frames": Added("float", 1000)},
    "operating points": {"points": "array", "nontarget_count": "int"},
    "frame embedding": {"hidden_layer": "array", "projection": "array"},
    "gender detector": {"front_end": _FRONT_END, "gmms": "dict[acoustic model]"},
    "by gender": {"parts": f"dict[{_GENDER_DEPENDENT}]"},
    # Verifiers
    "linear verifier": {
        "subsystems": "list[subsystem]",
        "impostors": "impostors",
        "cosine": "cosine fusion | none",
    },
    "subsystem": {
        "name": "str",
        "extractor": "extractor | ONNX extractor | table extractor",
        "back_end": "back end",
        "weight": Added("float", 1.0),
    },
    "cosine fusion": {
        "svm_weight": "float",
        "cohort_share": "float",
        "min_cohort_stddev": "float",
        "impostor_score": "float",
    },
    "GMM verifier": {"front_end": "front end", "scorers": "by gender"},
    "normed verifier": {
        "raw": _VERIFIER,
        "norm": "str",
        "impostors": "vectors | GMM cohort",
        "cohort_scores": "dict[array]",
        "labeller": "handset labeller | none",
        "min_cohort_frames": Added("float", 200),
    },
    "mapped verifier": {
        "plain": _VERIFIER,
        "front_ends": f"list[{_FRONT_END}]",
        "maps": "list[channel maps]",
        "labeller": "handset labeller",
    },
    "handset labeller": {"front_end": _FRONT_END, "gmms": "channel GMMs"},
    "GMM cohort": {
        "sides": "list[side]",
        "frames": "array",
        "models": "list[array]",
        "tests": "list[shortlist | array]",
        "skipped": "dict[str]",
    },
    "vectors": {
        "sides": "list[side]",
        "values": "array",
        "frames": "array",
        "skipped": "dict[str]",
    },
    "side": {
        "key": "str",
        "utterances": "list[str]",
        "speaker": "str",
        "gender": "str",
        "handset": "str",
        "session": "str",
        "copy": "str",
        "speech_runs": Added("list[list[str | list[int]]]", ()),
    },
    "GMM scorer": {"model": "factor model", "iterations": "int", "top": "int", "linear": "bool"},
    "factor model": {
        "ubm": "acoustic model",
        "basis": "array",
        "voice_rank": "int",
        "relevance": "float",
    },
    "shortlist": {"frames": "array", "ids": "array", "log_posteriors": "array"},
    "impostors": {"values": "array", "genders": "list[str]", "cost": "float"},
    "speaker models": {
        "keys": "list[str]",
        "weights": "array",
        "vectors": "array",
        "origin": "str",
    },
    # Front ends
    "front end": _FRONT_END_FIELDS,
    "phonetic front end": {
        **_FRONT_END_FIELDS,
        "phone_model": "phone model",
        "evidence": "recogniser evidence | none",
    },
    "recogniser evidence": {
        "ratios": "array",
        "floor": "float",
        "exponent": "float",
        "min_agreement": "float",
        "full_agreement": "float",
    },
    "feature chain": {
        "matrix": "array",
        "left": "int",
        "right": "int",
        "norm_means": "bool",
        "norm_vars": "bool",
        "raw_columns": "int",
    },
    "cepstra": {
        "kind": "str",
        "sample_frequency": "float",
        "frame_length": "float",
        "frame_shift": "float",
        "num_mel_bins": "int",
        "low_freq": "float",
        "high_freq": "float",
        "num_ceps": "int",
        "lpc_order": "int",
        "use_energy": "bool | none",
        "raw_energy": "bool",
        "energy_floor": "float",
        "cepstral_lifter": "float",
        "compress_factor": "float",
        "window_type": "str",
        "preemphasis_coefficient": "float",
        "remove_dc_offset": "bool",
        "round_to_power_of_two": "bool",
        "snip_edges": "bool",
        "dither": "float",
    },
    "posterior options": {
        "acoustic_scale": "float",
        "lm_scale": "float",
        "min_posterior": "float",
        "length_tolerance": "int",
    },
    "phone model": {
        "filter_bank": "cepstra",
        "projection": "array",
        "spectral_floor": "float",
        "network": "time-delay network",
        "phones": "list[str]",
        "state_to_phone": "array",
        "priors": "array",
        "temperature": "float",
        "beam": "float",
    },
    "time-delay network": {"weights": "list[array]", "dilations": "list[int]"},
    "warping": {"window": "int"},
    "feature mapping": {"gmms": "channel GMMs"},
    "feature cleaning": {"estimator": "estimator", "subspace": "session subspace"},
    "session subspace": {"mean": "array", "directions": "array"},
    "channel maps": {
        "reference": "str",
        "maps": "dict[piecewise affine map]",
        "outcomes": "dict[str]",
        "detector": "channel GMMs",
    },
    "channel GMMs": {
        "root": "acoustic model",
        "channels": "list[list[str]]",
        "models": "list[acoustic model]",
    },
    "piecewise affine map": {"weighting": "acoustic model", "top": "int", "pieces": "array"},
    # Acoustic models and adaptation
    "acoustic model": {
        "offsets": "array",
        "weights": "array",
        "means": "array",
        "variances": "array",
    },
    "Gaussian statistics": {
        "size": "int",
        "dim": "int",
        "has_squares": "bool",
        "gaussians": "array",
        "moments": "array",
        "log_likelihood": "float",
    },
    "posteriors": {"offsets": "array", "ids": "array", "weights": "array"},
    "regression classes": {"names": "list[str]", "of_gaussian": "array"},
    "estimator": {
        "method": "str",
        "model": "acoustic model",
        "classes": "regression classes",
        "prior_frames": "float",
        "occupancy": "array | none",
        "blocks": "list[int]",
        "pdf_weights": "array | none",
        "sweeps": "int",
        "rounded": Added("bool", False),
    },
    "transforms": {"matrices": "array"},
    "regression statistics": {"quadratic": "array", "linear": "array", "counts": "array"},
    # Supervectors
    "extractor": {"front_end": _FRONT_END, "parts": "list[supervector part]"},
    "supervector part": {"describe": "by gender", "representation": "by gender | none"},
    "side transforms": {"estimator": "estimator", "matching": "estimator | none"},
    "Gaussian supervectors": {
        "ubm": "acoustic model",
        "relevance": "float",
        "iterations": "int",
        "padding": "int",
    },
    "monomial means": {},
    "basis MLLR": {
        "model": "acoustic model",
        "classes": "regression classes",
        "whitening": "array",
        "basis": "array",
        "prior_frames": "float",
    },
    "residual covariances": {
        "class_names": "list[str]",
        "projection": "array",
        "pdf_table": "array",
        "prior_frames": "float",
        "whitenings": "array",
        "scales": "array",
    },
    "representation": {
        "method": "str",
        "kernel": "KL kernel | none",
        "coefficients": "str",
        "singular_values": "str",
        "sub_bands": "int",
        "symmetry": "str",
        "min_singular_value": Added("float", 1e-4),
    },
    "KL kernel": {"factors": "array"},
    # Embeddings
    "ONNX extractor": {
        "location": "model location",
        "sha256": "str",
        "features": "embedding features",
        "dim": "int",
        "channel": "int | none",
        "max_chunk_frames": "int",
    },
    "model location": {"path": "path", "repository": "str", "filename": "str", "revision": "str"},
    "embedding features": {"framework": "str", "fbank": "cepstra", "sample_scale": "float"},
    "table extractor": {"script_name": "str"},
    # Back ends and fusion
    "back end": {
        "dim": "int",
        "steps": f"list[{_BACK_END_STEP}]",
        "origin": "str",
        "single_precision": Added("bool", False),
    },
    "row transform": {"matrices": "array"},
    "gender projection": {"axis": "array"},
    "projection": {"directions": "array", "shares": "array"},
    "kernel expansion": {"landmarks": "array", "width": "float", "axes": "array"},
    "affine scaling": {"centre": "array", "scale": "array"},
    "rank scaling": {"ordered": "array"},
    "length scaling": {"centre": "array"},
    "fusion": {"weights": "array", "offset": "float"},
    "trained-fusion": {"fusion": "fusion", "training_keys": "list[str]"},
}
