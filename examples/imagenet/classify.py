#!/usr/bin/env python3
"""Name what is in a photo, with a trained ResNet-18.

The first run fetches timm/resnet18.a1_in1k from Hugging Face and writes it as ONNX, straight from
its safetensors, so that no PyTorch is needed. Any further arguments go to `wherry run`.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy.typing as npt
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

BUILD = Path(os.environ.get("WHERRY_BUILD", Path(__file__).resolve().parents[2] / "build"))
WEIGHTS = "timm/resnet18.a1_in1k"
# timm keeps the names of the classes in its Python package, and this model has them in its config.
LABELS = "microsoft/resnet-50"
# From the `pretrained_cfg` in the weights' config.json.
PICTURE_FLAGS = "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 --resize crop=0.95"


class ResNet:
    """Builds the graph from the names of the weights, which are those of PyTorch's layers."""

    def __init__(self, weights: dict[str, npt.NDArray[Any]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def node(self, kind: str, name: str, inputs: list[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def conv_norm(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        pad = self.weights[f"{conv}.weight"].shape[-1] // 2
        x = self.node("Conv", conv, [x, f"{conv}.weight"], strides=[stride] * 2, pads=[pad] * 4)
        terms = [f"{norm}.{term}" for term in ("weight", "bias", "running_mean", "running_var")]
        return self.node("BatchNormalization", norm, [x, *terms])

    def block(self, x: str, name: str) -> str:
        stride = 2 if f"{name}.downsample.0.weight" in self.weights else 1
        y = self.conv_norm(x, f"{name}.conv1", f"{name}.bn1", stride)
        y = self.conv_norm(self.node("Relu", f"{name}.act1", [y]), f"{name}.conv2", f"{name}.bn2")
        if stride == 2:
            x = self.conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.node("Relu", f"{name}.act2", [self.node("Add", f"{name}.add", [x, y])])

    def model(self) -> onnx.ModelProto:
        x = self.node("Relu", "act1", [self.conv_norm("image", "conv1", "bn1", stride=2)])
        x = self.node("MaxPool", "maxpool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for name in (f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1)):
            x = self.block(x, name)
        x = self.node("Flatten", "flatten", [self.node("GlobalAveragePool", "pool", [x])])
        x = self.node("Gemm", "fc", [x, "fc.weight", "fc.bias"], transB=1)
        x = self.node("Softmax", "probabilities", [x])
        used = [name for node in self.nodes for name in node.input if name in self.weights]
        graph = helper.make_graph(
            self.nodes,
            "resnet18",
            [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 224, 224])],
            [helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, 1000])],
            [numpy_helper.from_array(self.weights[name], name) for name in used],
        )
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def fetch(model: Path, labels: Path) -> None:
    try:
        weights = hf_hub_download(WEIGHTS, "model.safetensors")
        config = hf_hub_download(LABELS, "config.json")
    except Exception as problem:
        sys.exit(f"error: cannot fetch {WEIGHTS} and {LABELS}: {problem}\nhint: check the network")
    names = json.loads(Path(config).read_text())["id2label"]
    model.parent.mkdir(parents=True, exist_ok=True)
    labels.write_text("".join(f"{names[str(index)]}\n" for index in range(1000)))
    draft = model.with_suffix(".partial")
    draft.write_bytes(ResNet(load_file(weights)).model().SerializeToString())
    draft.replace(model)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("photo", help="a PNG or JPEG")
    parser.add_argument("--folder", type=Path, default=BUILD / "imagenet", help="for the model")
    args, further = parser.parse_known_args()
    model, labels = args.folder / "resnet18.onnx", args.folder / "labels.txt"
    if not (model.exists() and labels.exists()):
        fetch(model, labels)
    words = ["run", str(model), "-i", args.photo, "--labels", str(labels), *PICTURE_FLAGS.split()]
    print(f"$ wherry {shlex.join(words + further)}", file=sys.stderr)
    return subprocess.call([BUILD / "bin/wherry", *words, *further])


if __name__ == "__main__":
    sys.exit(main())
