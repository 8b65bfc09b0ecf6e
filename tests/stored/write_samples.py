"""Write the missing samples of the installed kaldiplug's format: python write_samples.py

They are as small as their kinds allow. Those of a released format are never written again.
"""

import contextlib
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import kaldiplug as kp
from kaldiplug.cli.main import main
from kaldiplug.demo import unpack
from kaldiplug.io.provenance import read_provenance
from kaldiplug.io.store import FORMAT_VERSION

SAMPLES = Path(__file__).resolve().parent / f"v{FORMAT_VERSION}"
TINY = kp.System(front_end="mfcc.conf", model="ubm", gaussians=2)
STREAM = 'front_end = "mfcc.conf"\nmodel = "ubm"\ngaussians = 2\nspeech = "posteriors"\n'
FILES = {
    "mfcc.conf": "--sample-frequency=8000\n--num-ceps=2\n",
    "mllr.toml": f'{STREAM}classes = "1t"\nscaling = "kl"',
    "means.toml": f'{STREAM}vectors = "gsv"',
    "pitch.toml": 'base = "stream-mfcc"\nlda_dim = 4\nsplice = 1\ngaussians = 200\nclasses = "1t"',
    "ubm.toml": 'base = "stream-ubm-means"\ngaussians = 2',
}
SYSTEMS = {
    "default": replace(kp.find_system(), name="tiny", streams="pitch.toml,ubm.toml", nap_rank=2),
    "hnorm": replace(TINY, vectors="gsv", nap_rank=2, scaling="length", norm="h"),
    "joined": replace(
        kp.find_system("joined"), name="tiny", streams="mllr.toml,means.toml", nap_rank=2
    ),
    "svm": replace(
        TINY,
        vectors="glds",
        gaussians=kp.System().gaussians,
        nap_rank=2,
        cleaning=True,
        cleaning_gaussians=2,
        warp=True,
    ),
    "kernel": replace(TINY, vectors="gsv", compensation="knap", nap_rank=2, scaling="rank"),
    "jfa": replace(TINY, classifier="jfa", gender_dependent=True, norm="zt", cohort=4),
    "znorm": replace(TINY, classifier="gmm", norm="z", cohort=3),
    "mapped": replace(TINY, classifier="gmm", channel_map="cmllr", feature_mapping=True),
}


def write_systems():
    """Write each of SYSTEMS, with its scores on two trials."""
    for name, text in FILES.items():
        Path(name).write_text(text)
    Path("trials").write_text("d00-0 d00-1\nd00-0 d02-1\n")
    for name, system in SYSTEMS.items():
        if (sample := SAMPLES / f"system_{name}.npz").exists():
            continue
        sets = {"background": "data/background", "enroll": "data/dev", "trials": "trials"}
        asr = {"asr": "exp/tri", "lang": "data/lang"} if system.uses_posteriors else {}
        trained = kp.run("out", system=system, **sets, **asr).trained
        if trained.recogniser:
            trained = replace(trained, recogniser=replace(trained.recogniser, directory="exp/tri"))
        kp.save(sample, trained)
        sample.with_suffix(".scores").write_text(Path("out/scores").read_text())


def write_library_objects():
    """Write the kinds that only `kaldiplug.save` puts in a file."""
    if (sample := SAMPLES / "library_objects.npz").exists():
        return
    model = kp.read_model(SAMPLES / "ubm.mdl").gaussians
    estimator = kp.Estimator("mllr", model, kp.make_classes("1t", model, None))
    stats = estimator.accumulate(model.means.astype(np.float32), None)
    kp.save(sample, (stats, kp.Transforms.identity(2, 1), kp.Posteriors.single_state(3)))


def write_provenances():
    """Write a back end, speaker models, and the origin of each archive that led to them."""
    if (sample := SAMPLES / "origins.json").exists():
        return
    back_end, models = SAMPLES / "gsv_back_end.npz", SAMPLES / "gsv_models.npz"
    commands = (SAMPLES.parent / "origin_commands.txt").read_text().splitlines()
    commands += [
        f"train-backend --side2spk data/dev/side2spk --nap-rank 2 gsv.ark {back_end}",
        f"apply-backend {back_end} gsv.ark compensated.ark",
        f"enroll --allow-overlap --impostors compensated.ark compensated.ark {models}",
    ]
    for command in commands:
        assert main(command.format(samples=SAMPLES).split()) == 0
    names = [f"{name}.ark" for name in ("transforms", "mllr", "glds", "gsv", "compensated")]
    sample.write_text(json.dumps({name: read_provenance(name) for name in names}, indent=1) + "\n")


with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
    unpack(Path())
    SAMPLES.mkdir(exist_ok=True)
    if not (SAMPLES / "ubm.mdl").exists():
        main(["train-ubm", "--gaussians", "2", "scp:data/dev/feats.scp", str(SAMPLES / "ubm.mdl")])
    write_library_objects()
    write_provenances()
    write_systems()
