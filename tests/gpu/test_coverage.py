"""What ordinary models do stays on a phone's GPU, and the CPU waits for it once."""

import json
import shutil
from dataclasses import replace

import gguf
import numpy as np
import pytest

from harness import language, tflite
from harness.cases import Batch, Weight
from harness.gpus import through_double
from harness.models import (
    assert_outputs_match,
    normal,
    onnxruntime_outputs,
    stored_case,
    write_model,
)
from harness.operator_table import case, fixed, whole

slow = pytest.mark.slow
RANDOM = np.random.default_rng(0)


def places(length, *shape):
    """Some count from the end, and many are equal."""
    return RANDOM.integers(-length, length, shape)


def scatter(name, x, indices, reduction="none"):
    count = len(getattr(indices, "value", indices))
    updates = whole(count, *x.shape[1:], dtype=x.dtype, seed=1)
    return case(name, f'y = ScatterND<reduction="{reduction}">(x, i, u)', x=x, i=indices, u=updates)


def decoding(name, length, heads=8):
    nodes = "t = Transpose<perm=[0,2,1]>(k); p = MatMul(q, t); w = Softmax(p); y = MatMul(w, v)"
    k, v = (normal(heads, length, 32, seed=seed) for seed in (1, 2))
    return case(name, nodes, q=normal(heads, 1, 32), k=k, v=v)


# Each case, and words of a schedule that it must take.
WAYS = [
    (scatter("claims", normal(3000), places(3000, 5000, 1)), "by claims"),
    (scatter("rows", whole(300, 8, dtype=np.int8), places(300, 400, 1)), "by claims"),
    (scatter("known", normal(900, 4), Weight(RANDOM.permutation(900)[:500, None])), "at once"),
    (scatter("sums", whole(700), places(700, 5003, 1), "add"), "scatter"),
    (scatter("few", normal(4000, 4), places(9, 40, 1)), "scatter"),
    (case("top", "y, y2 = TopK(x, k)", x=np.sort(whole(2, 9001)), k=fixed(30)), "in runs"),
    (case("least", "y, y2 = TopK<axis=0, largest=0>(x, k)", x=whole(999, 3), k=fixed(99)), "runs"),
    (case("best", "y, y2 = TopK(x, k)", x=whole(3, 2001), k=fixed(1)), "best, rows by"),
    (case("arg_max", "y = ArgMax<axis=1>(x)", x=whole(5, 301, 3, dtype=np.float32)), "rows by"),
    (case("slices", "y = ReduceSum(x, a)", x=normal(9000, 16) + 1, a=fixed(0)), "slices"),
    (case("columns", "y = Softmax<axis=0>(x)", x=normal(500, 20)), "rows by"),
    (case("pool", "y = AveragePool<kernel_shape=[9,9]>(x)", x=normal(1, 8, 9, 9)), "rows by"),
    (
        case("bytes", "y = MaxPool<kernel_shape=[2,2]>(x)", x=whole(1, 7, 6, 5, dtype=np.int8)),
        "window by words",
    ),
    (
        case(
            "parts",
            "p = Less(a, a2); q = Not(b); y = Concat<axis=1>(p, q)",
            a=normal(5, 3),
            a2=normal(5, 3, seed=1),
            b=normal(5, 2) > 0,
        ),
        "map by words",
    ),
    (decoding("decoding", 1500), "stretches"),
]


@pytest.fixture(scope="module")
def ways(tmp_path_factory):
    return Batch.of([each for each, _ in WAYS], tmp_path_factory.mktemp("ways") / "ways.onnx")


def test_each_way_gives_the_right_answer(quick_gpu, ways):
    phone = quick_gpu.posing_as("phone")
    module = phone.compile(ways.model)
    assert phone.on_cpu(module) == {}
    ways.compare(phone.run(module, ways.inputs))
    kernels = phone.kernels(module)
    for each, words in WAYS:
        chosen = [k["schedule"] for k in kernels if k["name"].startswith(f"{each.name}/")]
        # OpenCL stores bytes as they are.
        assert words in " ".join(chosen) or (quick_gpu.api == "opencl" and "words" in words), (
            each.name
        )


@slow
def test_every_size_that_tuning_may_choose_is_right(wherry, vulkan, tmp_path):
    cases = [each for each, _ in WAYS if each.name in ("slices", "columns", "bytes")]
    batch = Batch.of([*cases, decoding("one", 333, heads=2)], tmp_path / "m.onnx")
    phone, records = vulkan.posing_as("phone"), tmp_path / "records"
    records.write_text("")
    info = wherry.json("inspect", phone.compile(batch.model, "--tuning", records))
    asked = [
        [
            (layer["kernel"], c["name"], word)
            for c in layer["choices"]
            for word in c["candidates"][1:]
        ]
        for layer in info["kernels"]
    ]
    assert {"team", "slices", "stretches", "keys"} <= {c[1] for layer in asked for c in layer}
    record = {"format": 1, "schedules": 1, "target": info["target"], "threads": 1, "trials": {}}
    for turn in range(max(map(len, asked))):
        lines = [
            json.dumps(record | {"kernel": kernel, "use": {name: word}, "ratio": 0.9}) + "\n"
            for layer in asked
            for kernel, name, word in layer[turn : turn + 1]
        ]
        records.write_text("".join(lines))
        module = phone.compile(batch.model, "--tuning", records)
        taken = [
            c["taken"] != c["candidates"][0] for k in phone.kernels(module) for c in k["choices"]
        ]
        assert sum(taken) == len(lines) and phone.on_cpu(module) == {}
        batch.compare(phone.run(module, batch.inputs))


@pytest.mark.parametrize("reduction", ["none", "add"])
def test_a_large_scatter_reports_a_bad_index(wherry, vulkan, tmp_path, reduction):
    graph = f"""g (float[900] x, int64[900] i) => (float[900] y) {{
        y = ScatterElements<reduction="{reduction}">(x, i, x) }}"""
    phone = vulkan.posing_as("phone")
    module = phone.compile(write_model(tmp_path / "m.onnx", graph))
    assert phone.on_cpu(module) == {}
    np.savez(tmp_path / "in.npz", x=normal(900), i=np.append(np.arange(899), 1 << 32))
    error = wherry.error("run", module, "-i", tmp_path / "in.npz", env=phone.env)
    assert "node 'y': an index is out of range" in error


def test_large_updates_of_slices(quick_gpu, tmp_path):
    model, phone = tflite.Model(), quick_gpu.posing_as("phone")
    g = model.main
    for shape in (1, 1, 4, 64), (1, 128, 4, 64), (1, 300, 3, 60):
        operands = [g.input((1, 512, 4, 64)), g.input(shape), g.given(np.int32([0, 250, 1, 2]))]
        g.output(g.op("DYNAMIC_UPDATE_SLICE", operands))
    path = model.save(tmp_path / "m.tflite")
    module = phone.compile(path)
    assert phone.on_cpu(module) == {}
    tflite.assert_same(phone.run(module, g.feeds), tflite.Reference(path)(g.feeds))


def assert_stays_on_the_gpu(device, model, *feeds):
    module = device.compile(model)
    assert device.on_cpu(module) == {}
    for inputs in feeds:
        assert_outputs_match(device.run(module, inputs), onnxruntime_outputs(model, inputs))
    return module


@slow
def test_a_resize_of_any_size(gpu, tmp_path):
    graph = """g (float[1, 4, h, w] x) => (y, z) {
        y = Resize<mode="nearest">(x, , scales)  z = Resize<mode="linear">(x, , scales) }"""
    model = write_model(tmp_path / "m.onnx", graph, scales=np.float32([1, 1, 2, 1.5]))
    feeds = ({"x": normal(1, 4, h, w)} for h, w in [(5, 7), (40, 1)])
    assert_stays_on_the_gpu(gpu.posing_as("phone"), model, *feeds)


def test_a_convolution_leaves_behind_a_map_that_cannot_follow(vulkan, tmp_path):
    graph = """g (float[1, 8, 6, 6] x) => (y) {
        c = Conv(x, w)  r = Relu(c)  wide = Cast<to=11>(r)  y = Sqrt(wide) }"""
    model, inputs = (
        write_model(tmp_path / "m.onnx", graph, w=normal(8, 8, 3, 3)),
        normal(1, 8, 6, 6),
    )
    phone = vulkan.posing_as("phone")
    module = phone.compile(model)
    assert [k["macs"] for k in phone.kernels(module) if k["device"] == "cpu"] == [0]
    assert_outputs_match(
        phone.run(module, {"x": inputs}), onnxruntime_outputs(model, {"x": inputs})
    )


def test_a_sum_of_more_tensors_than_a_kernel_has_parameters(vulkan, tmp_path):
    inputs = {f"x{at}": normal(12, seed=at) for at in range(32)}
    graph = f"""g ({", ".join(f"float[12] {name}" for name in inputs)}) => (y) {{
        y = Sum({", ".join(inputs)}) }}"""
    assert_stays_on_the_gpu(
        vulkan.posing_as("phone"), write_model(tmp_path / "m.onnx", graph), inputs
    )


def test_weights_larger_than_a_binding(vulkan, tmp_path):
    graph = "g (int64[3] ids) => (y) { rows = Gather(table, ids)  y = MatMul(rows, head) }"
    model = write_model(tmp_path / "m.onnx", graph, table=normal(200, 88), head=normal(88, 200))
    narrow = replace(vulkan, target="vulkan+range:32768")
    assert_stays_on_the_gpu(narrow, model, {"ids": np.int64([199, 0, -7])})


@slow
def test_a_table_of_tokens_larger_than_a_binding(wherry, vulkan, tmp_path):
    kind = gguf.GGMLQuantizationType.Q8_0
    model = language.Model.seeded("llama", vocab_size=4096)
    file = model.write_gguf(tmp_path / "m.gguf", lambda _, x: (gguf.quantize(x, kind), kind))
    logits = {}
    for target in "vulkan", "vulkan+range:200000":
        wherry("compile", file, "-t", f"host,gpu={target}", "-o", tmp_path / "m.so")
        kernels = wherry.json("inspect", tmp_path / "m.so", "--method", "decode")["kernels"]
        assert {kernel["device"] for kernel in kernels} == {"vulkan"}
        rows, logits[len(kernels)] = language.stepped(wherry, tmp_path / "m.so", ends=(18, 19))
    whole_table, pieces = logits.values()
    language.assert_logits_match(pieces, whole_table, 1e-3)
    language.assert_logits_match(pieces, model.logits()[rows], 5e-2)


def test_a_decoder_whose_length_depends_on_data(quick_gpu, tmp_path):
    graph = """g (float[1, 8, n] x, bool[n] keep) => (y) {
        kept = Compress<axis=2>(x, keep)  c = Conv<pads=[1,1]>(kept, w)  t = Tanh(c)
        at = Cast<to=7>(kept)  moved = ScatterElements<axis=2>(t, at, kept)
        top = ReduceMax(c)  y = Sum(moved, top, kept, c, t) }"""
    model = write_model(tmp_path / "m.onnx", graph, w=normal(8, 8, 3) / 9)
    phone = quick_gpu.posing_as("phone")
    module = phone.compile(model)
    assert not {"c", "moved", "top", "y"} & set(phone.on_cpu(module))
    inputs = {"x": normal(1, 8, 300), "keep": normal(300) > 0}
    assert_outputs_match(phone.run(module, inputs), onnxruntime_outputs(model, inputs))


def calls_of_a_run(wherry, module, folder):
    env = through_double() | {"DOUBLE_TRACE": str(folder), "WHERRY_GPU_CACHE": "off"}
    wherry("run", module, "-i", folder / "in.npz", env=env, status=None)
    calls = [line.split() for line in (folder / "calls").read_text().splitlines()]
    # A run starts again if its arena turns out too small.
    start = max(at for at, call in enumerate(calls) if call[2:3] == ["0"])
    return [call[0] for call in calls[start:]]


def test_a_check_of_the_inputs_waits_for_the_end_and_still_refuses(wherry, vulkan, tmp_path):
    graph = """g (float[1, 1, 32] x, float[1, 1, 16] k, float[1, 1, 9, 16] old,
            int32[1] last, int32 total) => (y) {
        z, keys, values = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(
            x, k, k, old, old, last, total)
        y = MatMul(z, w) }"""
    model = write_model(tmp_path / "m.onnx", graph, '17, "com.microsoft" : 1', w=normal(32, 4))
    inputs = {"x": normal(1, 1, 32), "k": normal(1, 1, 16), "old": normal(1, 1, 9, 16)}
    inputs |= {"last": np.int32([9]), "total": np.array(10, np.int32)}
    phone = vulkan.posing_as("phone")
    module = assert_stays_on_the_gpu(phone, model, inputs)
    np.savez(tmp_path / "in.npz", **inputs | {"last": np.int32([10])})
    assert "out of range" in wherry.error("run", module, "-i", tmp_path / "in.npz", env=phone.env)
    calls = calls_of_a_run(wherry, module, tmp_path)
    assert calls.index("wait") == calls.count("launch") >= len(phone.kernels(module))


PUBLIC = ["selfie_segmentation", "hair_segmentation", "face_landmark_with_attention"]
STORED = ["public/movenet_int8.tflite", "public/pose_landmark_lite.tflite"]
STORED += ["public/ds_cnn_int16.tflite", "real/yunet_n_dynamic.onnx"]
# PoCL takes a third of a second to compile each kernel.
RUN_IN_OPENCL = ["public/movenet_int8.tflite", "public/ds_cnn_int16.tflite"]


@slow
@pytest.mark.parametrize("name", [*(f"public/{name}.tflite" for name in PUBLIC), *STORED])
def test_a_trained_model_runs_on_the_gpu_alone(wherry, gpu, shared, tmp_path, name):
    """Where no answers are stored they are the CPU's, which tests/tflite holds to LiteRT's."""
    source, phone = shared / "models" / name, gpu.posing_as("phone")
    model, flags = tmp_path / shutil.copy(source, tmp_path), ["--round-once"] * ("int16" in name)
    module = phone.compile(model, *flags)
    assert phone.on_cpu(module) == {}
    if gpu.api == "opencl" and name not in RUN_IN_OPENCL:
        return
    if name in STORED:
        inputs, expected = stored_case(source)
    else:
        (x,) = wherry.json("inspect", module)["inputs"]
        inputs = {x["name"]: RANDOM.random(x["shape"], np.float32)}
        expected = wherry.run(model, inputs)
    assert_outputs_match(phone.run(module, inputs), expected, 1e-3)
