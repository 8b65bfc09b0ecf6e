"""The registry of named presets, and systems from TOML files."""

import difflib
import json
import tomllib
from collections.abc import Iterator
from pathlib import Path

from kaldiplug.config.gmm_systems import GMM_SYSTEMS
from kaldiplug.config.joined_systems import JOINED_SYSTEMS, STREAM_SYSTEMS
from kaldiplug.config.requirements import find_unmet_requirements, format_setting
from kaldiplug.config.system import DEFAULT_SETTINGS, System
from kaldiplug.config.thesis_systems import generate_thesis_systems
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.output import PathLike

DEFAULT = "joined"

# Settings of the joined system itself. Its subsystems inherit any other setting that is changed.
NON_INHERITED_SETTINGS = {
    *("name", "summary", "classifier", "streams", "augment", "svm_weight", "nap_rank", "vad"),
    *("embedding_model", "embedding_script", "calibrated", "scoring", "norm", "cohort"),
    *("channel_map", "channel_map_form", "reference_handset"),
}

CLASS_DESCRIPTIONS = {"1t": "one class", "2t": "two classes", "3t": "three classes"}


def _generate_recogniser_systems() -> Iterator[System]:
    for method in ("mllr", "cmllr"):
        for classes, description in CLASS_DESCRIPTIONS.items():
            summary = f"{method.upper()} on the recogniser's features, {description}"
            system = System(f"{method}-{classes}", summary, vectors=method, classes=classes)
            yield system
            yield system.make_variant("1best", "best paths", posteriors="1best")
            yield system.make_variant("kl", "KL kernel", scaling="kl", prior_frames=300.0)


SYSTEMS = {
    system.name: system.make_preset(system.name, system.summary)
    for system in (
        *_generate_recogniser_systems(),
        *generate_thesis_systems(),
        *GMM_SYSTEMS,
        *JOINED_SYSTEMS,
        *STREAM_SYSTEMS,
    )
}


def find_system(name: PathLike = DEFAULT) -> System:
    """Return the preset `name`, or the system in the TOML file at that path.

    The file holds settings, and optionally `base = "NAME"`, the preset that they modify.
    """
    if (preset_name := str(name).lower()) in SYSTEMS:
        return SYSTEMS[preset_name]
    path = Path(name)
    if not path.is_file():
        raise _make_unknown_system_error(preset_name)
    with add_error_context(path):
        try:
            settings = tomllib.loads(path.read_text("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"not TOML in UTF-8: {error}") from None
        base = str(settings.pop("base", "mllr-2t")).lower()
        if base not in SYSTEMS:
            raise _make_unknown_system_error(base)
        # A complete listing, as `format_toml` writes it, also holds non-explicit defaults.
        required = {name for name, value in DEFAULT_SETTINGS.items() if value is not None}
        is_complete = required - NON_INHERITED_SETTINGS <= settings.keys()
        if is_complete and settings["scaling"] == SYSTEMS[base].backend_config.scaling:
            del settings["scaling"]  # a joined system rejects the default value if explicit
        system = SYSTEMS[base].with_settings({"name": path.stem, "summary": ""} | settings)
    return system.make_preset(system.name, system.summary) if is_complete else system


def parse_setting(text: str) -> tuple[str, object]:
    """Parse `NAME=VALUE` into the name and its value, which has TOML syntax or is a bare string."""
    name, _, value = text.partition("=")
    try:
        return name, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name, value  # an unquoted string


def list_subsystems(system: System) -> list[System]:
    """Return the subsystems of the joined `system`, with the settings that they inherit.

    A subsystem inherits each setting that applies to it. One that applies to none is an error.
    """
    inherited = {
        name: value
        for name, value in system.settings.items()
        if name not in NON_INHERITED_SETTINGS
        and (name in system.explicit_settings or value != DEFAULT_SETTINGS[name])
    }
    subsystems, unused = [], dict.fromkeys(inherited, "")
    for name in dict.fromkeys(name.strip() for name in system.fusion_config.streams.split(",")):
        with add_error_context("streams"):
            subsystem = find_system(name)
            if subsystem.scoring_config.classifier != "svm":
                raise InputError(f"{name} makes no supervectors, so it cannot be a stream")
            unmet = find_unmet_requirements(subsystem.settings | inherited)
            applied = {key: value for key, value in inherited.items() if key not in unmet}
            # A setting may depend on one that this subsystem did not inherit, as splice on lda_dim.
            unmet |= find_unmet_requirements(subsystem.settings | applied)
            applied = {key: value for key, value in inherited.items() if key not in unmet}
            subsystems.append(subsystem.with_settings(applied))
        unused = {key: unmet[key] for key in unused if key in unmet}
    for name, requirement in unused.items():
        raise InputError(
            f"{format_setting(name, inherited[name])} acts in no stream of {system.name}; it needs "
            f"{requirement}"
        )
    return subsystems


def needs_recogniser(system: System) -> bool:
    """Return whether `system` cannot work without a recogniser's posteriors."""
    return any(
        each.uses_posteriors and each.model_config.model != "phones"
        for each in (list_subsystems(system) if system.is_joined else [system])
    )


def choose_default_variant(system: System, *, has_audio: bool) -> System:
    """Return the default `system` for data without audio, unless `has_audio` or it is changed."""
    default_streams = SYSTEMS[DEFAULT].fusion_config.streams
    if has_audio or system.name != DEFAULT or system.fusion_config.streams != default_streams:
        return system
    variant = SYSTEMS[f"{DEFAULT}-features"]
    user_settings = {name: getattr(system, name) for name in system.explicit_settings}
    return variant.with_settings(user_settings | {"streams": variant.fusion_config.streams})


def format_toml(system: System) -> str:
    """Return every setting of `system` that has a value, as a file that `find_system` reads."""
    settings = {"name": system.name, "summary": system.summary} | system.settings
    return "".join(
        f"{name} = {json.dumps(value, ensure_ascii=False)}\n"
        for name, value in settings.items()
        if value is not None
    )


def _make_unknown_system_error(name: str) -> InputError:
    suggestion = "".join(
        f"did you mean {match}? " for match in difflib.get_close_matches(name, SYSTEMS, 1)
    )
    return InputError(f"{name} is neither a system nor a file; {suggestion}see `kaldiplug systems`")
