"""Posteriors from phone-loop decoding of a data directory's stored features."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.asr.phone_labels import (
    get_gaussian_priors,
    group_pdfs_by_phone,
    make_phone_converter,
)
from kaldiplug.asr.recogniser import Decoding, Recogniser
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import Side
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.feat.chain import CHAIN_FILES, FeatureChain
from kaldiplug.gmm.phone_loop import PhoneLoop
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.posterior.sources import PosteriorOptions, PosteriorSource

PHONE_LOOP = "phone-loop"
MAX_CACHED_SIDES = 64  # at least one per thread


def make_loop_decoding(recogniser: Recogniser, data: DataDir) -> Decoding:
    """Return the phone loop's `Decoding`, which lists its input files for cache invalidation."""
    model = recogniser.read_unadapted_model()
    if model.optional_gaussians is None:
        raise InputError(f"{model.name}: a phone loop needs a GMM recogniser as asr (--asr)")
    files = (
        model.name,
        *(Path(recogniser.directory, name) for name in (*CHAIN_FILES, "final.occs")),
    )
    tables = (f"scp:{data.path / 'feats.scp'}", *(f"ark:{file}" for file in files))
    return Decoding(PHONE_LOOP, tables, model.name)


def make_loop_source(
    recogniser: Recogniser,
    data: DataDir,
    read_features: Callable[[Side], Mapping[str, Floats]],
    options: PosteriorOptions,
) -> PosteriorSource:
    """Return the pdf posteriors of a phone loop over the unadapted GMM of `recogniser`.

    `read_features` returns the raw features (frame_count, dim) of a side of `data`, by utterance.
    """
    kaldi_model, inventory = recogniser.read_unadapted_model(), recogniser.inventory
    model = kaldi_model.gaussians
    pdf_masks = list(group_pdfs_by_phone(kaldi_model, inventory).values())
    loop = PhoneLoop(model, np.array(pdf_masks), get_gaussian_priors(kaldi_model), options)
    to_pdfs = make_phone_converter(kaldi_model, inventory, options.min_posterior)[1]

    def decode_features(features: Floats, frame_count: int) -> Posteriors:
        if features.shape[1] != model.dim:
            raise InputError(
                f"the features come to {features.shape[1]} dimensions, but the model has "
                f"{model.dim}; is final.mat or delta_opts missing?"
            )
        return to_pdfs(features, loop(features)).fit_length(frame_count, options.length_tolerance)

    return PosteriorSource(
        _ModelFeatures(recogniser.directory, data, read_features), decode_features
    )


class _ModelFeatures:
    """`Entries` of features after the recogniser's feature chain, with per-side CMVN."""

    def __init__(
        self,
        experiment_directory: str,
        data: DataDir,
        read_features: Callable[[Side], Mapping[str, Floats]],
    ) -> None:
        read_chain = lru_cache(lambda dim: FeatureChain.from_experiment(experiment_directory, dim))

        def compute_side_features(side: Side) -> dict[str, Floats]:
            raw = [(key, frames) for key, frames in read_features(side).items() if len(frames)]
            if not raw:
                return {}
            keys, frames = zip(*raw, strict=True)
            with add_error_context(f"{self}: side {side.key}"):
                return dict(zip(keys, read_chain(frames[0].shape[1])(frames), strict=True))

        self._data, self._get_side_features = (
            data,
            lru_cache(MAX_CACHED_SIDES)(compute_side_features),
        )

    def __str__(self) -> str:
        return str(self._data.path / "feats.scp")

    def get(self, key: str) -> Floats | None:
        return self._get_side_features(self._data.utterance_to_side[key]).get(key)

    def keys(self) -> Sequence[str]:
        return list(self._data.segments)

    def finish(self) -> None:
        pass

    def __exit__(self, error_type: object, *details: object) -> None:
        self._get_side_features.cache_clear()
