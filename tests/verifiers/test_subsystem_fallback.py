"""A joined system's vector when the recogniser has taken a side's speech for silence."""

import numpy as np
from tables import assert_close

from kaldiplug.backend.chain import BackEnd
from kaldiplug.data.sides import Side
from kaldiplug.supervector.vectors import Vectors
from kaldiplug.verifiers.linear import Subsystem, concatenate_subsystems


def test_subsystem_without_enough_speech_is_left_out():
    sides = tuple(map(Side, ["decoded", "undecoded", "silent"]))
    subsystems = [Subsystem(name, None, BackEnd(1)) for name in ("lattices", "ubm")]
    extracted = [
        Vectors(sides, np.ones((3, 1), np.float32), np.array(frames))
        for frames in ([900, 30, 0], [1000, 1200, 50])
    ]
    actual = concatenate_subsystems(subsystems, extracted, 1)
    assert_close(actual.values, [[0.5**0.5] * 2, [0, 1], [0.5**0.5] * 2])
    assert actual.frames.tolist() == [900, 1200, 0]
