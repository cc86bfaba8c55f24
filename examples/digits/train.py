#!/usr/bin/env python3
"""Train digits.onnx, a small convolutional network, in NumPy alone, and write seven.png.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine
Learning Repository), of which scikit-learn ships 1,797 pictures of 8 by 8 pixels.
"""

from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx
import onnx.parser
from numpy.lib.stride_tricks import sliding_window_view
from onnx import numpy_helper
from PIL import Image
from sklearn.datasets import load_digits

Array = npt.NDArray[np.float64]
Weights = dict[str, Array]

HERE = Path(__file__).parent
HELD_OUT = 360
SHAPES = {"w1": (8, 1, 3, 3), "w2": (16, 8, 3, 3), "w3": (10, 256)}
GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
digits (float[1, 1, 8, 8] image) => (float[1, 10] probabilities) {
  conv1 = Conv <pads = [1, 1, 1, 1]> (image, w1, b1)
  relu1 = Relu (conv1)
  conv2 = Conv <pads = [1, 1, 1, 1]> (relu1, w2, b2)
  relu2 = Relu (conv2)
  pool = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (relu2)
  flat = Flatten (pool)
  dense = Gemm <transB = 1> (flat, w3, b3)
  probabilities = Softmax (dense)
}
"""


def einsum(formula: str, a: Array, b: Array) -> Array:
    return np.asarray(np.einsum(formula, a, b, optimize=True))


def windows(x: Array) -> Array:
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    return np.asarray(sliding_window_view(padded, (3, 3), axis=(2, 3)))


def convolve(x: Array, kernel: Array) -> Array:
    return einsum("nchwij,ocij->nohw", windows(x), kernel)


def forward(w: Weights, images: Array) -> tuple[Array, Array, Array, Array]:
    relu1 = np.maximum(convolve(images, w["w1"]) + w["b1"][:, None, None], 0)
    relu2 = np.maximum(convolve(relu1, w["w2"]) + w["b2"][:, None, None], 0)
    pool = relu2.reshape(-1, 16, 4, 2, 4, 2).max(axis=(3, 5))
    dense = pool.reshape(-1, 256) @ w["w3"].T + w["b3"]
    powers = np.exp(dense - dense.max(axis=1, keepdims=True))
    return relu1, relu2, pool, powers / powers.sum(axis=1, keepdims=True)


def gradients(w: Weights, images: Array, labels: npt.NDArray[np.int64]) -> Weights:
    """Of the mean cross-entropy."""

    def unpool(x: Array) -> Array:
        return x.repeat(2, axis=2).repeat(2, axis=3)

    relu1, relu2, pool, probabilities = forward(w, images)
    d3 = (probabilities - np.eye(10)[labels]) / len(labels)
    d2 = unpool((d3 @ w["w3"]).reshape(pool.shape)) * (relu2 == unpool(pool)) * (relu2 > 0)
    d1 = convolve(d2, w["w2"].transpose(1, 0, 2, 3)[..., ::-1, ::-1]) * (relu1 > 0)
    return {
        "w1": einsum("nchwij,nohw->ocij", windows(images), d1),
        "w2": einsum("nchwij,nohw->ocij", windows(relu1), d2),
        "w3": d3.T @ pool.reshape(-1, 256),
        "b1": d1.sum(axis=(0, 2, 3)),
        "b2": d2.sum(axis=(0, 2, 3)),
        "b3": d3.sum(axis=0),
    }


def train(images: Array, labels: npt.NDArray[np.int64], epochs: int = 20) -> Weights:
    rng = np.random.default_rng(0)
    w: Weights = {}
    for name, shape in SHAPES.items():
        w[name] = rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        w[name.replace("w", "b")] = np.zeros(shape[0])
    momentum = {name: np.zeros_like(value) for name, value in w.items()}
    for epoch in range(epochs):
        for batch in np.array_split(rng.permutation(len(labels)), len(labels) // 32):
            for name, gradient in gradients(w, images[batch], labels[batch]).items():
                momentum[name] = 0.9 * momentum[name] + gradient + 5e-4 * w[name]
                w[name] -= 0.05 * (1 - epoch / epochs) * momentum[name]
    return w


def main() -> None:
    digits = load_digits()
    images, labels = digits.images[:, None] / 16, digits.target
    w = train(images[:-HELD_OUT], labels[:-HELD_OUT])
    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    right = (forward(w, images)[-1].argmax(axis=1) == labels).sum()
    print(f"{right} of the {HELD_OUT} held-out digits are read correctly")

    model = onnx.parser.parse_model(GRAPH)
    for node in model.graph.node:
        node.name = node.output[0]
    for name, value in w.items():
        model.graph.initializer.append(numpy_helper.from_array(value.astype(np.float32), name))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, HERE / "digits.onnx")
    seven = images[labels == 7][0, 0]
    Image.fromarray(np.round(seven * 255).astype(np.uint8)).save(HERE / "seven.png")


if __name__ == "__main__":
    main()
