"""A data directory's stored features as Kaldi's decoding scripts give them to a model."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from kaldiplug.arrays import Floats
from kaldiplug.data.skips import NO_FEATURES, NO_FRAMES, SkipLog
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.execution.parallel import ordered_map
from kaldiplug.feat.chain import FeatureChain
from kaldiplug.gmm.kaldi_model import read_model
from kaldiplug.io.objects import MATRIX
from kaldiplug.io.table import Table
from kaldiplug.io.text import read_map
from kaldiplug.log import log, report_progress


def compute_model_features(
    data_directory: Path, experiment_directory: Path, skips: SkipLog, jobs: int = 1
) -> Iterator[tuple[str, Floats]]:
    """Yield each utterance's key and features (frame_count, dim), speaker by speaker.

    CMVN is per Kaldi speaker, from cmvn.scp if there is one. Utterances without frames are added to
    `skips`. `jobs` is the thread count.
    """
    if not (experiment_directory / "final.mdl").exists():
        raise InputError(
            f"{experiment_directory}: there is no final.mdl, so this is not an experiment directory"
        )
    model = read_model(experiment_directory / "final.mdl")
    spk2utt = defaultdict(list)
    for key, speaker in sorted(read_map(data_directory / "utt2spk").items()):
        spk2utt[speaker].append(key)

    def read_chain(dim: int) -> FeatureChain:
        if (gaussians := model.optional_gaussians) is None:
            return FeatureChain.from_neural_experiment(experiment_directory, dim)
        chain = FeatureChain.from_experiment(experiment_directory, dim)
        if chain.dim != gaussians.dim:
            log.warning(
                f"{model.name}: the model has {gaussians.dim} dimensions, but the features come to "
                f"{chain.dim}; is final.mat or delta_opts missing?"
            )
        return chain

    def process_speaker(speaker: str) -> list[tuple[str, Floats]]:
        utterances = {}
        for key in spk2utt[speaker]:
            if (frames := features.get(key)) is not None and len(frames):
                utterances[key] = frames
            else:
                skips.add(key, NO_FEATURES if frames is None else NO_FRAMES)
        if not utterances:
            return []
        with add_error_context(f"{data_directory}: speaker {speaker}"):
            stats = None if cmvn is None else cmvn.get(speaker)
            if cmvn is not None and stats is None:
                raise InputError("cmvn.scp has no entry; run steps/compute_cmvn_stats.sh again")
            outputs = chain(list(utterances.values()), cmvn_stats=stats)
        return list(zip(utterances, outputs, strict=True))

    with ExitStack() as stack:
        features = stack.enter_context(Table(f"scp:{data_directory / 'feats.scp'}", MATRIX))
        features.keys()  # indexes the table, so that threads can share it
        if not (dim := next((x.shape[1] for _, x in features.items() if len(x)), 0)):
            raise InputError(f"{data_directory / 'feats.scp'}: there are no frames")
        chain, cmvn = read_chain(dim), None
        if (chain.norm_means or chain.norm_vars) and (data_directory / "cmvn.scp").exists():
            cmvn = stack.enter_context(Table(f"scp:{data_directory / 'cmvn.scp'}", MATRIX))
            cmvn.keys()
        for outputs in report_progress(ordered_map(process_speaker, spk2utt, jobs), "speakers"):
            yield from outputs
    skips.check(sum(map(len, spk2utt.values())), data_directory)
