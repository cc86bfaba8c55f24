"""Exports a trained model for bench/quantize.py as its users do. It runs in .venv-torch.

quantize_export.py NAME OUT.onnx
"""

import sys
from collections.abc import Callable
from typing import Any

import torch


def resnet18() -> tuple[Any, str]:
    import torchvision
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    # timm's layers have torchvision's names.
    model = torchvision.models.resnet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model, "logits"


def dinov2() -> tuple[Any, str]:
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small", attn_implementation="eager")
    forward = model.forward
    model.forward = lambda image: forward(image).last_hidden_state
    return model, "last_hidden_state"


RECIPES: dict[str, Callable[[], tuple[Any, str]]] = {"resnet18": resnet18, "dinov2": dinov2}


def main(name: str, path: str) -> None:
    torch.set_num_threads(1)
    model, output = RECIPES[name]()
    with torch.no_grad():
        torch.onnx.export(
            model.eval(),
            (torch.zeros(1, 3, 224, 224),),
            path,
            input_names=["image"],
            output_names=[output],
            opset_version=17,
            dynamo=False,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
