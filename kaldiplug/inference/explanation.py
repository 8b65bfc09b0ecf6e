"""A trial's score as a sum over streams and phonetic classes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from kaldiplug.errors import InputError
from kaldiplug.inference.enrolment import Enrolment
from kaldiplug.inference.parties import Speech
from kaldiplug.pipeline.screened_operand import ScreenedOperand
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.pipeline.trial_scoring import (
    calibrate_scores,
    prepare_without_shared_audio,
    report_skips,
)
from kaldiplug.verifiers.linear import LinearVerifier, compute_mean_vectors


@dataclass(frozen=True)
class Explanation:
    """`score` is `baseline` plus all `parts`, which are by class and then by stream.

    The baseline is what a recording at the centre of the background would score. If the test
    was split, the score is that of its best `party` alone. `skipped` has the reason for each
    utterance that was not used.
    """

    score: float
    baseline: float
    parts: Mapping[str, Mapping[str, float]]
    party: str | None = None
    skipped: Mapping[str, str] = field(default_factory=dict)

    @property
    def by_class(self) -> dict[str, float]:
        """The sum of each class's parts."""
        return {name: sum(subsystems.values()) for name, subsystems in self.parts.items()}


def explain(trained: TrainedSystem, first: Speech, second: Speech) -> Explanation:
    """Decompose the score of the recordings `first` and `second` under the system `trained`."""
    enrolment, parties = Enrolment(trained, {"enrolment": first}).prepare_test(second)
    if enrolment.rejections:
        raise InputError(enrolment.rejections["enrolment"])
    model = enrolment.operand
    (side,) = model.first_sides.values()
    explanations = [
        replace(
            explain_trial(trained, model, party.select_gender(side.gender).operand),
            party=party.label,
        )
        for party in parties
    ]
    skipped = report_skips(model, *(party.operand for party in parties)).reasons
    return replace(max(explanations, key=lambda each: each.score), skipped=skipped)


def explain_trial(trained: TrainedSystem, *ends: ScreenedOperand) -> Explanation:
    """Decompose the score of the one trial whose model and test are `ends`.

    Each direction's score is linear in the other end's vector, and calibration is affine.
    """
    verifier = trained.verifier
    if (
        not isinstance(verifier, LinearVerifier)
        or trained.system.backend_config.compensation == "knap"
    ):
        raise InputError(
            f"the score of {trained.system.name} is no sum over classes; explain needs an SVM or "
            "joined system without a norm, a channel map or kernel NAP"
        )
    ends = tuple(prepare_without_shared_audio(trained, *ends)[1]) or ends
    directions = [ends, ends[::-1]] if trained.system.scoring_config.scoring == "fb" else [ends]
    products = np.mean(
        [
            verifier.enroll_operand(model, 1).weights[0]
            * np.append(compute_mean_vectors(other), np.float64(1))
            for model, other in directions
        ],
        0,
    )
    baseline, unit = (calibrate_scores(trained, products[-1:] + step, *ends)[0] for step in (0, 1))
    parts: dict[str, dict[str, float]] = {}
    first = 0
    for subsystem, name, size in verifier.get_layout(trained.system.name):
        class_parts = parts.setdefault(name, {})
        share = products[first : first + size].sum() * (unit - baseline)
        class_parts[subsystem], first = class_parts.get(subsystem, 0.0) + float(share), first + size
    score = calibrate_scores(trained, products.sum(keepdims=True), *ends)[0]
    return Explanation(float(score), float(baseline), parts)
