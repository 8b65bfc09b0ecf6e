from pathlib import Path

import pytest
from recipe_tools import assert_same_scores, make_shell, read_rows, write_script

from kaldiplug.scoring.reliability import MIN_SPEECH_FRAMES

RUN = "--asr exp/tri --lang data/lang --background data/background --eval data/dev"
RUN_WITHOUT_VAD = f"{RUN} --set vad=false"  # the steps have no VAD
TRANSFORMS = "spk/get_transforms.sh {} data/dev data/lang exp/tri out/dev"


@pytest.fixture
def shell(demo_copy, cli, tmp_path):
    cli("install-steps", ".")
    return make_shell(demo_copy, tmp_path / "bin")


@pytest.mark.parametrize(
    ("system", "prior", "scaling", "nj"),
    [("mllr-2t-kl", 300, "kl", 3), ("mllr-2t", 10, "minmax", 1)],
)
def test_five_steps_give_scores_of_run(shell, cli, system, prior, scaling, nj):
    output = shell(f"""
        spk/get_transforms.sh --nj {nj} --prior-frames {prior} data/background data/lang exp/tri bg
        spk/get_transforms.sh --nj {nj} --background-dir bg data/dev data/lang exp/tri dev
        for set in bg dev; do
          spk/extract_supervectors.sh --scaling {scaling} $set data/lang exp/tri $set/vectors
        done
        spk/train_backend.sh bg/vectors backend
        spk/enroll.sh dev/vectors backend models
        spk/score.sh data/dev/trials models dev/vectors backend scored
    """)
    cli("run", "--system", system, *RUN_WITHOUT_VAD.split(), "--trials", "data/dev/trials", "whole")
    assert_same_scores("scored/scores", "whole/scores")
    assert "EER" in output
    assert read_rows("dev/num_jobs") == [[str(nj)]]
    assert Path(f"dev/log/adapt.{nj}.log").exists()
    assert "in the background too" in shell("spk/enroll.sh bg/vectors backend x", fails=True)
    Path("dev/vectors/origin").write_text("other\n")
    assert "another background" in shell("spk/enroll.sh dev/vectors backend x", fails=True)


def test_speaker_and_utterance_keys_score_as_in_run(shell, cli):
    sides = dict(read_rows("data/dev/side2spk"))
    tests = [key for key, _ in read_rows("data/dev/utt2spk")][::9]
    speakers = sorted(set(sides.values()))
    Path("trials").write_text(
        "".join(f"{speaker} {key}\n" for speaker in speakers for key in tests)
    )
    output = shell("""
        get() { out=$1; shift; spk/get_transforms.sh --nj 1 "$@" data/lang exp/tri $out
          spk/extract_supervectors.sh $out data/lang exp/tri $out/vectors; }
        get bg data/background
        get dev --background-dir bg data/dev
        get short --background-dir bg --per-utt true data/dev
        spk/train_backend.sh bg/vectors backend
        spk/enroll.sh --per-person true dev/vectors backend models
        spk/score.sh trials models short/vectors backend scored
    """)
    cli("run", "--system", "mllr-2t-kl", *RUN_WITHOUT_VAD.split(), "--trials", "trials", "whole")
    assert_same_scores("scored/scores", "whole/scores")
    assert "not measured" in output


def test_rerun_recomputes_only_missing_or_changed_outputs(shell):
    step = TRANSFORMS.format("--nj 2")
    assert "out/dev/log/adapt.*.log" in shell(
        f"FAIL_LOG=out/dev/log/adapt.2.log {step}", fails=True
    )
    first = Path("out/dev/trans.1.ark")
    assert not Path("out/dev/trans.scp").exists()
    written, content = first.stat().st_mtime_ns, first.read_bytes()
    shell(step)
    assert first.stat().st_mtime_ns == written
    assert len(read_rows("out/dev/trans.scp")) == 32
    shell(TRANSFORMS.format("--nj 2 --prior-frames 5"))
    assert first.read_bytes() != content


def test_failed_job_shows_its_log_and_its_cause(shell):
    Path("exp/tri/decode_dev/lat.2.gz").write_bytes(b"\x1f\x8b\x08")
    output = shell(TRANSFORMS.format(""), fails=True)
    assert "out/dev/log/split.log" in output
    assert "lat.2.gz" in output


def test_verify_gives_scores_of_run(shell, cli):
    shell(
        "spk/verify.sh --nj 2 --brief-pass 0 --system mllr-2t --asr exp/tri --lang data/lang "
        "data/background data/dev data/dev/trials spread"
    )
    cli("run", "--system", "mllr-2t", *RUN.split(), "--trials", "data/dev/trials", "whole")
    assert_same_scores("spread/scores", "whole/scores")
    assert Path("spread/log/detecting_speech.1.2.log").exists()
    assert Path("spread/log/occupancy.3.2.log").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--colour red", "no option --colour"),
        ("--nj 0", "above 0"),
        ("--per-utt yes", "true or false"),
        ("--decode-dir 'a b'", "cannot pass on"),
        ("surplus", "--prior-frames 300"),
    ],
)
def test_invalid_options_are_refused(shell, options, message):
    assert message in shell(TRANSFORMS.format(options), fails=True)


def test_back_end_step_uses_min_speech_frames_of_run(shell):
    assert f"--min-frames {MIN_SPEECH_FRAMES} " in shell("spk/train_backend.sh --help")


def test_installing_keeps_edited_files(demo_copy, cli):
    cli("install-steps", ".")
    cli("install-steps", ".")
    Path("spk/score.sh").write_text("mine")
    assert "spk/score.sh" in cli("install-steps", ".", fails=True).err
    assert Path("spk/score.sh").read_text() == "mine"


GMM = "# gmm-latgen-faster --max-active={} --beam={} --lattice-beam=4.0 --acoustic-scale=0.07 {}\n"
GRAPH = 'exp/tri/final.mdl exp/tri/graph/HCLG.fst "ark:feats |" "ark:|gzip -c > lat.1.gz"'
CHAIN = (
    "# nnet3-latgen-faster --beam=15 --acoustic-scale=1.0 m exp/tri/graph/HCLG.fst feats "
    '"ark:|lattice-scale --acoustic-scale=10.0 ark:- ark:-"\n'
)


@pytest.mark.parametrize(
    ("logs", "script", "options"),
    [
        ({"": GMM.format(900, 11, GRAPH)}, "decode.sh", "--beam 11 --lattice-beam 4.0"),
        (
            {"": GMM.format(900, 11, GRAPH), ".si": GMM.format(500, 8, GRAPH)},
            "decode_fmllr.sh",
            "--max-active 900 --acwt 0.07 --first-beam 8 --first-max-active 500",
        ),
        ({"": CHAIN}, "nnet3/decode.sh", "--acwt 1.0 --post-decode-acwt 10.0"),
    ],
)
def test_background_is_decoded_with_evaluation_options(shell, logs, script, options):
    step = "spk/decode_background.sh data/background exp/tri/decode_dev exp/tri/decode_new"
    assert "shows no decoder" in shell(step, fails=True)
    for suffix, text in logs.items():
        write_script(Path(f"exp/tri/decode_dev{suffix}/log/decode.1.log"), text)
    write_script(Path("steps", script), '#!/bin/sh\necho "$@" > called\n')
    shell(step)
    called = Path("called").read_text()
    assert options in called
    assert called.endswith("exp/tri/graph data/background exp/tri/decode_new\n")
