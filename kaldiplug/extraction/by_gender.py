"""Gender-dependent models, selected by each side's gender label."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kaldiplug.arrays import Ints
from kaldiplug.config.system import System
from kaldiplug.data.sides import Side, SideFeatures
from kaldiplug.errors import InputError
from kaldiplug.io.store import serializable

# One operand of a trial list: its keys, each key's sides, and each trial's key index.
type TrialKeys = tuple[Sequence[str], Sequence[Sequence[Side]], Ints]


@serializable("by gender")
@dataclass(frozen=True, eq=False)
class ByGender[T]:
    """One model per gender in `parts`, or one gender-independent model under the key ""."""

    parts: Mapping[str, T]

    @classmethod
    def train(
        cls, system: System, sides: Sequence[Side], train: Callable[[Sequence[Side]], T]
    ) -> ByGender[T]:
        """Call `train` on each gender's `sides`, or once on all if `system` pools the genders."""
        if not splits_genders(system, sides):
            return cls({"": train(sides)})
        genders = sorted({side.gender for side in sides})
        return cls(
            {gender: train([side for side in sides if side.gender == gender]) for gender in genders}
        )

    def get_part_name(self, side: Side) -> str:
        """Return the key in `parts` for `side`. Raise InputError if its gender has no model."""
        if "" in self.parts:
            return ""
        if side.gender not in self.parts:
            raise InputError(
                f"{side.key} has {f'gender {side.gender}' if side.gender else 'no gender'}, but "
                f"the system has models only for {' and '.join(self.parts)}; check the enrolment's "
                "spk2gender, or train with the setting gender_dependent=false"
            )
        return side.gender

    def get_part(self, side: Side) -> T:
        """Return the model for the gender of `side`."""
        return self.parts[self.get_part_name(side)]

    def map_parts[R](self, function: Callable[[T], R]) -> ByGender[R]:
        """Return a copy with `function` applied to each model."""
        return ByGender({name: function(part) for name, part in self.parts.items()})

    def __call__(self: ByGender[Any], speech: SideFeatures) -> Any:
        """Call the model for the gender of `speech.side` on `speech`."""
        return self.get_part(speech.side)(speech)


def splits_genders(system: System, background: Sequence[Side]) -> bool:
    """Return whether `system` is gender-dependent and every `background` side has a gender."""
    return system.model_config.gender_dependent and all(side.gender for side in background)


def assign_enrolment_genders(models: TrialKeys, tests: TrialKeys) -> TrialKeys:
    """Return `tests` with each trial's test sides labelled with the gender of its model.

    A test that is scored against models of both genders gets one key per gender.
    """
    (_, enrolment_sides, trial_to_model), (keys, sides, trial_to_test) = models, tests
    genders, model_to_gender = np.unique(
        [model_sides[0].gender for model_sides in enrolment_sides], return_inverse=True
    )
    unique_pairs, trial_to_key = np.unique(
        trial_to_test * len(genders) + model_to_gender[trial_to_model], return_inverse=True
    )
    relabelled: dict[str, list[Side]] = {}
    for test_index, gender_index in (divmod(pair, len(genders)) for pair in unique_pairs.tolist()):
        key, gender = keys[test_index], str(genders[gender_index])
        key = f"{key} as {gender}" if key in relabelled else key
        relabelled[key] = [replace(side, gender=gender) for side in sides[test_index]]
    return list(relabelled), list(relabelled.values()), trial_to_key
