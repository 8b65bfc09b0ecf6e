"""Mapping of phone labels to a data directory's utterances and to a Kaldi model's pdfs."""

from collections.abc import Callable

import numpy as np

from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.data.datadir import DataDir
from kaldiplug.errors import InputError
from kaldiplug.gmm.kaldi_model import KaldiModel
from kaldiplug.gmm.subdivision import Subdivision
from kaldiplug.io.text import read_lists
from kaldiplug.posterior.labels import Span
from kaldiplug.posterior.phone_names import normalize_phone_name
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.posterior.transition_info import TransitionInfo


def list_utterance_spans(data: DataDir) -> dict[str, Span]:
    """Return the recording, times, channel and speaker of each utterance of `data`."""
    table = data.path / "reco2file_and_channel"
    files = read_lists(table) if table.exists() else {}
    spans = {}
    for key, segment in data.segments.items():
        side = data.utterance_to_side[key]
        file, *channels = files.get(segment.recording, [segment.recording])
        if segment.channel is not None:
            channels.append(str(segment.channel + 1))
        elif side.key in (f"{segment.recording}-A", f"{segment.recording}-B"):
            channels.append(side.key[-1])
        speakers = (side.key, side.speaker)
        spans[key] = Span(
            segment.recording, segment.start, segment.end, tuple(channels), file, speakers
        )
    return spans


def make_phone_converter(
    model: KaldiModel, inventory: TransitionInfo, min_posterior: float
) -> tuple[TransitionInfo, Callable[[Floats, Posteriors], Posteriors]]:
    """Return a `TransitionInfo` with one state per phone, and a phone-to-pdf converter.

    The converter takes features (frame_count, dim) and phone posteriors. It divides each posterior
    among the phone's pdfs by their likelihoods in `model`, pruning those below `min_posterior`.
    """
    pdf_masks = group_pdfs_by_phone(model, inventory)
    groups, gaussians = list(pdf_masks.values()), model.gaussians

    def list_state_gaussians(state: int) -> Ints:
        return np.flatnonzero(groups[state][gaussians.gaussian_to_pdf])

    priors = get_gaussian_priors(model)
    to_pdfs = Subdivision(
        gaussians, list_state_gaussians, gaussians.gaussian_to_pdf, priors, min_posterior
    )
    states = np.arange(len(groups), dtype=np.int32)
    return TransitionInfo(states, states, tuple(pdf_masks), (0,)), to_pdfs


def get_gaussian_priors(model: KaldiModel) -> Floats:
    """Return the training occupancy (gaussian_count,) of `model`, or else its mixture weights."""
    occupancy = model.read_training_occupancy()
    return model.gaussians.weights if occupancy is None else occupancy


def group_pdfs_by_phone(model: KaldiModel, inventory: TransitionInfo) -> dict[str, Bools]:
    """Return a mask (pdf_count,) per base phone, over all stress, position and context variants.

    The first key is "sil", which merges all silence phones.
    """
    phone_ids: dict[str, list[int]] = {"sil": []}
    for phone in inventory.used_phones:
        is_silence = phone in inventory.silence_phones
        name = "sil" if is_silence else normalize_phone_name(inventory.phone_names[phone])
        phone_ids.setdefault(name, []).append(phone)
    if not phone_ids["sil"]:
        raise InputError(f"{model.name}: no phone is silence, which gaps between labels need")
    return {name: inventory.get_pdf_mask(phones) for name, phones in phone_ids.items()}
