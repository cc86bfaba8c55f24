"""An encoder and a decoder around one key-value cache, and ONNX Runtime with that fed by hand."""

import numpy as np

from harness.models import normal, onnxruntime_runner, write_model

STATE = "present.*=past.*"

HEADS = """
    k = MatMul(x, wk)
    k4 = Reshape(k, split)
    new_key = Transpose<perm=[0,2,1,3]>(k4)
    v = MatMul(x, wv)
    v4 = Reshape(v, split)
    new_value = Transpose<perm=[0,2,1,3]>(v4)
"""
PRESENT = 'float[batch,2,all,4] "present.key", float[batch,2,all,4] "present.value"'

ENCODE = f"""encode (float[batch,n,8] x) => (float[batch,8] total, {PRESENT}) {{ {HEADS}
    "present.key" = Identity(new_key)
    "present.value" = Identity(new_value)
    total = ReduceMean<axes=[1], keepdims=0>(k)
}}"""

# The size of a head is left free, as exporters leave it.
DECODE = f"""decode (float[batch,n,8] x, float[batch,2,past,head] "past.key",
                     float[batch,2,past,head] "past.value") => (float[batch,n,8] y, {PRESENT}) {{
    {HEADS}
    "present.key" = Concat<axis=2>("past.key", new_key)
    "present.value" = Concat<axis=2>("past.value", new_value)
    turned = Transpose<perm=[0,1,3,2]>("present.key")
    scores = MatMul(new_value, turned)
    shares = Softmax(scores)
    mixed = MatMul(shares, "present.value")
    merged = Transpose<perm=[0,2,1,3]>(mixed)
    y = Reshape(merged, join)
}}"""


def write_methods(folder):
    """Each method's model, by its name."""
    shared = {
        "wk": normal(8, 8) / 2,
        "wv": normal(8, 8, seed=1) / 2,
        "split": np.int64([0, 0, 2, 4]),
    }
    return {
        "encode": write_model(folder / "encode.onnx", ENCODE, **shared),
        "decode": write_model(folder / "decode.onnx", DECODE, **shared, join=np.int64([0, 0, 8])),
    }


def method_flags(models):
    return [f"--method={name}={path}" for name, path in models.items()]


class Reference:
    def __init__(self, models):
        self.runners = {name: onnxruntime_runner(path) for name, path in models.items()}
        self.state = {}

    def run(self, method, **inputs):
        empty = np.zeros((len(inputs["x"]), 2, 0, 4), np.float32)
        state = {"past.key": empty, "past.value": empty, **self.state} if method == "decode" else {}
        outputs = self.runners[method]({**state, **inputs})
        self.state = {f"past.{part}": outputs.pop(f"present.{part}") for part in ("key", "value")}
        return outputs

    def rewind(self, length):
        self.state = {name: value[:, :, :length] for name, value in self.state.items()}
