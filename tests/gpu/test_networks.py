"""Whole networks on both drivers, held to ONNX Runtime's answers."""

import shutil

import numpy as np
import pytest

from fill import GRAPHS, fill
from harness.models import assert_outputs_match, onnxruntime_outputs, onnxruntime_runner

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    """Models and modules are large, so they go when the test ends."""
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("name", GRAPHS)
def test_a_network_runs_on_the_gpu_alone(gpu, folder, name):
    model = fill(GRAPHS[name], folder)
    inputs = dict(np.load(model.with_suffix(".inputs.npz")))
    phone = gpu.posing_as("phone")
    module = phone.compile(model)
    assert phone.on_cpu(module) == {}
    assert_outputs_match(phone.run(module, inputs), onnxruntime_outputs(model, inputs))


def test_minilm_at_two_lengths_from_one_module(gpu, folder):
    from huggingface_hub import hf_hub_download

    model = folder / "minilm.onnx"
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), model)
    phone, peer, random = (
        gpu.posing_as("phone"),
        onnxruntime_runner(model),
        np.random.default_rng(0),
    )
    module = phone.compile(model, "--dim", "sequence_length=1..512")
    assert phone.on_cpu(module) == {}
    assert sum("attention" in kernel["schedule"] for kernel in phone.kernels(module)) == 6
    for batch, length in (2, 7), (1, 64):
        used = np.linspace(length, 3, batch, dtype=np.int64)
        inputs = {
            "input_ids": random.integers(0, 30522, (batch, length)),
            "attention_mask": (np.arange(length) < used[:, None]).astype(np.int64),
            "token_type_ids": random.integers(0, 2, (batch, length)),
        }
        assert_outputs_match(phone.run(module, inputs), peer(inputs))


def test_a_trained_model_with_branches_and_state(vulkan, shared, folder):
    source = shared / "models/real/silero_vad_16k.onnx"
    inputs, outputs = (
        dict(np.load(source.with_suffix(f".{s}.npz"))) for s in ("inputs", "outputs")
    )
    model = folder / shutil.copy(source, folder)
    assert_outputs_match(vulkan.posing_as("card").run(model, inputs), outputs)
