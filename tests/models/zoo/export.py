"""Exports models from PyTorch as their users do. It runs in .venv-torch.

    export.py FOLDER NAME.EXPORTER...

Each makes FOLDER/NAME.EXPORTER/model.onnx, where EXPORTER is torchscript or dynamo.
"""

import shutil
import sys
import tempfile
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import torch
from catalog import VISION


@dataclass
class Recipe:
    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]
    outputs: list[str]
    # The names of free dimensions, by input and axis.
    free: dict[str, dict[int, str]] = field(default_factory=dict)


class Call(torch.nn.Module):
    """A function of a model and plain tensors, which is what the exporters take."""

    def __init__(self, model, function):
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs):
        return self.function(self.model, *inputs)


@torch.no_grad()
def reseed(model, pictures):
    """Untrained networks zero their heads and residual scales, or fade to their biases."""
    # Where nothing normalises, the weights must make up for what each ReLU takes away.
    gain = 1 if any("Norm" in type(layer).__name__ for layer in model.modules()) else 2**0.5
    for name, weight in model.named_parameters():
        if weight.squeeze().ndim > 1:
            weight.normal_(std=gain * weight[0].numel() ** -0.5)
        elif name.endswith("bias"):
            weight.normal_(std=0.1)
        else:
            weight.uniform_(0.25, 0.75)
    model.eval()
    norms = [layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        model(pictures)
    for norm in norms:
        # A channel that hardly varies in so few pictures would magnify rounding errors.
        norm.running_var += 0.2 * norm.running_var.mean()
    model.eval()


def suppress_by_class(boxes, scores, classes, threshold):
    """torchvision's own first asks whether there are any boxes, which dynamo cannot export."""
    apart = boxes + 1024 * classes[:, None].to(boxes)
    return torch.ops.torchvision.nms(apart, scores, threshold)


def vision(name, exporter):
    import torchvision

    kind, size, options = VISION[name]
    torch.manual_seed(0)
    model = torchvision.models.get_model(name, weights=None, **options)
    pictures = torch.rand(2, 3, *size) * torch.rand(2, 3, 1, 1)
    reseed(model, pictures)
    inputs = {"image": pictures[:1]}
    if kind == "detector":
        outputs = ["boxes", "scores", "labels"]
        detect = Call(model, lambda model, x: tuple(map(model(x)[0].get, outputs)))
        return Recipe(detect, inputs, outputs)
    if kind == "segmenter":
        free = {"image": {0: "batch", 2: "height", 3: "width"}}
        segment = Call(model, lambda model, x: model(x)["out"])
        return Recipe(segment, {"image": pictures}, ["classes"], free)
    if exporter == "torchscript":
        return Recipe(model, inputs, ["logits"], {"image": {0: "batch"}})
    return Recipe(model, inputs, ["logits"])


def distilgpt2():
    from transformers import AutoModelForCausalLM, DynamicCache

    def step(model, tokens, mask, positions, *past):
        cache = DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        result = model(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache)
        layers = result.past_key_values.layers
        return result.logits, *(part for layer in layers for part in (layer.keys, layer.values))

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    config, batch, new, old = model.config, 2, 3, 5
    parts = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]
    inputs = {
        "input_ids": torch.ones(batch, new, dtype=torch.int64),
        "attention_mask": torch.ones(batch, old + new, dtype=torch.int64),
        "position_ids": torch.arange(old, old + new).repeat(batch, 1),
    }
    free = {name: {0: "batch", 1: "sequence"} for name in inputs}
    free["attention_mask"][1] = "total"
    for part in parts:
        shape = batch, config.n_head, old, config.n_embd // config.n_head
        inputs[f"past.{part}"], free[f"past.{part}"] = torch.zeros(shape), {0: "batch", 2: "past"}
    outputs = ["logits", *(f"present.{part}" for part in parts)]
    return Recipe(Call(model, step), inputs, outputs, free)


def whisper_encoder():
    from transformers import WhisperModel

    model = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    encode = Call(model, lambda model, features: model(features).last_hidden_state)
    inputs = {"features": torch.zeros(2, 80, 3000)}
    return Recipe(encode, inputs, ["hidden"], {"features": {0: "batch"}})


def export(recipe, exporter, path):
    options = {"dynamo": exporter == "dynamo"}
    if exporter == "torchscript":
        options["dynamic_axes"] = recipe.free
    elif recipe.free:
        options["dynamic_shapes"] = (tuple(recipe.free.get(name) for name in recipe.inputs),)
    own_suppression = mock.patch("torchvision.ops.boxes.batched_nms", suppress_by_class)
    with torch.no_grad(), own_suppression if exporter == "dynamo" else nullcontext():
        torch.onnx.export(
            recipe.module.eval(),
            tuple(recipe.inputs.values()),
            path,
            input_names=list(recipe.inputs),
            output_names=recipe.outputs,
            verbose=False,
            **options,
        )


def main(folder, *wanted):
    torch.set_num_threads(1)
    torch.backends.mha.set_fastpath_enabled(False)
    trained = {"distilgpt2": distilgpt2, "whisper_encoder": whisper_encoder}
    for item in wanted:
        name, exporter = item.split(".")
        recipe = trained[name]() if name in trained else vision(name, exporter)
        with tempfile.TemporaryDirectory(dir=folder) as draft:
            Path(draft, item).mkdir()
            export(recipe, exporter, Path(draft, item, "model.onnx"))
            shutil.move(Path(draft, item), folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
