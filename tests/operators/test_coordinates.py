"""Operators whose positions are computed in floats, where the last bit picks a pixel."""

import itertools

import numpy as np
import pytest

from harness.cases import Weight, batches_of
from harness.models import normal, onnxruntime_outputs
from harness.operator_table import case, fixed, floats

TRANSFORMS = "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"
TRANSFORMS += "asymmetric", "tf_crop_and_resize"
ROUNDINGS = "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
SCALES = 0.1, 0.2, 0.3, 1 / 3, 0.4, 0.6, 0.7, 1.01, 1.1, 1.2, 1.3, 1.5, 5 / 3, 2, 2.4, 3, 10 / 3


def resizes(random):
    modes = [f'nearest_mode="{rounding}"' for rounding in ROUNDINGS] + ['mode="linear"']
    for n, (transform, mode, _) in enumerate(itertools.product(TRANSFORMS, modes, range(4))):
        op = f'Resize<coordinate_transformation_mode="{transform}", {mode}>'
        yield case(
            f"resize{n}",
            f'y = {op}(x, r, s); y2 = {op}(x, r, "", n)',
            x=normal(1, 1, *random.choice([10, 12, 15, 20, 21, 30], 2)),
            r=Weight(floats(0, 0, 0.1, 0.25, 1, 1, 0.7, 0.8)),
            s=Weight(floats(1, 1, *random.choice(SCALES, 2))),
            n=fixed(1, 1, *random.integers(1, 45, 2)),
        )
    for n, mode in enumerate(["nearest"] * 12 + ["linear"] * 4):
        scales = Weight(floats(1, 1, *random.choice(SCALES, 2)))
        yield case(
            f"old{n}", f'y = Resize<mode="{mode}">(x, s)', 10, x=normal(1, 1, 20, 30), s=scales
        )


def samples(random):
    grid = np.float32(random.integers(-26, 27, (1, 20, 20, 2)) / 20)
    for padding, corners in itertools.product(["zeros", "border", "reflection"], [0, 1]):
        op = f'GridSample<mode="nearest", padding_mode="{padding}", align_corners={corners}>'
        yield case(f"{padding}{corners}", f"y = {op}(x, g)", x=normal(1, 2, 10, 11), g=grid)
    corners = np.sort(random.integers(0, 300, (40, 2, 2)), axis=1).reshape(40, 4).astype("f4")
    x, first = normal(1, 2, 30, 30), np.zeros(40, np.int64)
    op = "RoiAlign<output_height=3, output_width=7, spatial_scale=0.1>"
    yield case("align", f"y = {op}(x, r, i)", x=x, r=corners, i=first)
    op = "MaxRoiPool<pooled_shape=[3, 7], spatial_scale=0.1>"
    yield case("pool", f"y = {op}(x, r)", x=x, r=np.insert(corners, 0, 0, axis=1))


@pytest.mark.parametrize("family", [resizes, samples])
def test_positions_are_onnx_runtimes(wherry, tmp_path, family):
    for batch in batches_of(list(family(np.random.default_rng(0))), tmp_path, size=200):
        batch.check(wherry)


@pytest.mark.parametrize("flags", [[], ["--dim", "w=1..300"]], ids=["free", "bounded"])
def test_a_free_size_resizes_as_a_fixed_one(compiled, flags):
    scales = {f"s{n}": floats(1, scale) for n, scale in enumerate([0.7, 1 / 3, 1.01, 1.3, 1.5])}
    nodes = " ".join(f'y{name} = Resize<mode="linear">(x, "", {name})' for name in scales)
    outputs = ", ".join(f"y{name}" for name in scales)
    module = compiled(f"g (float[2,w] x) => ({outputs}) {{ {nodes} }}", *flags, **scales)
    for width in 10, 90, 170:
        module.agrees(x=normal(2, width))


@pytest.mark.parametrize("mode", ['mode="linear"', 'mode="cubic"', 'mode="linear", antialias=1'])
def test_a_flat_picture_of_integers_stays_flat(compiled, mode):
    graph = f'g (uint8[3,1,20,20] x) => (y) {{ y = Resize<{mode}>(x, "", "", n) }}'
    levels = np.uint8([255, 77, 1]).reshape(3, 1, 1, 1)
    module = compiled(graph, n=np.int64([3, 1, 33, 13]))
    module.agrees({"y": np.tile(levels, (33, 13))}, x=np.tile(levels, (20, 20)))


SQUEEZED = """g (float[5] x) => (y) {{
    positive = Greater(x, zero)
    places = NonZero(positive)
    list = Squeeze(places)
    kept = Gather(x, list)
    {}
}}"""


def test_a_squeeze_of_one_element_found_keeps_its_axis(compiled):
    module = compiled(SQUEEZED.format("y = Neg(kept)"), zero=np.float32(0))
    for x in floats(1, -1, 2, -1, 3), floats(-1, -1, 2, -1, -1), floats(-1, -1, -1, -1, -1):
        module.agrees({"y": onnxruntime_outputs(module.model, {"x": x})["y"].reshape(-1)}, x=x)


def test_an_operator_that_would_notice_that_axis_fails_the_run(compiled):
    module = compiled(SQUEEZED.format("y = Shape(kept)"), zero=np.float32(0))
    module.agrees(x=floats(1, -1, 2, -1, 3))
    assert "give the Squeeze its axes" in module.error(x=floats(-1, -1, 2, -1, -1))
