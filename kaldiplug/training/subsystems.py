"""A joined system's subsystems during training: their extractors, vectors and back ends."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kaldiplug.backend.chain import BackEnd
from kaldiplug.backend.cosine_chain import fit_cosine_chain, list_reusable_steps
from kaldiplug.backend.embedding_chain import fit_embedding_chain
from kaldiplug.backend.nap import require_repeated_speakers
from kaldiplug.config.presets import list_subsystems
from kaldiplug.config.system import System
from kaldiplug.data.sides import Side
from kaldiplug.data.skips import SkipLog
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.embedding.base import EmbeddingExtractor
from kaldiplug.embedding.onnx_extractor import OnnxExtractor
from kaldiplug.embedding.table_extractor import TableExtractor
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.feat.augmentations import AUGMENTATIONS, SPEED_FACTORS
from kaldiplug.io.store import compute_fingerprint
from kaldiplug.log import log
from kaldiplug.supervector.vectors import Vectors
from kaldiplug.training.calibration import Fold
from kaldiplug.training.extractor import train_extractor
from kaldiplug.training.linear import select_usable_vectors
from kaldiplug.verifiers.linear import (
    Subsystem,
    SubsystemExtractor,
    extract_subsystems,
)

MAX_SIDES = 3000  # that train the back ends
MIN_SAMPLED_SPEAKERS = 20
EMBEDDING_WEIGHT = 40.0  # where cross-validation cannot set it


@dataclass(frozen=True)
class SubsystemPlan:
    """A subsystem whose back end is not fitted yet.

    Attributes:
        name: The subsystem's name.
        extractor: What makes its vectors.
        source: The same subsystem as trained on another background, if it is being adapted.
    """

    name: str
    extractor: SubsystemExtractor
    source: Subsystem | None = None

    @property
    def is_embedding(self) -> bool:
        """Whether the vectors are embeddings, and not supervectors."""
        return isinstance(self.extractor, EmbeddingExtractor)

    @property
    def initial_weight(self) -> float:
        """The `Subsystem.weight` before tuning: that of `source`, or else a default."""
        if self.source:
            return self.source.weight
        return EMBEDDING_WEIGHT if self.is_embedding else 1.0

    def compute_fingerprint(self, dataset: CachedDataset) -> str:
        """Return a digest of this plan and of all that it reads from `dataset`."""
        extractor = self.extractor
        if isinstance(extractor, EmbeddingExtractor):
            script = extractor.script_name if isinstance(extractor, TableExtractor) else "wav.scp"
            exists = (dataset.data.path / script).exists()  # if not, the extractor says so
            inputs = dataset.compute_fingerprint([script] * exists)
        else:
            inputs = extractor.front_end.compute_fingerprint(dataset)
        return compute_fingerprint(self.name, extractor, self.source, inputs)


@dataclass(frozen=True)
class ExtractedSubsystem:
    """A subsystem with its background vectors, from which back ends are fitted.

    Attributes:
        plan: The subsystem.
        vectors: Those of the training sides, their augmentations and the folds' sides.
        training_sides: The sides of `vectors` that may train a back end, augmented ones included.
        nap_rank: The number of NAP directions; None lets it follow the data.
    """

    plan: SubsystemPlan
    vectors: Vectors
    training_sides: Sequence[Side]
    nap_rank: int | None = None
    _back_ends: dict[object, BackEnd] = field(default_factory=dict, init=False)

    @property
    def has_other_channels(self) -> bool:
        """Whether augmented sides, or the source's NAP, know channels that the background lacks."""
        is_adapted = self.plan.source is not None and not self.plan.is_embedding
        return is_adapted or any(side.augmentation for side in self.training_sides)

    def fit_back_end(self, held_out: Collection[str], uses_other_channels: bool) -> BackEnd:
        """Return the back end without the speakers `held_out`. Each is fitted once."""
        key = frozenset(held_out), uses_other_channels and self.has_other_channels
        if key not in self._back_ends:
            self._back_ends[key] = self._fit_chain(*key)
        return self._back_ends[key]

    def _fit_chain(self, held_out: Collection[str], uses_other_channels: bool) -> BackEnd:
        sides = [
            side
            for side in self.training_sides
            if side.speaker not in held_out and (uses_other_channels or not side.augmentation)
        ]
        values = self.vectors.select_sides(sides).values
        extractor, source = self.plan.extractor, self.plan.source
        # Speed perturbation makes another voice.
        speakers = [
            f"{side.speaker} {side.augmentation if side.augmentation in SPEED_FACTORS else ''}"
            for side in sides
        ]
        if isinstance(extractor, EmbeddingExtractor):
            return fit_embedding_chain(values, speakers)
        row_count, column_count = extractor.matrix_shape or (None, None)
        return fit_cosine_chain(
            values,
            speakers,
            [side.gender for side in sides],
            is_original=np.array([not side.augmentation for side in sides]),
            row_count=row_count,
            column_count=column_count,
            nap_rank=self.nap_rank,
            reused_steps=list_reusable_steps(source.back_end, uses_other_channels)
            if source
            else None,
        )


def train_subsystem_plans(system: System, background: CachedDataset) -> list[SubsystemPlan]:
    """Train the extractor of each stream of `system` on `background`, and add any embeddings."""
    if system.scoring_config.norm != "none":
        raise InputError("a joined system normalises its own scores; leave out norm")
    with add_error_context(background.data.path):
        require_repeated_speakers([s.speaker for s in subsample_speakers(background, MAX_SIDES)])
    config, streams, embeddings = system.fusion_config, [], []
    if config.embedding_model:
        channel = system.front_end_config.audio_channel
        extractor = OnnxExtractor.from_model(config.embedding_model, channel=channel)
        embeddings.append(SubsystemPlan("embedding", extractor))
    if config.embedding_script:
        embeddings.append(SubsystemPlan("x-vectors", TableExtractor(config.embedding_script)))
    for stream in list_subsystems(system):
        log.info("Stream %s", stream.name)
        streams.append(SubsystemPlan(stream.name, train_extractor(stream, background)))
    return streams + embeddings


def extract_background(
    system: System,
    background: CachedDataset,
    plans: Sequence[SubsystemPlan],
    folds: Sequence[Fold],
    skips: SkipLog,
) -> list[ExtractedSubsystem]:
    """Run `plans` on `background`, on augmented sides and on `folds`; log `skips`."""
    originals = subsample_speakers(background, MAX_SIDES)
    training_sides = originals + _list_augmented_sides(originals, system.fusion_config.augment)
    ranks = {key: rank for rank, key in enumerate(background.data.sides)}
    sides = dict.fromkeys([*training_sides, *(side for fold in folds for side in fold.sides)])
    extracted = extract_subsystems(
        [plan.extractor for plan in plans], background, sorted(sides, key=lambda s: ranks[s.key])
    )
    subsystems, nap_rank = [], system.backend_config.nap_rank
    for plan, vectors in zip(plans, extracted, strict=True):
        usable = select_usable_vectors(vectors.select_sides(originals), background, skips)
        keys = {side.key for side in usable.sides}
        available = {vectors.sides[row] for row in np.flatnonzero(vectors.frames)}
        used = [side for side in training_sides if side.key in keys and side in available]
        subsystems.append(ExtractedSubsystem(plan, vectors, used, nap_rank))
    return subsystems


def subsample_speakers(dataset: CachedDataset, max_side_count: int) -> list[Side]:
    """Return all sides of `dataset`, or about `max_side_count` from evenly spaced speakers."""
    speakers = list(dataset.data.speakers.values())
    step = -(-len(dataset.data.sides) // max_side_count)
    step = min(step, len(speakers) // MIN_SAMPLED_SPEAKERS or 1)
    return [side for sides in speakers[::step] for side in sides]


def _list_augmented_sides(sides: Sequence[Side], count: int) -> list[Side]:
    """Return `count` augmentations of each of `sides`. Speakers rotate through the kinds."""
    offsets = {key: n for n, key in enumerate(dict.fromkeys(side.speaker for side in sides))}
    return [
        replace(side, augmentation=AUGMENTATIONS[(offsets[side.speaker] + n) % len(AUGMENTATIONS)])
        for n in range(min(count, len(AUGMENTATIONS)))
        for side in sides
    ]
