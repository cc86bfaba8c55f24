"""What `inspect` shows of a model that is refused."""

from harness import tflite
from harness.models import normal, write_model

W = normal(5, 3)


def test_inspect_shows_a_model_that_is_refused(wherry, tmp_path):
    graph = """g (float[n, ?, 3] x, bool c) => (float[n, 3] y, seq(int64[2]) z) {
        a = my.Odd (x)
        b = Relu (a)
        y = If (c) <then_branch = t () => (r) { r = Relu (b) },
                    else_branch = e () => (r) { r = my.Odd (b) }>
        z = Identity (y)
    }"""
    path = write_model(tmp_path / "m.onnx", graph, w=W)
    shown = wherry("inspect", path, status=1)
    rows = [" ".join(line.split()) for line in shown.stdout.splitlines()]
    assert {"input x float32 [n, ?, 3]", "Odd my 2 not supported", "Relu 2"} <= set(rows)
    assert "Odd: this operator of 'my' is not supported" in shown.stderr

    found = wherry.json("inspect", path, "-t", "cortex-m4", status=1)
    assert [tuple(port.values()) for port in found["inputs"] + found["outputs"]] == [
        ("x", "float32", ["n", None, 3]),
        ("c", "bool", []),
        ("y", "float32", ["n", 3]),
        ("z", "sequence(int64)", None),
    ]
    operators = {op["name"]: (op["count"], op["supported"]) for op in found["operators"]}
    assert operators == {
        "Odd": (2, False),
        "Relu": (2, True),
        "If": (1, True),
        "Identity": (1, True),
    }
    assert shown.stderr == f"error: {found['error']}\nhint: {found['hint']}\n"


def test_inspect_shows_a_tflite_model_that_is_refused(wherry, tmp_path):
    model = tflite.Model()
    g, like = model.main, {"dtype": "float32", "shape": W.shape}
    odd = g.op("Odd", [g.op("TANH", [g.given(W, name="x")], like)], like, custom=b"")
    g.output(g.op("TANH", [odd], {**like, "name": "y"}))
    found = wherry.json("inspect", model.save(tmp_path / "m.tflite"), status=1)
    assert found["inputs"] == [{"name": "x", "dtype": "float32", "shape": [5, 3]}]
    assert found["outputs"][0]["name"] == "y"
    operators = [tuple(op.values()) for op in found["operators"]]
    assert operators == [("TANH", "", 2, True), ("Odd", "custom", 1, False)]


def test_a_wrong_flag_is_not_blamed_on_the_model(wherry, tmp_path):
    path = write_model(tmp_path / "m.onnx", "g (float[n] x) => (y) { y = Relu (x) }")
    assert wherry("inspect", path, "--dim", "m=1", status=1).stdout == ""
