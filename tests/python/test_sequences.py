"""Any sequence of calls on one instance works: seeded ones, held against ONNX Runtime.

WHERRY_SEQUENCES says how many to try of each kind."""

import contextlib
import os
import random

import numpy as np
import pytest

import wherry
from harness.decoder import STATE, Reference, write_methods
from harness.models import assert_outputs_match, normal, onnxruntime_runner, write_model

SEEDS = range(int(os.environ.get("WHERRY_SEQUENCES", "4")))
STEPS = 60
ACTIONS = ["decode"] * 5 + ["encode", "given", "fail", "rewind", "save", "restore", "reset"]

# A detector in small: the data decides how many rows come out, and `pick` can be out of range.
DETECTOR = """g (float[n,6] x, int64[1] pick) => (float[n,6] y, float[k,6] kept, int64[k] rows) {
    product = MatMul(x, w)
    bias = Gather(table, pick)
    y = Add(product, bias)
    scores = Gather<axis=1>(x, zero)
    found = Greater(scores, half)
    places = NonZero(found)
    rows = Reshape(places, flat)
    kept = Gather(y, rows)
}"""


@contextlib.contextmanager
def running(module, on):
    """Gives a function that makes something to run the module on."""
    if on is None:
        yield module.instance
        return
    with wherry.connect(on) as device:
        yield lambda: device.load(module)


@pytest.mark.parametrize(("target", "on"), [("host", None), ("vulkan", None), ("host", "local")])
def test_buffers_shapes_and_errors_in_any_order(tmp_path, target, on):
    constants = {"zero": np.array(0), "half": np.array(0.5, np.float32), "flat": np.int64([-1])}
    model = write_model(
        tmp_path / "m.onnx", DETECTOR, w=normal(6, 6), table=normal(3, 6), **constants
    )
    reference = onnxruntime_runner(model)
    with running(wherry.compile(model, target=target), on) as start:
        for seed in SEEDS:
            detect(start(), reference, random.Random(seed), here=on is None)


def detect(instance, reference, rng, here):
    x, earlier = normal(5, 6), []
    for step in range(STEPS):
        change = rng.choice(["none", "elements", "buffer", "shape", "output"])
        if change == "elements":
            x[...] = normal(*x.shape, seed=step) + rng.choice([-9, 0, 9])
        elif change == "output" and earlier:
            x = earlier.pop()[0][rng.choice(["y", "kept"])]
        elif change != "none":
            # The largest outgrows the arena in the middle of a run.
            x = normal(
                len(x) if change == "buffer" else rng.choice([0, 1, 5, 9, 3000]), 6, seed=step
            )
        inputs = {"x": x, "pick": np.int64([rng.randrange(3)])}
        if rng.random() < 0.3:
            wrong = [{"pick": np.int64([3])}, {"x": normal(2, 7)}, {"x": np.int32([[1] * 6])}]
            with pytest.raises(wherry.InputError):
                instance.run({**inputs, **rng.choice(wrong)})
        if here and rng.random() < 0.2:
            name, shape = rng.choice([("y", (len(x) + 1, 6)), ("kept", (1, 6))])
            with pytest.raises(wherry.InputError):
                instance.run_into({name: np.empty(shape, np.float32)}, inputs)
        into = {"y": np.empty_like(x)} if here and rng.random() < 0.3 else {}
        got = instance.run_into(into, inputs) if into else instance.run(inputs)
        earlier = [*earlier[-2:], (got, reference(inputs))]
        for kept, due in earlier:
            assert_outputs_match(kept, due)


@pytest.mark.parametrize(
    ("target", "on"),
    [("host", None), ("vulkan", None), ("opencl", None), ("host", "local"), ("cortex-m4", "qemu")],
)
def test_methods_and_state_in_any_order(tmp_path, target, on):
    models = write_methods(tmp_path)
    with running(wherry.compile(models, target=target, state=STATE), on) as start:
        for seed in SEEDS[: len(SEEDS) // 4 if on == "qemu" else None]:
            converse(start(), Reference(models), random.Random(seed))


def converse(encode, reference, rng):
    decode, saved, batch = encode.method("decode"), {}, 1
    for step in range(STEPS):
        action = rng.choice(ACTIONS)
        past = reference.state.get("past.key")
        batch = rng.choice([1, 2]) if past is None or action == "encode" else len(past)
        x = normal(batch, rng.choice([1, 1, 3]), 8, seed=step)
        if action in ("encode", "decode"):
            got = (encode if action == "encode" else decode).run(x=x)
            assert_outputs_match(got, reference.run(action, x=x))
            if rng.random() < 0.2:
                assert_outputs_match({"k": got["present.key"]}, {"k": reference.state["past.key"]})
        elif action == "given":
            given = {f"past.{p}": normal(batch, 2, 2, 4, seed=len(p)) for p in ("key", "value")}
            got, due = decode.run(x=x, **given), reference.run("decode", x=x, **given)
            state = {name.replace("past", "present"): v for name, v in reference.state.items()}
            assert_outputs_match(got, {**due, **state})
        elif action == "fail":
            with pytest.raises(wherry.InputError):
                decode.run(x=x, **{"past.key": normal(batch + 1, 2, 1, 4)})
            with pytest.raises(wherry.InputError):
                decode.rewind(10_000)
        elif action == "rewind" and past is not None:
            encode.rewind(length := rng.randint(0, past.shape[2]))
            reference.rewind(length)
        elif action == "save":
            assert_outputs_match(saved := decode.save_state(), reference.state)
        elif action == "restore":
            encode.restore_state(saved)
            reference.state = dict(saved)
        elif action == "reset":
            decode.reset()
            reference.state = {}
