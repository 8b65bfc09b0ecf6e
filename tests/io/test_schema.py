"""The stored format changes only together with its version number."""

import dataclasses
import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tables import assert_close

import kaldiplug as kp
from kaldiplug.io import store
from kaldiplug.io.migrations import MIGRATIONS
from kaldiplug.io.records import Record, decode_json, iter_records, validate_record
from kaldiplug.io.schema import FORMAT_VERSION, SCHEMA, Added
from kaldiplug.scoring.calibration import Calibration

STORED = Path(__file__).parents[1] / "stored"
SAMPLE_FILES = sorted(STORED.glob("v*/*.npz"))

# A released version has `stored/vN/schema.json`, and its digest here never changes.
SCHEMA_DIGESTS = {1: "77eab47c1146d4bb", 2: "24d2ea3ef4fddcfc"}
RELEASED_VERSIONS = [1]

kp.TrainedSystem, kp.Fusion  # noqa: B018 - the lazy imports register every storable class


def compute_schema_digest(schema):
    text = json.dumps(sorted(schema.items()), default=dataclasses.asdict)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def read_released_schema(version):
    return json.loads((STORED / f"v{version}/schema.json").read_text())


def read_raw_records(path):
    """Return the format version of `path`, and its records without migration."""
    with np.load(path) as arrays:
        manifest = json.loads(arrays["manifest"].tobytes())
        return manifest["format"], list(iter_records(decode_json(manifest["model"], arrays.get)))


def test_current_schema_has_digest_of_its_version():
    assert compute_schema_digest(SCHEMA) == SCHEMA_DIGESTS[FORMAT_VERSION], (
        "the schema changed: if FORMAT_VERSION is released, increase it; then record the digest"
    )


@pytest.mark.parametrize("version", RELEASED_VERSIONS)
def test_released_schema_is_unchanged(version):
    assert compute_schema_digest(read_released_schema(version)) == SCHEMA_DIGESTS[version]


@pytest.mark.parametrize("version", RELEASED_VERSIONS)
def test_samples_cover_every_kind_of_released_schema(version):
    schema, kinds = read_released_schema(version), set()
    for path in STORED.glob(f"v{version}/*.npz"):
        file_version, records = read_raw_records(path)
        assert file_version == version
        for record in records:
            # The earliest version 1 files have no `rounded`.
            fields = record.fields | ({"rounded": False} if record.kind == "estimator" else {})
            assert list(fields) == list(schema[record.kind])
            validate_record(Record(record.kind, fields), schema)
            kinds.add(record.kind)
    assert kinds == set(schema)


def test_every_older_version_has_migration_step():
    assert set(MIGRATIONS) == set(range(1, FORMAT_VERSION)) <= set(RELEASED_VERSIONS)


@pytest.mark.parametrize("kind", SCHEMA)
def test_class_attributes_agree_with_schema(kind):
    cls = store._CLASSES[kind]
    if not hasattr(cls, "from_stored_fields"):  # those are checked through the samples
        assert set(store._STORED_NAMES[cls].values()) == set(SCHEMA[kind])


@pytest.mark.parametrize("path", SAMPLE_FILES, ids=lambda path: path.stem)
def test_sample_is_saved_again_with_exactly_schema_fields(path, tmp_path):
    kp.save(tmp_path / "copy.npz", kp.load(path, object))
    version, records = read_raw_records(tmp_path / "copy.npz")
    assert version == FORMAT_VERSION
    for record in records:
        assert list(record.fields) == list(SCHEMA[record.kind])


@pytest.fixture
def registry(monkeypatch):
    """Let a test register its own classes."""
    for name in ("_CLASSES", "_KINDS", "_STORED_NAMES"):
        monkeypatch.setattr(store, name, dict(getattr(store, name)))


def test_renamed_and_reordered_attributes_keep_files_and_digests(registry, tmp_path):
    original = kp.Fusion(np.array([2.0]), -1.0)
    kp.save(tmp_path / "fusion.npz", original)

    @store.serializable("fusion", {"bias": "offset", "coefficients": "weights"})
    @dataclasses.dataclass
    class Renamed:
        bias: float
        coefficients: np.ndarray

    renamed = kp.load(tmp_path / "fusion.npz", Renamed)
    assert (renamed.bias, renamed.coefficients.tolist()) == (-1, [2])
    assert store.compute_fingerprint(renamed) == store.compute_fingerprint(original)


def test_class_converts_itself_to_and_from_stored_fields(registry, tmp_path):
    @store.serializable("fusion")
    @dataclasses.dataclass
    class Regrouped:
        parameters: list

        def to_stored_fields(self):
            return {"offset": self.parameters[-1], "weights": np.array(self.parameters[:-1])}

        @classmethod
        def from_stored_fields(cls, fields):
            return cls([*fields["weights"], fields["offset"]])

    kp.save(tmp_path / "fusion.npz", Regrouped([2.0, -1.0]))
    assert kp.load(tmp_path / "fusion.npz", Regrouped) == Regrouped([2.0, -1.0])
    assert store.compute_fingerprint(Regrouped([2.0, -1.0])) == store.compute_fingerprint(
        kp.Fusion(np.array([2.0]), -1.0)
    )


def test_added_field_changes_digest_only_when_it_differs_from_its_default(registry, monkeypatch):
    expected = store.compute_fingerprint(kp.Fusion(np.ones(1), 0.0))
    monkeypatch.setitem(SCHEMA, "fusion", SCHEMA["fusion"] | {"scale": Added("float", 1.0)})
    extended = store.serializable("fusion")(
        dataclasses.make_dataclass("Extended", ["weights", "offset", "scale"])
    )
    assert store.compute_fingerprint(extended(np.ones(1), 0.0, 1.0)) == expected
    assert store.compute_fingerprint(extended(np.ones(1), 0.0, 2.0)) != expected


def test_invalid_field_is_named_in_error(tmp_path):
    with pytest.raises(kp.InputError, match=r"f\.npz: the field 'offset' .* float, got str"):
        kp.save(tmp_path / "f.npz", kp.Fusion(np.ones(1), "one"))
    with pytest.raises(kp.InputError, match="'fusion' lacks the field 'offset'"):
        validate_record(Record("fusion", {"weights": np.ones(1)}), SCHEMA)


def test_calibration_applies_its_stored_constant(tmp_path):
    kp.save(tmp_path / "c.npz", Calibration(kp.Fusion(np.array([1.0, 0, 0]), 0.0), 3000))
    frames = np.array([3000.0])
    assert_close(kp.load(tmp_path / "c.npz", Calibration)(np.array([8.0]), (frames, frames)), [4])


def test_trained_system_module_registers_every_schema_kind():
    """Other tests import every module, so only a new interpreter shows a missing import."""
    program = (
        "import kaldiplug.pipeline.trained; from kaldiplug.io import store; "
        "print(*store._CLASSES, sep='\\n')"
    )
    registered = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert set(SCHEMA) - set(registered) == set()
