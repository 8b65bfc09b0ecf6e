import numpy as np
import pytest

from kaldiplug.data.datadir import DataDir
from kaldiplug.errors import InputError
from kaldiplug.scoring.trials import Trials, read_scores, read_trials, write_scores

TRIALS = Trials.from_pairs([("m", "x"), ("n", "x"), ("m", "y")], [True, False, False])


@pytest.fixture
def write_text(tmp_path):
    def save(content):
        (tmp_path / "table").write_bytes(content.encode())
        return tmp_path / "table"

    return save


def list_trial_names(trials):
    return [trials.format_trial(i) for i in range(len(trials))]


@pytest.mark.parametrize(
    "content",
    [
        "m x target\nn x nontarget\nm y nontarget\n",
        "m x TGT\rn x Imp\rm y non",
        "1 m x\n0 n x\n0 m y\n",
        "m;x;1\nn;x;0\nm;y;0\n",
        "model,test,label,Remarks\nm,x,1,\nn,x,0,very noisy\nm,y,0,\n",
        "model test target\nm x target\nn x nontarget\nm y nontarget\n",
        "modelid\tsegmentid\ttargettype\tgender\tsource_type_match\n"
        "m\tx\ttarget\tmale\tY\nn\tx\tnontarget\t\tN\nm\ty\tnontarget\tmale\tY\n",
        "m x target male Y\nn x nontarget male N\nm y nontarget male Y\n",
        'model,test,notes,label\nm,x,"two\nlines",1\n"n" , x,,0\nm,y,"a ""b"", c",0\n',
        "test,label,model\nx,targ,m\nx,non,n\ny,non,m\n",
    ],
)
def test_labelled_layouts(write_text, content):
    trials = read_trials(write_text(content))
    assert list_trial_names(trials) == list_trial_names(TRIALS)
    assert trials.labels.tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("7 m abcd A\n8 f abcd B\n", None),
        ("7 m abcd.sph:A\n8 f data/short3/abcd.sph:b\n", None),
        (
            "model_id,segment_id,channel,trial_type,c1\n7,abcd,a,target,Y\n8,abcd,b,nontarget,N\n",
            [True, False],
        ),
        ("modelid\tsegment\tside\n7\tabcd\ta\n8\tabcd\tb\n", None),
        ("7\tabcd.sph\ta\n8\tabcd.flac\tb\n", None),
        (
            "modelid\tsegmentid\tside\ttargettype\tnum_enroll_segs\tdata_source\n"
            "7\tabcd.sph\ta\ttarget\t1\tcmn2\n8\tabcd.flac\tb\tnontarget\t3\tvast\n",
            [True, False],
        ),
        ("7 abcd ENG TGT A 1234 x\n8 abcd ENG IMP B 4321 x\n", [True, False]),
    ],
)
def test_nist_layouts(write_text, content, labels):
    trials = read_trials(write_text(content))
    assert list_trial_names(trials) == ["7 abcd-A", "8 abcd-B"]
    assert labels == (None if trials.labels is None else trials.labels.tolist())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "no trials"),
        ("m x target\nn x\nm y non\n", "line 2: expected 3 fields"),
        ("m x target\nn x maybe\n", "line 2: 'maybe' is not a label"),
        ("m x target\nn x non\nm x non\n", "line 3: 'm x' has another label on line 1"),
        ("1 x 0\n0 y 1\n", "could be the labels"),
        ("x target\ny nontarget\n", "only one key"),
        ("a b c d e\n", "not a known kind"),
    ],
)
def test_invalid_trials_are_refused(write_text, content, message):
    with pytest.raises(InputError, match=message):
        read_trials(write_text(content))


@pytest.mark.parametrize(
    "content",
    [
        "m x 1.5\nn x -2\nm y 0.25\n",
        "m y +2.5e-1\nother x 9\nm x 1.5\nn x -2\nm x 1.5\n",
        "model;test;score\nm;x;1,5\nn;x;−2\nm;y;0,25\n",
        "m x 1 1.5\nn x 0 -2\nm y 0 .25\n",
        "m x 1.5 1\nn x -2 0\nm y .25 0\n",
        "1 m x 1.5\n0 n x -2\n0 m y .25\n",
        "m x 1.5 target 9 9 .1 .2\nn x -2 nontarget 9 9 .1 .2\nm y .25 nontarget 9 9 .1 .2\n",
        "modelid\tsegmentid\tLLR\nm\tx.flac\t1.5\nn\tx.flac\t-2\nm\ty.sph\t.25\n",
        "utt1 utt2 score\nm x 1.5\nn x -2\nm y .25\n",
        'model,test,score\nm,x,"1,5"\nn,x,-2\nm,y,"0,25"\n',
        "1.5 m x\n-2 n x\n.25 m y\n",
        "m x 1.5 target\nn x -2 nontarget\nm y .25 nontarget\n",
    ],
)
def test_score_layouts(write_text, content):
    assert read_scores(write_text(content), TRIALS).tolist() == [1.5, -2, 0.25]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("m x 1\nn x 2\nm z 3\n", "no score for 1 of 3 trials, starting with 'm y'"),
        ("m x 1\nn x nan\nm y 3\n", "line 2: 'nan' is not a finite"),
        ("m x 1\nn x 2x\nm y 3\n", "line 2: '2x' is not a number"),
        ("m x 1\nn x 2\nm y 3\nn x 4\n", "line 4: 'n x' has another score on line 2"),
        ("m x 1 0\nn x 0 1\nm y 0 0\n", "either could be the scores"),
        ('model,test,notes,score\nm,x,"a\nb",1\nn,x,,bad\n', "line 4: 'bad' is not a number"),
        ('model,test,score\nm,x,1\n"n,x,2\nm,y,3\n', "line 3: invalid CSV"),
        ("segmentid\tside\tLLR\nx\ta\t1\n", "must name a model column"),
        ("m x 1,234\nn x 2\nm y 3\n", "line 1: a comma"),
        ("m x 1.5\nn x 2,5\nm y 3\n", "line 2: a comma"),
    ],
)
def test_invalid_scores_are_refused(write_text, content, message):
    with pytest.raises(InputError, match=message):
        read_scores(write_text(content), TRIALS)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("modelid\tsegmentid\tside\tLLR\n", "7\tabcd.sph\t{}\t{}\n"),
        ("", "7,abcd,{},{}\n"),
        ("", "1conv4w n 1conv4w m 7 abcd {} t {}\n"),
    ],
)
def test_nist_system_outputs_distinguish_channels(write_text, header, row):
    trials = Trials.from_pairs([("7", "abcd-A"), ("7", "abcd-B")])
    path = write_text(header + row.format("b", -2) + row.format("a", 1.5))
    assert read_scores(path, trials).tolist() == [1.5, -2]


@pytest.mark.parametrize("key", ["id1/v-x/0{}", "id1_v-x_0{}", "id1-v-x-0{}"])
def test_voxceleb_trials_match_other_key_spellings(write_text, key):
    trials = read_trials(write_text("1 id1/v-x/01.wav id1/v-x/02.wav\n"))
    assert read_scores(write_text(f"{key.format(1)} {key.format(2)} 1.5\n"), trials).tolist() == [
        1.5
    ]


@pytest.mark.parametrize(("key", "side"), [("id1/v/01.wav", "id1_v_01"), ("abcd-A", "abcd")])
def test_trial_key_resolves_to_its_alias(tmp_path, key, side):
    (tmp_path / "utt2spk").write_text("id1_v_01 ann\nabcd bob\n")
    assert [match.key for match in DataDir.read(tmp_path).resolve(key)] == [side]


def test_ambiguous_key_alias_has_no_score(write_text):
    with pytest.raises(InputError, match="no score"):
        read_scores(write_text("m x-A 1\nm x-B 2\n"), Trials.from_pairs([("m", "x.sph")]))
    with pytest.raises(InputError, match="no score"):
        read_scores(write_text("m x 1\n"), Trials.from_pairs([("m", "x.wav"), ("m", "x.mp3")]))


def test_scores_round_trip_in_any_order(tmp_path):
    rng = np.random.default_rng(0)
    trials = Trials.from_pairs((f"módel {m}", f"t,{t}") for m in range(90) for t in range(70))
    scores = rng.normal(size=len(trials)) * 10.0 ** rng.integers(-9, 9, len(trials))
    order = rng.permutation(len(trials))
    write_scores(tmp_path / "scores", trials.select(order), scores[order])
    np.testing.assert_allclose(read_scores(tmp_path / "scores", trials), scores, rtol=5e-7)


def test_written_lines(tmp_path):
    write_scores(tmp_path / "scores", TRIALS, np.array([1 / 3, -2, 1e-9]))
    assert (tmp_path / "scores").read_text() == "m x 0.3333333\nn x -2\nm y 1e-09\n"
    with pytest.raises(InputError, match="'n x' is inf"):
        write_scores(tmp_path / "bad", TRIALS, np.array([1, np.inf, 2]))
    assert not (tmp_path / "bad").exists()


def test_select_drops_unused_keys():
    subset = TRIALS.select(np.array([False, True, False]))
    assert (subset.model_keys, subset.test_keys, list_trial_names(subset)) == (
        ("n",),
        ("x",),
        ["n x"],
    )
