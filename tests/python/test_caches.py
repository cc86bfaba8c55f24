"""Caches that are written in place, against references that are fed by hand."""

import numpy as np
import onnx
import pytest

import wherry
from harness import tflite
from harness.back_ends import BACK_ENDS
from harness.models import assert_outputs_match, normal, onnxruntime_runner, write_model

# The last node fails if `pick` is out of range, by when the cache has been written.
SCATTERS = """g (float[1,2,n,4] x, int64[n] at, int64[1] pick, float[1,2,6,4] cache)
        => (float[1,2,1,4] y, float[1,2,6,4] next) {{
    {}
    sums = CumSum(next, two)
    y = Gather<axis=2>(sums, pick)
}}"""
EXPANDED = "rows = Reshape(at, along) size = Shape(x) where = Expand(rows, size)"
TUPLES = "rows = Reshape(at, along) steps = Mul(rows, third) where = Add(steps, corners)"
UPDATES = {
    "elements": f"{EXPANDED} next = ScatterElements<axis=2>(cache, where, x)",
    "added": f'{EXPANDED} next = ScatterElements<axis=2, reduction="add">(cache, where, x)',
    "tuples": f"{TUPLES} next = ScatterND(cache, where, x)",
    "tensor": "start = ReduceMin(at) next = TensorScatter(cache, x, start)",
    "twice": f"""{EXPANDED} half = ScatterElements<axis=2, reduction="add">(cache, where, x)
        seen = ReduceMax(half) more = Mul(x, seen) moved = Div(where, two)
        next = ScatterElements<axis=2>(half, moved, more)""",
    "old value read later": f"""{EXPANDED} made = ScatterElements<axis=2>(cache, where, x)
        top = ReduceMax(made) both = Mul(cache, top) least = ReduceMin(both) more = Mul(x, least)
        next = ScatterElements<axis=2>(made, where, more)""",
}
CONSTANTS = {
    "two": np.array(2),
    "along": np.int64([1, 1, -1, 1]),
    "third": np.int64([0, 0, 1]),
    "corners": np.int64([[[[0, 0, 0]], [[0, 1, 0]]]]),
}


@pytest.fixture(params=["host", "vulkan", "opencl"])
def target(request, command):
    if request.param != "host":
        BACK_ENDS[request.param].skip_if_absent(command)
    return request.param


def compiled(command, model, target, *flags):
    """The module, whether each state is in place, and each layer's description."""
    module = model.with_suffix(".so")
    info = command.json("compile", model, "-t", target, "-o", module, *flags)
    layers = command.json("inspect", module)["kernels"]
    return wherry.load(module), [state["in_place"] for state in info["states"]], layers


def step(instance, reference, state, ties, inputs, *faults):
    """First fails in each of some ways. Gives the next state."""
    for fault in faults:
        with pytest.raises(wherry.InputError, match="out of range"):
            instance.run(inputs | fault)
        if state[next(iter(state))].size:
            assert_outputs_match(instance.save_state(), state)
    due = reference(inputs | state)
    state = {name: due.pop(output) for output, name in ties.items()}
    assert_outputs_match(instance.run(inputs), due)
    assert_outputs_match(instance.save_state(), state)
    return state


@pytest.mark.parametrize("target", ["vulkan"], indirect=True)
def test_a_failure_undoes_a_scatter_of_several_launches(command, tmp_path, target):
    graph = """g (float[300] cache, float[200] x, int64[200] at) => (y, float[300] next) {
        next = ScatterElements(cache, at, x)  y = ReduceSum(next) }"""
    model = write_model(tmp_path / "m.onnx", graph)
    module, in_place, layers = compiled(command, model, target, "--state", "next=cache")
    assert in_place == [True] and any("by claims" in layer["schedule"] for layer in layers)
    instance, reference, state = (
        module.instance(),
        onnxruntime_runner(model),
        {"cache": normal(300)},
    )
    instance.restore_state(state)
    for seed in 0, 1:
        at = np.random.default_rng(seed).integers(-300, 300, 200)
        inputs, fault = {"x": normal(200, seed=seed), "at": at}, {"at": np.append(at[1:], 300)}
        state = step(instance, reference, state, {"next": "cache"}, inputs, fault)


@pytest.mark.parametrize("kind", UPDATES)
def test_a_scatter_overwrites_its_state_and_a_failure_undoes_it(command, tmp_path, target, kind):
    model = write_model(tmp_path / "m.onnx", SCATTERS.format(UPDATES[kind]), 24, **CONSTANTS)
    module, in_place, layers = compiled(command, model, target, "--state", "next=cache")
    assert in_place == [kind != "old value read later"]
    devices = {layer["device"] for layer in layers if "in place" in layer["schedule"]}
    assert devices <= {"cpu" if target == "host" else target}
    instance, reference = module.instance(), onnxruntime_runner(model)
    state = {"cache": normal(1, 2, 6, 4)}
    instance.restore_state(state)
    for number, at in enumerate([[0, 1, 2], [3], [4, 5], [1]] + [[2, 2]] * (kind == "added")):
        inputs = {"x": normal(1, 2, len(at), 4, seed=number), "at": np.int64(at)}
        faults = {"pick": np.int64([6])}, {"at": np.int64([*at[:-1], 9]) + 9 * (kind == "tensor")}
        inputs["pick"] = np.int64([5])
        state = step(instance, reference, state, {"next": "cache"}, inputs, *faults)
    # The caller's own tensor is only read.
    given = normal(1, 2, 6, 4, seed=1)
    inputs["cache"] = given.copy()
    assert_outputs_match(module.run(inputs), reference(inputs))
    np.testing.assert_array_equal(inputs["cache"], given)


@pytest.mark.parametrize("order", ["int64[1] at, float[4] ring", "float[4] ring, int64[1] at"])
def test_a_scatter_reads_another_state_as_it_was(command, tmp_path, target, order):
    graph = f"""g (float[1] x, int64[1] to, int64[1] pick, float[4] older, {order})
            => (float[1] y, int64[1] next_at, float[4] next_ring, float[4] next_older) {{
        leaving = Slice(ring, zero, one)
        next_older = ScatterElements(older, at, leaving)
        next_ring = ScatterElements(ring, at, x)
        next_at = ScatterElements(at, zero, to)
        y = Gather(x, pick)
    }}"""
    model = write_model(tmp_path / "m.onnx", graph, zero=np.int64([0]), one=np.int64([1]))
    instance = compiled(command, model, target, "--state", "next_*=*")[0].instance()
    state = {"older": normal(4), "ring": normal(4, seed=1), "at": np.int64([0])}
    instance.restore_state(state)
    ties, reference = {f"next_{name}": name for name in state}, onnxruntime_runner(model)
    for to in 2, 0, 3:
        inputs = {"x": normal(1, seed=to), "to": np.int64([to]), "pick": np.int64([0])}
        state = step(instance, reference, state, ties, inputs, {"pick": np.int64([1])})


# Each has a reader of the cache between its steps.
GROWING = """g (float[1,2,n,4] x, int64[1,2,1,4] at, int64[1] pick, float[1,2,past,4] cache)
        => (float[1,2,1,4] y, float[1,2,all,4] next) {{
    rows = Neg(x)  longer = Concat<axis=2>(cache, rows)
    seen = ReduceMax<axes=[2]>(longer)
    {}
    top = ReduceMax<axes=[2]>(next)  both = Add(rows, top)
    y = Gather<axis=2>(both, pick)
}}"""
APPENDS = {
    "twice": "next = Concat<axis=2>(longer, seen)",
    "overwritten": 'next = ScatterElements<axis=2, reduction="add">(longer, at, seen)',
    "around a scatter": """changed = ScatterElements<axis=2, reduction="add">(longer, at, seen)
        next = Concat<axis=2>(changed, seen)""",
}


@pytest.mark.parametrize(
    ("target", "kind"),
    [*(("host", kind) for kind in APPENDS), ("vulkan", "around a scatter")],
    indirect=["target"],
)
def test_several_updates_in_one_step(command, tmp_path, target, kind):
    model = write_model(tmp_path / "m.onnx", GROWING.format(APPENDS[kind]), 17)
    module, in_place, _ = compiled(command, model, target, "--state", "next=cache")
    assert in_place == [True]
    grow_and_rewind(module.instance(), onnxruntime_runner(model))


def grow_and_rewind(instance, reference):
    state = {"cache": np.zeros((1, 2, 0, 4), np.float32)}
    for number, count in enumerate([2, 1, 3, 1]):
        if number == 2:
            instance.rewind(1)
            state = {"cache": state["cache"][:, :, :1]}
        # One head's scatter lands on an old row, if there is one, and the other's on a new row.
        at = np.int64([0, -count]).reshape(1, 2, 1, 1).repeat(4, 3)
        inputs = {"x": normal(1, 2, count, 4, seed=number), "at": at, "pick": np.int64([0])}
        state = step(instance, reference, state, {"next": "cache"}, inputs, {"pick": np.int64([9])})
    return inputs | state


def test_firmware_updates_a_cache_in_place(tmp_path):
    model = write_model(tmp_path / "m.onnx", GROWING.format(APPENDS["around a scatter"]), 17)
    reference = onnxruntime_runner(model)
    module = wherry.compile(model, target="cortex-m4", state={"next": "cache"})
    assert [state["in_place"] for state in module.info["states"]] == [True]
    with wherry.connect("qemu") as board:
        loaded = board.load(module)
        inputs = grow_and_rewind(loaded, reference)
        assert loaded.bench(inputs)["instructions"] > 0
        assert_outputs_match(loaded.run(inputs), reference(inputs))


@pytest.mark.parametrize("total", [2, 5])
def test_a_cache_that_is_no_state_is_cleared_and_grows(tmp_path, total):
    graph = """g (float[1,1,32] q, float[1,1,16] k, int32[1] last, float[1,2,4,8] past, float[1] c)
            => (float[1,1,32] z, float[1,2,t,8] keys, float[1,2,t,8] values, float[1] next) {
        z, keys, values = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(
            q, k, k, past, past, last, total)
        next = Relu(c)
    }"""
    proto = onnx.load(write_model(tmp_path / "m.onnx", graph, total=np.array(total, np.int32)))
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(proto, model := tmp_path / "m.onnx")
    inputs = {"q": normal(1, 1, 32), "k": normal(1, 1, 16), "last": np.int32([total - 1])}
    inputs |= {"past": normal(1, 2, 4, 8), "c": normal(1)}
    got = wherry.compile(model, state={"next": "c"}).run(inputs)
    assert_outputs_match(got, onnxruntime_runner(model)(inputs))


@pytest.mark.parametrize("rows", [(1, 2, 2, 4), (1, 1, 2, 3)])
def test_dynamic_update_slice(command, tmp_path, target, rows):
    model = tflite.Model()
    g = model.main
    cache, x = g.input((1, 2, 6, 4), name="cache"), g.input(rows, name="x")
    start, pick = g.given(np.int32([0] * 4), name="start"), g.given(np.int32([0]), name="pick")
    made = g.op("DYNAMIC_UPDATE_SLICE", [cache, x, start], {"dtype": "float32", "name": "next"})
    y = g.op("GATHER", [made, pick], {"dtype": "float32", "name": "y"}, "Gather", axis=2)
    g.output(y, made)
    path = model.save(tmp_path / "m.tflite")
    module, in_place, _ = compiled(command, path, target, "--state", "next=cache")
    assert in_place == [True]
    instance, reference = module.instance(), tflite.Reference(path)
    state = {"cache": np.zeros((1, 2, 6, 4), np.float32)}
    for at in 0, 2, 9, 1:
        inputs = {"x": normal(*rows, seed=at), "start": np.int32([0, at, at, at])}
        inputs["pick"] = np.int32([2])
        state = step(instance, reference, state, {"next": "cache"}, inputs, {"pick": np.int32([6])})


# As ONNX Runtime GenAI's builder writes it: the lengths come from the mask.
GROUPED = """
    ones = ReduceSum(mask, one) lengths = Sub(ones, one) last = Cast<to=6>(lengths)
    sizes = Shape(mask) width = Gather(sizes, second) total = Cast<to=6>(width)
    z, keys, values = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1>(
        q, k, v, old_keys, old_values, last, total, cosines, sines)"""
DECODERS = {
    "growing": (GROUPED, 2, "past"),
    "fixed": (GROUPED, 2, 12),
    "onnx": (
        """z, keys, values = Attention<q_num_heads=4, kv_num_heads=2, is_causal=1>(
            q, k, v, , old_keys, old_values)""",
        2,
        "past",
    ),
    "multi-head": (
        """z, keys, values = com.microsoft.MultiHeadAttention<num_heads=4, unidirectional=1>(
            q, k, v, , , , old_keys, old_values)""",
        4,
        "past",
    ),
}


@pytest.mark.parametrize("kind", DECODERS)
def test_the_cache_of_fused_attention(command, tmp_path, target, kind):
    body, heads, length = DECODERS[kind]
    new, old = f"float[1,n,{heads * 16}]", f"float[1,{heads},{length},16]"
    graph = f"""g (float[1,n,64] q, {new} k, {new} v, int64[1,all] mask, int64[1] pick,
                   {old} old_keys, {old} old_values)
        => (float[1,n,64] z, float[1,1,64] y, float[a,b,c,d] keys, float[a,b,c,d] values) {{
        {body}
        y = Gather<axis=1>(z, pick)
    }}"""
    constants = {"one": np.int64([1]), "second": np.array(1)}
    angles = {"cosines": np.cos(normal(12, 8)), "sines": np.sin(normal(12, 8))}
    model = write_model(tmp_path / "m.onnx", graph, 23, **constants, **angles)
    proto = onnx.load(model)
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(proto, model)
    ties = {"keys": "old_keys", "values": "old_values"}
    flags = [f"--state={output}={name}" for output, name in ties.items()]
    module, in_place, layers = compiled(command, model, target, *flags)
    assert in_place == [True, True]
    (attention,) = [layer for layer in layers if "attention" in layer["schedule"]]
    assert attention["device"] == ("cpu" if target == "host" else target)

    instance, reference, total = module.instance(), onnxruntime_runner(model), 0
    state = dict.fromkeys(
        ties.values(), np.zeros((1, heads, 12 * (kind == "fixed"), 16), np.float32)
    )
    for number, count in enumerate([5, 1, 1, 3, 1]):
        if number == 3 and kind != "fixed":
            instance.rewind(total := 4)
            state = {name: value[:, :, :4] for name, value in state.items()}
        total += count
        inputs = {
            "q": normal(1, count, 64, seed=number),
            "k": normal(1, count, heads * 16, seed=number + 10),
            "v": normal(1, count, heads * 16, seed=number + 20),
            "mask": np.ones((1, total), np.int64),
            "pick": np.int64([0]),
        }
        state = step(instance, reference, state, ties, inputs, {"pick": np.int64([9])})
