from pathlib import Path

import miniature_corpora
import numpy as np
import pytest
import soundfile
from recipe_tools import read_rows

from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import Side
from kaldiplug.dataprep.calls import Call
from kaldiplug.dataprep.parties import select_parties
from kaldiplug.errors import InputError


def write_mix(path, first, second):
    """Write `mix_sides`, and return the speaker who has each 10 ms."""
    soundfile.write(path, miniature_corpora.mix_sides(first, second), 8000)
    lengths = [soundfile.info(f"audio/dev/{key}.wav").frames // 160 for key in (first, second)]
    return np.repeat([first[:3], second[:3]] * 2, lengths * 2)


def measure_purity(spans, frame_speakers, speaker):
    frames = [frame_speakers[int(100 * start) : int(100 * end)] for start, end in spans]
    return np.mean(np.concatenate(frames) == speaker)


def test_recurring_voice_is_inferred_in_either_order(demo, tmp_path, caplog):
    pairs = [("d00-0", "d03-0"), ("d05-1", "d00-0"), ("d00-0", "d07-2")]
    references = [write_mix(tmp_path / f"{n}.wav", *pair) for n, pair in enumerate(pairs)]
    calls = [Call(Side(f"call{n}", speaker="ann"), tmp_path / f"{n}.wav") for n in range(3)]
    for call, reference in zip(select_parties(calls), references, strict=True):
        assert measure_purity(call.spans, reference, "d00") > 0.9
    assert "Two speakers in call0, call1, call2" in caplog.text
    assert "trained on fewer than 8 recordings" in caplog.text


def test_single_speakers_and_unreadable_files_stay_whole(demo, tmp_path, caplog):
    (tmp_path / "empty.wav").touch()
    paths = [*sorted(Path("audio/dev").glob("*-0.wav")), tmp_path / "empty.wav"]
    calls = [Call(Side(path.stem, speaker=path.stem), path) for path in paths]
    assert select_parties(calls) == calls
    assert "1 recordings were not checked" in caplog.text


def test_named_party_needs_two_speakers(tmp_path):
    soundfile.write(path := tmp_path / "silence.wav", np.zeros(80_000), 8000)
    with pytest.raises(InputError, match=r"silence\.wav: the party is second"):
        select_parties([Call(Side("call"), path, party="second")])


def test_party_column_gives_each_speaker_of_a_call_a_side(demo, cli, tmp_path):
    reference = write_mix(tmp_path / "call.wav", "d00-1", "d03-1")
    for name in "ab":
        (tmp_path / f"{name}.wav").touch()  # never read
    rows = "file,speaker,party,set\ncall,ann,First,eval\ncall,raj,second,eval\n"
    (table := tmp_path / "calls.csv").write_text(f"{rows}a,a,,background\nb,b,,background\n")
    assert "not checked" not in cli("prepare-calls", "--party=only", tmp_path, table, tmp_path).err
    data = DataDir.read(tmp_path / "eval")
    for key, name, speaker in (("call-first", "ann", "d00"), ("call-second", "raj", "d03")):
        segments = [data.segments[utterance] for utterance in data.sides[key].utterances]
        assert data.sides[key].speaker == name
        assert measure_purity([(s.start, s.end) for s in segments], reference, speaker) > 0.9
    table.write_text(rows.replace("second", "third"))
    assert "not one of auto" in cli("prepare-calls", tmp_path, table, tmp_path, fails=True).err


@pytest.mark.parametrize("year", [2006, 2008])
def test_summed_trial_takes_its_better_party(demo, cli, tmp_path, year):
    speakers = list(DataDir.read("data/dev").speakers.values())[:4]
    miniature_corpora.make_evaluation(tmp_path, year, speakers)
    miniature_corpora.add_summed_tests(tmp_path, year, speakers)
    keys, out = [f"--key={path}" for path in tmp_path.glob("*key")], tmp_path / "out"
    cli("prepare-sre", year, "--summed", *keys, tmp_path / "train", tmp_path / "test", out)
    trials = read_rows(out / "trials")
    assert {test for _, test in trials} == DataDir.read(out / "test").sides.keys()
    assert [test[6:] for _, test in trials[:2]] == ["s0-A-first", "s0-A-second"]
    is_target = [row[2] == "target" for row in read_rows(out / "conditions/all")]
    assert is_target == [True, True, False, False, False, False, True, True]

    scores = np.random.default_rng(0).normal(0, 2, (8, 2))
    lines = [f"{m} {t} {score}\n" for (m, t), score in zip(trials, scores.ravel(), strict=True)]
    (path := tmp_path / "scores").write_text("".join(lines))
    for flags, expected in (([], scores.max(1)), (["--llr"], np.log(np.exp(scores).mean(1)))):
        cli("sre-results", "--threshold=0", *flags, out, path, tmp_path / "results")
        actual = [float(row[-1]) for row in read_rows(tmp_path / "results")]
        assert actual == pytest.approx(expected, rel=1e-5)
