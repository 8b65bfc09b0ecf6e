"""A system: one config per component, exposed to users as flat settings."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from kaldiplug.config.components import (
    BackendConfig,
    ChannelMapConfig,
    CleaningConfig,
    ComponentConfig,
    FrontEndConfig,
    FusionConfig,
    MapConfig,
    ModelConfig,
    PosteriorConfig,
    ScoringConfig,
    SupervectorConfig,
)
from kaldiplug.config.requirements import (
    find_unmet_requirements,
    format_setting,
    require_consistency,
)
from kaldiplug.errors import InputError
from kaldiplug.io.store import serializable


@serializable("system settings")
@dataclass(frozen=True, init=False)
class System:
    """The configuration of a speaker verification system.

    Each setting in docs/systems.md is a keyword argument and a read-only attribute, such as
    `System(model="ubm").gaussians`. A setting that has no effect raises `InputError`.

    Attributes:
        name: The name in reports and messages.
        summary: A one-line description.
        explicit_settings: The names of the settings that the user gave. A joined system passes
            these on to its subsystems even where they equal their defaults.
    """

    name: str
    summary: str
    front_end_config: FrontEndConfig
    cleaning_config: CleaningConfig
    model_config: ModelConfig
    posterior_config: PosteriorConfig
    supervector_config: SupervectorConfig
    backend_config: BackendConfig
    map_config: MapConfig
    fusion_config: FusionConfig
    scoring_config: ScoringConfig
    channel_map_config: ChannelMapConfig
    explicit_settings: frozenset[str] = field(compare=False)

    def __init__(
        self,
        name: str = "custom",
        summary: str = "",
        *,
        explicit_settings: Collection[str] | None = (),
        **settings: Any,
    ) -> None:
        """Validate `settings`. `explicit_settings=None` makes a preset, with none explicit."""
        attributes: dict[str, Any] = {"name": name, "summary": summary}
        for key, text in attributes.items():
            if not isinstance(text, str):
                raise InputError(f"{key} must be of type str, not {text!r}")
        # `dataclasses.replace` passes the components back in, beside the changed settings.
        components = {key: settings.pop(key, cls()) for key, cls in _COMPONENT_TYPES.items()}
        for key in settings.keys() - DEFAULT_SETTINGS.keys():
            nearest = ", ".join(difflib.get_close_matches(key, DEFAULT_SETTINGS, cutoff=0))
            raise InputError(f"there is no setting '{key}'; the nearest are {nearest}")
        for attribute, component in components.items():
            changes = {
                key: settings[key] for key in settings if _SETTING_TO_COMPONENT[key] == attribute
            }
            attributes[attribute] = replace(component, **changes) if changes else component
        explicit = () if explicit_settings is None else (*explicit_settings, *settings)
        vars(self).update(attributes, explicit_settings=frozenset(explicit))
        self._validate()

    def __getattr__(self, name: str) -> Any:
        if name not in _SETTING_TO_COMPONENT:
            raise AttributeError(f"'System' object has no attribute '{name}'")
        return getattr(getattr(self, _SETTING_TO_COMPONENT[name]), name)

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting's value by name, without `name` and `summary`."""
        return {key: getattr(self, key) for key in DEFAULT_SETTINGS}

    @property
    def is_joined(self) -> bool:
        """Whether the system fuses the subsystems that `streams` names."""
        return self.scoring_config.classifier == "joined"

    @property
    def uses_posteriors(self) -> bool:
        """Whether the system can read a recogniser's lattices, alignments or labels."""
        return self.model_config.model != "ubm" or self.front_end_config.speech == "posteriors"

    def with_settings(self, settings: Mapping[str, Any]) -> System:
        """Return a copy with `settings` changed, named as in a TOML file or by `--set`."""
        changes = {name.lower().replace("-", "_"): value for name, value in settings.items()}
        for name in changes.keys() & {*_COMPONENT_TYPES, "explicit_settings"}:
            raise InputError(f"there is no setting '{name}'")
        return replace(self, **changes)

    def replace(self, **settings: Any) -> System:
        """Return a copy with `settings`, which may include `name` and `summary`, changed."""
        return replace(self, **settings)

    def make_preset(self, name: str, summary: str, **settings: Any) -> System:
        """Return a named copy with `settings` changed, none of which is explicit."""
        return self.replace(name=name, summary=summary, explicit_settings=None, **settings)

    def make_variant(self, suffix: str, description: str, **settings: Any) -> System:
        """Return a preset with `suffix` added to the name and `description` to the summary."""
        name = settings.pop("name", f"{self.name}-{suffix}" if suffix else self.name)
        return self.make_preset(name, f"{self.summary}, {description}", **settings)

    def to_stored_fields(self) -> dict[str, Any]:
        """Return the flat settings, as files hold them."""
        explicit = tuple(sorted(self.explicit_settings))
        return {"name": self.name, "summary": self.summary, "explicit": explicit} | self.settings

    @classmethod
    def from_stored_fields(cls, stored: dict[str, Any]) -> System:
        """Build a system from what `to_stored_fields` returned."""
        explicit = stored.pop("explicit")
        return replace(cls(explicit_settings=None, **stored), explicit_settings=explicit)

    def _validate(self) -> None:
        settings = self.settings
        require_consistency(settings, self.explicit_settings)
        for name, requirement in find_unmet_requirements(settings).items():
            if name in self.explicit_settings and settings[name] != DEFAULT_SETTINGS[name]:
                raise InputError(f"{format_setting(name, settings[name])} needs {requirement}")


_COMPONENT_TYPES: dict[str, type[ComponentConfig]] = {
    attribute.name: attribute.type
    for attribute in fields(System)
    if isinstance(attribute.type, type) and issubclass(attribute.type, ComponentConfig)
}
_SETTING_TO_COMPONENT = {
    setting.name: attribute
    for attribute, cls in _COMPONENT_TYPES.items()
    for setting in fields(cls)
}
DEFAULT_SETTINGS = {
    name: value for cls in _COMPONENT_TYPES.values() for name, value in asdict(cls()).items()
}
