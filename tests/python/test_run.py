import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import wherry
from harness.models import assert_outputs_match, normal, write_model


class Foreign:
    """An array that offers DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture
def compiled(tmp_path):
    return lambda graph, **weights: wherry.compile(
        write_model(tmp_path / "m.onnx", graph, **weights)
    )


def test_inputs_bind_by_position_keyword_or_dict(rows):
    inputs = rows.inputs()
    x, bias = inputs.values()
    run = rows.module.run
    for outputs in run(x, bias), run(bias=bias, x=x), run(inputs), run(bias, x=x):
        assert_outputs_match(outputs, rows.expected(inputs))


def test_results_outlive_later_runs_at_other_sizes(rows):
    cases = [rows.inputs(count, seed) for seed, count in enumerate([3, 3, 200, 1, 3])]
    for inputs, outputs in zip(cases, [rows.module.run(inputs) for inputs in cases], strict=True):
        assert_outputs_match(outputs, rows.expected(inputs))
    assert rows.module.run(rows.inputs(0))["y"].shape == (0, 19)


def misaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "spell",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.float64),
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
        misaligned,
        np.ndarray.tolist,
        memoryview,
        Foreign,
        lambda x: Foreign(np.asfortranarray(x)),
    ],
)
def test_an_array_may_be_held_in_any_way(rows, spell):
    inputs = rows.inputs()
    outputs = rows.module.run(spell(inputs["x"]), inputs["bias"])
    assert_outputs_match(outputs, rows.expected(inputs))


def test_nothing_is_copied_on_the_way_in_or_out(compiled):
    instance = compiled("g (float[n] x) => (float[n] y) { y = Neg (x) }").instance(threads=1)
    x, y = normal(1 << 20), np.zeros(1 << 20, np.float32)

    def allocated(given):
        tracemalloc.start()
        instance.run_into({"y": Foreign(y)}, given)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert allocated(x.astype(np.float64)) >= x.nbytes
    assert max(allocated(x), allocated(Foreign(x))) < x.nbytes / 20
    np.testing.assert_array_equal(y, -x)
    for unfit in y[::2], x, y.tolist()[:4], y.astype(np.float64):
        with pytest.raises(wherry.InputError, match="'y'"):
            instance.run_into({"y": unfit}, x)


def test_an_output_can_be_fed_back(compiled):
    module = compiled("g (float[4] x) => (float[4] y) { y = Add (x, x) }")
    value = np.arange(4, dtype=np.float32)
    for _ in range(5):
        value = module.run(value)["y"]
    assert value.tolist() == [0, 32, 64, 96]


def test_scalars_odd_names_and_narrow_types(compiled):
    module = compiled(
        """g (int64 "a.1", bool[2] self, bfloat16[2] b, float16[2] h)
             => (int64 "c:0", bool[2] d, bfloat16[2] e, float16[2] f) {
          "c:0" = Neg ("a.1")
          d = Not (self)
          e = Neg (b)
          f = Neg (h)
        }"""
    )
    halves = np.array([1.5, -2], ml_dtypes.bfloat16)
    outputs = module.run({"a.1": 7}, self=[True, False], b=halves, h=np.float32([0.5, 3]))
    assert {name: (str(v.dtype), v.tolist()) for name, v in outputs.items()} == {
        "c:0": ("int64", -7),
        "d": ("bool", [False, True]),
        "e": ("bfloat16", [-1.5, 2]),
        "f": ("float16", [-0.5, -3]),
    }


def test_an_output_whose_size_the_data_decides(compiled):
    module = compiled("g (int8[n] x) => (int64[1, ?] y) { y = NonZero (x) }")
    assert module.outputs[0].shape == (1, None)
    results = [module.run(x)["y"] for x in ([0, 5, 0, 1], [0], [1] * 3000)]
    assert [y.tolist() for y in results] == [[[1, 3]], [[]], [list(range(3000))]]
    with pytest.raises(wherry.InputError, match="int8, which cannot hold"):
        module.run([300])
    with pytest.raises(wherry.InputError, match="must be int8, not float64"):
        module.run([0.5])


def test_bad_inputs_are_refused_and_the_module_goes_on(rows):
    inputs = rows.inputs()
    x, bias = inputs.values()
    for args, named, cause in [
        ((x,), {}, r"no value was given for 'bias' float32 \[19\]"),
        ((x, bias, x), {}, "3 inputs were given, and the model has 2"),
        ((), {"x": x, "bais": bias}, "no input called 'bais'"),
        ((inputs,), {"x": x}, "'x' is given twice"),
        ((x.T, bias), {}, r"input 'x' must have shape \[n, 24\], not \[24, 3\]"),
        ((x.astype(np.uint8), bias), {}, "input 'x' must be float32, not uint8"),
        (("x.npy", bias), {}, "real numbers, not str"),
        ((None, bias), {}, "real numbers, not NoneType"),
        ((x + 1j, bias), {}, "real numbers, not complex64"),
        (([[1], [1, 2]], bias), {}, "cannot be read as an array"),
    ]:
        with pytest.raises(wherry.InputError, match=cause):
            rows.module.run(*args, **named)
    with pytest.raises(wherry.UsageError, match="threads cannot be 0"):
        rows.module.instance(threads=0)
    assert_outputs_match(rows.module.run(inputs), rows.expected(inputs))


def test_a_bad_value_is_blamed_on_the_users_file(compiled, tmp_path):
    module = compiled("g (int64[1] i) => (float[1] y) { y = Gather (w, i) }", w=normal(4))
    with pytest.raises(wherry.InputError, match=f"{tmp_path}/m.onnx'? cannot run on these"):
        module.run([9])
