"""Whole networks, exported from Keras as SavedModels."""

import numpy as np
import pytest
from harness import SessionPair

from bench.keras_models import MODELS, export


@pytest.mark.parametrize("name", MODELS)
def test_exported_model(name, tmp_path):
    export(name, tmp_path, seed=0)
    rng, (_, draw) = np.random.default_rng(0), MODELS[name]
    with SessionPair(tmp_path, slack=5) as pair:
        for batch in (1, 5, 1):
            (result,) = pair.run_signature(x=draw(rng, batch))
            assert np.ptp(result) > 0.01
