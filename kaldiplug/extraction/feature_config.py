"""The Kaldi conf file of a recipe's stored features, which new recordings must use too."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError
from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.feat.front_ends import parse_config_name

MAX_RELATIVE_ERROR = 0.1  # RMS, relative to the features' stddev; compression and dither give 0.02
_SEARCH_DEPTH = 4  # a recipe's conf/ is a sibling of data/ and exp/


def list_feature_configs(directories: Iterable[Path]) -> list[Cepstra]:
    """Return the distinct feature configs in `conf/` of `directories` and of their ancestors."""
    configs = []
    for directory in map(Path.absolute, directories):
        for root in (directory, *directory.parents)[:_SEARCH_DEPTH]:
            for path in sorted(root.glob("conf/*.conf")):
                with suppress(InputError, OSError):  # the conf file of another program
                    configs.append(Cepstra.from_kaldi_config(*parse_config_name(str(path))))
    return list(dict.fromkeys(configs))


def find_feature_configs(background: CachedDataset, channel: int | None) -> tuple[Cepstra, ...]:
    """Return the recipe's configs that may have made the stored features of `background`.

    With audio, that is the one config that reproduces them best, if any does.
    """
    directories = [background.data.path]
    if background.recogniser and background.recogniser.directory:
        directories.append(Path(background.recogniser.directory))
    side, key, stored = next(
        (side, key, features)
        for side in background.data.sides.values()
        for key, features in background.read_stored_features(side).items()
        if len(features) and side.has_speech(key)
    )
    configs = [
        config for config in list_feature_configs(directories) if config.dim == stored.shape[1]
    ]
    if not background.has_audio:
        return tuple(configs)
    errors = {}
    for config in configs:
        rate, utterance = int(config.sample_frequency), replace(side, utterances=(key,))
        if (samples := background.read_waveforms(utterance, rate, channel).get(key)) is not None:
            errors[config] = _measure_error(config.compute(samples), stored)
    matching = [config for config, error in errors.items() if error < MAX_RELATIVE_ERROR]
    return tuple(sorted(matching, key=errors.__getitem__)[:1])


def require_feature_config(given: Cepstra, expected: Sequence[Cepstra]) -> None:
    """Raise InputError unless `given` is one of `expected`, apart from dither, or none is known."""
    differences = [
        [
            f"{name.replace('_', '-')} is {value}, not {getattr(config, name)}"
            for name, value in asdict(given).items()
            if name != "dither" and value != getattr(config, name)
        ]
        for config in expected
    ]
    if differences and all(differences):
        min_differences = min(differences, key=len)
        raise InputError(
            "the feature config differs from the one that the system was trained with: "
            f"{'; '.join(min_differences)}. Use the recipe's own conf file"
        )


def _measure_error(computed: Floats, stored: Floats) -> float:
    if computed.shape != stored.shape:
        return np.inf
    is_high_energy = stored[:, 0] >= np.median(stored[:, 0])  # dither dominates low-energy frames
    error = np.square(computed - stored)[is_high_energy].mean()
    return float(np.sqrt(error / (stored.var(0).mean() + 1e-10)))
