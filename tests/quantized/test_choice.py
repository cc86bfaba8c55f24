"""The forms that `wherry quantize` chooses, judged by ONNX Runtime on inputs that it never saw."""

import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from harness.models import normal, onnxruntime_runner, write_model
from harness.quantized import decibels, float_layers, operators, quantize, save_samples

WIDTH = 64


def as_users_run_it(model):
    """With all of ONNX Runtime's optimisations, and its sums of bytes that can saturate."""
    return onnxruntime_runner(model, exact_sums=False)


def measured(model, quantized, samples, output="y", rows=lambda y, sample: y):
    due, got = as_users_run_it(model), as_users_run_it(quantized)
    both = [[rows(run(x)[output], x).ravel() for x in samples] for run in (got, due)]
    return decibels(*map(np.concatenate, both))


def forms(report):
    return {layer["name"]: layer["form"] for layer in report["layers"]}


def constants(model):
    return {x.name: numpy_helper.to_array(x) for x in onnx.load(model).graph.initializer}


def inputs(count, *shape, first=0, change=lambda x: x):
    return [{"x": change(normal(*shape, seed=first + seed))} for seed in range(count)]


def spelt_out_norm(x, y):
    return f"""{y}_mean = ReduceMean<axes = [-1]>({x})  {y}_centred = Sub({x}, {y}_mean)
      {y}_square = Pow({y}_centred, two)  {y}_variance = ReduceMean<axes = [-1]>({y}_square)
      {y}_safe = Add({y}_variance, epsilon)  {y}_root = Sqrt({y}_safe)
      {y}_unit = Div({y}_centred, {y}_root)  {y}_scaled = Mul({y}_unit, gain)
      {y} = Add({y}_scaled, shift)"""


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """As exporters write it, with two channels that are 50 times the others."""
    gain, up = np.ones(WIDTH, np.float32), normal(WIDTH, 2 * WIDTH) / 8
    gain[[3, 40]], up[[3, 40]] = 50, up[[3, 40]] / 50
    table = normal(300, WIDTH)
    return write_model(
        tmp_path_factory.mktemp("encoder") / "model.onnx",
        f"""m (int64[b, n] words, int64[b, n] attention_mask) => (float[b, n, {WIDTH}] y) {{
          e = Gather(table, words)
          {spelt_out_norm("e", "normal")}
          wide = MatMul(normal, up)  biased = Add(wide, bias)
          halved = Mul(biased, half)  narrower = Div(biased, root)  curve = Erf(narrower)
          raised = Add(curve, one)  active = Mul(halved, raised)
          back = MatMul(active, down)  y = Add(back, e)
        }}""",
        opset=11,
        table=table,
        gain=gain,
        shift=normal(WIDTH) / 9,
        up=up,
        bias=normal(2 * WIDTH) / 4,
        down=normal(2 * WIDTH, WIDTH) / 4,
        **{
            name: np.array(value, np.float32)
            for name, value in dict(two=2, epsilon=1e-5, half=0.5, root=2**0.5, one=1).items()
        },
    )


def sentences(count, first=0):
    """Of several lengths, each with three positions of padding."""
    samples = []
    for seed in range(first, first + count):
        length = 8 + seed % 5 * 7
        mask = np.int64([[1] * length + [0] * 3])
        words = np.random.default_rng(seed).integers(1, 300, mask.shape) * mask
        samples.append({"words": words, "attention_mask": mask})
    return samples


def unpadded(y, sample):
    return y[sample["attention_mask"] == 1]


def test_a_transformer_with_outliers_keeps_bytes(wherry, encoder, tmp_path):
    report, path = quantize(wherry, encoder, save_samples(tmp_path / "samples", sentences(24)))
    assert {forms(report)[name] for name in ("wide", "back")} <= {"int8", "dynamic"}
    assert forms(report)["e"].startswith("weights-int")
    assert operators(path)["LayerNormalization"] == 1 and "ReduceMean" not in operators(path)
    unseen = measured(encoder, path, sentences(20, first=100), rows=unpadded)
    assert unseen > 20 and report["outputs"][0]["snr_db"] == pytest.approx(unseen, abs=1)


@pytest.mark.slow
def test_a_looser_goal_gives_a_smaller_model(wherry, encoder, tmp_path):
    folder, sizes, seen = save_samples(tmp_path / "samples", sentences(24)), [], set()
    for goal in 10, 30, 40, 44:
        report, path = quantize(wherry, encoder, folder, "--min-snr", goal)
        assert measured(encoder, path, sentences(20, first=100), rows=unpadded) > goal
        sizes.append(sum(layer["bytes"] for layer in report["layers"]))
        seen |= set(forms(report).values())
    assert sizes == sorted(sizes) and sizes[0] < 0.8 * sizes[1] < 0.8 * sizes[-1]
    assert {"weights-int4", "int8", "weights-float16"} <= seen


@pytest.mark.slow
def test_a_transformer_needs_no_floats_on_a_microcontroller(wherry, encoder, tmp_path):
    folder = save_samples(tmp_path / "samples", [sentences(1, first=5 * n)[0] for n in range(12)])
    flags = ["-t", "cortex-m0", "--integer-io"]
    report, path = quantize(wherry, encoder, folder, *flags)
    assert report["float_operators"] == {} and set(forms(report).values()) <= {"int8", "int16"}
    sample, (edge,) = sentences(1, first=100)[0], report["integer_io"]
    got = np.int32(wherry.run(path, sample, "--dump-ir", tmp_path)["y"])
    due = as_users_run_it(encoder)(sample)["y"]
    assert decibels((got - edge["zero_point"]) * edge["scale"], due) > 20
    assert float_layers(tmp_path) == []


def test_one_huge_row_costs_the_others_nothing(wherry, tmp_path):
    model = write_model(
        tmp_path / "model.onnx",
        """m (float[32, 256] x) => (float[32, 256] y) {
          a = Gemm<transB = 1>(x, w, b)  y = LayerNormalization(a, gain)
        }""",
        w=normal(256, 256),
        b=normal(256) / 100,
        gain=np.ones(256, np.float32),
    )
    sizes = np.float32([200] + [1] * 31)[:, None]
    samples = inputs(18, 32, 256, change=lambda x: x * sizes)
    report, path = quantize(wherry, model, save_samples(tmp_path / "samples", samples[:12]))
    assert forms(report) == {"a": "dynamic"} and measured(model, path, samples[12:]) > 25


def test_one_row_is_multiplied_by_int4_where_the_goal_allows(wherry, tmp_path):
    model = write_model(
        tmp_path / "model.onnx",
        """m (float[1, 128] x) => (float[1, 96] y) {
          a = MatMul(x, v)  y = Gemm<transB = 1>(a, w)
        }""",
        v=normal(128, 64),
        w=normal(96, 64),
    )
    samples = inputs(48, 1, 128)
    folder = save_samples(tmp_path / "samples", samples[:24])
    report, path = quantize(wherry, model, folder, "--min-snr", 12)
    assert set(forms(report).values()) == {"weights-int4"}
    assert measured(model, path, samples[24:]) > 15
    assert (
        decibels(wherry.run(path, samples[-1])["y"], as_users_run_it(path)(samples[-1])["y"]) > 35
    )


@pytest.mark.parametrize(("goal", "schedule"), [(39, "winograd4"), (43, "winograd2")])
def test_a_convolution_that_bytes_fail_keeps_winograd(wherry, tmp_path, goal, schedule):
    # Whole weights lose nothing in int8, so the goal turns on the input's grid.
    w = np.clip(np.rint(normal(32, 32, 3, 3) * 20), -127, 127)
    w[:, 0, 0, 0] = 127
    model = write_model(
        tmp_path / "model.onnx",
        """m (float[1, 16, 16, 32] x) => (float[1, 32, 16, 16] y) {
          t = Transpose<perm = [0, 3, 1, 2]>(x)  y = Conv<pads = [1, 1, 1, 1]>(t, w)
        }""",
        w=w,
    )
    samples, target = inputs(20, 1, 16, 16, 32), ["-t", "x86-64-v3"]
    folder = save_samples(tmp_path / "samples", samples[:16])
    report, path = quantize(wherry, model, folder, "--min-snr", goal, *target)
    assert forms(report) == {"y": "int16"} and measured(model, path, samples[16:]) > goal
    wherry("compile", path, "-o", module := tmp_path / "model.so", *target)
    assert re.search(schedule + r" \d+x\d+ by 2", wherry("inspect", module).stdout)
    # An input far beyond the grid is clipped, and wraps no sum.
    for x in samples[-1], {"x": samples[-1]["x"] * 1000}:
        assert decibels(wherry.run(path, x)["y"], as_users_run_it(path)(x)["y"]) > 60


def test_weights_make_up_for_each_other_and_saturate_no_sum(wherry, tmp_path):
    # Weights of one sign and inputs near their top are the worst for sums in 16 bits.
    w = np.abs(normal(16, 8, 3, 3)) / 8 + 0.5
    w[8:] *= -1
    model = write_model(
        tmp_path / "model.onnx",
        "m (float[1, 8, 12, 12] x) => (float[1, 4, 10, 10] y) "
        "{ a = Conv(x, w, b)  t = Neg(a)  y = Conv(t, v) }",
        w=w,
        b=normal(16),
        v=normal(4, 16, 1, 1),
    )
    samples = inputs(24, 1, 8, 12, 12, change=lambda x: 1 + x[:, :1, :1, :1] / 4 + x / 50)
    report, path = quantize(wherry, model, save_samples(tmp_path / "samples", samples[:16]))
    assert forms(report)["a"] == "int8" and measured(model, path, samples[16:]) > 25

    written = constants(path)
    pairs = np.int32(written["w/int8"]).transpose(0, 2, 3, 1).reshape(-1, 2)
    assert np.abs(pairs).sum(1).max() <= 128
    # The inputs are nearly alike, so what counts is the sum of a row's 72 errors. Rounded to the
    # nearest, that would be about 2.4 steps.
    errors = written["w/int8"].reshape(16, -1) - w.reshape(16, -1) / written["w/scale"][:, None]
    assert np.abs(errors.sum(1)).max() < 1


@pytest.fixture
def huge_unread_channel(tmp_path):
    """The tensor `b` has a channel that leaves no steps for the others, and that nothing folds."""
    w2, w3 = normal(16, 16, seed=2), normal(16, 16, seed=3)
    w2[:, 0] *= 60
    w3[0] = 0
    model = write_model(
        tmp_path / "model.onnx",
        """m (float[1, 8, 16] x) => (float[1, 8, 16] y) {
          a = MatMul(x, w1)  b = MatMul(a, w2)  turned = Neg(b)  c = MatMul(turned, w3)
          left, right = Split<axis = 1>(c)  mean = ReduceMean<axes = [1]>(left)
          more = Add(right, mean)  y = Concat<axis = 1>(left, more)
        }""",
        w1=normal(16, 16),
        w2=w2,
        w3=w3,
        opset=13,
    )
    return model, save_samples(tmp_path / "samples", inputs(12, 1, 8, 16))


@pytest.mark.slow
def test_only_the_layer_that_needs_them_gets_16_bits(wherry, huge_unread_channel):
    model, folder = huge_unread_channel
    report, path = quantize(wherry, model, folder, "-t", "cortex-m0")
    assert [forms(report)[name] for name in "abc"] == ["int8", "int8", "int16"]
    assert report["float_operators"] == {} and onnx.load(path).opset_import[0].version == 21
    assert measured(model, path, inputs(8, 1, 8, 16, first=50)) > 20


def test_a_goal_out_of_reach_names_the_layers_and_the_best(wherry, huge_unread_channel, tmp_path):
    model, folder = huge_unread_channel
    words = ["--calibrate", folder, "-t", "cortex-m0", "-o", output := tmp_path / "never.onnx"]
    said = wherry.error("quantize", model, *words, "--min-snr", 70)
    assert re.search(r"cannot be met for cortex-m0: at best, .* has \d+\.\d dB", said)
    assert "'c' (MatMul in int16)" in said and not output.exists()
    best = int(re.search(r"accept that with --min-snr (\d+)", said)[1])
    wherry("quantize", model, *words, "--min-snr", best)
    assert measured(model, output, inputs(8, 1, 8, 16, first=50)) > best - 2


def test_what_is_sorted_is_judged_before_that(wherry, tmp_path):
    model = write_model(
        tmp_path / "model.onnx",
        """m (float[1, 200, 16] x) => (float[1, 5, 1] best, int64[1, 5, 1] places) {
          logits = MatMul(x, w)  scores = Sigmoid(logits)  best, places = TopK<axis = 1>(scores, k)
        }""",
        w=normal(16, 1) / 2,
        k=np.int64([5]),
    )
    report, _ = quantize(wherry, model, save_samples(tmp_path / "samples", inputs(9, 1, 200, 16)))
    assert forms(report)["logits"] in ("int8", "dynamic")
    scores = report["outputs"][-1]
    assert scores["name"] == "scores" and scores["same_top"] is None and scores["agreement"] > 0.96


def test_ties_defeat_only_an_agreement_that_was_asked_for(wherry, tmp_path):
    model = write_model(
        tmp_path / "model.onnx",
        "m (float[1, 32] x) => (float[1, 10] y) { y = MatMul(x, w) }",
        w=normal(32, 1) + normal(32, 10) / 500,
    )
    samples = inputs(50, 1, 32, change=np.tanh)
    words = ["--calibrate", save_samples(tmp_path / "samples", samples[:30])]
    words += ["-o", output := tmp_path / "q.onnx"]
    assert "decisions are so close" in wherry("quantize", model, *words).stderr
    assert measured(model, output, samples[30:]) > 33
    said = wherry.error("quantize", model, *words, "--min-agreement", 97)
    assert "of its decisions" in said


@pytest.mark.slow
def test_operators_that_changed_by_opset_21_keep_their_meaning(wherry, tmp_path):
    model = write_model(
        tmp_path / "model.onnx",
        """m (float[1, 128] x) => (float[1, 8, 2, 2] y) {
          a = MatMul(x, w)  picture = Reshape(a, shape)  left, right = Split<axis = 1>(picture)
          sampled = GridSample<mode = "bicubic">(left, places)
          most = ReduceMax<axes = [2, 3]>(right)  y = Add(sampled, most)
        }""",
        opset=16,
        w=normal(128, 256),
        shape=np.int64([1, 16, 4, 4]),
        places=np.tanh(normal(1, 2, 2, 2)),
    )
    samples = inputs(36, 1, 128)
    folder = save_samples(tmp_path / "samples", samples[:24])
    _, path = quantize(wherry, model, folder, "--min-snr", 12)
    assert onnx.load(path).opset_import[0].version == 21
    assert measured(model, path, samples[24:]) > 17
