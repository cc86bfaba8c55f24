import numpy as np
import pytest

from harness.models import assert_outputs_match, onnxruntime_outputs, write_model


class Compiled:
    """One module of a graph in ONNX's text syntax, to be run on inputs of any size."""

    def __init__(self, wherry, folder, graph, *args, opset=19, **weights):
        self.wherry, self.folder = wherry, folder
        self.model = write_model(folder / "model.onnx", graph, opset, **weights)
        self.module = folder / "model.so"
        wherry("compile", self.model, "-o", self.module, *args)

    def agrees(self, expected=None, **inputs):
        """With ONNX Runtime or `expected`; and so does the reference evaluator, layer by layer."""
        expected = expected or onnxruntime_outputs(self.model, inputs)
        assert_outputs_match(self.wherry.run(self.module, inputs), expected, 2e-5)
        self.wherry("check", self.model, "-i", self.save(inputs))

    def error(self, **inputs):
        return self.wherry.error("run", self.module, "-i", self.save(inputs))

    def save(self, inputs):
        np.savez(self.folder / "inputs.npz", **inputs)
        return self.folder / "inputs.npz"


@pytest.fixture
def compiled(wherry, tmp_path):
    return lambda *args, **options: Compiled(wherry, tmp_path, *args, **options)
