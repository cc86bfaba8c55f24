#!/usr/bin/env python3
"""Quantise a float ONNX model with ONNX Runtime's own tool, in the form that it runs fastest."""

import argparse
import logging
from pathlib import Path

import numpy as np
from onnxruntime import quantization

from engines import Arrays


class OneSample:
    def __init__(self, inputs: Arrays) -> None:
        self.left = [inputs]

    def get_next(self) -> Arrays | None:
        return self.left.pop() if self.left else None


def quantize(model: Path) -> Path:
    """Writes X_int8.onnx beside X.onnx: QDQ, with uint8 activations and int8 weights by channel."""
    path = model.with_stem(f"{model.stem}_int8")
    if path.with_suffix(".inputs.npz").exists():
        return path
    inputs = dict(np.load(model.with_suffix(".inputs.npz")))
    logging.disable(logging.WARNING)
    quantization.quantize_static(
        model,
        path,
        OneSample(inputs),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    np.savez(path.with_suffix(".inputs.npz"), allow_pickle=False, **inputs)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="X.onnx, with X.inputs.npz beside it")
    for model in parser.parse_args().models:
        print(quantize(model))
