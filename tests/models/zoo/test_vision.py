"""torchvision's models from both of PyTorch's exporters, against ONNX Runtime."""

import numpy as np
import pytest

from harness.models import assert_outputs_match, onnxruntime_runner
from models.zoo.catalog import VISION


def named(kind):
    return [name for name, model in VISION.items() if model.kind == kind]


def pictures(batch, size, seed):
    random = np.random.default_rng(seed)
    brightness = random.uniform(0.2, 1, (batch, 3, 1, 1))
    return {"image": (random.random((batch, 3, *size)) * brightness).astype(np.float32)}


@pytest.fixture
def agreed(wherry, compiled, exported, name, exporter):
    """ONNX Runtime's outputs for some inputs, once the one module has matched them."""
    model = exported(name, exporter)
    module, peer = compiled(model), onnxruntime_runner(model)

    def outputs(inputs):
        expected = peer(inputs)
        assert_outputs_match(wherry.run(module, inputs), expected)
        return expected

    return outputs


def assert_differ(first, second):
    """By a hundred times the tolerance, or matching them would prove little."""
    assert np.abs(first - second).max() > 0.01 * np.abs(first).max()


@pytest.mark.parametrize("name", named("classifier"))
def test_classifier(agreed, name, exporter):
    batches = (1, 3) if exporter == "torchscript" else (1, 1)
    first, second = (
        agreed(pictures(batch, VISION[name].size, seed))["logits"][0]
        for seed, batch in enumerate(batches)
    )
    assert_differ(first, second)


@pytest.mark.parametrize("name", named("detector"))
def test_detector(agreed, name):
    first, second = (agreed(pictures(1, VISION[name].size, seed))["boxes"] for seed in (0, 1))
    assert min(len(first), len(second)) >= 5
    assert_differ(first[:5], second[:5])


@pytest.mark.parametrize("name", named("segmenter"))
def test_segmenter_at_any_size(agreed, name):
    first, second = agreed(pictures(2, (67, 93), 0))["classes"]
    assert_differ(first, second)
    assert agreed(pictures(1, (130, 48), 1))["classes"].shape[2:] == (130, 48)
