"""Commands replace only the files that they wrote."""

from pathlib import Path

import miniature_corpora
import pytest

from kaldiplug.data.datadir import DataDir
from kaldiplug.io.manifest import FileConflictError, write_owned_files


def read_tree(directory):
    """Return the content of each visible file under `directory`, by relative path."""
    paths = (path for path in Path(directory).rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def test_rerun_replaces_and_removes_only_its_own_files(tmp_path):
    write_owned_files(tmp_path, {"a": b"1", "b/c": b"2", "d": b"3", "e": b"4"}, "test")
    (tmp_path / "d").write_bytes(b"edited")
    (tmp_path / "notes").write_bytes(b"user")
    modification_time = (tmp_path / "e").stat().st_mtime_ns
    write_owned_files(tmp_path, {"a": b"new", "e": b"4"}, "test")
    assert read_tree(tmp_path) == {"a": b"new", "d": b"edited", "e": b"4", "notes": b"user"}
    assert (tmp_path / "e").stat().st_mtime_ns == modification_time


@pytest.mark.parametrize("name", ["edited", "foreign", "other_command", "link", "directory"])
def test_conflict_is_refused_before_any_write(tmp_path, name):
    write_owned_files(tmp_path, {"first": b"1", "edited": b"1"}, "test")
    write_owned_files(tmp_path, {"other_command": b"1"}, "other")
    (tmp_path / "edited").write_bytes(b"user")
    (tmp_path / "foreign").write_bytes(b"user")
    (tmp_path / "link").symlink_to("absent")
    (tmp_path / "directory").mkdir()
    expected = read_tree(tmp_path)
    with pytest.raises(FileConflictError, match=f"{name} would be overwritten"):
        write_owned_files(tmp_path, {"first": b"2", name: b"2"}, "test")
    assert read_tree(tmp_path) == expected


def test_derived_table_blocks_only_change(tmp_path):
    write_owned_files(tmp_path, {"utt2spk": b"1", "feats.scp": None}, "test")
    (tmp_path / "feats.scp").write_bytes(b"user")
    write_owned_files(tmp_path, {"utt2spk": b"1", "feats.scp": None}, "test")
    with pytest.raises(FileConflictError, match=r"feats\.scp would not match"):
        write_owned_files(tmp_path, {"utt2spk": b"2", "feats.scp": None}, "test")
    assert read_tree(tmp_path) == {"utt2spk": b"1", "feats.scp": b"user"}


@pytest.mark.parametrize(
    ("command", "option", "output"),
    [
        ("prepare-calls audio {0}/calls {0}/out", "--eval-share=0.5", "eval/utt2spk"),
        ("split-data data/dev 2 {0}/out", "--per-utterance", "2/utt2spk"),
        ("make-trials data/dev {0}/out/trials", "--max-nontargets=9", "trials"),
        ("install-steps {0}/out", "--recipe=telephone", "spk/score.sh"),
    ],
)
def test_command_keeps_user_files_and_can_rerun(demo, cli, tmp_path, command, option, output):
    (tmp_path / "calls").write_text("file speaker\n" + Path("data/dev/side2spk").read_text())
    args, path = command.format(tmp_path).split(), tmp_path / "out" / output
    path.parent.mkdir(parents=True)
    path.write_text("user")
    assert f"{path} would be overwritten" in cli(*args, fails=True).err
    assert read_tree(tmp_path / "out") == {output: b"user"}
    path.unlink()
    cli(*args)
    first_output = read_tree(tmp_path / "out")
    cli(*args, option)
    assert read_tree(tmp_path / "out") != first_output


def test_demo_keeps_user_files(cli, tmp_path):
    (tmp_path / "README.md").write_text("user")
    assert "README.md would be overwritten" in cli("demo", tmp_path, fails=True).err
    assert read_tree(tmp_path) == {"README.md": b"user"}


def test_prepare_sre_keeps_user_conditions(demo, cli, tmp_path):
    speakers = list(DataDir.read("data/dev").speakers.values())
    miniature_corpora.make_evaluation(tmp_path, 2008, speakers)
    args = ["prepare-sre", "2008", tmp_path / "train", tmp_path / "test", tmp_path / "out"]
    cli(*args, "--key", tmp_path / "key")
    (tmp_path / "out/conditions/common").write_text("user")
    cli(*args)
    assert read_tree(tmp_path / "out/conditions") == {"common": b"user"}
