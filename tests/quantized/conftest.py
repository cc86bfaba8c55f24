from types import SimpleNamespace

import numpy as np
import pytest

HELD_OUT = 360


@pytest.fixture(scope="session")
def digits():
    """scikit-learn's digits as the example's model takes them, split as for its training."""
    from sklearn.datasets import load_digits

    data = load_digits()
    images = (data.images / 16).astype(np.float32).reshape(-1, 1, 1, 8, 8)
    return SimpleNamespace(
        training=images[:-HELD_OUT], held_out=images[-HELD_OUT:], labels=data.target[-HELD_OUT:]
    )
