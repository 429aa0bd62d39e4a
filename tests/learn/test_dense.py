"""The estimator's layers, which take their inputs in passes of 16, 4 and up to 3."""

import numpy as np
import pytest

from dumbbell.learn.models.mixed import dense


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 15, 16, 19, 22, 32, 37, 50])
def test_a_layer_is_a_clipped_matrix_product(count):
    random = np.random.default_rng(count)
    layer, inputs, out = random.normal(size=(count + 1, 6)), random.normal(size=count), np.zeros(6)
    dense(layer, 6, inputs, out, -1.0, 2.0)
    assert out == pytest.approx(np.clip(layer[0] + inputs @ layer[1:], -1.0, 2.0))
