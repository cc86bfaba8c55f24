"""ONNX Runtime GenAI's folders, against ONNX Runtime. `make test-models` has its builder's own."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from harness.back_ends import BACK_ENDS
from harness.language import TOKENS, assert_logits_match, scores, stepped
from harness.models import normal, onnxruntime_outputs

DECODER = """<ir_version: 8, opset_import: ["" : 21, "com.microsoft" : 1]>
decoder (int64[b, n] input_ids, int64[b, all] attention_mask, {inputs}
         float[b, 1, p, 16] old_k0, float[b, 1, p, 16] old_v0)
     => (float[b, n, 80] logits, float[b, 1, all, 16] new_k0, float[b, 1, all, 16] new_v0) {{
  x = Gather (table, input_ids)
  k = MatMul (x, wk)
  v = MatMul (x, wv)
  {attention}
  product = MatMul (mixed, head)
  logits = Tanh (product)
}}"""
GROUPED = """
  count = ReduceSum <keepdims = 0> (attention_mask, second)
  last = Sub (count, second)
  lengths = Cast <to = 6> (last)
  sizes = Shape <start = 1> (attention_mask)
  total = Cast <to = 6> (sizes)
  mixed, new_k0, new_v0 = com.microsoft.GroupQueryAttention
    <num_heads = 2, kv_num_heads = 1, do_rotary = 1>
    (x, k, v, old_k0, old_v0, lengths, total, cos_cache, sin_cache)"""
MULTI_HEAD = """
  q = com.microsoft.RotaryEmbedding (v, position_ids, cos_cache, sin_cache)
  half, new_k0, new_v0 = com.microsoft.MultiHeadAttention <num_heads = 1, unidirectional = 1>
    (q, k, v, , , , old_k0, old_v0)
  mixed = Concat <axis = 2> (half, q)"""
CONFIG = {
    "filename": "decoder.onnx",
    "num_hidden_layers": 1,
    "num_key_value_heads": 1,
    "head_size": 16,
    "inputs": {"past_key_names": "old_k%d", "past_value_names": "old_v%d"},
    "outputs": {"present_key_names": "new_k%d", "present_value_names": "new_v%d"},
}


def write_folder(folder, attention=GROUPED, inputs="", seed=0, **changes):
    model = onnx.parser.parse_model(DECODER.format(attention=attention, inputs=inputs))
    angles = np.float32(np.arange(32)[:, None] * 0.6 ** np.arange(8))
    weights = {
        "table": normal(80, 32, seed=seed),
        "wk": normal(32, 16) / 5,
        "wv": normal(32, 16, seed=1) / 5,
        "head": normal(32, 80) / 5,
        "cos_cache": np.cos(angles),
        "sin_cache": np.sin(angles),
        "second": np.int64([1]),
    }
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    (folder / "data").mkdir(exist_ok=True)
    (folder / "data/weights").unlink(missing_ok=True)
    onnx.save(model, folder / "decoder.onnx", save_as_external_data=True, location="data/weights")
    config = {"model": {"context_length": 32, "decoder": CONFIG, **changes}}
    (folder / "genai_config.json").write_text(json.dumps(config))
    return folder


def expected(folder, positions=False):
    ids, empty = np.int64([TOKENS]), np.zeros((1, 1, 0, 16), np.float32)
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "old_k0": empty, "old_v0": empty}
    inputs |= {"position_ids": np.arange(len(TOKENS))[None]} if positions else {}
    return onnxruntime_outputs(folder / "decoder.onnx", inputs)["logits"][0]


@pytest.mark.parametrize(
    ("attention", "inputs"),
    [(GROUPED, ""), pytest.param(MULTI_HEAD, "int64[b, n] position_ids,", marks=pytest.mark.slow)],
    ids=["grouped", "multi_head"],
)
def test_a_prompt_in_parts_and_then_single_tokens(wherry, tmp_path, attention, inputs):
    folder, module = write_folder(tmp_path, attention, inputs), tmp_path / "model.so"
    wherry("compile", folder, "-o", module)
    rows, logits = stepped(wherry, module)
    assert_logits_match(logits, expected(folder, positions=bool(inputs))[rows], 5e-3)


@pytest.mark.slow
@pytest.mark.parametrize("api", ["vulkan", "opencl"])
def test_no_layer_is_left_on_a_phones_cpu(wherry, tmp_path, api):
    BACK_ENDS[api].skip_if_absent(wherry)
    folder, module = write_folder(tmp_path), tmp_path / "model.so"
    wherry("compile", folder, "-t", f"host,gpu={api}", "-o", module)
    for method in "prefill", "decode":
        kernels = wherry.json("inspect", module, "--method", method)["kernels"]
        assert {kernel["device"] for kernel in kernels} == {api}
    rows, logits = stepped(wherry, module, ends=(18, 19))
    assert_logits_match(logits, expected(folder)[rows], 5e-3)


@pytest.mark.slow
def test_a_cache_that_may_forget_keys_keeps_them(wherry, tmp_path):
    windowed = GROUPED.replace("do_rotary", "local_window_size = 4, do_rotary")
    due = expected(write_folder(tmp_path, windowed))
    window = {"window_size": 4, "slide_inputs": False, "slide_key_value_cache": False}
    forgetful = windowed.replace("do_rotary", "sliding_window_cache = 1, do_rotary")
    write_folder(tmp_path, forgetful, decoder={**CONFIG, "sliding_window": window})
    assert_logits_match(scores(wherry, tmp_path)["logits"], due, 5e-3)


@pytest.mark.slow
def test_the_cache_sees_weights_below_the_folder(wherry, tmp_path):
    for seed in 0, 1:
        folder = write_folder(tmp_path, seed=seed)
        assert_logits_match(scores(wherry, folder)["logits"], expected(folder), 5e-3)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"inputs": "float[b, 4] picture,"}, "its input 'picture' is not"),
        ({"vision": {"filename": "vision.onnx"}}, "'model.vision'"),
        ({"decoder": {**CONFIG, "sliding_window": {"window_size": 4}}}, "slide_inputs'"),
        ({"decoder": {**CONFIG, "filename": "../decoder.onnx"}}, "is no file of the folder"),
        ({"decoder": {**CONFIG, "num_hidden_layers": 2}}, "'new_k1'"),
        ({"decoder": {**CONFIG, "head_size": 8}}, "GroupQueryAttention"),
    ],
)
def test_what_is_not_one_decoder_is_refused(wherry, tmp_path, arguments, words):
    assert words in wherry.error("inspect", write_folder(tmp_path, **arguments))


def test_its_weights_are_not_rounded(wherry, tmp_path):
    said = wherry.error("inspect", write_folder(tmp_path), "--weights", "int4", status=2)
    assert "give the Hugging Face folder" in said
