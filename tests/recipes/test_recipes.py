import json
import shutil
from collections import Counter
from pathlib import Path

import miniature_corpora
import numpy as np
import pytest
import soundfile
from recipe_tools import make_shell, read_rows

from kaldiplug.data.datadir import DataDir
from kaldiplug.feat.segments import MAX_UTTERANCE_FRAMES, find_utterances
from kaldiplug.io.audio import read_audio

SMALL_SYSTEM = (
    'base = "mllr-2t-kl"\nfront_end = "mfcc19"\nmodel = "ubm"\ngaussians = 8\nclasses = "1t"\n'
)
RECIPES = Path(__file__).parents[2] / "recipes"
needs_sox = pytest.mark.skipif(not shutil.which("sox"), reason="needs sox")


@pytest.fixture
def recipe(demo, cli, tmp_path):
    """Installs a recipe in `tmp_path/egs`, to run in one process."""

    def install(name):
        cli("install-steps", "--recipe", name, egs := tmp_path / "egs")
        (egs / "cmd.sh").write_text("train_cmd= decode_cmd=\n")
        (egs / "small.toml").write_text(SMALL_SYSTEM)
        return egs, make_shell(egs, tmp_path / "bin")

    return install


@needs_sox
def test_sre_runs_on_miniature_corpora(recipe, tmp_path):
    egs, shell = recipe("sre")
    shell(f"./run.sh --nj 1 --system small.toml {miniature_corpora.make_all(tmp_path)}")

    background = DataDir.read(egs / "data/background")
    sizes = Counter((key[:2], len(sides)) for key, sides in background.speakers.items())
    assert sizes == {("sw", 3): 10, ("sr", 2): 10, ("sr", 1): 10}
    for year, core, english in (
        ("sre05", "1conv4w n 1conv4w", "english-test"),
        ("sre06", "1conv4w n 1conv4w", "english-test"),
        ("sre08", "short2 n short3", "7-telephone-english"),
    ):
        table = {row[0]: row[1:] for row in read_rows(egs / f"exp/small/{year}/results")}
        assert (table["all"][0], table[english][0], table["all.male"][0]) == ("24", "8", "12")
        assert float(table["all"][2]) < 25  # swapped channels or labels give 50
        results = read_rows(egs / f"exp/small/{year}/results.nist")
        assert len(results) == len(read_rows(egs / f"data/{year}/trials")) == 96
        assert " ".join(results[0][:7]) in (f"{core} {sex} 7000 kabz a" for sex in "fm")
        accepted, rejected = ([float(r[8]) for r in results if r[7] == mark] for mark in "tf")
        assert min(accepted) > max(rejected)


def test_sre_reports_missing_or_invalid_input(demo, cli, tmp_path):
    speakers = list(DataDir.read("data/dev").speakers.values())
    miniature_corpora.make_evaluation(tmp_path, 2006, speakers)
    keys = ["--key", tmp_path / "key", "--key", tmp_path / "segment_key"]
    args = ["prepare-sre", "2006", tmp_path / "train", tmp_path / "test", tmp_path / "out"]
    first = read_rows(tmp_path / "segment_key")[0]
    miniature_corpora.append_line(keys[3], " ".join([*first, "-", "7000", *"-----", "bad"]))
    assert "1 trials are bad" in cli(*args, *keys).err
    assert "no trial has an answer" in cli(*args, *keys[:2], fails=True).err
    assert "not a key" in cli(*args, "--key", "data/dev/utt2spk", fails=True).err
    assert ".ndx" in cli(*args[:3], args[4], fails=True).err
    next(tmp_path.rglob("kabz.sph")).unlink()
    assert "no recording kabz" in cli(*args, fails=True).err


def test_telephone_needs_no_recogniser(recipe, demo):
    egs, shell = recipe("telephone")
    output = shell(f"""
        local/kaldi_table.sh {demo}/data/background {demo}/data/dev > calls.txt
        ./run.sh --nj 1 --system small.toml {demo}/audio calls.txt
    """)
    assert "EER" in output
    assert len(read_rows(egs / "exp/small/scores")) == 2 * 16 * 15 // 2
    assert "--asr needs" in shell("./run.sh --asr exp audio calls.txt", fails=True)


def test_telephone_default_decides_without_kaldi(demo, cli, tmp_path):
    lines = [
        f"{side},{speaker},{name}\n"
        for directory, name in (("background", "background"), ("dev", "eval"))
        for side, speaker in read_rows(f"data/{directory}/side2spk")
    ]
    (tmp_path / "calls.csv").write_text("".join(["file,speaker,set\n", *lines]))
    shell = make_shell(tmp_path, tmp_path / "bin")
    (tmp_path / "bin/run.pl").unlink()
    shell(f"PATH=$PWD/bin:/usr/bin:/bin {RECIPES}/telephone/run.sh {demo}/audio calls.csv")
    system = tmp_path / "exp/default"
    for other, expected in (("d00-2", True), ("d03-1", False)):
        files = ("audio/dev/d00-1.wav", f"audio/dev/{other}.wav")
        assert json.loads(cli("verify", "--json", system, *files).out)["same"] is expected
    enrolments = [f"--enroll={name}=audio/dev/{name}-0.wav" for name in ("d00", "d03")]
    ranking = cli("identify", system, *enrolments, "audio/dev/d03-1.wav").out
    assert "d03" in ranking.replace("d03-1", "").splitlines()[0]


def test_harper_valley_has_disjoint_sets_and_cross_day_trials(demo, tmp_path):
    miniature_corpora.make_harper_valley(tmp_path / "corpus")
    (tmp_path / "small.toml").write_text(SMALL_SYSTEM)
    shell = make_shell(tmp_path, tmp_path / "bin")
    command = f"{RECIPES}/harper_valley/run.sh --nj 1 --system small.toml --min-speech 3"
    output = shell(f"{command} corpus")
    assert "2 sides: under 3 s" in output and "2 sides: under 60%" in output and "EER" in output
    data = tmp_path / "exp/harper_valley/data"
    background, evaluation = (DataDir.read(data / name) for name in ("background", "eval"))
    assert (len(background.speakers), len(evaluation.speakers)) == (20, 8)
    assert background.speakers.keys().isdisjoint(evaluation.speakers)
    trials, sides = read_rows(data / "trials"), evaluation.sides
    assert Counter(row[2] for row in trials) == {"target": 8 * 4, "nontarget": 16 * 16 - 8 * 4}
    assert all(sides[model].session != sides[test].session for model, test, _ in trials)
    assert "not written by" in shell(f"{command} --output-dir corpus corpus", fails=True)


def test_librispeech_draws_trials_across_chapters(recipe, kaldi, demo_copy):
    for data in (demo_copy / "data/background", demo_copy / "data/dev"):
        chapters = (
            f"{side} ls{side[:-1]}{int(side[-1]) % 2}\n" for side, _ in read_rows(data / "side2spk")
        )
        (data / "side2chapter").write_text("".join(f"ls{line}" for line in chapters))
        for name in ("utt2spk", "spk2gender"):
            (data / name).write_text(
                "".join(
                    f"{k} ls{v}\n" if name == "utt2spk" else f"ls{k} {v}\n"
                    for k, v in read_rows(data / name)
                )
            )
    (demo_copy / "exp/tri").rename(demo_copy / "exp/tri3b")
    egs, shell = recipe("librispeech")
    output = shell(f"""
        local/from_telspeech.sh {demo_copy} {demo_copy}/s5
        ln -s {demo_copy}/mfcc {demo_copy}/s5
        ./run.sh --nj 1 --side-utts 3 --background background --evaluation dev {demo_copy}/s5
    """)
    assert [line.split()[0] for line in output.splitlines()[-3:]] == [
        "System",
        "mllr-2t",
        "mllr-2t-kl",
    ]
    sides = DataDir.read(egs / "data/dev").sides
    assert len({side.session for side in sides.values()}) == 16 < len(sides)
    for model, test, label in read_rows(egs / "data/dev/trials"):
        assert sides[model].session != sides[test].session
        assert (model.split("-")[0] == test.split("-")[0]) == (label == "target")


@pytest.fixture
def calls(tmp_path):
    """Eight people in eight two-channel calls, and their table's rows."""
    for number in range(8):
        (tmp_path / f"audio/day {number % 2}").mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / f"audio/day {number % 2}/c{number}.wav", np.zeros((80, 2)), 8000)
    return [f"C{n}.WAV,p{(n + c) % 8},{'Ab'[c]},Female" for n in range(8) for c in (0, 1)]


def prepare_calls(cli, tmp_path, lines, fails=False, header="File,Speaker,Channel,Sex"):
    (tmp_path / "table").write_text("\r\n".join([f"\ufeff{header}", *lines]))
    directories = (tmp_path / name for name in ("audio", "table", "data"))
    return cli("prepare-calls", *directories, fails=fails).err


def test_sampled_sets_are_speaker_disjoint_for_any_table_order(cli, tmp_path, calls):
    sampled_sets = []
    for lines in (calls, calls[::-1]):
        prepare_calls(cli, tmp_path, lines)
        sampled_sets.append(
            [DataDir.read(tmp_path / "data" / name) for name in ("background", "eval")]
        )
    assert sampled_sets[0] == sampled_sets[1]
    background, evaluation = sampled_sets[0]
    assert (len(background.speakers), len(evaluation.speakers)) == (6, 2)
    assert not background.speakers.keys() & evaluation.speakers.keys()
    assert (background.segments | evaluation.segments)["day_1_c3-B"].channel == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("c9,p1,A,f", "no recording c9"),
        ("c1,p1,C,f", "line 18: the channel"),
        ("c1,p1,A,m", "p1 has gender f, and also m"),
        ("c1,p1,A,f", "listed twice"),
        ("c1,p1", "expected 4 fields"),
    ],
)
def test_invalid_table_of_calls_is_refused(cli, tmp_path, calls, line, message):
    assert message in prepare_calls(cli, tmp_path, [*calls, line], fails=True)


def test_one_channel_cannot_be_in_both_sets(cli, tmp_path, calls):
    lines = [
        f"{line},{'eval' if ',p0' in line or ',p1' in line else 'background'}" for line in calls
    ]
    header = "file,speaker,channel,gender,set"
    assert "twice" in prepare_calls(
        cli, tmp_path, [*lines, "c5,p0,A,f,eval"], fails=True, header=header
    )


@pytest.mark.parametrize("delimiter", ",;\t")
def test_call_table_allows_spaces_and_empty_cells(cli, tmp_path, calls, delimiter):
    lines = [
        f"day {n % 2}/c{n}.wav,,Ann Lee {(n + c) % 8},{'AB'[c]},{'f' * c}".replace(",", delimiter)
        for n in range(8)
        for c in (0, 1)
    ]
    header = "File name,Speaker age,Speaker ID,Channel,Gender".replace(",", delimiter)
    prepare_calls(cli, tmp_path, lines, header=f"Calls, March\r\n{header}")
    sides = (
        DataDir.read(tmp_path / "data/background").sides
        | DataDir.read(tmp_path / "data/eval").sides
    )
    assert len(sides) == 16 and {side.gender for side in sides.values()} == {"f"}
    assert sides["day_1_c3-B"].speaker == "Ann_Lee_4"


def test_genders_are_pooled_if_one_speaker_has_none(cli, tmp_path, calls):
    lines = [line.removesuffix("Female") if ",p3," in line else line for line in calls]
    assert "no gender for p3" in prepare_calls(cli, tmp_path, lines)
    assert not list(tmp_path.glob("data/*/spk2gender"))


def test_sre05_placeholders_give_no_labels(demo, cli, tmp_path):
    speakers = list(DataDir.read("data/dev").speakers.values())
    miniature_corpora.make_evaluation(tmp_path, 2005, speakers)
    inputs = ["2005", "--key", tmp_path / "key", tmp_path / "train", tmp_path / "test"]
    cli("prepare-sre", *inputs, tmp_path / "clean")
    key = read_rows(tmp_path / "key")
    anonymous = [row for row in key if row[0] in ("M7000", "M7002")]
    lines = [[*row[:5], "xxxx", *row[6:]] if row in anonymous else row for row in key]
    lines.append([key[-1][0], "xxxx", *key[-1][2:]])
    (tmp_path / "key").write_text("".join(" ".join(row) + "\n" for row in lines))
    assert "xxxx, of 7 rows" in cli("prepare-sre", *inputs, tmp_path / "out").err
    unknown = {"sre05-7000", "sre05-7002", *(f"sre05-{row[1]}-{row[4]}" for row in anonymous)}
    expected = [
        row for row in read_rows(tmp_path / "clean/conditions/all") if unknown.isdisjoint(row)
    ]
    assert read_rows(tmp_path / "out/conditions/all") == expected


def test_sample_of_non_targets_keeps_every_target(demo, cli, tmp_path):
    cli("make-trials", "--max-nontargets", 50, "data/dev", tmp_path / "trials")
    trials = read_rows(tmp_path / "trials")
    assert Counter(row[2] for row in trials) == {"target": 8 * 6, "nontarget": 50}
    assert len({frozenset(row[:2]) for row in trials}) == len(trials)


def test_utterances_cover_speech_and_stay_short():
    energy = np.full(9000, 8.0)
    for start, end in ((100, 300), (330, 400), (1000, 1005), (2000, 8000)):
        energy[start:end] = 18.0
    energy[3000:3011] = 15.0
    first, second, *remainder = find_utterances(energy, np.ones(len(energy), bool))
    assert (first, second, remainder[-1][1]) == ((75, 425), (1975, 3005), 8025)
    assert all(0 < end - start <= MAX_UTTERANCE_FRAMES for start, end in remainder)


@needs_sox
def test_segmenting_gives_kaldi_one_channel_and_keeps_silent_sides(demo, cli, tmp_path):
    speech = soundfile.read(next(Path("audio").rglob("*.wav")))[0]
    soundfile.write(tmp_path / "a call.wav", np.column_stack([0 * speech, speech]), 8000)
    (tmp_path / "wav.scp").write_text(f"call {tmp_path}/a call.wav\n")
    (tmp_path / "segments").write_text("A call 0 -1 0\nB call 0 -1 1\n")
    for name in ("utt2spk", "side2spk"):
        (tmp_path / name).write_text("A A\nB B\n")
    assert "kept: A" in cli("segment", tmp_path, tmp_path / "cut").err
    data = DataDir.read(tmp_path / "cut")
    pieces = [data.segments[key] for key in data.sides["B"].utterances]
    assert sum(piece.end - piece.start for piece in pieces) > len(speech) / 8000 / 2
    entry = " ".join(read_rows(tmp_path / "cut/wav.scp")[1][1:])
    np.testing.assert_allclose(read_audio(entry, 8000), speech * 32768, atol=1)


def test_speaker_names_are_unicode_normalized(demo, cli, tmp_path):
    table = "file speaker set\nd00-0 Zo\u00eb eval\nb00-0 Zoe\u0308 background\n"
    (tmp_path / "calls").write_text(table)
    stderr = cli("prepare-calls", "audio", tmp_path / "calls", tmp_path, fails=True).err
    assert "has set eval, and also background" in stderr


def test_sre_scores_summed_channels(recipe, tmp_path):
    egs, shell = recipe("sre")
    background, speakers = (
        list(DataDir.read(f"data/{name}").speakers.values()) for name in ("background", "dev")
    )
    miniature_corpora.make_sre04(sre04 := tmp_path / "sre04", background)
    miniature_corpora.make_evaluation(sre08 := tmp_path / "sre08", 2008, speakers)
    miniature_corpora.add_summed_tests(sre08, 2008, speakers)
    shell(
        f"./run.sh --nj 1 --system small.toml --summed true --sre04 {sre04} "
        f"--sre08 '{sre08}/train {sre08}/test' --sre08-keys {sre08}/key"
    )
    table = {row[0]: row[1:] for row in read_rows(egs / "exp/small/sre08_summed/results")}
    assert table["all"][:2] == ["8", "24"]
    assert float(table["all"][2]) < 25
    results = read_rows(egs / "exp/small/sre08_summed/results.nist")
    assert [row[2] for row in results] == ["summed"] * 32
