"""Inheritance of a joined system's settings by its streams."""

import pickle
from dataclasses import replace

import pytest

from kaldiplug.config.presets import (
    SYSTEMS,
    choose_default_variant,
    find_system,
    format_toml,
    list_subsystems,
)
from kaldiplug.config.system import DEFAULT_SETTINGS, System
from kaldiplug.errors import InputError

JOINED = find_system("joined")
DEFAULT_PRIOR = DEFAULT_SETTINGS["prior_frames"]


def collect_stream_values(system, setting):
    return [getattr(stream, setting) for stream in list_subsystems(system)]


def test_preset_leaves_its_streams_unchanged():
    assert list_subsystems(JOINED) == [SYSTEMS[name] for name in JOINED.streams.split(",")]
    assert DEFAULT_PRIOR not in collect_stream_values(JOINED, "prior_frames")


@pytest.mark.parametrize("value", [DEFAULT_PRIOR, 42.0])
@pytest.mark.parametrize(
    "apply_setting",
    [
        lambda value: JOINED.with_settings({"Prior-Frames": value}),
        lambda value: JOINED.replace(prior_frames=value),
        lambda value: replace(JOINED, prior_frames=value),
        lambda value: System(classifier="joined", streams=JOINED.streams, prior_frames=value),
    ],
    ids=["with_settings", "method", "dataclasses", "constructor"],
)
def test_explicit_value_reaches_every_stream(apply_setting, value):
    assert collect_stream_values(apply_setting(value), "prior_frames") == [value] * 2


@pytest.mark.parametrize(
    "copy_system",
    [
        lambda system: pickle.loads(pickle.dumps(system)),
        lambda system: replace(system, summary="another summary"),
        lambda system: System.from_stored_fields(system.to_stored_fields()),
        lambda system: choose_default_variant(system, has_audio=False),
    ],
    ids=["pickle", "dataclasses", "stored_fields", "fit_to_data"],
)
def test_copy_keeps_explicit_default_value(copy_system):
    system = copy_system(JOINED.replace(prior_frames=DEFAULT_PRIOR))
    assert set(collect_stream_values(system, "prior_frames")) == {DEFAULT_PRIOR}
    assert DEFAULT_PRIOR not in collect_stream_values(copy_system(JOINED), "prior_frames")


def test_setting_reaches_only_streams_in_which_it_acts():
    system = find_system("joined-ubm").replace(relevance=7.0)
    default = DEFAULT_SETTINGS["relevance"]
    assert collect_stream_values(system, "relevance") == [7, default, default]


def test_dependent_setting_reaches_only_streams_that_take_its_prerequisite():
    streams = list_subsystems(JOINED.replace(streams="stream-mfcc,stream-ubm", lda_dim=8, splice=1))
    assert streams == [SYSTEMS["stream-mfcc"].replace(lda_dim=8, splice=1), SYSTEMS["stream-ubm"]]


def test_own_setting_is_not_inherited():
    assert list_subsystems(JOINED.replace(nap_rank=3, svm_weight=1.0)) == list_subsystems(JOINED)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("joined", {"relevance": 7.0}, "relevance = 7.0 acts in no stream of joined"),
        ("joined", {"top_gaussians": 20}, "top_gaussians = 20 acts in no stream"),
        ("joined-ubm", {"lda_dim": 20}, "lda_dim = 20 acts in no stream.*model = 'states'"),
        ("joined", {"compensation": "wccn"}, "compensation = 'wccn' needs classifier = 'svm'"),
        ("joined", {"prior_frame": 1}, "no setting 'prior_frame'; the nearest are prior_frames"),
    ],
)
def test_setting_without_effect_is_refused(name, settings, message):
    with pytest.raises(InputError, match=message):
        list_subsystems(find_system(name).with_settings(settings))


def test_toml_round_trip_preserves_single_stream_presets(tmp_path):
    path = tmp_path / "system.toml"
    for system in (system for system in SYSTEMS.values() if not system.is_joined):
        path.write_text(format_toml(system), "utf-8")
        assert find_system(path) == system


def test_toml_round_trip_preserves_joined_systems_and_their_streams(tmp_path):
    path = tmp_path / "system.toml"
    presets = [system for system in SYSTEMS.values() if system.is_joined]
    for system in (*presets, JOINED.replace(prior_frames=42.0)):
        path.write_text(format_toml(system), "utf-8")
        assert find_system(path) == system
        assert list_subsystems(find_system(path)) == list_subsystems(system)


def test_explicit_default_value_in_toml_reaches_streams(tmp_path):
    path = tmp_path / "system.toml"
    path.write_text(f'base = "joined"\nprior_frames = {DEFAULT_PRIOR}\n')
    assert collect_stream_values(find_system(path), "prior_frames") == [DEFAULT_PRIOR] * 2
