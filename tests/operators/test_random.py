"""The random operators: their generator, their distributions and their seed."""

import numpy as np
import pytest
from scipy import stats

from harness.models import write_model

#: The known answers that Random123 publishes for Philox4x32-10: a counter, a key and the block.
PUBLISHED = [
    ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    (
        "243f6a88 85a308d3 13198a2e 03707344",
        "a4093822 299f31d0",
        "d16cfe09 94fdcceb 5001e420 24126ea1",
    ),
]
COUNT = 20000


def philox(counter, key):
    (a, b, c, d), (low, high) = counter, key
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = second >> 32 ^ b ^ low, second % 2**32, first >> 32 ^ d ^ high, first % 2**32
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return [a, b, c, d]


@pytest.mark.parametrize("target", ["host", pytest.param("cortex-m0", marks=pytest.mark.slow)])
def test_the_generator_is_philox(wherry, tmp_path, target):
    for row in PUBLISHED:
        counter, key, block = ([int(word, 16) for word in part.split()] for part in row)
        assert philox(counter, key) == block
    graph = "g () => (float[] y) { y = RandomUniform<shape=[3, 7], seed=0.0>() }"
    model = write_model(tmp_path / "m.onnx", graph)
    where = [] if target == "host" else ["-t", target, "--on", "qemu"]
    for seed in 0, 0x1F31D0_A4093822:
        words = np.ravel([philox([at, 0, 0, 0], divmod(seed, 2**32)[::-1]) for at in range(6)])
        drawn = wherry.run(model, {}, "--seed", seed, *where)
        assert list(drawn) == ["y"]
        np.testing.assert_array_equal(drawn["y"].ravel(), (words[:21] >> 8) / 2**24)


@pytest.mark.slow
def test_the_distributions(wherry, tmp_path):
    graph = f"""g (float[n] x, float[2, 5] logits)
        => (float[] u, double[] u2, float[] z, float[] z2,
            bool[] b, int64[] m, float[] d, bool[] k) {{
        u = RandomUniformLike<low=-2.0, high=6.0>(x)
        u2 = RandomUniform<shape=[{COUNT}], dtype=11>()
        z = RandomNormalLike<mean=3.0, scale=0.5>(x)
        z2 = RandomNormal<shape=[{COUNT}]>()
        b = Bernoulli<dtype=9>(x)
        m = Multinomial<sample_size={COUNT}, dtype=7>(logits)
        d, k = Dropout(x, ratio, training) }}"""
    constants = {"ratio": np.array(0.2, np.float32), "training": np.array(True)}
    model = write_model(tmp_path / "m.onnx", graph, **constants)
    chances = np.array([[0.1, 0, 0.6, 0.3, 0], [0.2] * 5], np.float32)
    with np.errstate(divide="ignore"):
        inputs = {"x": np.full(COUNT, 0.3, np.float32), "logits": np.log(chances) + 80}
    y = wherry.run(model, inputs, "--seed", 1)
    laws = {"u": stats.uniform(-2, 8), "u2": stats.uniform(), "z": stats.norm(3, 0.5)}
    for name, law in (laws | {"z2": stats.norm()}).items():
        assert stats.kstest(y[name], law.cdf).pvalue > 1e-3, name
    assert (y["u2"] != y["u2"].astype(np.float32)).all()
    for name, chance in ("b", 0.3), ("k", 0.8):
        assert stats.binomtest(int(y[name].sum()), COUNT, chance).pvalue > 1e-3
    np.testing.assert_allclose(y["d"], y["k"] * 0.3 / 0.8, rtol=1e-6)
    for drawn, due in zip(y["m"], chances, strict=True):
        shares = np.bincount(drawn, minlength=5) / COUNT
        assert (abs(shares - due) <= 4 * np.sqrt(due * (1 - due) / COUNT)).all()
    # Neither the operators nor neighbouring elements have anything in common.
    rows = [y[name] for name in ("u", "u2", "z", "z2", "b", "k")] + [np.roll(y["z"], 1)]
    assert abs(np.corrcoef(rows) - np.eye(7)).max() < 4.5 / np.sqrt(COUNT)
    np.savez(tmp_path / "in.npz", **inputs | {"x": inputs["x"][:50]})
    wherry("check", model, "-i", tmp_path / "in.npz", "--seed", 5)


NOISE = "g (float[n] x) => (float[] y) { z = RandomNormalLike%s(x)\n y = Add(x, z) }"


def test_each_run_differs_unless_it_is_seeded(wherry, tmp_path):
    model, x = write_model(tmp_path / "m.onnx", NOISE % ""), {"x": np.zeros(9, np.float32)}
    wherry("compile", model, "-o", module := tmp_path / "m.so")
    assert (wherry.run(module, x)["y"] != wherry.run(module, x)["y"]).all()
    fixed, free = (wherry.run(file, x, "--seed", 7)["y"] for file in (model, module))
    np.testing.assert_allclose(fixed, free, atol=1e-6)
    seeded = write_model(tmp_path / "seeded.onnx", NOISE % "<seed=3.0>")
    np.testing.assert_array_equal(wherry.run(seeded, x)["y"], wherry.run(seeded, x)["y"])


def test_each_round_of_a_loop_draws_anew(wherry, tmp_path):
    inner = """Loop(n, "") <body = b (int64 j, bool c) => (bool d, float[] z) {
        d = Identity(c)\n z = RandomUniform<shape=[2]>() }>"""
    graph = f"""g (int64 n) => (float[] y) {{ y = Loop(n, "") <body = a (int64 i, bool e)
        => (bool f, float[] row) {{ f = Identity(e)\n row = {inner} }}> }}"""
    model = write_model(tmp_path / "m.onnx", graph)
    y = wherry.run(model, {"n": np.array(4)}, "--seed", 0)["y"]
    assert y.shape == (4, 4, 2)
    assert len(np.unique(y)) == y.size


def test_an_idle_dropout_adds_no_state(wherry, tmp_path):
    graph = 'g (float[4] x) => (float[] y) { y = Dropout(x, "", training) }'
    model = write_model(tmp_path / "m.onnx", graph, training=np.array(False))
    assert [tensor["name"] for tensor in wherry.json("inspect", model)["inputs"]] == ["x"]
    assert "draws no random numbers" in wherry("check", model, "--seed", 1, status=2).stderr
