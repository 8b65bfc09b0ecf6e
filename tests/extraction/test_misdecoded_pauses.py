"""A lattice that takes line noise for phones is not used."""

from types import SimpleNamespace

import numpy as np
import pytest

from kaldiplug.data.sides import Side
from kaldiplug.extraction.front_end import FrontEnd, RawFrames
from kaldiplug.feat.chain import FeatureChain
from kaldiplug.posterior.posteriors import Posteriors


@pytest.mark.parametrize(("pause_state", "expected_count"), [(0, 200), (1, 0)])
def test_side_has_no_frames_if_its_pause_is_decoded_as_speech(pause_state, expected_count):
    energy, states = np.full((200, 1), 20, np.float32), np.ones(200, int)
    energy[30:38] = 10  # a stop closure
    energy[100:170], states[100:170] = 10, pause_state
    dataset = SimpleNamespace(
        data=SimpleNamespace(path="data"),
        recogniser=SimpleNamespace(
            directory="exp/tri", inventory=SimpleNamespace(is_speech=np.array([False, True]))
        ),
        read_posteriors=lambda *_: (
            {"call": Posteriors.from_alignment(np.pad(states, (100, 0)))},
            {},
        ),
    )
    side = Side("call", ("call",), speech_runs=(("call", (100, 200)),))
    front_end = FrontEnd(FeatureChain.spliced(1, 0, 0), posteriors="lattices")
    raw = RawFrames({"call": energy}, {"call": np.arange(300) >= 100})
    assert len(front_end.process_frames(dataset, side, raw).features) == expected_count
