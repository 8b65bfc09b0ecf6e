"""Comparisons with other tools: each command is timed on one core, and the outputs compared."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote

import numpy as np

import kaldiplug as kp
from benchmarks import vectors
from benchmarks.speech import Recipe
from benchmarks.timing import AVX2, KALDIPLUG_COMMAND, PYTHON, measure, prepare, shown
from kaldiplug.adapt.archives import TransformTable
from kaldiplug.arrays import Floats
from kaldiplug.io.text import read_lists

PROGRAMS = quote(str(Path(__file__).with_name("programs.py")))
BLAS_KERNELS = ("unset OPENBLAS_CORETYPE; ", "export OPENBLAS_CORETYPE=Haswell; ")
SILENCE = "$(cat lang/phones/silence.csl)"
TO_POST = "lattice-to-post --acoustic-scale=0.083333 ark:lat.ark"
SPEECH_POST = f"{TO_POST} ark:- | weight-silence-post 0 {SILENCE} final.mdl ark:- ark:-"
PER_SIDE = "--spk2utt=ark:spk2utt"
GSELECT = "'--gselect=ark,s,cs:gmm-gselect --n=20 ubm.dubm scp:feats.scp ark:- |'"
# Kaldi has no prior and no pruning, so both are disabled here.
ADAPT = f"{KALDIPLUG_COMMAND} adapt --prior-frames 0 --spk2utt spk2utt"
FROM_LATTICES = "--min-posterior 0 --lang lang --lattices ark:lat.ark final.mdl ark:feats.ark"

HEADER = ("Job", "Peer", "Peer's", "Ours", "Ratio", "Ours, AVX2", "Two cores", "Answers")


@dataclass(frozen=True)
class Comparison:
    job: str
    peers: Mapping[str, float]  # seconds
    kaldiplug_seconds: float
    avx2: float
    two_cores: float | None
    answers: str

    def format_rows(self) -> Iterator[list[str]]:
        two = f"{self.kaldiplug_seconds / self.two_cores:.2f}×" if self.two_cores else ""
        extra_cells = [shown(self.avx2), two, self.answers]
        for index, (peer, seconds) in enumerate(self.peers.items()):
            times = [
                shown(seconds),
                shown(self.kaldiplug_seconds),
                f"{seconds / self.kaldiplug_seconds:.1f}×",
            ]
            yield (
                ["", peer, *times, "", "", ""] if index else [self.job, peer, *times, *extra_cells]
            )


@dataclass
class BenchmarkRunner:
    """The inputs and work directory of the comparisons."""

    recipe: Recipe
    work: Path
    sides: int | None = None
    kalpy: str | None = None  # an interpreter that has kalpy
    speech: Path = field(init=False)
    sample: Path = field(init=False)

    def __post_init__(self) -> None:
        self.speech = self.recipe.write_archives(self.work / f"dev{self.sides or ''}", self.sides)
        self.sample = self.recipe.write_archives(self.work / "sample", 3)

    def time_fastest(self, *variants: str) -> float:
        """Return the seconds of the command in `variants` that is fastest on a few sides."""
        commands = [kernel + variant for kernel in BLAS_KERNELS for variant in variants]
        fastest = min(commands, key=lambda command: measure(command, 1, self.sample, 1).seconds)
        return self.time_command(fastest)

    def time_command(self, command: str) -> float:
        return measure(command, 1, self.speech).seconds

    def run_comparison(
        self, job: str, command: str, peers: Mapping[str, float], compare: Callable[[], str]
    ) -> Comparison:
        avx2 = self.time_command(f"{AVX2} {command}")
        threads = re.search(r"kaldiplug (adapt|acc-stats|enroll)", command)
        two = measure(f"{command} --jobs 2", 2, self.speech).seconds if threads else None
        return Comparison(job, peers, self.time_command(command), avx2, two, compare())

    def read_transforms(self, name: str, method: str) -> dict[str, kp.Transforms]:
        return TransformTable.read(f"ark:{self.speech / name}", method).by_key

    def compare_transforms(self, method: str) -> str:
        actual, expected = (self.read_transforms(name, method) for name in ("ours.ark", "peer.ark"))
        max_error = max(
            abs(value.matrices - expected[key].matrices[: len(value)]).max()
            for key, value in actual.items()
        )
        return f"within {max_error:.0e}"

    def compare_objectives(self, model_name: str, classes: str) -> str:
        """Return the range of per-frame CMLLR objective differences on the first 20 sides."""
        kaldi_model = kp.read_model(self.speech / model_name)
        transition_info = kaldi_model.inventory and kaldi_model.inventory.with_lang(
            self.speech / "lang"
        )
        model = kaldi_model.gaussians
        estimator = kp.Estimator(
            "cmllr", model, kp.make_classes(classes, model, transition_info), 0
        )
        actual, expected = (
            self.read_transforms(name, "cmllr") for name in ("ours.ark", "peer.ark")
        )
        features = kp.Table(f"scp:{self.speech / 'feats.scp'}", kp.MATRIX)
        lattices = kp.Table(f"scp:{self.speech / 'lat.scp'}", kp.LATTICE)
        gains = []
        for side, keys in list(read_lists(self.speech / "spk2utt").items())[:20]:
            posteriors = transition_info and kp.Posteriors.concatenate(
                [
                    kp.Posteriors.from_lattice(lattices.get(key), transition_info.pdfs)
                    for key in keys
                ]
            )
            stats = estimator.accumulate(
                np.concatenate([features.get(k) for k in keys]), posteriors
            )

            def compute_objective(w: Floats, stats=stats) -> float:
                w = w[: len(stats.counts)].astype(float)
                fit = np.einsum("cia,cai", w, stats.linear)
                fit -= np.einsum("cia,ciab,cib", w, stats.matrices, w) / 2
                return (
                    fit + stats.counts @ np.linalg.slogdet(w[:, :, :-1])[1]
                ) / stats.counts.sum()

            gains.append(
                compute_objective(actual[side].matrices)
                - compute_objective(expected[side].matrices)
            )
        return f"objective {min(gains):+.0e} to {max(gains):+.0e}"


def compare_mllr(runner: BenchmarkRunner) -> Comparison:
    peer = runner.time_fastest(
        f"{SPEECH_POST} | gmm-est-regtree-mllr --mllr-use-regtree=false --mllr-min-count=1 "
        f"{PER_SIDE} final.mdl scp:feats.scp ark,s,cs:- tree ark:peer.ark"
    )
    kp_command = f"{ADAPT} --classes 2t {FROM_LATTICES} ark:ours.ark"
    peers = {"`lattice-to-post`, `gmm-est-regtree-mllr`": peer}
    return runner.run_comparison(
        "2t lattice MLLR", kp_command, peers, lambda: runner.compare_transforms("mllr")
    )


def compare_cmllr(runner: BenchmarkRunner) -> Comparison:
    command = f"gmm-est-fmllr {PER_SIDE} final.mdl scp:feats.scp ark,s,cs:- ark:peer.ark"
    peers = {
        "`lattice-to-post`, `gmm-est-fmllr`": runner.time_fastest(f"{SPEECH_POST} | {command}")
    }
    if runner.kalpy:
        peers["kalpy"] = runner.time_fastest(
            f"{runner.kalpy} -P {PROGRAMS} estimate_kalpy_cmllr {SILENCE} kalpy.ark"
        )
    kp_command = f"{ADAPT} --method cmllr {FROM_LATTICES} ark:ours.ark"
    return runner.run_comparison(
        "1t lattice CMLLR", kp_command, peers, lambda: runner.compare_objectives("final.mdl", "1t")
    )


def compare_multi_class_cmllr(runner: BenchmarkRunner) -> Comparison:
    peer = runner.time_fastest(
        f"{SPEECH_POST} | gmm-est-regtree-fmllr --fmllr-use-regtree=false --fmllr-min-count=1 "
        f"{PER_SIDE} final.mdl scp:feats.scp ark,s,cs:- tree ark:peer.ark"
    )
    kp_command = f"{ADAPT} --method cmllr --classes 2t {FROM_LATTICES} ark:ours.ark"
    peers = {"`lattice-to-post`, `gmm-est-regtree-fmllr`": peer}
    return runner.run_comparison(
        "2t lattice CMLLR", kp_command, peers, lambda: runner.compare_objectives("final.mdl", "2t")
    )


def compare_ubm_cmllr(runner: BenchmarkRunner) -> Comparison:
    command = f"gmm-global-est-fmllr {PER_SIDE} {{}} ubm.dubm scp:feats.scp ark:peer.ark"
    peers = {
        "`gmm-global-est-fmllr`": runner.time_fastest(command.format(""), command.format(GSELECT))
    }
    kp_command = f"{ADAPT} --method cmllr ubm.dubm ark:feats.ark ark:ours.ark"
    return runner.run_comparison(
        "CMLLR, UBM of 512", kp_command, peers, lambda: runner.compare_objectives("ubm.dubm", "1t")
    )


def compare_ubm_pass(runner: BenchmarkRunner) -> Comparison:
    directory, command = runner.speech, "gmm-global-acc-stats {} ubm.dubm ark:feats.ark peer.acc"
    ubm = kp.read_model(directory / "ubm.dubm").gaussians
    np.savez(directory / "ubm.npz", weights=ubm.weights, means=ubm.means, variances=ubm.variances)
    peers = {
        "`gmm-global-acc-stats`": runner.time_fastest(command.format(""), command.format(GSELECT)),
        "scikit-learn": runner.time_command(
            f"{PYTHON} {PROGRAMS} accumulate_with_sklearn ubm.npz ark:feats.ark peer.npy"
        ),
    }

    def compare() -> str:
        prepare(
            "gmm-global-est --min-gaussian-occupancy=0 --min-gaussian-weight=0 "
            "ubm.dubm peer.acc peer.dubm",
            directory,
        )
        stats, sums = (
            kp.load(directory / "ours.npz", kp.GaussStats),
            np.load(directory / "peer.npy"),
        )
        kaldi = kp.read_model(directory / "peer.dubm").gaussians.means
        peer_results = (kaldi, sums[:, : ubm.dim] / sums[:, [ubm.dim]])
        max_errors = (
            abs(stats.sums / stats.counts[:, None] - means).max() for means in peer_results
        )
        return "means within {:.0e}, {:.0e}".format(*max_errors)

    kp_command = f"{KALDIPLUG_COMMAND} acc-stats ubm.dubm ark:feats.ark ours.npz"
    return runner.run_comparison("A pass of that UBM", kp_command, peers, compare)


def compare_lattice_posteriors(runner: BenchmarkRunner) -> Comparison:
    def compare() -> str:
        tables = (
            kp.read_table(f"ark:{runner.speech / n}.ark", kp.POSTERIORS) for n in ("ours", "peer")
        )
        max_error = 0.0
        for (_, actual), (_, expected) in zip(*tables, strict=True):
            both = [kp.Posteriors(*actual), kp.Posteriors(*expected)]
            cells = np.concatenate(
                [posteriors.entry_frames * 2**24 + posteriors.ids for posteriors in both]
            )
            signed = np.concatenate([both[0].weights, -both[1].weights])
            max_error = max(
                max_error, abs(np.bincount(np.unique(cells, return_inverse=True)[1], signed)).max()
            )
        return f"within {max_error:.0e}"

    peers = {"`lattice-to-post`": runner.time_command(f"{TO_POST} ark:peer.ark")}
    kp_command = f"{KALDIPLUG_COMMAND} posteriors ark:lat.ark ark:ours.ark"
    return runner.run_comparison("Lattices to posteriors", kp_command, peers, compare)


def compare_compressed_features(runner: BenchmarkRunner) -> Comparison:
    """Ten copies, since one is read in about the time that Python takes to start."""
    prepare(
        """copy-feats --compress=true ark:feats.ark ark,scp:$PWD/one.ark,one.scp
        for n in {0..9}; do sed "s/^/$n-/" one.scp; done |
            copy-feats --compress=true scp:- ark:small.ark
        """,
        runner.speech,
    )
    kp_command, native = (
        f"{PYTHON} {PROGRAMS} read_with_{name} ark:small.ark" for name in ("kaldiplug", "native_io")
    )
    peers = {
        "kaldi_native_io": runner.time_command(native),
        "`copy-feats`": runner.time_command("copy-feats ark:small.ark ark:/dev/null"),
    }
    sums = [float(prepare(command, runner.speech)) for command in (kp_command, native)]
    answers = f"checksums within {abs(sums[0] / sums[1] - 1):.0e}"
    return runner.run_comparison(
        "Reading compressed features, ten times", kp_command, peers, lambda: answers
    )


def compare_plp(runner: BenchmarkRunner) -> Comparison:
    directory, data = runner.speech, runner.speech / "audio"
    data.mkdir(exist_ok=True)
    prepare(
        f"""o={quote(str(data))}
        head -n {runner.sides or 10**9} data/dev/wav.scp |
            wav-copy scp:- ark,scp:$o/wav.ark,$o/wav.scp
        awk '{{print $1, $1}}' $o/wav.scp > $o/utt2spk
        printf -- '--sample-frequency=8000\\n--dither=0\\n' > $o/plp.conf""",
        runner.recipe.directory,
    )
    peer = runner.time_command(
        "compute-plp-feats --config=audio/plp.conf scp:audio/wav.scp ark:peer.ark"
    )

    def compare() -> str:
        actual, expected = (
            dict(kp.read_table(f"ark:{directory / n}.ark", kp.MATRIX)) for n in ("ours", "peer")
        )
        return f"within {max(abs(actual[key] - expected[key]).max() for key in expected):.0e}"

    kp_command = (
        f"{KALDIPLUG_COMMAND} features --front-end audio/plp.conf --raw --jobs 1 audio ark:ours.ark"
    )
    return runner.run_comparison(
        "PLP from audio", kp_command, {"`compute-plp-feats`": peer}, compare
    )


def compare_enrolment(runner: BenchmarkRunner) -> Comparison:
    directory, targets, sets = runner.speech, 500, "ark:impostors.ark ark:targets.ark"
    vectors.write_sides(directory / "impostors.ark", "impostor", 3500, first_speaker=10**6)
    vectors.write_sides(directory / "targets.ark", "target", targets)
    seconds_per_model = measure(
        f"{PYTHON} {PROGRAMS} train_with_liblinear {sets} 10 plain.npy", 1, directory
    ).output
    peers = {
        "liblinear, its problem built (10 models × 50)": targets * float(seconds_per_model),
        "scikit-learn's SVC on a Gram matrix": runner.time_command(
            f"{PYTHON} {PROGRAMS} train_with_svc {sets} svc.npy"
        ),
    }

    def compare() -> str:
        tests = kp.read_vectors(f"ark:{directory / 'targets.ark'}")[1]
        actual = kp.load(directory / "ours.npz", kp.LinearModels).score(tests)
        peer_results = (np.load(directory / name) for name in ("plain.npy", "svc.npy"))
        max_errors = (
            abs(w[:, :-1] @ tests.T + w[:, -1:] - actual[: len(w)]).max() for w in peer_results
        )
        return "scores within {:.0e}, {:.0e}".format(*max_errors)

    kp_command = f"{KALDIPLUG_COMMAND} enroll --impostors {sets} ours.npz"
    return runner.run_comparison(
        "Enrolment: 3,500 × 4,512, 500 targets", kp_command, peers, compare
    )


def compare_measures(runner: BenchmarkRunner) -> Comparison:
    directory = runner.speech
    if not (directory / "labelled").exists():
        vectors.write_scored_trials(directory, 10_000_000)
    commands = {
        "llreval": f"{PYTHON} {PROGRAMS} compute_llreval_eer labelled",
        "`compute-eer`": "compute-eer labelled",
    }
    costs = {name: measure(command, 1, directory) for name, command in commands.items()}
    kp_command = f"{KALDIPLUG_COMMAND} evaluate --json trials scores"
    eer = json.loads(prepare(kp_command, directory))["eer"]
    max_errors = (abs(float(cost.output) - eer) for cost in costs.values())
    answers = "EER % within {:.0e}, {:.0e}".format(*max_errors)
    peers = {name: cost.seconds for name, cost in costs.items()}
    return runner.run_comparison(
        "Measures on 10 million trials", kp_command, peers, lambda: answers
    )


COMPARISONS = {
    "mllr": compare_mllr,
    "cmllr": compare_cmllr,
    "multi_class_cmllr": compare_multi_class_cmllr,
    "ubm_cmllr": compare_ubm_cmllr,
    "ubm_pass": compare_ubm_pass,
    "lattice_posteriors": compare_lattice_posteriors,
    "compressed_features": compare_compressed_features,
    "plp": compare_plp,
    "enrolment": compare_enrolment,
    "measures": compare_measures,
}
