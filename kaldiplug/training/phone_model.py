"""Adding a phone model to a front end, and learning how a recogniser's posteriors refine it."""

from dataclasses import fields, replace

import numpy as np

from kaldiplug.arrays import Floats, subsample
from kaldiplug.config.system import System
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.execution.sharing import share_results
from kaldiplug.extraction.front_end import FrontEnd
from kaldiplug.extraction.phonetic_front_end import PhoneticFrontEnd
from kaldiplug.phonetic.evidence import RecogniserEvidence, count_cooccurrences
from kaldiplug.phonetic.model import load_phone_model
from kaldiplug.posterior.posteriors import Posteriors

EVIDENCE_SIDES = 160
SIDES_PER_TASK = 8  # whose counts are accumulated in one matrix


def add_phone_model(
    system: System, front_end: FrontEnd, background: CachedDataset
) -> PhoneticFrontEnd:
    """Return `front_end` with the phone model of `system`, and any recogniser of `background`."""
    model = load_phone_model(system.model_config.phone_model)
    attributes = {field.name: getattr(front_end, field.name) for field in fields(front_end)}
    phonetic = PhoneticFrontEnd(**attributes, phone_model=model)
    if background.recogniser is None:
        return phonetic
    phonetic = replace(phonetic, posteriors=system.posterior_config.posteriors)
    shape = background.recogniser.inventory.num_pdfs, len(model.priors)
    sides = list(background.data.sides.values())
    sides = sides[subsample(len(sides), EVIDENCE_SIDES)]

    def count_sides(group: list[Side]) -> Floats:
        states, pdfs = [], []
        for side in group:
            with share_results():
                if masks := phonetic.read(background, side).speech_masks:
                    pdfs.append(phonetic.read_pdf_posteriors(background, masks)[0])
                    states.append(phonetic.classify_frames(background, side).stretch(len(pdfs[-1])))
        counts = count_cooccurrences(
            Posteriors.concatenate(states), Posteriors.concatenate(pdfs), shape
        )
        return counts.astype(np.float32)

    def fit_evidence() -> RecogniserEvidence:
        groups = [sides[i : i + SIDES_PER_TASK] for i in range(0, len(sides), SIDES_PER_TASK)]
        executor = background.cache.executor
        return RecogniserEvidence.fit(executor.run(count_sides, groups, "evidence", summed=True))

    inputs = (phonetic.compute_fingerprint(background), sides)
    return replace(phonetic, evidence=background.cache.run_stage("evidence", inputs, fit_evidence))
